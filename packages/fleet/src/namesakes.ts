import type { FleetView } from './fleet.ts';
import { qualifiedName } from './names.ts';
import type { JobRecord, PodRecord } from './records.ts';

/**
 * Whether a later job of its job's name must wait for the pod, which may yet write what that job will read.
 * One that a recovery abandoned has had its rank given away already, and an instance set has nobody to ask.
 */
export function holdsUpName({ owner, stop, state, abandoned, holdsName, exit, foreign }: PodRecord): boolean {
  if (owner.kind !== 'Job' || !stop || state === 'ended' || foreign) return false;
  return !abandoned || (holdsName === true && (exit === null || exit.processRank !== undefined));
}

/** The pods of earlier jobs of its name that have to end before it starts. */
export function podsHoldingName(fleet: FleetView, job: JobRecord): PodRecord[] {
  return job.attempt > 0 ? [] : fleet.endingByJobName.get(qualifiedName(job));
}
