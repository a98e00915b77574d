import type { FleetView } from '../fleet.ts';
import type { PodRecord } from '../records/pods.ts';
import { type SliceRecord, workersOf } from '../records/slices.ts';

/** Stands on the agenda for all the scale groups, which share the demand and so are planned together. */
export const SCALING = 'scale groups';

export function podsOnSlice(fleet: FleetView, slice: SliceRecord): PodRecord[] {
  return workersOf(slice).flatMap((host) => fleet.holdersByHost.get(host));
}

/** A slice that is not live never is again. */
export function isLive({ state }: SliceRecord): boolean {
  return state !== 'FAILED' && state !== 'DELETING';
}
