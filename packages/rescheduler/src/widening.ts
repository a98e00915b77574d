// When faulty ranks find no room, more of the job moves with them.
import {
  currentPods,
  type FleetView,
  gangOf,
  type GangPod,
  type IncidentRecord,
  isCurrent,
  type JobRecord,
  topologyOf,
  type World,
} from '@muster/fleet';
import { count, formatDuration, groupBy } from '@muster/model';

/** How long they wait for room in their block's domain before the whole block moves. */
const WIDEN_TO_BLOCK_AFTER_MS = 6000;
/** How long they wait in all before the whole job restarts. */
const WIDEN_AFTER_MS = 12_000;

/** When the incident takes in more ranks, and which; undefined if it never will. */
export function wideningOf(
  { fleet }: World,
  job: JobRecord,
  incident: IncidentRecord,
): { at: number; to: 'job' | GangPod[]; message: string } | undefined {
  const gang = gangOf(fleet, job);
  const mayWiden = incident.stage === 'Placing' && incident.scope === 'pod' && job.spec.recovery.widen;
  if (!mayWiden || job.foreign?.patient || gang.count('current') === 0) return undefined;
  const mates = blockMates(fleet, job);
  if (mates.length === 0) {
    const movedBlocks = gang.latest().some((pod) => !isCurrent(pod) && !incident.faultyPodIds.includes(pod.id));
    const message = `widened to the whole job after ${formatDuration(WIDEN_AFTER_MS)} without room for the faulty ranks`;
    return {
      at: incident.stageSince + WIDEN_AFTER_MS - (movedBlocks ? WIDEN_TO_BLOCK_AFTER_MS : 0),
      to: 'job',
      message,
    };
  }
  const at = incident.stageSince + WIDEN_TO_BLOCK_AFTER_MS;
  const waited = `after ${formatDuration(WIDEN_TO_BLOCK_AFTER_MS)} without room beside them`;
  // The other ranks were started with rank 0's address, so they cannot outlive it.
  return mates.some(({ rank }) => rank === 0)
    ? { at, to: 'job', message: `widened to the whole job ${waited}, as the faulty ranks share a block with rank 0` }
    : {
        at,
        to: mates,
        message: `widened to the blocks of the faulty ranks ${waited}: stopping ${count(mates.length, 'more pod')}`,
      };
}

/** The running ranks that tie a vacant rank to their domain. */
function blockMates(fleet: FleetView, job: JobRecord): GangPod[] {
  const topology = topologyOf(job.spec);
  if (!topology?.required) return [];
  const blocks = groupBy(currentPods(fleet, job), ({ rank }) => Math.floor(rank / topology.blockReplicas));
  return [...blocks.values()].filter(({ length }) => length !== topology.blockReplicas).flat();
}
