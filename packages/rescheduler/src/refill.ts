import {
  currentPods,
  finishedRanksOf,
  historyOf,
  type JobRecord,
  lookAgain,
  type Plan,
  put,
  tell,
  type World,
} from '@muster/fleet';
import { formatDuration } from '@muster/model';

/** Gives a job all its retries back, which also ends its back-off, once it has run well for long enough. */
export function refillRetries(world: World, job: JobRecord): Plan {
  const { retries, resetAfterSeconds, restart } = job.spec.recovery;
  if (job.phase !== 'Running' || resetAfterSeconds === 0 || job.retriesLeft >= retries) return [];
  // Ranks that wait for one that has left would time out after a refill, and so be retried for ever.
  const needEachOther =
    restart === 'job' || historyOf(world.fleet, job.id).some(({ faults }) => faults[0]?.reason === 'LeftEarly');
  const isStuck = currentPods(world.fleet, job).some(
    (pod) => pod.stalledSince !== null || (needEachOther && finishedRanksOf(job, pod).length > 0),
  );
  if (isStuck) return [];

  const ranMs = ranSinceCharge(world, job);
  const dueAt = world.now + Math.ceil(neededMs(job) - ranMs);
  if (world.now < dueAt) return [lookAgain(job.id, dueAt)];
  const message = `retries refilled to ${retries} after ${formatDuration(ranMs)} of healthy running`;
  return [
    put('jobs', { ...job, retriesLeft: retries, refilledAfter: job.incidentCount }),
    tell({ kind: 'Job', ...job }, 'RetriesRefilled', message),
  ];
}

/** A hang shows only when its timeout has passed, so until then the time is not known to have been healthy. */
function neededMs({ spec: { recovery, template } }: JobRecord): number {
  const { timeoutSeconds = 0, startSeconds = 0 } = template.progress ?? {};
  return (Math.max(recovery.resetAfterSeconds, startSeconds) + timeoutSeconds) * 1000;
}

/** A recovery that cost nothing stops the count, but does not start it again. */
function ranSinceCharge({ fleet, now }: World, job: JobRecord): number {
  let [ranMs, until] = [0, now];
  for (const { recoveredAt, openedAt, charge } of historyOf(fleet, job.id)) {
    ranMs += until - (recoveredAt ?? until);
    if (charge === 'Spent' || charge === 'Provisional') break;
    until = openedAt;
  }
  return ranMs;
}
