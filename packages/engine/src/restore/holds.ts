// A backup may lack the latest decisions, so what it says is left alone until the hosts or the operator confirm it.
import {
  currentPods,
  ENDED_SINCE_BACKUP,
  FLEET,
  type FleetView,
  gangSizeOf,
  hasEnded,
  hasReportedPods,
  historyOf,
  HOSTS_HOLD_ID,
  type JobRecord,
  lookAgain,
  type Plan,
  put,
  type Records,
  remove,
  type RestoreHoldRecord,
  type TableName,
  tell,
  unknownPodsOf,
  warn,
  type World,
} from '@muster/fleet';

/** As long as a host that has not reconnected is only `Suspect`. */
const HOSTS_WAIT_MS = 60_000;
/** A hello only names a host's pods. The reports that follow it may say that one was told to stop. */
const REPORTS_FOLLOW_MS = 500;

const HELD_KINDS = {
  jobs: 'Job',
  pools: 'Pool',
  claims: 'Claim',
  instanceSets: 'InstanceSet',
  scaleGroups: 'ScaleGroup',
} as const satisfies Partial<Record<TableName, string>>;
type HeldTable = keyof typeof HELD_KINDS;

const HELD = 'held after a restore, until "muster adopt"';

/** Holds all that may have moved on since the database was copied. */
export function holdWork(fleet: FleetView): Plan {
  const holds = (Object.keys(HELD_KINDS) as HeldTable[]).flatMap((table) =>
    [...fleet[table].values()]
      .filter((row) => !fleet.restoreHolds.get(row.id) && needsHold(fleet, row))
      .flatMap((row) => putHold(table, row, HELD, true)),
  );
  // It may have run and been forgotten since, so it is not ordered again.
  const unreported = [...fleet.pods.values()].filter(({ state }) => state === 'pending');
  // So may a spare that had been given a rank, of which only the placeholder had been seen.
  const promoted = [...fleet.pods.values()].filter(
    ({ kind, state, kubernetes }) => kind === 'rank' && state !== 'ended' && kubernetes?.placeholder,
  );
  // Likewise a slice may have been made and deleted since.
  const unanswered = [...fleet.slices.values()].filter(({ accepted, kind }) => !accepted && kind !== 'hosts');
  // A foreign job has no hold, but the readings that would settle the charge for its last crash are lost too.
  const unsettled = [...fleet.jobs.values()].flatMap((job) => {
    const crash = job.foreign && historyOf(fleet, job.id).find(({ charge }) => charge === 'Provisional');
    return crash ? [put('jobs', { ...job, confirmedAt: crash.openedAt })] : [];
  });
  const reason = 'nothing is placed until the hosts have reconnected, for a minute at most';
  return [
    put('restoreHolds', { ...FLEET, id: HOSTS_HOLD_ID, table: null, fromBackup: true, reason, earlierReason: null }),
    ...holds,
    ...unsettled,
    ...unreported.map((pod) => put('pods', { ...pod, state: 'starting' })),
    ...promoted.map((pod) => put('pods', { ...pod, state: 'starting', kubernetes: undefined })),
    ...unanswered.map((slice) => put('slices', { ...slice, fromBackup: true })),
  ];
}

function needsHold(fleet: FleetView, { id }: Records[HeldTable]): boolean {
  const job = fleet.jobs.get(id);
  // A foreign job is read afresh from Kubernetes.
  return !job || (!hasEnded(job) && !job.foreign);
}

function putHold(table: HeldTable, row: Records[HeldTable], reason: string, fromBackup: boolean): Plan {
  const { id } = row;
  const name = 'name' in row ? row.name : id;
  const subject = { kind: HELD_KINDS[table], namespace: 'namespace' in row ? row.namespace : undefined, name };
  const earlierReason = 'reason' in row ? row.reason : null;
  return [
    put('restoreHolds', { ...subject, id, table, fromBackup, reason, earlierReason }),
    ...withReason(table, row, reason),
  ];
}

function withReason(table: TableName, row: Records[TableName] | undefined, reason: string | null): Plan {
  return row && 'reason' in row && reason !== null ? [put(table, { ...row, reason })] : [];
}

export function lift(fleet: FleetView, { id, table, earlierReason }: RestoreHoldRecord): Plan {
  return [remove('restoreHolds', id), ...(table ? withReason(table, fleet[table].get(id), earlierReason) : [])];
}

/** Ends a hold that has served its purpose, and holds a new job whose gang is already running. */
export function reviewHold(world: World, id: string): Plan {
  const { fleet } = world;
  const [hold, job] = [fleet.restoreHolds.get(id), fleet.jobs.get(id)];
  if (!hold) {
    const isRunning = job?.attempt === 0 && unknownPodsOf(fleet, job).some(({ owner }) => owner.uid !== id);
    return isRunning ? putHold('jobs', job, unknownPodsReason(job), false) : [];
  }
  if (hold.table === null) return awaitHosts(world, hold);
  if (!fleet[hold.table].get(id)) return lift(fleet, hold);
  if (!job || fleet.restoreHolds.get(HOSTS_HOLD_ID)) return [];

  const reason = doubtAbout(fleet, job, hold);
  if (reason === null) {
    const reportedBy =
      Math.max(...currentPods(fleet, job).map(({ host }) => world.contact.connectedAt(host))) + REPORTS_FOLLOW_MS;
    if (hold.fromBackup && world.now < reportedBy) return [lookAgain(id, reportedBy)];
    const confirmed = {
      ...job,
      reason: hold.earlierReason ?? job.reason,
      ...(hold.fromBackup && { confirmedAt: world.now }),
    };
    return [
      remove('restoreHolds', id),
      put('jobs', confirmed),
      tell(hold, 'Confirmed', 'its hosts agree with the database'),
    ];
  }
  if (reason === hold.reason) return [];
  return [put('restoreHolds', { ...hold, reason }), put('jobs', { ...job, reason }), warn(hold, 'Held', reason)];
}

function awaitHosts({ fleet, contact, now }: World, hold: RestoreHoldRecord): Plan {
  const until = contact.listeningSince + HOSTS_WAIT_MS;
  const isAwaited = [...fleet.hosts.values()].some(
    (host) => !hasReportedPods(host) && host.state !== 'Lost' && !host.agentless,
  );
  return isAwaited && now < until ? [lookAgain(hold.id, until)] : lift(fleet, hold);
}

function unknownPodsReason({ name }: JobRecord): string {
  return `held: it has pods that the database did not know; run "muster adopt job ${name}", or delete them`;
}

function doubtAbout(fleet: FleetView, job: JobRecord, { fromBackup }: RestoreHoldRecord): string | null {
  if (unknownPodsOf(fleet, job).length > 0) return unknownPodsReason(job);
  const found = currentPods(fleet, job).filter(({ host: name, exit, mustReplace }) => {
    const host = fleet.hosts.get(name);
    return host && hasReportedPods(host) && exit?.cause !== 'vanished' && mustReplace !== ENDED_SINCE_BACKUP;
  });
  if (!fromBackup || found.length === gangSizeOf(job)) return null;
  return `held after a restore: it may have run, moved or ended since the backup; run "muster adopt job ${job.name}" to let it start, or delete it`;
}
