import {
  type ChangedPods,
  type FleetView,
  isGangPod,
  isWaitingPod,
  isWithdrawn,
  lookAgain,
  openIncident,
  type Plan,
  type PodRecord,
  put,
  remove,
  type World,
} from '@muster/fleet';
import { HOUR_MS, type IncidentStage } from '@muster/model';

/** How long the stopped pods of a removed host are remembered, so as to end them if it joins again. */
const REMOVED_HOST_KEPT_MS = HOUR_MS;

/** Frees what an owner's ended pods hold, and forgets those that are of no more use. */
export function releaseEnded({ fleet, now }: World, ownerId: string, changed: ChangedPods): Plan {
  if (!fleet.endedByOwner.has(ownerId)) return [];
  const stage = openIncident(fleet, ownerId)?.stage;
  // Whether any is on a host that is being repaired decides for them all.
  const ended =
    (stage !== 'Placing' && changed?.filter(({ state }) => state === 'ended')) || fleet.endedByOwner.get(ownerId);
  const keepsRanks = stage !== undefined && keepsRoom(fleet, stage, ended);
  const ownerExists = (fleet.jobs.get(ownerId) ?? fleet.pools.get(ownerId)) !== undefined;

  return ended.flatMap((pod): Plan => {
    if (keepsRanks && !isWaitingPod(pod) && !isWithdrawn(pod)) return [];
    if (pod.kind === 'unknown' || (!ownerExists && !pod.stop)) {
      const { mayRunUntil = now } = pod;
      return now >= mayRunUntil ? [remove('pods', pod.id)] : [lookAgain(ownerId, mayRunUntil)];
    }
    const isHistory = ownerExists && isGangPod(pod) && !isWithdrawn(pod);
    // A job's incidents have copied the log tails that matter.
    const exit = isHistory && pod.exit ? { ...pod.exit, logTail: '' } : pod.exit;
    const freed = pod.holding ? [put('pods', { ...pod, holding: false, exit })] : [];
    if (isHistory || !pod.stop) return freed;
    const forgetAt = pod.hostRemovedAt === undefined ? now : pod.hostRemovedAt + REMOVED_HOST_KEPT_MS;
    return now >= forgetAt ? [remove('pods', pod.id)] : [...freed, lookAgain(ownerId, forgetAt)];
  });
}

/**
 * A recovering job keeps its room until its next attempt has had one try at placement; otherwise waiting jobs would
 * take its hosts one by one while its last rank was stopping. If that try finds no room, it keeps it for as long as
 * one of those hosts is being repaired.
 */
function keepsRoom(fleet: FleetView, stage: IncidentStage, ended: readonly PodRecord[]): boolean {
  if (stage !== 'Placing') return stage !== 'Starting';
  return ended.some((pod) => {
    const host = pod.holding && pod.kind === 'rank' ? fleet.hosts.get(pod.host) : undefined;
    return host !== undefined && (host.repairDue || host.task !== null);
  });
}
