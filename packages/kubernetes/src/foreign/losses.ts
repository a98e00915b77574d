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
  const isEvicted = object.status?.conditions?.some(
    // Older releases of Volcano give only the reason.
    ({ type, status, reason }) => (EVICTIONS.includes(type) && status === 'True') || reason === 'Evict',
  );
  return isEvicted || isCordoned || !isTerminating(object) ? 'evicted' : 'deleted';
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
