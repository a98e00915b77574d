// A pod that someone else deletes is no fault. It becomes one only when its gang shows that it cannot go on without it.
import type { V1Pod } from '@kubernetes/client-node';
import {
  type ForeignJobRecord,
  type ForeignPod,
  gangSizeOf,
  hasSucceeded,
  isCurrent,
  openIncident,
  type World,
} from '@muster/fleet';
import { isTerminating } from '../objects.ts';
import { anyHostOfNode } from './node-status.ts';
import { areOfOneRun, isRestartedByVolcano } from './vcjobs.ts';

/** The longest that the usual collective libraries wait for a peer by default. */
const MISSED_FOR_MS = 1_800_000;
/** Kubernetes' condition for an eviction or a preemption, and Kueue's. */
const EVICTIONS = ['DisruptionTarget', 'TerminationTarget'];

/** How the job lost a pod that its other pods may miss. `object` is the pod's last state. */
export function lossOf(
  job: ForeignJobRecord,
  pod: ForeignPod,
  object: V1Pod | undefined,
  isCordoned: boolean,
): ForeignPod['missed'] {
  const { restart, widen } = job.spec.recovery;
  const takesOthers = restart === 'job' || (widen && pod.master);
  if (!object || !takesOthers || job.phase !== 'Running' || pod.demand.chipShare === 0) return undefined;
  // Pods that run for ever are a service's, whose owner deletes them to scale and to roll.
  if (object.spec?.restartPolicy === 'Always' || isRestartedByVolcano(object)) return undefined;
  return isEvicted(object) || isCordoned || !isTerminating(object) ? 'evicted' : 'deleted';
}

function isEvicted({ status }: V1Pod): boolean {
  return (status?.conditions ?? []).some(
    // Older releases of Volcano give only the reason.
    ({ type, status: value, reason }) => (EVICTIONS.includes(type) && value === 'True') || reason === 'Evict',
  );
}

/**
 * A gang that is short of a pod cannot go on once another of its pods crashes, or once its owner makes a deleted pod
 * again, which it would not do to shrink or suspend it. The lost pod then has its rank back, as a faulty one.
 */
export function judgeLosses(
  { fleet, now }: World,
  job: ForeignJobRecord,
  pods: ForeignPod[],
  inService: readonly V1Pod[],
): { pods: ForeignPod[]; isStranded: boolean } {
  if (!pods.some(({ missed }) => missed)) return { pods, isStranded: false };
  const known = new Set(pods.map(({ kubernetes }) => kubernetes?.uid));
  const isRemade = inService.some(({ metadata }) => !known.has(metadata?.uid)) && areOfOneRun(inService);
  const hasJustCrashed = (pod: ForeignPod): boolean => {
    const before = fleet.pods.get(pod.id);
    if (before?.kind !== 'foreign' || before.exit || hasSucceeded(pod)) return false;
    return pod.exit !== null || (pod.crashCode !== null && before.crashCode === null);
  };
  let isStranded = false;
  const judged = pods.map((pod): ForeignPod => {
    const { missed, ...rest } = pod;
    if (!missed || !pod.stop) return pod;
    const { since } = pod.stop;
    const peers = pods.filter((peer) => isCurrent(peer) && peer.createdAt <= since);
    const isOver = peers.length >= gangSizeOf(job) || peers.every(hasSucceeded) || now - since > MISSED_FOR_MS;
    if (isOver || job.foreign.unprotected !== null || openIncident(fleet, job.id)) return rest;
    if (!peers.some(hasJustCrashed) && !(missed === 'deleted' && isRemade)) return pod;
    isStranded = true;
    return { ...rest, stop: null, left: false, mustReplace: 'it was deleted in Kubernetes, and its gang needs it' };
  });
  return { pods: judged, isStranded };
}

/** A deleted pod on a lost node never goes, and its owner may wait for that. It has its rank back, so that it is forced. */
export function withStuckPods(
  { fleet }: World,
  pods: ForeignPod[],
  objects: readonly V1Pod[],
  { isWhole, independent }: { isWhole: boolean; independent: boolean },
): ForeignPod[] {
  if (!pods.some(({ left, listed }) => left && listed)) return pods;
  const ranks = new Set(pods.filter(isCurrent).map(({ rank }) => rank));
  const evicted = new Set(objects.filter(isEvicted).map(({ metadata }) => metadata?.uid));
  return pods.map((pod) => {
    const { missed, ...rest } = pod;
    if (!pod.left || !pod.listed || pod.exit || pod.demand.chipShare === 0 || ranks.has(pod.rank)) return pod;
    const state = anyHostOfNode(fleet, pod.node)?.nodeStatus?.state;
    // A gang may have been scaled down.
    const isWanted = independent || (!isWhole && (missed !== undefined || evicted.has(pod.kubernetes?.uid)));
    if (!isWanted || (state !== 'NotReady' && state !== 'Gone')) return pod;
    ranks.add(pod.rank);
    return { ...rest, stop: null, left: false, mustReplace: 'it was deleted in Kubernetes, and its node is lost' };
  });
}
