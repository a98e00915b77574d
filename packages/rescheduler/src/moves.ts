// Reasons to restart a pod that is still running on hardware that works.
import {
  availablePods,
  type FaultRecord,
  historyOf,
  isOpen,
  type JobRecord,
  type PodRecord,
  subHealthyChipOf,
  whyDraining,
  type World,
} from '@muster/fleet';
import { formatDuration } from '@muster/model';
import { faultRecord } from './faults.ts';
import { subjectOf } from './wording.ts';

/** The ranks whose progress is overdue, the one that stopped first at the front; or when to look again. */
export function hungRanks(
  { fleet, now }: World,
  job: JobRecord,
  pods: PodRecord[],
): { faults: FaultRecord[]; dueAt?: number } {
  const stalled = pods.filter(({ stalledSince, exit }) => stalledSince !== null && !exit);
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

/** The moves that nothing forces, so that an instance can first leave its endpoints. */
export function plannedMoves(world: World, job: JobRecord, pods: PodRecord[]): FaultRecord[] {
  return [...drainedRanks(world, job, pods), ...subHealthyRanks(world, job, pods)];
}

/** A job that cannot restart is left to finish. So is a foreign one, whose scheduler would only put it back. */
function drainedRanks({ fleet }: World, job: JobRecord, pods: PodRecord[]): FaultRecord[] {
  if (job.spec.recovery.restart === 'never' || job.foreign || fleet.drainingHosts.count() === 0) return [];
  return pods.flatMap((pod) => {
    const message = pod.exit ? null : whyDraining(fleet, pod);
    return message === null ? [] : [faultRecord(fleet, pod, { reason: 'Drained', message })];
  });
}

/** Under `hotSwitch` they count as healthy until each has a warm spare to take over. */
function subHealthyRanks({ fleet }: World, job: JobRecord, pods: PodRecord[]): FaultRecord[] {
  const { onSubHealth } = job.spec.recovery;
  if (onSubHealth === 'ignore') return [];
  const faults = pods.flatMap((pod) => {
    const chip = subHealthyChipOf(fleet, pod);
    const isMarked = !pod.exit && pod.foreign?.marked === 'SubHealth';
    if (!chip && !isMarked) return [];
    const message = chip
      ? `chip ${chip.id} of ${pod.host}: ${chip.reason}`
      : `pod ${pod.name} is labelled fault-type: SubHealth`;
    return [faultRecord(fleet, pod, { reason: 'SubHealthFault', message })];
  });
  if (onSubHealth !== 'hotSwitch' || faults.length === 0) return faults;
  if (job.foreign) return faults.filter(({ podId }) => fleet.pods.get(podId)?.foreign?.hasStandIn);
  const standIns = fleet.poolsByJob.get(job.id).flatMap((pool) => [...availablePods(fleet, pool)]);
  return standIns.length >= faults.length ? faults : [];
}
