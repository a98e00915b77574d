// What a token that is limited to some namespaces may read.
import type { FleetView, SliceRecord } from '@muster/fleet';
import type { Resource } from '@muster/model';
import { type Caller, reaches } from './caller.ts';

interface Named {
  kind: string;
  namespace?: string | undefined;
  name: string;
}

/** A quota is named after its namespace, and a slice is of those that it has served. */
export function mayRead(
  caller: Caller,
  fleet: FleetView,
  { kind, namespace, name }: Named,
  slice: SliceRecord | undefined = kind === 'Slice' ? fleet.slices.get(name) : undefined,
): boolean {
  if (caller.namespaces.length === 0) return true;
  if (kind === 'Slice') return slice?.namespaces?.some((each) => reaches(caller, each)) ?? false;
  return reaches(caller, kind === 'Quota' ? name : namespace);
}

/** Without the resources of other namespaces, or the names of their pods on a host's chips. */
export function visibleTo(caller: Caller, fleet: FleetView, resources: Resource[]): Resource[] {
  if (caller.namespaces.length === 0) return resources;
  return resources
    .filter(({ kind, metadata }) => mayRead(caller, fleet, { kind, ...metadata }))
    .map((resource) => {
      if (resource.kind !== 'Host') return resource;
      const chips = resource.status.chips.map((chip) => ({
        ...chip,
        pods: chip.pods.filter((pod) => reaches(caller, pod.split('/')[0])),
      }));
      return { ...resource, status: { ...resource.status, chips } };
    });
}

export function slicesVisibleTo(caller: Caller, fleet: FleetView): string[] {
  return [...fleet.slices.values()]
    .map(({ id }) => id)
    .filter((name) => mayRead(caller, fleet, { kind: 'Slice', name }));
}
