import { type FleetView, qualifiedName } from '@muster/fleet';
import { type Manifest, refuseItems } from '@muster/model';
import type { SqliteStore } from '@muster/store';

/**
 * Applying a finished job's manifest runs nothing, and that must not change because the job has been forgotten. The
 * audit log is kept for longer, and shows a job that was made and that nobody deleted.
 */
export function refuseForgottenJobs({ events }: SqliteStore, fleet: FleetView, manifests: Manifest[]): void {
  const problems = manifests.map((manifest) => {
    if (manifest.kind !== 'Job' || fleet.jobsByName.has(qualifiedName(manifest.metadata))) return [];
    const { namespace, name } = manifest.metadata;
    const [last] = events.read({ audit: true, kind: 'Job', namespace, name, type: 'Created,Deleted', limit: 1 });
    if (last?.type !== 'Created') return [];
    const message = `job ${name}, applied at ${last.at}, has finished and been forgotten; remove its manifest, or run it again with "muster apply --again"`;
    return [{ path: ['metadata', 'name'], message }];
  });
  refuseItems('conflict', problems);
}
