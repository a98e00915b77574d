// The pods of someone else's PodGroup, as the pods of a job.
import { isDeepStrictEqual } from 'node:util';
import type { V1Pod } from '@kubernetes/client-node';
import {
  type ForeignJobRecord,
  type ForeignPod,
  foreignPodsOf,
  gangSizeOf,
  hasSucceeded,
  type HostRecord,
  isCurrent,
  MAIN_ROLE,
  newId,
  newPod,
  openIncident,
  type PodBase,
  type PodRecord,
  stopped,
  type World,
} from '@muster/fleet';
import { isChipResource, limits, reservedBy, WHOLE_CHIP } from '@muster/model';
import { ASCEND_REAL, chipsNamed } from '../chips.ts';
import { isTerminating, labelOf } from '../objects.ts';
import { hasTerminated, reportOf } from '../pod-status.ts';
import { judgeLosses, lossOf, withStuckPods } from './losses.ts';
import { staysWhenEnded } from './manners.ts';
import { anyHostOfNode } from './node-status.ts';

const RANK_INDEX = 'hccl/rankIndex';

export function chipCountOf({ spec }: V1Pod): number {
  const names = spec?.containers.flatMap(({ resources }) => Object.keys(resources?.limits ?? {})) ?? [];
  const resource = names.find(isChipResource);
  return spec && resource ? reservedBy(spec, resource) : 0;
}

interface SeenPods {
  pods: readonly V1Pod[];
  gone: readonly V1Pod[];
  cordoned: readonly string[];
  /** Its owner replaces those that a kubelet evicts or turns away. */
  replicated: boolean;
  /** None of them misses another. */
  independent: boolean;
}

/** Every record that the job should now have. Pods are told apart by UID, and one without a node does not count. */
export function podRecordsOf(
  world: World,
  job: ForeignJobRecord,
  { pods: objects, gone, cordoned, replicated, independent }: SeenPods,
): ForeignPod[] {
  const unknown = new Map(objects.filter(({ spec }) => spec?.nodeName).map((object) => [object.metadata?.uid, object]));
  const isWhole = [...unknown.values()].filter(isInService).length >= gangSizeOf(job);
  const isRecovering = openIncident(world.fleet, job.id) !== undefined;
  const lastStates = new Map(gone.map((object) => [object.metadata?.uid, object]));
  // How these ended may yet return a retry.
  const involved = new Set(
    world.fleet.incidentsByJob.get(job.id).flatMap((each) => each.involved.map(({ podId }) => podId)),
  );

  const records = foreignPodsOf(world.fleet, job).flatMap((before): ForeignPod[] => {
    const object = unknown.get(before.kubernetes?.uid);
    unknown.delete(before.kubernetes?.uid);
    const last = lastStates.get(before.kubernetes?.uid);
    const pod = object
      ? seenAgain(world, before, object)
      : unlisted(world, last ? asSeen(world, before, last) : before);
    if (!isCurrent(pod) && object && staysWhenEnded(object)) return [{ ...pod, left: true }];
    if (!isCurrent(pod)) return object || pod.missed || isRecovering || involved.has(pod.id) ? [pod] : [];
    if (pod.kubernetes?.deletedAt === null || hasSucceeded(pod)) return [pod];
    // A pass has seen it gone and done nothing, as when it only observes, and the job no longer misses it.
    if (!before.listed && isWhole) return [];
    // One that had failed by itself is still a fault, unless a recovery has begun, in which its owner may well delete it.
    if ((before.exit ?? before.mustReplace) && !isRecovering && pod.demand.chipShare > 0) return [pod];
    const missed = lossOf(job, pod, object ?? last, cordoned.includes(pod.node));
    return [{ ...leaving(world, pod), ...(missed && { missed }) }];
  });
  const { pods, isStranded } = judgeLosses(world, job, records, objects.filter(isInService));
  // The new pods are left for the next look, so that they count as the recovery's own, and stay.
  if (isStranded) return pods;
  const arrivals = [...unknown.values()].sort((a, b) => Number(rankIndexOf(a) === '') - Number(rankIndexOf(b) === ''));
  const joined = withArrivals(world, job, pods, arrivals, isWhole).map((pod) =>
    replicated && isCurrent(pod) && pod.mustReplace !== null ? leaving(world, pod) : pod,
  );
  const all = withStuckPods(world, joined, objects, { isWhole, independent });
  return independent ? all : withLosses(world, all, isRecovering);
}

