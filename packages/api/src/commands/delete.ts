import { condemn } from '@muster/autoscaler';
import type { Command } from '@muster/engine';
import {
  fencedAt,
  isForeign,
  isKnownDown,
  type Plan,
  type PodRecord,
  put,
  remove,
  saveClaim,
  type SourcedRecord,
  sourcedRecordNamed,
  stopped,
  vanished,
  whyNotEditable,
  type World,
} from '@muster/fleet';
import { type Kind, MusterError, type Reference, type Resource } from '@muster/model';
import { removePool } from '@muster/pools';
import { removeJob } from '@muster/rescheduler';
import { findClaim, findHost, findJob, findPod, findPool, getResource } from '../resources.ts';

/** An unknown pod's own setting is unknown; this is the default of a job. */
const UNKNOWN_GRACE_MS = 30_000;

function requireEditable(record: SourcedRecord | undefined): void {
  const elsewhere = whyNotEditable(record);
  if (elsewhere) throw new MusterError('conflict', elsewhere);
}

const PLANNERS: Record<Kind, (world: World, reference: Reference) => Plan> = {
  Job: (world, reference) =>
    removeJob(world, findJob(world.fleet, reference), 'its job was deleted', { holdsName: true }),

  // The pass takes its instances out of the endpoints, and then stops them.
  InstanceSet: ({ fleet }, reference) => [remove('instanceSets', getResource(fleet, reference).metadata.uid)],

  Pool: (world, reference) => removePool(world, findPool(world.fleet, reference), 'its pool was deleted'),

  Claim: ({ fleet }, reference) => [
    saveClaim({ ...findClaim(fleet, reference), terminating: true, unreadable: false }),
  ],

  Host({ fleet, now, settings }, { name }) {
    const host = findHost(fleet, name);
    const pods = fleet.holdersByHost.get(name).filter(({ state }) => state !== 'ended');
    // Its witnesses stop vouching for it as it goes, but the machine may well be running.
    const lease = (fencedAt(host) ?? Infinity) > now &&
      !isKnownDown(host) && { mayRunUntil: now + settings.lostAfterMs };
    // A job that is not known may have had `stop`.
    const mayStop = ({ owner, runtime }: PodRecord): boolean =>
      owner.kind === 'Job' && runtime === 'process' && fleet.jobs.get(owner.uid)?.spec.recovery.onDisconnect !== 'keep';
    const hasLease = (pod: PodRecord): boolean => !pod.abandoned && (pod.freezes ?? mayStop(pod));
    const removed = pods.map((pod) => ({
      ...vanished(pod),
      hostRemovedAt: now,
      ...(hasLease(pod) && lease),
    }));
    return [remove('hosts', name), ...removed.map((pod) => put('pods', pod))];
  },

  Pod({ fleet, now }, reference) {
    const pod = findPod(fleet, reference);
    const job = fleet.jobs.get(pod.owner.uid);
    if (isForeign(job)) requireEditable(job);
    if (pod.state === 'ended' || pod.stop) {
      throw new MusterError(
        'conflict',
        `pod ${pod.name} ${pod.state === 'ended' ? 'has already ended' : 'is already stopping'}`,
      );
    }
    // The pass stops it, so that its job or its claim gets a replacement.
    const order = { reason: 'it was deleted', graceMs: UNKNOWN_GRACE_MS, now };
    return [
      put(
        'pods',
        pod.kind === 'unknown' ? stopped(pod, order) : { ...pod, mustReplace: pod.mustReplace ?? 'it was deleted' },
      ),
    ];
  },

  HealthPolicy: (_world, { name }) => [remove('policies', name)],

  Quota: (_world, { name }) => [remove('quotas', name)],

  ScaleGroup: (world, { name }) => [
    remove('scaleGroups', name),
    ...world.fleet.slicesByGroup.get(name).flatMap((slice) => condemn(world, slice, 'its scale group was deleted')),
  ],

  Slice(world, { name }) {
    const slice = world.fleet.slices.get(name);
    return slice ? condemn(world, slice, 'an operator deleted it') : [];
  },

  Incident() {
    throw new MusterError('invalid', 'an incident is deleted with its job');
  },
};

export function planDeletion(world: World, reference: Reference): Plan {
  return PLANNERS[reference.kind](world, reference);
}

/** Answers with the resource as it was. */
export function deleteResource(reference: Reference): Command<Resource> {
  return (world) => {
    const resource = getResource(world.fleet, reference);
    requireEditable(sourcedRecordNamed(world.fleet, reference.kind, reference));
    return { plan: planDeletion(world, reference), reply: () => resource };
  };
}
