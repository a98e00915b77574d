import type { PodIdentity } from '@muster/model';
import type { PodRecord } from './records.ts';

/** Whether the pod fills its rank, or its place in a pool. It may have ended. */
export function isCurrent(pod: PodRecord): boolean {
  return pod.stop === null && !pod.stray;
}

export function hasSucceeded(pod: PodRecord): boolean {
  return pod.exit?.cause === 'exited' && pod.exit.code === 0;
}

/** Told to stop, and still expected to. */
export function isStopping(pod: PodRecord): boolean {
  return pod.stop !== null && pod.state !== 'ended' && !pod.abandoned;
}

export function newPod(
  identity: PodIdentity,
  fields: Pick<PodRecord, 'host' | 'address' | 'createdAt' | 'placement'> & Partial<PodRecord>,
): PodRecord {
  // V8 is many times slower to add fields to a spread copy than to spread into a literal.
  return {
    after: [],
    state: 'pending',
    ready: false,
    exit: null,
    holding: true,
    stop: null,
    abandoned: false,
    doomed: null,
    writtenOff: false,
    stray: false,
    namedPorts: {},
    warmAt: null,
    stalledSince: null,
    deferred: false,
    revision: '',
    holder: null,
    evicted: null,
    restartBy: null,
    succeeds: null,
    ...identity,
    ...fields,
  };
}

export function identityOf({ id, name, namespace, owner, rank, attempt, chips, demand, port }: PodRecord): PodIdentity {
  return { id, name, namespace, owner, rank, attempt, chips, demand, port };
}

/** The pod with an order to stop: SIGTERM first, or SIGKILL at once when there is no grace. */
export function stopped(pod: PodRecord, order: { reason: string; graceMs: number; now: number }): PodRecord {
  const { reason, graceMs, now } = order;
  const interrupted = pod.exit === null;
  // Once the command has exited, only its leftovers remain, and they get no grace. The ranks beside a failed one do.
  const hasRanksLeft = pod.exit?.processRank !== undefined && pod.state !== 'ended';
  const killedAt = graceMs > 0 && (interrupted || hasRanksLeft) ? null : now;
  return { ...pod, stop: { reason, graceMs, since: now, interrupted, killedAt } };
}

/** The newest pod that each rank has had. */
export function latestByRank(pods: PodRecord[]): Map<number, PodRecord> {
  const latest = new Map<number, PodRecord>();
  for (const pod of pods) {
    if (!pod.stray && pod.attempt > (latest.get(pod.rank)?.attempt ?? -1)) latest.set(pod.rank, pod);
  }
  return latest;
}
