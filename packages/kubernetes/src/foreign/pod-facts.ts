// The pods of someone else's PodGroup, as the pods of a job.
import { isDeepStrictEqual } from 'node:util';
import type { V1Pod } from '@kubernetes/client-node';
import {
  type ForeignJobRecord,
  type ForeignPodRecord,
  foreignPodsOf,
  hasSucceeded,
  type HostRecord,
  isCurrent,
  newId,
  newPod,
  openIncident,
  stopped,
  type World,
} from '@muster/fleet';
import { limits, WHOLE_CHIP } from '@muster/model';
import { ASCEND_REAL, chipsNamed, isChipResource } from '../chips.ts';
import { isTerminating } from '../kinds.ts';
import { labelOf } from '../marks.ts';
import { hasTerminated, sightingOf } from '../pod-status.ts';
import { reservedBy } from '../quantities.ts';
import { hostStandingFor } from './node-facts.ts';

const RANK_INDEX = 'hccl/rankIndex';
const DELETED = 'it was deleted in Kubernetes';

type Pod = ForeignPodRecord;

export function chipCountOf({ spec }: V1Pod): number {
  const names = spec?.containers.flatMap(({ resources }) => Object.keys(resources?.limits ?? {})) ?? [];
  const resource = names.find(isChipResource);
  return spec && resource ? reservedBy(spec, resource) : 0;
}

/** Every record that the job should now have. Pods are told apart by UID, and one without a node does not count. */
export function podRecordsOf(world: World, job: ForeignJobRecord, objects: readonly V1Pod[]): Pod[] {
  const unknown = new Map(objects.filter(({ spec }) => spec?.nodeName).map((object) => [object.metadata?.uid, object]));
  const isWhole = [...unknown.values()].filter(isInService).length >= job.spec.replicas;
  const isRecovering = openIncident(world.fleet, job.id) !== undefined;

  const records = foreignPodsOf(world.fleet, job).flatMap((before): Pod[] => {
    const object = unknown.get(before.kubernetes?.uid);
    unknown.delete(before.kubernetes?.uid);
    const pod = object ? sightedAgain(world, before, object) : unlisted(world, before);
    if (!isCurrent(pod)) return object || isRecovering ? [pod] : [];
    if (pod.kubernetes?.deletedAt === null || hasSucceeded(pod)) return [pod];
    // A pass has seen it gone and done nothing, as when it only observes, and the job no longer misses it.
    if (!before.foreign.listed && isWhole) return [];
    // In a recovery the owner may well delete pods itself, which is no new fault and must not make a crash free.
    if (isRecovering || pod.demand.chipShare === 0) return [leaving(world, pod)];
    return [before.exit ? pod : { ...pod, doomed: DELETED }];
  });
  const arrivals = [...unknown.values()].sort((a, b) => Number(rankIndexOf(a) === '') - Number(rankIndexOf(b) === ''));
  return withArrivals(world, job, records, arrivals, isWhole);
}

function withArrivals(world: World, job: ForeignJobRecord, known: Pod[], arrivals: V1Pod[], isWhole: boolean): Pod[] {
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
    const pod = sighted(world, blank(world, job, object, rank, attempt), object);
    records.set(pod.id, isPast ? leaving(world, pod) : pod);
    if (!isPast) ranks.add(rank);
  }
  return [...records.values()];
}

function isInService(object: V1Pod): boolean {
  return !isTerminating(object) && object.status?.phase !== 'Failed';
}

function isBroken(pod: Pod): boolean {
  return isCurrent(pod) && (pod.kubernetes?.deletedAt !== null || (pod.exit !== null && !hasSucceeded(pod)));
}

function rankIndexOf({ metadata }: V1Pod): string {
  return metadata?.annotations?.[RANK_INDEX] ?? '';
}

function leaving({ now }: World, pod: Pod): Pod {
  const { stop } = stopped(pod, { reason: 'it was deleted or replaced in Kubernetes', graceMs: 0, now });
  return { ...pod, stop, foreign: { ...pod.foreign, left: true } };
}

function unlisted({ now }: World, pod: Pod): Pod {
  const { trouble: _trouble, kubernetes, ...rest } = pod;
  return {
    ...rest,
    state: 'ended',
    ready: false,
    kubernetes: kubernetes && { ...kubernetes, deletedAt: kubernetes.deletedAt ?? now },
    foreign: { ...pod.foreign, listed: false },
  };
}

function blank({ now, random }: World, job: ForeignJobRecord, object: V1Pod, rank: number, attempt: number): Pod {
  const identity = {
    id: newId(random),
    name: object.metadata?.name ?? '',
    namespace: job.namespace,
    rank,
    attempt,
    chips: [],
    port: 0,
    owner: { kind: 'Job' as const, name: job.name, uid: job.id },
    demand: { chipShare: 0, milliCpu: 0, memoryMiB: 0 },
  };
  const placement = `placed by ${object.spec?.schedulerName ?? 'another scheduler'}`;
  return {
    ...newPod(identity, { host: '', address: '', createdAt: now, placement, holding: false }),
    foreign: { ...marksOn(object), left: false, removal: null },
  };
}

function marksOn(object: V1Pod): Omit<Pod['foreign'], 'left' | 'removal'> {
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
const agreed = new WeakMap<V1Pod, { pod: Pod; host: HostRecord | undefined }>();

function sightedAgain(world: World, pod: Pod, object: V1Pod): Pod {
  const host = hostStandingFor(world.fleet, pod.foreign.node);
  const last = agreed.get(object);
  if (host && last?.pod === pod && last.host === host) return pod;
  const seen = sighted(world, pod, object);
  if (!isDeepStrictEqual(seen, pod)) return seen;
  agreed.set(object, { pod, host });
  return pod;
}

function sighted({ fleet, now }: World, pod: Pod, object: V1Pod): Pod {
  const foreign = { ...pod.foreign, ...marksOn(object) };
  const host = hostStandingFor(fleet, foreign.node);
  const { state, ready, exit } = sightingOf(object, false);
  const held = object.metadata?.annotations?.[ASCEND_REAL];
  const chipCount = chipCountOf(object);
  // These plugins do not say which chips a pod got, so its ids only count them.
  const counted = host?.node?.picksChips ? host.chips.slice(0, chipCount).map(({ id }) => id) : undefined;
  const hasFailed = object.status?.phase === 'Failed';
  return {
    ...pod,
    // A host is about to be made for it. Meanwhile it must not be judged by another that has its node's name.
    host: host?.id ?? (fleet.hosts.get(foreign.node) ? '' : foreign.node),
    address: object.status?.podIP ?? '',
    chips: counted ?? (host ? chipsNamed(host, held) : []),
    demand: { ...pod.demand, chipShare: held || chipCount > 0 ? WHOLE_CHIP : 0 },
    state,
    ready,
    // The kubelet may restart a container, so only the pod's phase is final. A pod can fail in its other containers.
    exit: exit && hasTerminated(object) ? { ...exit, code: hasFailed ? exit.code || null : 0 } : null,
    kubernetes: {
      uid: object.metadata?.uid ?? '',
      placeholder: false,
      deletedAt: pod.kubernetes?.deletedAt ?? (isTerminating(object) ? now : null),
      chipsReadBack: held !== undefined,
    },
    foreign,
  };
}
