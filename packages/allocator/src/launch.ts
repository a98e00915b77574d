// Finds hosts for pods that start ahead of demand.
import {
  amended,
  countStanding,
  type FleetView,
  type Launch,
  lookAgain,
  oldestFirst,
  originOf,
  type Plan,
  type PoolPod,
  type PoolRecord,
  put,
  whyFrozen,
  type World,
} from '@muster/fleet';
import { count, formatDuration } from '@muster/model';
import { whyNotAdmitted } from './admission.ts';
import { Draft, refusedBy } from './draft.ts';
import { explainShortage, type Take } from './explain.ts';
import { type Request, requestOf } from './fit.ts';
import { sizeOf } from './packing/waste.ts';
import { LEAST_WASTE, podMaker } from './pod-maker.ts';
import { allowanceOf, explainQuota } from './queue/quotas.ts';
import { reservedBy } from './queue/reservation.ts';

/** Why nothing is started for now, after pods that failed at start. */
export function whyBackingOff({ failure }: Launch, now: number): { reason: string; until: number } | undefined {
  if (!failure || now >= failure.retryAt) return undefined;
  const pause = formatDuration(failure.retryAt - failure.at);
  return { reason: `backing off for ${pause}: pod ${failure.pod} ${failure.message}`, until: failure.retryAt };
}

interface Search<Pod> {
  readonly request: Request;
  readonly hosts: Iterable<string>;
  readonly take: Take;
  /** Undefined when the host's ports have run out. */
  readonly create: (host: string, chips: number[]) => Pod | undefined;
}

export interface Filled<Pod> {
  readonly pods: Pod[];
  /** Why there is no room for that many more. */
  readonly explain: (missing: number) => string;
}

/** Makes up to `wanted` pods. */
export function fillRoom<Pod>(fleet: FleetView, wanted: number, search: Search<Pod>): Filled<Pod> {
  const { request, hosts, take, create } = search;
  const pods: Pod[] = [];
  let explain = (missing: number): string => explainShortage(fleet, request, take, missing);
  for (const host of wanted > 0 ? hosts : []) {
    while (pods.length < wanted) {
      const result = take(host);
      if ('misfit' in result) break;
      const pod = create(host, result.chips);
      if (!pod) {
        explain = () => `waiting for a free pod port on ${host}`;
        break;
      }
      pods.push(pod);
    }
    if (pods.length === wanted) break;
  }
  return { pods, explain };
}

export function launchPoolPods(world: World, pool: PoolRecord, roomGrew: boolean): Plan {
  const { fleet, now } = world;
  const { id, name, namespace, revision, spec } = pool;
  const update = (fields: Partial<Launch>): Plan => {
    const next = amended(pool, { starved: false, ...fields });
    return next === pool ? [] : [put('pools', next)];
  };
  if (pool.unplaced === 0 || whyFrozen(fleet, pool)) return update({ reason: '' });
  const pause = whyBackingOff(pool, now);
  if (pause) return [...update({ reason: pause.reason }), lookAgain(id, pause.until)];
  if (pool.starved && !roomGrew) return [];

  const request = requestOf(spec, originOf(fleet, pool), pool);
  const [whyRefused, whyReserved] = [
    refusedBy(fleet, pool.admission),
    reservedBy(fleet.reservingJobs(), request, namespace),
  ];
  const draft = new Draft(fleet, request, { whyBarred: (host) => whyRefused(host) ?? whyReserved(host) });
  const existing = countStanding(fleet, pool, 'warm', 'cold', 'spent', 'claimed', 'claimedCold', 'terminating');
  const withinPoolMax = Math.min(pool.unplaced, spec.capacity.poolMax - existing);
  const size = sizeOf(request);
  const withinQuota = size === 0 ? Infinity : Math.max(Math.floor(allowanceOf(fleet, namespace) / size), 0);
  const wanted = Math.min(withinPoolMax, withinQuota);
  const make = podMaker(world, { kind: 'Pool', name, uid: id }, namespace, spec.template);
  const own = { kind: 'pool', revision, deferred: spec.template.preload, grant: null, restartBy: null } as const;
  const { pods, explain } = fillRoom(fleet, wanted, {
    request,
    hosts: draft.candidates(),
    take: (host) => draft.take(host),
    // Claims list pods by name, so the ending is long enough never to repeat within a pool.
    create: (host, chips) =>
      make<PoolPod>((podId) => podId.slice(0, 12), { host, chips, placement: LEAST_WASTE, ...own }),
  });

  const unplaced = pool.unplaced - pods.length;
  const starved = pods.length < withinPoolMax;
  let reason = unplaced > 0 ? `waiting for ${count(unplaced, 'stopping pod')} to end, to stay within poolMax` : '';
  if (starved)
    reason =
      pods.length < wanted
        ? (whyNotAdmitted(pool) ?? explain(unplaced))
        : explainQuota(fleet, namespace, unplaced * size, pods.length * size);
  // Stored in the order that they will be granted, a claim's pods share pages, and its commit writes few.
  return [...pods.sort(oldestFirst).map((pod) => put('pods', pod)), ...update({ unplaced, starved, reason })];
}
