import { isDeepStrictEqual } from 'node:util';
import {
  amended,
  ENDED_SINCE_BACKUP,
  factType,
  hasRestoreHold,
  type HostRecord,
  isEarlyPod,
  isWarm,
  mayBeRoot,
  newPod,
  type Plan,
  type PodRecord,
  put,
  runtimeOf,
  tookRankUnseen,
  type UnknownPod,
  vanished,
  type World,
} from '@muster/fleet';
import { editHost, startFailed } from '@muster/health';
import type { PodIdentity, PodReport } from '@muster/model';
import { folderLost } from './home.ts';

/** The pod as its runtime says it is now. */
export function withReport({ fleet, now }: World, pod: PodRecord, report: Omit<PodReport, 'id'>): PodRecord {
  const { state, ready, exit, trouble, unasked } = report;
  // A host knows nothing of a pod that was stopped before it started, and that is no fault of the host's.
  const neverStarted = pod.state === 'pending' && pod.stop !== null && exit?.cause === 'vanished' && exit.code === null;
  // Only a restored database lacks the order. The exit then says nothing of the program, even if its code is 0.
  const isStopUnknown = report.stopping === true && pod.stop === null;
  const reported: PodRecord = {
    ...pod,
    state,
    ready: ready && !exit,
    ...(trouble !== pod.trouble && pod.runtime === 'process' && { trouble }),
    exit: neverStarted ? { ...exit, cause: 'exited' } : exit,
    ...(report.folderLost && { folderLost: true }),
    ...(pod.kind === 'pool' && mayBeRoot(fleet, pod) && { mayBeRoot: true }),
    ...(report.stranded && !pod.stop && { mustReplace: pod.mustReplace ?? `its folder on host ${pod.host} was lost` }),
    ...(isStopUnknown && { mustReplace: ENDED_SINCE_BACKUP, exit: exit && { ...exit, cause: 'vanished' } }),
    ...(exit && !pod.exit && { exitedAt: now }),
    ...(unasked && pod.stop && { stop: { ...pod.stop, interrupted: false } }),
  };
  const updated = withProgress(reported, report, now);
  return state === 'ended' ? vanished(updated) : updated;
}

/** What only some kinds of pod keep of a report. */
function withProgress(
  pod: PodRecord,
  { stalledMs, finishedProcesses: ranks = [] }: Omit<PodReport, 'id'>,
  now: number,
): PodRecord {
  if (isEarlyPod(pod)) return amended(pod, { warmAt: pod.warmAt ?? (isWarm(pod) ? now : undefined) });
  if (pod.kind === 'task') return pod;
  return amended(pod, {
    // A kubelet knows nothing of progress; the pod's agent tells of it apart.
    ...(pod.runtime === 'process' && { stalledSince: stalledSinceOf(pod, stalledMs, now) }),
    ...(ranks.length > 0 && { finishedProcesses: { since: pod.finishedProcesses?.since ?? now, ranks } }),
  });
}

export function stalledSinceOf(
  { stalledSince }: { readonly stalledSince?: number | undefined },
  stalledMs: number | undefined,
  now: number,
): number | undefined {
  return stalledMs === undefined ? undefined : (stalledSince ?? now - stalledMs);
}

/** Writes nothing if the pod is gone or has ended, or if the edit changes nothing. */
export function editPod({ fleet }: World, id: string, edit: (pod: PodRecord) => PodRecord): Plan {
  const pod = fleet.pods.get(id);
  const edited = pod && pod.state !== 'ended' && edit(pod);
  return edited && !isDeepStrictEqual(edited, pod) ? [put('pods', edited)] : [];
}

/** A host has no say over another's pods. */
export const podReported = factType('pod', (world, host: string, report: PodReport) =>
  report.state === 'ended' && !world.fleet.pods.get(report.id)
    ? editHost(world, host, (record) => withoutOtherPod(record, report.id))
    : [
        ...hostTroubleIn(world, host, report),
        ...editPod(world, report.id, (pod) => (pod.host === host ? withReport(world, pod, report) : pod)),
      ],
);

/** What the report newly says of the host. It shares the pod's commit, so that the replacement is not sent straight back. */
function hostTroubleIn(world: World, host: string, report: PodReport): Plan {
  const pod = world.fleet.pods.get(report.id);
  if (pod?.host !== host || pod.exit) return [];
  if (report.exit?.hostFault !== undefined) return startFailed(world, host, report.exit.hostFault);
  return report.folderLost && !pod.folderLost ? folderLost(world, pod) : [];
}

function withoutOtherPod(host: HostRecord, id: string): HostRecord {
  return host.otherPods ? { ...host, otherPods: host.otherPods.filter((pod) => pod.id !== id) } : host;
}

export const podKilled = factType('pod killed', (world, host: string, id: string) =>
  editPod(world, id, (pod) =>
    pod.host === host && pod.stop ? { ...pod, stop: { ...pod.stop, killConfirmed: true } } : pod,
  ),
);

/** Shown on the pod and its owner until the pod's first report. */
export const podDelayed = factType('pod delayed', (world, host: string, id: string, trouble: string) =>
  editPod(world, id, (pod) => (pod.host === host && pod.state === 'pending' ? { ...pod, trouble } : pod)),
);

/** Squares the database with the complete list of pods that a host's agent has. */
export const podsListed = factType('pods listed', ({ fleet, now }, host: string, found: PodIdentity[]) => {
  const record = fleet.hosts.get(host);
  if (!record) return [];
  const foundIds = new Set(found.map(({ id }) => id));
  const missing = fleet.holdersByHost
    .get(host)
    .filter(
      ({ id, state, runtime }) =>
        runtime === 'process' && !foundIds.has(id) && state !== 'pending' && state !== 'ended',
    )
    .map((pod) => (hasRestoreHold(fleet, pod.owner.uid) ? { ...pod, mustReplace: ENDED_SINCE_BACKUP } : pod));

  const unexpected = found.flatMap((identity): PodRecord[] => {
    const pod = fleet.pods.get(identity.id);
    if (!pod || tookRankUnseen(pod, host, identity)) {
      const placement = 'found on its host, though the database did not know it; adopt its job, or delete it to end it';
      const where = { runtime: 'process', host, address: record.facts.address, placement } as const;
      return [newPod<UnknownPod>(identity, { kind: 'unknown', createdAt: now, state: 'starting', ...where })];
    }
    if (pod.host !== host) return [];
    // Its first report was lost. Should it now turn out to have vanished, that is not for want of being started.
    if (pod.state === 'pending') return [{ ...pod, state: 'starting' }];
    return pod.hostRemovedAt === undefined ? [] : [holdingAgain(pod, now)];
  });
  // The Kubernetes pods that went with its host hold their chips until each is proved to have ended.
  const unproven = fleet.podsByRemovedHost
    .get(host)
    .filter(({ id, runtime }) => runtime === 'kubernetes' && runtimeOf(record) === runtime && !foundIds.has(id))
    .map((pod) => holdingAgain(pod, now));
  return [...missing.map(vanished), ...unexpected, ...unproven].map((pod) => put('pods', pod));
});

function holdingAgain(pod: PodRecord, now: number): PodRecord {
  const stop = pod.stop && { ...pod.stop, interrupted: true, killedAt: now };
  return {
    ...pod,
    state: 'starting',
    exit: null,
    holding: true,
    hostRemovedAt: undefined,
    mayRunUntil: stop ? pod.mayRunUntil : undefined,
    stop,
    // Its job waits for it as for any other, unless it has already gone on.
    abandoned: stop !== null && now >= (pod.mayRunUntil ?? 0),
  };
}
