import {
  type Change,
  type FleetView,
  grantOf,
  incidentName,
  incidentView,
  isSchedulable,
  type JobRecord,
  type PodRecord,
  qualifiedName,
  type SliceRecord,
} from '@muster/fleet';
import type { Kind, Reference, Resource } from '@muster/model';
import { keyOf, listResources } from './resources.ts';

/** A resource that a commit touched. `view` gives undefined when it was deleted. */
export interface Touched {
  readonly reference: Reference;
  view(): Resource | undefined;
  /** Only its record says who may hear that it has gone. */
  readonly deletedSlice?: SliceRecord | undefined;
}

/** Made apart, or each view that is kept would keep all that `touchedResources` had in scope. */
function viewOf(fleet: FleetView, reference: Reference): Touched['view'] {
  return () => listResources(fleet, reference.kind, reference)[0];
}

/** Includes the resources that show a changed record without being it, such as a pod's job, claim and host. */
export function touchedResources(fleet: FleetView, changes: readonly Change[]): Touched[] {
  const touched = new Map<string, Touched>();

  function touch(
    kind: Kind,
    named: { namespace?: string; name: string } | undefined,
    { view, deletedSlice }: Partial<Touched> = {},
  ): void {
    if (!named) return;
    const reference = { kind, namespace: named.namespace, name: named.name };
    touched.set(`${kind} ${keyOf(reference)}`, {
      reference,
      view: view ?? viewOf(fleet, reference),
      deletedSlice,
    });
  }

  function touchJob(job: JobRecord | undefined): void {
    touch('Job', job);
    if (job?.instance) touch('InstanceSet', fleet.instanceSets.get(job.instance.setId));
  }

  function touchPod(pod: PodRecord): void {
    touch('Pod', pod);
    if (fleet.quotas.get(pod.namespace)) touch('Quota', { name: pod.namespace });
    touchJob(fleet.jobs.get(pod.owner.uid));
    touch('Pool', fleet.pools.get(pod.owner.uid));
    touch('Claim', fleet.claims.get(grantOf(pod)?.claimId ?? ''));
  }

  function touchChanged(change: Change): void {
    switch (change.table) {
      case 'hosts': {
        const { id, before, after } = change;
        // What a pool has available depends on which hosts can be reached.
        const reachChanged = before && after && isSchedulable(before) !== isSchedulable(after);
        for (const { owner } of reachChanged ? fleet.holdersByHost.get(id) : [])
          touch('Pool', fleet.pools.get(owner.uid));
        return touch('Host', { name: id });
      }
      case 'quotas':
        return touch('Quota', { name: change.id });
      case 'policies':
        return touch('HealthPolicy', { name: change.id });
      case 'calendars':
      case 'lineages':
      case 'loans':
      case 'pauses':
      case 'restoreHolds':
      case 'secrets':
      case 'tokens':
        return;
      case 'scaleGroups':
        for (const { id } of change.before && change.after ? [] : fleet.slicesByGroup.get(change.id))
          touch('Slice', { name: id });
        return touch('ScaleGroup', { name: change.id });
      case 'slices': {
        const group = fleet.scaleGroups.get((change.after ?? change.before)?.scaleGroup ?? '');
        touch('ScaleGroup', group && { name: group.id });
        return touch('Slice', { name: change.id }, { deletedSlice: change.after ? undefined : change.before });
      }
      case 'jobs':
        if (change.after?.name !== change.before?.name) touchJob(change.before);
        return touchJob(change.after);
      case 'instanceSets':
        return touch('InstanceSet', change.after ?? change.before);
      case 'claims':
        return touch('Claim', change.after ?? change.before);
      case 'pools': {
        const pool = change.after ?? change.before;
        for (const claim of pool ? fleet.needyClaimsByPool.inOrder(qualifiedName(pool)) : []) touch('Claim', claim);
        return touch('Pool', pool);
      }
      case 'incidents': {
        const { before, after } = change;
        const incident = after ?? before;
        if (before && after && before.jobName !== after.jobName)
          touch('Incident', { namespace: before.namespace, name: incidentName(before) });
        return touch('Incident', incident && { namespace: incident.namespace, name: incidentName(incident) }, {
          view: () => after && incidentView(after),
        });
      }
      case 'pods': {
        const { before, after } = change;
        for (const pod of [before, after]) if (pod) touchPod(pod);
        const host = fleet.hosts.get(after?.host ?? before?.host ?? '');
        const drainMoved = host?.cordon?.drain && before?.state !== after?.state;
        return before?.holding === after?.holding &&
          before?.chips === after?.chips &&
          before?.owner.uid === after?.owner.uid &&
          before?.owner.kind === after?.owner.kind &&
          !drainMoved
          ? undefined
          : touch('Host', host && { name: host.id });
      }
    }
  }

  changes.forEach(touchChanged);
  return [...touched.values()];
}
