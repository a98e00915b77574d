import { type FleetView, gangOf, type JobRecord, type PodRecord } from '@muster/fleet';
import { blockNumbersOf } from './rank-table.ts';

/** What each rank of a job must know about the others. Working it out visits them all, so do it once for a commit. */
export interface Roster {
  readonly job: JobRecord;
  /** The newest pod of each rank, by rank. */
  readonly pods: readonly PodRecord[];
  /** The super-pod block of each. */
  readonly blocks: readonly number[];
}

export function rosterOf(fleet: FleetView, job: JobRecord): Roster {
  const pods = gangOf(fleet, job).latest();
  return { job, pods, blocks: blockNumbersOf(fleet, pods, job.spec) };
}
