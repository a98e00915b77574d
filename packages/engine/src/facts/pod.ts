import { isDeepStrictEqual } from 'node:util';
import { isWarm, newPod, type Plan, type PodRecord, put, runsInKubernetes, runtimeOf, type World } from '@muster/fleet';
import type { PodIdentity, PodReport } from '@muster/model';

export function vanished(pod: PodRecord): PodRecord {
  return { ...pod, state: 'ended', ready: false, exit: pod.exit ?? { cause: 'vanished', code: null, logTail: '' } };
}

/** A host's word on one of its pods. It has no say over another host's, and an end is final. */
export function planPodReport({ fleet, now }: World, host: string, report: PodReport): Plan {
  const { id, state, ready, exit, stalledMs, trouble, unasked, finishedProcesses = [] } = report;
  const pod = fleet.pods.get(id);
  if (pod?.host !== host || pod.state === 'ended') return [];
  // A host knows nothing of a pod that was stopped before it started, and that is no fault of the host's.
  const neverStarted = pod.state === 'pending' && pod.stop !== null && exit?.cause === 'vanished' && exit.code === null;
  const reported = {
    ...pod,
    state,
    ready: ready && !exit,
    ...(trouble !== pod.trouble && !pod.kubernetes && { trouble }),
    stalledSince: stalledMs === undefined ? null : (pod.stalledSince ?? now - stalledMs),
    exit: neverStarted ? { ...exit, cause: 'exited' as const } : exit,
    ...(exit && !pod.exit && { exitedAt: now }),
    ...(finishedProcesses.length > 0 && {
      finishedProcesses: { since: pod.finishedProcesses?.since ?? now, ranks: finishedProcesses },
    }),
    ...(unasked && pod.stop && { stop: { ...pod.stop, interrupted: false } }),
  };
  const warmAt = pod.warmAt ?? (isWarm(reported) ? now : null);
  const updated = state === 'ended' ? vanished(reported) : { ...reported, warmAt };
  return isDeepStrictEqual(updated, pod) ? [] : [put('pods', updated)];
}

/** Shown on the pod and its owner until the pod's first report. */
export function planPodTrouble({ fleet }: World, host: string, id: string, trouble: string): Plan {
  const pod = fleet.pods.get(id);
  if (pod?.host !== host || pod.state !== 'pending' || pod.trouble === trouble) return [];
  return [put('pods', { ...pod, trouble })];
}

/** Squares the database with the complete list of pods that a host has. */
export function planPodInventory(world: World, host: string, found: PodIdentity[]): Plan {
  const { fleet, now } = world;
  const record = fleet.hosts.get(host);
  if (!record) return [];
  const { address } = record.facts;
  const foundIds = new Set(found.map(({ id }) => id));
  const missing = fleet.holdersByHost
    .get(host)
    .filter((pod) => !runsInKubernetes(pod, record))
    .filter(({ id, state }) => !foundIds.has(id) && state !== 'pending' && state !== 'ended');

  const unexpected = found.flatMap((identity): PodRecord[] => {
    const pod = fleet.pods.get(identity.id);
    // Only a restored database can be behind its host.
    const tookRankUnseen = pod?.host === host && pod.owner.kind === 'Spares' && identity.owner.kind === 'Job';
    if (!pod || tookRankUnseen) {
      const placement = 'found on its host, though the database did not know it; adopt its job, or delete it to end it';
      return [newPod(identity, { host, address, createdAt: now, placement, state: 'starting', stray: true })];
    }
    if (pod.host !== host) return [];
    // Its first report was lost. Should it now turn out to have vanished, that is not for want of being started.
    if (pod.state === 'pending') return [{ ...pod, state: 'starting' }];
    return pod.writtenOff ? [heldAgain(pod, now)] : [];
  });
  // An agent lists no Kubernetes pod, so those that were written off with its host hold their chips until proved ended.
  const unproven = fleet.writtenOffByHost
    .get(host)
    .filter((pod) => runtimeOf(record) === 'kubernetes' && runsInKubernetes(pod, record) && !foundIds.has(pod.id))
    .map((pod) => heldAgain(pod, now));
  return [...missing.map(vanished), ...unexpected, ...unproven].map((pod) => put('pods', pod));
}

function heldAgain(pod: PodRecord, now: number): PodRecord {
  const stop = pod.stop && { ...pod.stop, interrupted: true, killedAt: now };
  return { ...pod, state: 'starting', exit: null, holding: true, writtenOff: false, stop, abandoned: stop !== null };
}
