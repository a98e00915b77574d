// Finds the ranks of a job that must be replaced.
import {
  type ChangedPods,
  currentPods,
  type FaultRecord,
  type FleetView,
  type GangPod,
  hasLeft,
  historyOf,
  isCurrent,
  isGangPod,
  isOpen,
  type JobRecord,
  openIncident,
  type PodRecord,
  type World,
} from '@muster/fleet';
import { formatDuration } from '@muster/model';
import { faultOf, faultRecord } from './faults.ts';
import { ownerOf } from './owners.ts';
import { subjectOf } from './wording.ts';

/** Those that the open incident does not have, once they may be acted on; or else when to look again. */
export function newFaultsOf(
  world: World,
  job: JobRecord,
  changed: ChangedPods,
): { faults: FaultRecord[]; dueAt?: number } {
  const { fleet, now } = world;
  const owner = ownerOf(job);
  if (!owner.isJudged(fleet, job) || changed?.some((pod) => mayBringFault(fleet, job, pod)) === false)
    return { faults: [] };
  const pods = currentPods(fleet, job);
  const hung = hungRanks(world, job, pods);
  const known = new Set(openIncident(fleet, job.id)?.faultyPodIds);
  // A crash may have waited, for its leader or for the end of a pause, and still comes before those that it caused.
  const seenAt = ({ podId }: FaultRecord): number => fleet.pods.get(podId)?.exitedAt ?? now;
  // A pod's first reason is its only one.
  const faults = [
    ...pods.flatMap((pod) => faultOf(fleet, pod) ?? []).sort((a, b) => seenAt(a) - seenAt(b)),
    ...(hasLeft(job, now) ? owner.plannedMoves(fleet, job, pods) : []),
    ...hung.faults,
  ].filter(({ podId }) => !known.has(podId) && known.add(podId));
  if (faults.length === 0) return { faults, dueAt: hung.dueAt };
  const dueAt = owner.actsAt(fleet, job, faults);
  return now < dueAt ? { faults: [], dueAt } : { faults };
}

/** Whether a change to this pod alone calls for a look at every rank. */
function mayBringFault(fleet: FleetView, job: JobRecord, pod: PodRecord): boolean {
  if (!isGangPod(pod)) return pod.kind === 'spare' && job.spec.recovery.onSubHealth === 'hotSwitch';
  if (!isCurrent(pod)) return false;
  // Its own failure or end may be all that kept a hot switch of the others waiting.
  const mayMove = pod.kind === 'foreign' || (pod.exit !== null && job.spec.recovery.onSubHealth === 'hotSwitch');
  return mayMove || pod.stalledSince !== undefined || faultOf(fleet, pod) !== undefined;
}

/** The ranks whose progress is overdue, the one that stopped first at the front; or when to look again. */
function hungRanks({ fleet, now }: World, job: JobRecord, pods: GangPod[]): { faults: FaultRecord[]; dueAt?: number } {
  const stalled = pods.filter(({ stalledSince, exit }) => stalledSince !== undefined && !exit);
  // A gang stalls when any rank's host goes quiet, and what that means is for the host's own clock to say.
  if (stalled.length === 0 || !pods.every(({ host }) => fleet.hosts.get(host)?.state === 'Ready'))
    return { faults: [] };

  // Ranks that ran through a recovery were waiting for its replacements, and get their time again.
  const [last] = historyOf(fleet, job.id);
  const excusedUntil = !last
    ? 0
    : isOpen(last)
      ? Infinity
      : last.stageSince + (job.spec.template.progress?.timeoutSeconds ?? 0) * 1000;
  const hung = stalled.filter(({ attempt }) => now >= excusedUntil || attempt > (last?.attempt ?? 0));
  const faults = hung
    .sort((a, b) => (a.stalledSince ?? 0) - (b.stalledSince ?? 0))
    .map((pod, place) => {
      const stall = `has made no progress for ${formatDuration(now - (pod.stalledSince ?? now))}`;
      const first = place === 0 && pods.length > 1 ? ', and stopped first' : '';
      return faultRecord(fleet, pod, {
        reason: 'Hung',
        message: `${subjectOf(job, [pod])} on ${pod.host} ${stall}${first}`,
      });
    });
  return hung.length < stalled.length && Number.isFinite(excusedUntil) ? { faults, dueAt: excusedUntil } : { faults };
}