/** A pod that leaves opens no incident, so only this can explain the crashes of those that miss it. */
function withLosses({ fleet, now }: World, pods: ForeignPod[], isRecovering: boolean): ForeignPod[] {
  const hadLeft = (pod: PodRecord | undefined): boolean => pod?.kind === 'foreign' && pod.left;
  const losses = pods.filter((pod) => pod.left && !hadLeft(fleet.pods.get(pod.id)) && !hasSucceeded(pod));
  // A pod that joins others that already run takes the place of one that went unseen.
  const isJoined = !isRecovering && pods.some(({ id }) => !fleet.pods.get(id));
  const misses = (pod: ForeignPod): boolean =>
    isCurrent(pod) &&
    (losses.some(({ rank }) => rank !== pod.rank) || (isJoined && fleet.pods.get(pod.id)?.state === 'running'));
  return pods.map((pod) => (misses(pod) ? { ...pod, lostPeerAt: now } : pod));
}

function withArrivals(
  world: World,
  job: ForeignJobRecord,
  known: ForeignPod[],
  arrivals: V1Pod[],
  isWhole: boolean,
): ForeignPod[] {
  if (arrivals.length === 0) return known;
  const stage = openIncident(world.fleet, job.id)?.stage;
  const attempt = Math.max(job.attempt, 1) + Number(stage !== undefined && stage !== 'Starting');
  const records = new Map(known.map((pod) => [pod.id, pod]));
  const ranks = new Set(known.filter(isCurrent).map(({ rank }) => rank));
  const ranksByName = new Map(known.map(({ name, rank }) => [name, rank]));
  const broken = new Map(known.filter(isBroken).map((pod) => [pod.rank, pod]));
  let lowestFree = 0;

  for (const object of arrivals) {
    const index = rankIndexOf(object);
    const wanted =
      /^\d+$/.test(index) && Number(index) < limits.replicas
        ? Number(index)
        : ranksByName.get(object.metadata?.name ?? '');
    // What was over before it was first seen, and has been made up for, is no fault.
    const isPast = isTerminating(object) || (isWhole && object.status?.phase === 'Failed');
    // Once the owner has replaced a pod by itself, nobody is waiting for that one.
    const [replaced] = isPast ? [] : wanted === undefined ? broken.values() : [broken.get(wanted)];
    if (replaced) {
      records.set(replaced.id, leaving(world, replaced));
      broken.delete(replaced.rank);
      ranks.delete(replaced.rank);
    }
    while (ranks.has(lowestFree)) lowestFree++;
    const rank = replaced?.rank ?? (wanted === undefined || ranks.has(wanted) ? lowestFree : wanted);
    const pod = asSeen(world, blank(world, job, object, rank, attempt), object);
    records.set(pod.id, isPast ? leaving(world, pod) : pod);
    if (!isPast) ranks.add(rank);
  }
  // Failed pods that were first seen together may outnumber the ranks, so no new pod would come for each.
  if (isWhole && arrivals.some(isInService))
    for (const pod of broken.values()) records.set(pod.id, leaving(world, pod));
  return [...records.values()];
}

export function isInService(object: V1Pod): boolean {
  return !isTerminating(object) && object.status?.phase !== 'Failed';
}

function isBroken(pod: ForeignPod): boolean {
  return isCurrent(pod) && (pod.kubernetes?.deletedAt !== null || (pod.exit !== null && !hasSucceeded(pod)));
}

function rankIndexOf({ metadata }: V1Pod): string {
  return metadata?.annotations?.[RANK_INDEX] ?? '';
}

function leaving({ now }: World, pod: ForeignPod): ForeignPod {
  const { stop } = stopped(pod, { reason: 'it was deleted or replaced in Kubernetes', graceMs: 0, now });
  return { ...pod, stop, left: true };
}

function unlisted({ now }: World, pod: ForeignPod): ForeignPod {
  const { trouble: _trouble, kubernetes, ...rest } = pod;
  return {
    ...rest,
    state: 'ended',
    ready: false,
    kubernetes: kubernetes && { ...kubernetes, deletedAt: kubernetes.deletedAt ?? now },
    listed: false,
  };
}

