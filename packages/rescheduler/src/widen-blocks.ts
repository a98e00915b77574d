import {
  currentPods,
  graceMsOf,
  type IncidentRecord,
  isCurrent,
  type JobRecord,
  latestByRank,
  noted,
  type Plan,
  type PodRecord,
  put,
  stopped,
  topologyOf,
  type World,
} from '@muster/fleet';
import { count, countEach, formatDuration } from '@muster/model';
import { describeIncident } from './wording.ts';

/** How long faulty ranks wait for room in their block's domain before the whole block moves. */
export const WIDEN_TO_BLOCK_AFTER_MS = 6000;

/** The running ranks that tie a vacant rank to their domain. */
export function blockMates({ fleet }: World, job: JobRecord): PodRecord[] {
  const topology = topologyOf(job.spec);
  if (!topology?.required) return [];
  const pods = currentPods(fleet, job);
  const blockOf = ({ rank }: PodRecord): number => Math.floor(rank / topology.blockReplicas);
  const sizes = countEach(pods.map(blockOf));
  return pods.filter((pod) => sizes.get(blockOf(pod)) !== topology.blockReplicas);
}

export function hasWidenedToBlocks({ fleet }: World, job: JobRecord, { faultyPodIds }: IncidentRecord): boolean {
  const latest = [...latestByRank(fleet.podsByOwner.get(job.id)).values()];
  return latest.some((pod) => !isCurrent(pod) && !faultyPodIds.includes(pod.id));
}

export function widenToBlocks({ now }: World, job: JobRecord, incident: IncidentRecord, mates: PodRecord[]): Plan {
  const waited = `after ${formatDuration(WIDEN_TO_BLOCK_AFTER_MS)} without room beside them`;
  const requeued = put('jobs', { ...job, queued: false });
  // The other ranks were started with rank 0's address, so they cannot outlive it.
  if (mates.some(({ rank }) => rank === 0)) {
    const message = `widened to the whole job ${waited}, as the faulty ranks share a block with rank 0`;
    return [put('incidents', { ...noted(incident, now, message, 'Detected'), scope: 'job' }), requeued];
  }
  const order = { reason: describeIncident(incident), graceMs: graceMsOf(job), now };
  const message = `widened to the blocks of the faulty ranks ${waited}: stopping ${count(mates.length, 'more pod')}`;
  return [
    ...mates.map((pod) => put('pods', stopped(pod, order))),
    put('incidents', noted(incident, now, message, 'Stopping')),
    requeued,
  ];
}
