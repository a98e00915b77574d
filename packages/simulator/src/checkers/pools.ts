import {
  type Change,
  chipsOf,
  currentPods,
  grantOf,
  isEarlyPod,
  type JobRecord,
  type PodRecord,
  type PoolRecord,
} from '@muster/fleet';
import { changesTo, type Checker, evictionOf, wasPlaced } from './checker.ts';

const FIRST_PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = 60_000;
const OUSTED = /^(it was deleted in Kubernetes|the kubelet ended it)/;

interface CrashLoop {
  readonly rounds: number;
  readonly pausedUntil: number;
  /** Pods made before this belong to its last round. */
  readonly roundEndsAt: number;
}

/** Whether a pool may now want other pods than it did. */
function disturbs({ table, before, after }: Change): boolean {
  if (table === 'pods') {
    // A pod that ends by itself may be removed in the same commit.
    const ended = after ? !!after.exit && !before?.exit && !after.stop?.interrupted : !before?.stop;
    const marked =
      before && after && (before.mustReplace !== after.mustReplace || evictionOf(before) !== evictionOf(after));
    const returned = !!grantOf(before) && !grantOf(after);
    return ended || marked === true || returned;
  }
  if (table === 'pools') return before?.generation !== after?.generation;
  if (table === 'claims') return JSON.stringify(before?.spec) !== JSON.stringify(after?.spec) || !!after?.terminating;
  return table === 'jobs' || table === 'hosts';
}

/** A pool stays within `poolMax`, undoes none of its own work, backs off from crashes and refusals, and keeps spares off the ranks. */
export const checkPools: Checker = (world, fail) => {
  const { coordinator: clock, stored, processes } = world;
  const createdSinceDisturbance = new Set<string>();
  const createdByOtherClock = new Set<string>();
  const crashLoops = new Map<string, CrashLoop>();
  /** By pool, when each crash was stored, whatever its cause. */
  const crashTimes = new Map<string, number[]>();

  function checkCreated(pod: PodRecord, pool: PoolRecord | JobRecord): void {
    createdSinceDisturbance.add(pod.id);
    const pods = stored.podsByOwner
      .get(pool.id)
      .filter(({ kind, stop, state, abandoned }) => kind === 'pool' && (!stop || (state !== 'ended' && !abandoned)));
    if ('revision' in pool && pods.length > pool.spec.capacity.poolMax)
      fail(`${pod.name} takes ${pool.name} past poolMax`);
    const loop = crashLoops.get(pool.id);
    if (loop && clock.now() < loop.pausedUntil)
      fail(`${pool.name} does not back off after ${loop.rounds} rounds of crashes`);
    const job = stored.jobs.get(pool.id);
    if (job && pod.kind === 'spare' && currentPods(stored, job).some(({ host }) => host === pod.host))
      fail(`${pod.name} was put beside a rank on ${pod.host}`);
  }

  function noteCrash(pod: PodRecord, pool: PoolRecord | JobRecord): void {
    const { id, createdAt, host: name, mustReplace } = pod;
    const isOld = pod.kind === 'pool' && 'revision' in pool && pod.revision !== pool.revision;
    const { ending, program, loss } = processes.get(id) ?? {};
    // A crash on sick hardware is put down to that, and one whose record its host has lost is never told.
    const host = stored.hosts.get(name);
    const sound =
      host?.state === 'Ready' && !host.slice?.fault && chipsOf(stored, pod).every((chip) => chip.health === 'Healthy');
    const isToBeReplaced = mustReplace !== null || world.explains({ reason: 'PodDeleted', podId: id, host: name });
    const hasCrashed = program?.crashesAtStart && ending?.cause === 'bug' && !loss && !isToBeReplaced;
    const wasRefused =
      isEarlyPod(pod) && pod.warmAt === undefined && world.wasOusted(id) && OUSTED.test(mustReplace ?? '');
    const ownFault = sound && (hasCrashed || wasRefused);
    const crashes = [...(crashTimes.get(pool.id) ?? []), clock.now()];
    crashTimes.set(pool.id, crashes);
    const last = crashLoops.get(pool.id) ?? { rounds: 0, pausedUntil: -Infinity, roundEndsAt: -Infinity };
    if (!ownFault || isOld || createdAt < last.roundEndsAt || createdByOtherClock.has(id)) return;
    const rounds = clock.now() - last.pausedUntil > LONGEST_PAUSE_MS ? 1 : last.rounds + 1;
    const pauseMs = Math.min(FIRST_PAUSE_MS * 2 ** (rounds - 1), LONGEST_PAUSE_MS);
    // The pause runs from the round's first crash, which may be that of a chip whose fault had yet to show.
    const pausedUntil = (crashes.find((at) => at > createdAt) ?? clock.now()) + pauseMs;
    crashLoops.set(pool.id, { rounds, pausedUntil, roundEndsAt: Math.max(pausedUntil, clock.now()) });
  }

  return {
    observe(event) {
      // A pause is kept by the wall clock, and in the store.
      if (event.type === 'clockStepped' || event.type === 'restored') {
        crashLoops.clear();
        crashTimes.clear();
        for (const { id } of stored.pods.values()) createdByOtherClock.add(id);
      }
      if (event.type !== 'committed') return;
      if (event.changes.some(disturbs)) createdSinceDisturbance.clear();
      for (const { id, before, after } of changesTo('pools', event)) {
        // Several edits in one commit may change the template and change it back.
        const edits = (after?.generation ?? 0) - (before?.generation ?? 0);
        // A start moves stored times when the clock has been set.
        const wasMoved = before?.failure?.pod === after?.failure?.pod && before?.failure?.at !== after?.failure?.at;
        if (before?.revision !== after?.revision || edits > 1 || wasMoved) crashLoops.delete(id);
      }
      for (const change of changesTo('pods', event)) {
        const { before, after } = change;
        const pod = after ?? before;
        // A job keeps its spares by the same rules.
        const pool = pod && isEarlyPod(pod) && (stored.pools.get(pod.owner.uid) ?? stored.jobs.get(pod.owner.uid));
        if (!pool) continue;
        if (wasPlaced(change)) checkCreated(pod, pool);
        if (before?.stop || (after && !after.stop)) continue;
        if (createdSinceDisturbance.has(pod.id)) fail(`${pod.name} was created and stopped with nothing changed`);
        if (!pod.stop?.interrupted || OUSTED.test(pod.mustReplace ?? '')) noteCrash(pod, pool);
      }
    },
  };
};
