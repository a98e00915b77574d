import { type Change, currentPods, type PodRecord, type PoolRecord } from '@muster/fleet';
import { changesTo, type Checker } from './checker.ts';

const FIRST_PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = 60_000;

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
    const marked = before && after && (before.doomed !== after.doomed || before.evicted !== after.evicted);
    const returned = Boolean(before?.holder) && !after?.holder;
    return ended || marked === true || returned;
  }
  if (table === 'pools') return before?.generation !== after?.generation;
  if (table === 'claims') return JSON.stringify(before?.spec) !== JSON.stringify(after?.spec) || !!after?.terminating;
  return table === 'jobs' || table === 'hosts';
}

/** A pool stays within `poolMax`, undoes none of its own work, backs off from crashes, and keeps spares off the ranks. */
export const checkPools: Checker = (world, fail) => {
  const { coordinator: clock, stored, processes } = world;
  const createdSinceDisturbance = new Set<string>();
  const createdByOtherClock = new Set<string>();
  const crashLoops = new Map<string, CrashLoop>();
  /** By pool, when each crash was stored, whatever its cause. */
  const crashTimes = new Map<string, number[]>();

  function checkCreated(pod: PodRecord, pool: PoolRecord): void {
    createdSinceDisturbance.add(pod.id);
    const pods = stored.podsByOwner
      .get(pool.id)
      .filter(({ stray, stop, state, abandoned }) => !stray && (!stop || (state !== 'ended' && !abandoned)));
    if (pods.length > pool.spec.capacity.poolMax) fail(`${pod.name} takes ${pool.name} past poolMax`);
    const loop = crashLoops.get(pool.id);
    if (loop && clock.now() < loop.pausedUntil)
      fail(`${pool.name} does not back off after ${loop.rounds} rounds of crashes`);
    const job = stored.jobs.get(pool.jobId ?? '');
    if (job && !pod.succeeds && currentPods(stored, job).some(({ host }) => host === pod.host))
      fail(`${pod.name} was put beside a rank on ${pod.host}`);
  }

  function noteCrash({ id, createdAt, revision, host: name, chips, doomed }: PodRecord, pool: PoolRecord): void {
    const { ending, program } = processes.get(id) ?? {};
    // A crash on sick hardware is put down to that.
    const host = stored.hosts.get(name);
    const sound =
      host?.state === 'Ready' && host.chips.every((chip) => !chips.includes(chip.id) || chip.health === 'Healthy');
    const isDoomed = doomed !== null || world.explains({ reason: 'PodDeleted', podId: id, host: name });
    const ownFault = program?.crashesAtStart && ending?.cause === 'bug' && sound && !isDoomed;
    const crashes = [...(crashTimes.get(pool.id) ?? []), clock.now()];
    crashTimes.set(pool.id, crashes);
    const last = crashLoops.get(pool.id) ?? { rounds: 0, pausedUntil: -Infinity, roundEndsAt: -Infinity };
    if (!ownFault || revision !== pool.revision || createdAt < last.roundEndsAt || createdByOtherClock.has(id)) return;
    const rounds = clock.now() - last.pausedUntil > LONGEST_PAUSE_MS ? 1 : last.rounds + 1;
    const pauseMs = Math.min(FIRST_PAUSE_MS * 2 ** (rounds - 1), LONGEST_PAUSE_MS);
    // The pause runs from the round's first crash, which may be that of a chip whose fault had yet to show.
    const pausedUntil = (crashes.find((at) => at > createdAt) ?? clock.now()) + pauseMs;
    crashLoops.set(pool.id, { rounds, pausedUntil, roundEndsAt: Math.max(pausedUntil, clock.now()) });
  }

  return {
    observe(event) {
      // A pause is kept by the wall clock.
      if (event.type === 'clockStepped') {
        crashLoops.clear();
        crashTimes.clear();
        for (const { id } of stored.pods.values()) createdByOtherClock.add(id);
      }
      if (event.type !== 'committed') return;
      if (event.changes.some(disturbs)) createdSinceDisturbance.clear();
      for (const { id, before, after } of changesTo('pools', event)) {
        // Several edits in one commit may change the template and change it back.
        const edits = (after?.generation ?? 0) - (before?.generation ?? 0);
        if (before?.revision !== after?.revision || edits > 1) crashLoops.delete(id);
      }
      for (const { before, after } of changesTo('pods', event)) {
        const pod = after ?? before;
        const pool = pod && stored.pools.get(pod.owner.uid);
        if (!pool || pod.stray) continue;
        // A pod that is being restarted only continues another.
        if (!before && pod.restartBy === null) checkCreated(pod, pool);
        if (before?.stop || (after && !after.stop)) continue;
        if (createdSinceDisturbance.has(pod.id)) fail(`${pod.name} was created and stopped with nothing changed`);
        if (!pod.stop?.interrupted) noteCrash(pod, pool);
      }
    },
  };
};
