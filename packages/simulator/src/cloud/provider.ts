import type { Inventory, ListedSlice, Provider, SliceConfig, SliceHandle, SliceRef } from '@muster/engine';
import { InfraError, sliceKindOf, Unavailable } from '@muster/model';
import type { Context } from '../world/events.ts';
import type { Lifetime } from '../world/lifetime.ts';
import type { CloudSlice } from './cloud-slice.ts';
import type { Ailment, Project } from './project.ts';

const USUAL_DELAY_MS = 300;
/** The real client's patience. */
const ANSWER_WITHIN_MS = 120_000;
/** The engine allows for two minutes. */
const LATEST_CREATE_MS = 100_000;
const STALEST_LIST_MS = 60_000;

/** The part of a provider that the engine calls. */
export type SliceProvider = Pick<Provider, 'createSlice' | 'slice' | 'inventory'>;

/** The cloud as one run of the coordinator meets it. */
export class SimulatedProvider implements SliceProvider {
  readonly #context: Context;
  readonly #project: Project;
  readonly #caller: Lifetime;

  constructor(context: Context, project: Project, caller: Lifetime) {
    this.#context = context;
    this.#project = project;
    this.#caller = caller;
  }

  async createSlice(config: SliceConfig): Promise<SliceHandle> {
    const { clock, dice } = this.#context;
    const { id = '', zone = '', scaleGroup = '', namePrefix: _prefix, requestId: _request, ...template } = config;
    const order = { id, zone, scaleGroup, kind: sliceKindOf(template), template };
    if (this.#caller.alive) for (const listener of this.#project.onAsked) listener(id);
    const operation = await this.#exchange({ isWrite: true }, () => {
      if (this.#hits('refuses creates')) throw new InfraError('Permission denied (HTTP 403)');
      if (!this.#hits('creates late')) return this.#project.create(order);
      clock.after(dice.spread(1000, LATEST_CREATE_MS), () => {
        if (!this.#project.ailments.has('no quota')) this.#project.create(order);
      });
      throw new Unavailable('Deadline expired (HTTP 504)');
    });
    return this.slice({ ...order, createdAt: clock.now(), operation });
  }

  slice(ref: SliceRef): SliceHandle {
    return {
      ...ref,
      labels: {},
      describe: () => this.#exchange({ isWrite: false }, () => this.#project.describe(ref.id, ref.operation)),
      terminate: () =>
        this.#exchange({ isWrite: true }, () => {
          if (this.#hits('refuses deletes')) throw new InfraError('Another operation is in progress (HTTP 409)');
          this.#project.delete(ref.id);
        }),
    };
  }

  inventory(zones: readonly string[] = []): Promise<Inventory> {
    const { clock, dice } = this.#context;
    return this.#exchange({ isWrite: false }, () => {
      const missed = this.#hits('lists in part') ? dice.pick(zones) : undefined;
      const asOf = clock.now() - (this.#hits('lists stale') ? dice.spread(1000, STALEST_LIST_MS) : 0);
      const slices = this.#project.slicesAt(asOf).filter(({ order }) => order.zone !== missed);
      const gaps = missed === undefined ? [] : [{ zone: missed, message: `the API could not reach ${missed}` }];
      return { slices: slices.map((slice) => this.#listed(slice)), gaps };
    });
  }

  #listed({ order: { template, ...ref }, createdAt, status }: CloudSlice): ListedSlice {
    return { ...this.slice({ ...ref, createdAt, operation: null }), status, template };
  }

  #hits(ailment: Ailment): boolean {
    return this.#context.dice.chance(0.8) && this.#project.ailments.meet(ailment);
  }

  /** A request that is on its way takes effect even if its caller has died. */
  #exchange<T>({ isWrite }: { isWrite: boolean }, handle: () => T): Promise<T> {
    const { clock, dice } = this.#context;
    const caller = this.#caller;
    const delayMs = (): number => dice.spread(10, this.#project.ailments.meet('slow') ? 30_000 : USUAL_DELAY_MS);
    return new Promise((resolve, reject) => {
      const arrive = (): void => {
        const timeOut = (afterMs: number): unknown => caller.after(afterMs, () => reject(new Unavailable('timed out')));
        try {
          if (this.#project.ailments.meet('down')) throw new Unavailable('Service unavailable (HTTP 503)');
          const answer = handle();
          if (this.#hits('hangs')) timeOut(ANSWER_WITHIN_MS);
          else if (isWrite && this.#hits('loses answers')) timeOut(delayMs());
          else caller.after(delayMs(), () => resolve(answer));
        } catch (error) {
          caller.after(delayMs(), () => reject(error));
        }
      };
      if (isWrite) caller.effect(() => clock.after(delayMs(), arrive));
      else if (caller.alive) clock.after(delayMs(), arrive);
    });
  }
}
