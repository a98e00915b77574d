import { InfraError, sliceKindOf, Unavailable } from '@muster/model';
import type { Provider, SliceHandle, SliceRef } from '@muster/providers/slices';
import type { Lifetime } from '../world/lifetime.ts';
import type { Cloud } from './cloud.ts';
import type { ApiFault } from './project.ts';

const USUAL_DELAY_MS = 300;
/** The real client's patience. */
const ANSWER_WITHIN_MS = 120_000;
/** The engine allows for two minutes. */
const LATEST_CREATE_MS = 100_000;
const STALEST_LIST_MS = 60_000;

/** The part of a provider that the engine calls. */
export type SliceProvider = Pick<Provider, 'createSlice' | 'slice' | 'inventory'>;

/** The cloud as one run of the coordinator meets it. */
export function simulatedProvider(cloud: Cloud, caller: Lifetime): SliceProvider {
  const { clock, dice, project } = cloud;
  const hits = (fault: ApiFault): boolean => dice.chance(0.8) && project.faults.meet(fault);
  const delayMs = (): number => dice.spread(10, project.faults.meet('slow cloud') ? 30_000 : USUAL_DELAY_MS);

  /** A request that is on its way takes effect even if its caller has died. */
  function exchange<T>(kind: 'read' | 'write', handle: () => T): Promise<T> {
    return new Promise((resolve, reject) => {
      const arrive = (): void => {
        const timeOut = (afterMs: number): unknown => caller.after(afterMs, () => reject(new Unavailable('timed out')));
        try {
          if (project.faults.meet('cloud outage')) throw new Unavailable('Service unavailable (HTTP 503)');
          const answer = handle();
          if (hits('hanging cloud calls')) timeOut(ANSWER_WITHIN_MS);
          else if (kind === 'write' && hits('cloud calls without an answer')) timeOut(delayMs());
          else caller.after(delayMs(), () => resolve(answer));
        } catch (error) {
          caller.after(delayMs(), () => reject(error));
        }
      };
      if (kind === 'write') caller.effect(() => clock.after(delayMs(), arrive));
      else if (caller.alive) clock.after(delayMs(), arrive);
    });
  }

  const handleOf = (ref: SliceRef): SliceHandle => ({
    ...ref,
    describe: () => exchange('read', () => project.describe(ref.id, ref.operation)),
    terminate: () =>
      exchange('write', () => {
        if (hits('failed deletes')) throw new InfraError('Another operation is in progress (HTTP 409)');
        project.delete(ref.id);
      }),
  });

  return {
    slice: handleOf,
    async createSlice({ id, zone, scaleGroup, requestId: _request, ...template }) {
      const order = { id, zone, scaleGroup, kind: sliceKindOf(template), template };
      if (caller.alive) cloud.emit({ type: 'sliceAsked', id });
      const operation = await exchange('write', () => {
        if (hits('refused creates')) throw new InfraError('Permission denied (HTTP 403)');
        if (!hits('late creates')) return project.create(order);
        clock.after(dice.spread(1000, LATEST_CREATE_MS), () => project.faults.has('no quota') || project.create(order));
        throw new Unavailable('Deadline expired (HTTP 504)');
      });
      return handleOf({ ...order, createdAt: clock.now(), operation });
    },
    inventory: (zones = []) =>
      exchange('read', () => {
        const missed = hits('partial lists') ? dice.pick(zones) : undefined;
        const asOf = clock.now() - (hits('stale lists') ? dice.spread(1000, STALEST_LIST_MS) : 0);
        const slices = project.slicesAt(asOf).filter(({ order }) => order.zone !== missed);
        const gaps = missed === undefined ? [] : [{ zone: missed, message: `the API could not reach ${missed}` }];
        return { slices: slices.map(({ order, createdAt, status }) => ({ ...order, createdAt, status })), gaps };
      }),
  };
}
