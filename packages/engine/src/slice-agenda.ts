import { type Change, type FleetView, isAwaitingLoan, SCALING } from '@muster/fleet';

/** The slices that a change may bear on, and `SCALING` if it may alter supply or demand. */
export function sliceSubjectsOf(fleet: FleetView, change: Change): string[] {
  if (change.table === 'scaleGroups') {
    const isReconfigured = change.before?.spec !== change.after?.spec;
    return [SCALING, ...(isReconfigured ? fleet.slicesByGroup.get(change.id).map(({ id }) => id) : [])];
  }
  if (change.table === 'slices') return [SCALING, change.id];
  if (fleet.slices.size + fleet.scaleGroups.size === 0) return [];
  if (change.table === 'restoreHolds' || change.table === 'quotas') return [SCALING];
  if (change.table === 'jobs')
    return [change.before, change.after].some((job) => job?.queued || job?.spareLaunch?.starved) ? [SCALING] : [];
  if (change.table === 'pools') return change.before?.starved || change.after?.starved ? [SCALING] : [];
  if (change.table === 'hosts')
    return change.after && isAwaitingLoan(change.after)
      ? [SCALING, ...sliceIdsOf(fleet, change.id)]
      : sliceIdsOf(fleet, change.id);
  if (change.table !== 'pods') return [];
  const { before, after } = change;
  const ids = sliceIdsOf(fleet, (after ?? before)?.host ?? '');
  return ids.length > 0 && !before?.stop && after?.stop ? [SCALING, ...ids] : ids;
}

function sliceIdsOf(fleet: FleetView, host: string): string[] {
  return fleet.slicesByWorker.get(host).map(({ id }) => id);
}
