import type { FleetView, JobRecord } from '@muster/fleet';
import { isWithinQuota } from './quotas.ts';

/**
 * Jobs that their namespace's quota covers come first, as they would take the room back otherwise.
 * Then higher priority, then jobs that are recovering, then those that have waited longest.
 */
export function queueOrder(fleet: FleetView): (a: JobRecord, b: JobRecord) => number {
  return (a, b) =>
    Number(isWithinQuota(fleet, b)) - Number(isWithinQuota(fleet, a)) ||
    b.spec.priority - a.spec.priority ||
    Number(isRecovering(b)) - Number(isRecovering(a)) ||
    waitingSince(a) - waitingSince(b);
}

/** One that was not ready in time has had its turn, and queues like new work. */
function isRecovering({ attempt, yieldsUntil }: JobRecord): boolean {
  return attempt > 0 && yieldsUntil === undefined;
}

export function waitingSince({ createdAt, yieldsUntil }: JobRecord): number {
  return yieldsUntil ?? createdAt;
}
