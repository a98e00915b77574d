// With `completion: leader`, a job has succeeded when rank 0 has.
import {
  currentPods,
  type FaultRecord,
  finishedRanksOf,
  type FleetView,
  graceMsOf,
  hasEnded,
  hasFinished,
  type JobRecord,
  noted,
  openIncident,
  type Plan,
  put,
  stopped,
  type World,
} from '@muster/fleet';
import { EXIT_TRAILS_BY_MS } from './finished-ranks.ts';
import { acquitHosts } from './health/blame.ts';

/** Ends the job and stops its other ranks, even if the news of its leader comes in the middle of a recovery. */
export function finishWithLeader({ fleet, now }: World, job: JobRecord): Plan {
  if (job.spec.completion !== 'leader' || hasEnded(job)) return [];
  const leader = fleet.podsByOwner
    .get(job.id)
    .find((pod) => pod.rank === 0 && !pod.stray && finishedRanksOf(job, pod).includes(0) && (pod.holding || !pod.stop));
  if (!leader) return [];
  const reason = 'rank 0 exited with code 0, and completion is leader';
  const order = { reason: "its job's leader has finished", graceMs: graceMsOf(job), now };
  const others = currentPods(fleet, job).filter((pod) => !hasFinished(pod));
  const incident = openIncident(fleet, job.id);
  return [
    put('jobs', { ...job, phase: 'Succeeded', reason, queued: false }),
    ...(incident ? [put('incidents', noted(incident, now, `the job succeeded: ${reason}`, 'JobSucceeded'))] : []),
    ...others.map((pod) => put('pods', stopped(pod, order))),
    ...acquitHosts(fleet, [leader]),
  ];
}

/** When these faults may be acted on. Ranks crash as their leader leaves, and to stop it then would undo a finished job. */
export function leaderAwaitedUntil(fleet: FleetView, job: JobRecord, faults: readonly FaultRecord[]): number {
  if (job.spec.completion !== 'leader' || faults.some(({ reason }) => reason !== 'pod-failed')) return 0;
  const [leader] = currentPods(fleet, job);
  // The exit of its pod may be that of another process.
  if (leader?.rank !== 0 || (leader.exit && !leader.exit.processRank)) return 0;
  return (
    faults.reduce((first, { podId }) => Math.min(first, fleet.pods.get(podId)?.exitedAt ?? 0), Infinity) +
    EXIT_TRAILS_BY_MS
  );
}
