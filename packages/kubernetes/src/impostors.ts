// Anyone who may create pods can put Muster's marks on one. The namespace and the requests are what cannot be forged.
import type { V1Pod } from '@kubernetes/client-node';
import type { FleetView } from '@muster/fleet';
import {
  isChipResource,
  MIB,
  type PodIdentity,
  podIdentitySchema,
  quietly,
  reservedBy,
  resourcesNamedBy,
} from '@muster/model';
import { IDENTITY, labelOf, POD_ID } from './objects.ts';

/** Makes someone else's of a pod that names a pod or an owner of another namespace. */
export function disownImpostor(fleet: FleetView, object: V1Pod): void {
  const id = labelOf(object, POD_ID);
  if (id === undefined) return;
  const named = fleet.pods.get(id) ?? ownerNamedBy(fleet, object);
  if (named && named.namespace !== object.metadata?.namespace) delete object.metadata?.labels?.[POD_ID];
}

function ownerNamedBy(fleet: FleetView, object: V1Pod): { namespace: string } | undefined {
  const uid = quietly(() => identityClaimedBy(object).owner.uid) ?? '';
  return fleet.jobs.get(uid) ?? fleet.pools.get(uid);
}

/** With no more than it asked Kubernetes for. Throws if it has none. */
export function identityClaimedBy({ metadata, spec = { containers: [] } }: V1Pod): PodIdentity {
  const identity = podIdentitySchema.parse(JSON.parse(metadata?.annotations?.[IDENTITY] ?? 'null'));
  const asked = (resource: string): number => reservedBy(spec, resource);
  const { demand, chips } = identity;
  return {
    ...identity,
    chips: chips.slice(0, Math.max(0, ...resourcesNamedBy(spec).filter(isChipResource).map(asked))),
    demand: {
      ...demand,
      milliCpu: Math.min(demand.milliCpu, Math.round(asked('cpu') * 1000)),
      memoryMiB: Math.min(demand.memoryMiB, Math.ceil(asked('memory') / MIB)),
      ...(demand.others && {
        others: Object.fromEntries(Object.entries(demand.others).filter(([name, amount]) => amount <= asked(name))),
      }),
    },
  };
}
