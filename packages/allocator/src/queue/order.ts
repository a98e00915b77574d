import { fleetPriorityOf, type FleetView, type JobRecord } from '@muster/fleet';
import { isWithinQuota } from './quotas.ts';

/**
 * Jobs that their namespace's quota covers come first, as they would take the room back otherwise.
 * Then higher priority, then jobs that are recovering, then those that have waited longest. Ties stay as they are.
 *
 * A priority past its submitter's limit moves no job ahead of another namespace's: the jobs of its own namespace that
 * it outranks fall in behind it. Were it to take their places, a stream of such jobs could starve everyone else.
 */
export function inQueueOrder(fleet: FleetView, jobs: readonly JobRecord[]): JobRecord[] {
  const within = orderBy(fleet, ({ spec }) => spec.priority);
  if (jobs.every((job) => fleetPriorityOf(job) === job.spec.priority)) return jobs.toSorted(within);

  type Entry = { job: JobRecord; index: number };
  const byFleetPriority = orderBy(fleet, fleetPriorityOf);
  const across = (a: Entry, b: Entry): number => byFleetPriority(a.job, b.job) || a.index - b.index;
  const lastPlaces = new Map<string, Entry>();
  return jobs
    .map((job, index) => ({ job, index }))
    .sort((a, b) => within(a.job, b.job))
    .map((entry) => {
      const last = lastPlaces.get(entry.job.namespace);
      const place = last && across(last, entry) > 0 ? last : entry;
      lastPlaces.set(entry.job.namespace, place);
      return { job: entry.job, place };
    })
    .sort((a, b) => across(a.place, b.place))
    .map(({ job }) => job);
}

function orderBy(fleet: FleetView, priorityOf: (job: JobRecord) => number): (a: JobRecord, b: JobRecord) => number {
  return (a, b) =>
    Number(isWithinQuota(fleet, b)) - Number(isWithinQuota(fleet, a)) ||
    priorityOf(b) - priorityOf(a) ||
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
