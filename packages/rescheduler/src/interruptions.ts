// Why a job's chips are taken away when nothing is wrong with them.
import {
  currentPods,
  type FleetView,
  gangOf,
  type GangPod,
  gangSizeOf,
  hasSucceeded,
  type IncidentRecord,
  jobAsSeenFrom,
  isWithdrawn,
  type JobRecord,
  type PodRecord,
  outranks,
  priorityAgainst,
  type World,
} from '@muster/fleet';
import type { Cause } from '@muster/health';
import { count, formatDuration } from '@muster/model';

/** The longest that a job which was not ready in time sits out before it tries again. */
const YIELDS_AT_MOST_MS = 60_000;

export function preemptionOf(victim: JobRecord, by: JobRecord): Cause {
  const why = outranks(by, victim) ? `has priority ${priorityAgainst(victim, by)}` : 'is within its quota';
  return { reason: 'Preempted', message: `it gave way to ${jobAsSeenFrom(victim.namespace, by)}, which ${why}` };
}

function hasRun({ state, exit }: PodRecord): boolean {
  return state === 'running' || (exit?.code ?? null) !== null;
}

/** For a job with `restart: never`: whether part of an attempt started before the cluster refused the rest. */
export function ranInWithdrawnAttempt(fleet: FleetView, job: JobRecord): boolean {
  return (
    job.spec.recovery.restart === 'never' &&
    fleet.podsByOwner.get(job.id).some((pod) => isWithdrawn(pod) && hasRun(pod))
  );
}

/** For a job with `restart: never`. If its pods only failed to get to their nodes, to place it again is no restart. */
export function wouldRunTwice(fleet: FleetView, job: JobRecord, { faults, faultyPodIds }: IncidentRecord): boolean {
  if (job.spec.recovery.restart !== 'never' || faults[0]?.reason === 'Preempted') return false;
  return faultyPodIds.some((id) => !fleet.pods.get(id)?.neverBound) || gangOf(fleet, job).latest().some(hasRun);
}

/** For a job that is starting: the ranks that were not ready in time, or else when to look again. */
export function startTimeoutOf(
  { fleet, now, contact }: World,
  job: JobRecord,
): { late: GangPod[]; message: string; yieldsUntil: number } | { dueAt?: number } {
  const timeoutMs = job.spec.readyTimeoutSeconds * 1000;
  if (job.startsAt === undefined || job.spec.template.chips === 0 || timeoutMs === 0) return {};
  // Time without a coordinator is time in which no pod could report.
  const dueAt = Math.max(job.startsAt, contact.listeningSince) + timeoutMs;
  if (now < dueAt) return { dueAt };
  const late = currentPods(fleet, job).filter((pod) => !pod.ready && !hasSucceeded(pod));
  if (gangOf(fleet, job).vacant > 0 || late.length === 0) return {};
  const message = `${late.length} of ${count(gangSizeOf(job), 'rank')} not ready after ${formatDuration(timeoutMs)}`;
  return { late, message, yieldsUntil: now + Math.min(timeoutMs, YIELDS_AT_MOST_MS) };
}
