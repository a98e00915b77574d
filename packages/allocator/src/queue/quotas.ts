// Amounts of chips are in thousandths.
import { type FleetView, gangOf, type JobRecord, shapeOf } from '@muster/fleet';
import { count, WHOLE_CHIP } from '@muster/model';
import { sizeOf } from '../packing/waste.ts';

/** What the job's vacant ranks would add to its namespace. */
export function chipsWanted(fleet: FleetView, job: JobRecord): number {
  return sizeOf(shapeOf(job.spec.template)) * gangOf(fleet, job).vacant;
}

/** What the namespace holds beyond its quota. Without one, that is everything. Negative while it has some left. */
export function borrowedBy(fleet: FleetView, namespace: string): number {
  return fleet.chipsByNamespace.of(namespace) - (fleet.quotas.get(namespace)?.spec.chips ?? 0) * WHOLE_CHIP;
}

export function isWithinQuota(fleet: FleetView, job: JobRecord): boolean {
  return (
    fleet.quotas.get(job.namespace) !== undefined && borrowedBy(fleet, job.namespace) + chipsWanted(fleet, job) <= 0
  );
}

/** How much more the namespace may take, borrowing included. Negative after its quota was cut. */
export function allowanceOf(fleet: FleetView, namespace: string): number {
  const borrow = fleet.quotas.get(namespace)?.spec.borrow ?? Infinity;
  return borrow * WHOLE_CHIP - borrowedBy(fleet, namespace);
}

/** How much of `wanted` is past the namespace's limit. */
export function excessOf(fleet: FleetView, namespace: string, wanted: number): number {
  return wanted === 0 ? 0 : Math.max(wanted - allowanceOf(fleet, namespace), 0);
}

export function explainQuota(fleet: FleetView, namespace: string, wanted: number, justPlaced = 0): string {
  const { chips = 0, borrow = 0 } = fleet.quotas.get(namespace)?.spec ?? {};
  const held = (fleet.chipsByNamespace.of(namespace) + justPlaced) / WHOLE_CHIP;
  const limit = `may hold ${chips + borrow}${borrow > 0 ? `, of which ${borrow} borrowed` : ''}`;
  return `waiting for quota: it needs ${count(wanted / WHOLE_CHIP, 'more chip')}, but namespace ${namespace} holds ${held} and ${limit}`;
}
