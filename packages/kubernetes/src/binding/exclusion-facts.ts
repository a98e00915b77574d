// How a scheduler's refusals change the fleet.
import { podsInTheWay } from '@muster/allocator';
import {
  amended,
  type Bounds,
  factType,
  type FleetView,
  isCurrent,
  type Plan,
  type PodRecord,
  put,
  type Exclusions,
  type World,
} from '@muster/fleet';
import { backOffMs, groupBy, HOUR_MS, MINUTE_MS } from '@muster/model';
import { withObstacle } from '../obstacles.ts';

/** How long exclusions stand after the last one. It doubles each time that they lapse with pods still to be bound. */
const STAND_MS = { first: 10_000, longest: 300_000 };
/** Long enough for another to take the place. */
const STEP_ASIDE_MS = 5000;

export type Lesson = Pick<Exclusions, 'message'> & Partial<Omit<Exclusions, 'until' | 'doubtUntil' | 'round'>>;

export function planBounds(fleet: FleetView, ownerId: string, bounds: Bounds): Plan {
  const [job, pool] = [fleet.jobs.get(ownerId), fleet.pools.get(ownerId)];
  return job ? [put('jobs', amended(job, bounds))] : pool ? [put('pools', amended(pool, bounds))] : [];
}

export function exclusionsOf(fleet: FleetView, ownerId: string): Exclusions | undefined {
  return (fleet.jobs.get(ownerId) ?? fleet.pools.get(ownerId))?.exclusions;
}

function planLesson({ fleet, now }: World, ownerId: string, lesson: Lesson, standMs?: number): Plan {
  const known = exclusionsOf(fleet, ownerId);
  const [round, learned] = [known?.round ?? 0, lesson.hosts ?? []];
  const kept = known?.hosts.filter(({ host }) => !learned.some((each) => each.host === host)) ?? [];
  const until = Math.max(known?.until ?? 0, now + (standMs ?? backOffMs(round, STAND_MS.first, STAND_MS.longest)));
  const inDoubt = Boolean(known?.inDoubt || lesson.inDoubt);
  const doubtUntil = lesson.inDoubt ? now + backOffMs(round, MINUTE_MS, HOUR_MS) : known?.doubtUntil;
  return planBounds(fleet, ownerId, {
    exclusions: { ...known, ...lesson, hosts: [...kept, ...learned], round, until, inDoubt, doubtUntil },
  });
}

function unstarted(fleet: FleetView, ids: readonly string[]): PodRecord[] {
  return ids
    .flatMap((id) => fleet.pods.get(id) ?? [])
    .filter((pod) => isCurrent(pod) && pod.mustReplace === null && pod.obstacle === undefined)
    .filter(({ state }) => state !== 'running' && state !== 'ended');
}

function turnAway(pods: readonly PodRecord[], why: string): Plan {
  return pods.map((pod) => put('pods', withObstacle(pod, `it was not bound to ${pod.host}: ${why}`)));
}

/** Has an owner's pods placed again, within what the `lesson` says. */
export const podsRefused = factType('kubernetes refusal', (world, ownerId: string, ids: string[], lesson: Lesson) => {
  const pods = unstarted(world.fleet, ids);
  return pods.length > 0 ? [...turnAway(pods, lesson.message), ...planLesson(world, ownerId, lesson)] : [];
});

export const podsTurnedAway = factType('kubernetes turned away', ({ fleet }, ids: string[], why: string) =>
  turnAway(unstarted(fleet, ids), why),
);

/** They may hold the share that their job waits for. Their replacements are made only once its ranks are bound. */
export const sparesYield = factType('kubernetes spares yield', ({ fleet }, jobId: string) =>
  fleet.sparesByJob
    .get(jobId)
    .filter((pod) => pod.kubernetes && pod.mustReplace === null)
    .map((pod) => put('pods', { ...pod, mustReplace: 'its job waits on a scheduling gate' })),
);

/** The node looks free once the pod has ended, until the one that it was taken for is bound. */
export const nodeLost = factType('kubernetes node lost', (world, ownerId: string, host: string, message: string) =>
  planLesson(world, ownerId, { message, hosts: [{ host, most: 0 }] }, STEP_ASIDE_MS),
);

/** Pods that no node would take yet keep their room, and so their turn at a gate, until other work could use it. */
export const podsIdle = factType('kubernetes idle pods', (world, wordsById: Record<string, string>) => {
  const going = podsInTheWay(world, unstarted(world.fleet, Object.keys(wordsById)));
  return [...groupBy(going, ({ owner }) => owner.uid)].flatMap(([ownerId, pods]) => {
    const message = `${wordsById[pods[0]?.id ?? '']}; it gave way to other work`;
    const lesson = { message, mostPerHost: 0, inDoubt: true };
    return [...turnAway(pods, message), ...planLesson(world, ownerId, lesson, STEP_ASIDE_MS)];
  });
});

/** Every host may be tried again. `isOver` when nothing is left to bind, or the template has changed. */
export const exclusionsLapsed = factType(
  'kubernetes exclusions lapsed',
  ({ fleet, now }, ownerId: string, isOver: boolean) => {
    const known = exclusionsOf(fleet, ownerId);
    if (!known) return [];
    if (isOver) return planBounds(fleet, ownerId, { exclusions: undefined });
    if (now < lapsesAt(known)) return [];
    if (known.until === null) return planBounds(fleet, ownerId, { exclusions: { ...known, inDoubt: false } });
    const { message, inDoubt, doubtUntil, round } = known;
    return planBounds(fleet, ownerId, {
      exclusions: { message, inDoubt, doubtUntil, round: round + 1, hosts: [], until: null },
    });
  },
);

/** The hosts are opened first, and the doubt ends later. */
export function lapsesAt({ until, inDoubt, doubtUntil = 0 }: Exclusions): number {
  return until ?? (inDoubt ? doubtUntil : Infinity);
}
