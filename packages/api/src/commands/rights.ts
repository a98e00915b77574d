// An edit changes the rights of stored work only as far as it makes that work the editor's own.
import { isDeepStrictEqual } from 'node:util';
import { fleetPriorityOf, type InstanceSetRecord, type JobRecord, type Rights, withRights } from '@muster/fleet';

type Work = JobRecord | InstanceSetRecord;

/**
 * Whoever sets the priority answers for it, and whoever sets the program for its user. Any other change to the spec
 * can only lower the limit, so that nobody borrows an admin's priority and an admin lends none by mistake.
 */
export function submittedBy<T extends Work>(submitter: Rights, before: T | undefined, after: T): T {
  if (!before) return withRights(after, submitter);
  if (isDeepStrictEqual(before.spec, after.spec)) return after;
  const limits = [submitter, ...(before.spec.priority === after.spec.priority ? [before] : [])].flatMap(
    ({ maxPriority }) => maxPriority ?? [],
  );
  return withRights(after, {
    maxPriority: limits.length > 0 ? Math.min(...limits) : undefined,
    unprivileged: (isDeepStrictEqual(programOf(before), programOf(after)) ? before : submitter).unprivileged,
  });
}

function programOf({ spec }: Work): unknown {
  return [spec.template, 'leader' in spec ? spec.leader : undefined];
}

export function priorityWarnings(work: Work): string[] {
  const counted = fleetPriorityOf(work);
  if (counted === work.spec.priority) return [];
  return [
    `priority ${work.spec.priority} holds within namespace ${work.namespace}; against others it counts as ${counted}, the most that its submitter may have`,
  ];
}