function blank(world: World, job: ForeignJobRecord, object: V1Pod, rank: number, attempt: number): ForeignPod {
  const { name = '' } = object.metadata ?? {};
  const { namespace } = job;
  const owner = { kind: 'Job', name: job.name, uid: job.id } as const;
  const demand = { chipShare: 0, milliCpu: 0, memoryMiB: 0 };
  const identity = { id: newId(world.random), name, namespace, rank, attempt, chips: [], port: 0, owner, demand };
  const placement = `placed by ${object.spec?.schedulerName ?? 'another scheduler'}`;
  const where = { runtime: 'kubernetes', host: '', address: '', placement, holding: false } as const;
  const own = { kind: 'foreign', role: MAIN_ROLE, left: false, removal: null } as const;
  return newPod<ForeignPod>(identity, { createdAt: world.now, ...where, ...own, ...marksOn(object) });
}

function marksOn(object: V1Pod): Omit<ForeignPod, keyof PodBase | 'kind' | 'role' | 'left' | 'removal'> {
  const rankIndex = rankIndexOf(object);
  const marked = labelOf(object, 'fault-type');
  const crashes = object.status?.containerStatuses?.map(({ lastState }) => lastState?.terminated?.exitCode);
  return {
    node: object.spec?.nodeName ?? '',
    rankIndex,
    master: rankIndex === '0' && labelOf(object, 'training.kubeflow.org/replica-type') !== 'worker',
    listed: true,
    crashCode: crashes?.find(Boolean) ?? null,
    marked: marked === 'Separate' || marked === 'SubHealth' ? marked : null,
    hasStandIn: object.metadata?.annotations?.needVolcanoOpe === 'delete',
  };
}

/** A large job is looked at whole for each change to one pod, so a pod that agreed with its record is not read again. */
const agreed = new WeakMap<V1Pod, { pod: ForeignPod; host: HostRecord | undefined }>();

function seenAgain(world: World, pod: ForeignPod, object: V1Pod): ForeignPod {
  const host = anyHostOfNode(world.fleet, pod.node);
  const last = agreed.get(object);
  if (host && last?.pod === pod && last.host === host) return pod;
  const seen = asSeen(world, pod, object);
  if (!isDeepStrictEqual(seen, pod)) return seen;
  agreed.set(object, { pod, host });
  return pod;
}

function asSeen({ fleet, now }: World, pod: ForeignPod, object: V1Pod): ForeignPod {
  const marks = marksOn(object);
  const host = anyHostOfNode(fleet, marks.node);
  const { state, ready, exit, interference } = reportOf(object, false);
  const held = object.metadata?.annotations?.[ASCEND_REAL];
  const chipCount = chipCountOf(object);
  const foundChips = host?.otherPods?.find(({ uid }) => uid === object.metadata?.uid)?.found ?? pod.foundChips;
  // Until the kubelet says which chips these plugins gave a pod, its ids only count them.
  // One that has all of its node's chips needs nothing to name them.
  const isCounted = host && (host.node?.picksChips || (!held && chipCount >= host.chips.length));
  const counted = isCounted ? host.chips.slice(0, chipCount).map(({ id }) => id) : undefined;
  const hasFailed = object.status?.phase === 'Failed';
  // A program that saves its state on SIGTERM and exits 0 has not finished.
  const wasCutShort = interference !== undefined && !hasSucceeded(pod);
  // A pod that the kubelet turned away or evicted has not crashed. Deletions are judged with the whole job.
  const endedByKubelet = hasTerminated(object) && !isTerminating(object) ? interference : undefined;
  return {
    ...pod,
    // A host is about to be made for it. Meanwhile it must not be judged by another that has its node's name.
    host: host?.id ?? (fleet.hosts.get(marks.node) ? '' : marks.node),
    address: object.status?.podIP ?? '',
    chips: [...((!held && foundChips?.ids) || (counted ?? (host ? chipsNamed(host, held) : [])))],
    ...(foundChips && { foundChips: held ? undefined : foundChips }),
    demand: { ...pod.demand, chipShare: held || foundChips || chipCount > 0 ? WHOLE_CHIP : 0 },
    state,
    ready,
    mustReplace: pod.mustReplace ?? endedByKubelet ?? null,
    // The kubelet may restart a container, so only the pod's phase is final. A pod can fail in its other containers.
    exit: exit && hasTerminated(object) ? { ...exit, code: hasFailed || wasCutShort ? exit.code || null : 0 } : null,
    kubernetes: {
      uid: object.metadata?.uid ?? '',
      placeholder: false,
      deletedAt: pod.kubernetes?.deletedAt ?? (isTerminating(object) ? now : null),
    },
    ...marks,
  };
}
