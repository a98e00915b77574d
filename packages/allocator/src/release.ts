import { lookAgain, openIncident, type Plan, type PodRecord, put, remove, type World } from '@muster/fleet';
import { HOUR_MS, type IncidentStage } from '@muster/model';

const BEFORE_PLACEMENT: readonly IncidentStage[] = ['Detected', 'Stopping', 'AwaitingVerdict', 'BackingOff'];

/** How long the stopped pods of a removed host are remembered, so as to end them if it joins again. */
const WRITTEN_OFF_KEPT_MS = HOUR_MS;

/**
 * Frees what an owner's ended pods hold. A recovering job keeps it until its next attempt has had one try
 * at placement; otherwise waiting jobs would take its hosts one by one while its last rank was stopping.
 * If that try finds no room, it keeps it for as long as one of those hosts is being repaired.
 */
export function releaseEnded({ fleet, now }: World, ownerId: string): Plan {
  if (!fleet.endedByOwner.has(ownerId)) return [];
  const stage = openIncident(fleet, ownerId)?.stage;
  if (stage && BEFORE_PLACEMENT.includes(stage)) return [];
  const awaitsRepair = ({ holding, host: name }: PodRecord): boolean => {
    const host = holding ? fleet.hosts.get(name) : undefined;
    return host !== undefined && (host.repairDue || host.task !== null);
  };
  if (stage === 'Placing' && fleet.endedByOwner.get(ownerId).some(awaitsRepair)) return [];
  const isJob = fleet.jobs.get(ownerId) !== undefined;
  const ownerExists = isJob || fleet.pools.get(ownerId) !== undefined;

  return fleet.endedByOwner.get(ownerId).flatMap((pod): Plan => {
    // A job's incidents have copied the log tails that matter.
    const exit = isJob && pod.exit ? { ...pod.exit, logTail: '' } : pod.exit;
    const freed = pod.holding ? [put('pods', { ...pod, holding: false, exit })] : [];
    if (pod.stray || (!ownerExists && !pod.stop)) return [remove('pods', pod.id)];
    if (isJob || !pod.stop) return freed;
    const forgetAt = pod.writtenOff ? (pod.writtenOffAt ?? pod.stop.since) + WRITTEN_OFF_KEPT_MS : pod.stop.since;
    return now >= forgetAt ? [remove('pods', pod.id)] : [...freed, lookAgain(ownerId, forgetAt)];
  });
}
