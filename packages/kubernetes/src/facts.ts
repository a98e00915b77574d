// How what is seen in the cluster changes the fleet.
import { isDeepStrictEqual } from 'node:util';
import type { V1Pod } from '@kubernetes/client-node';
import { editPod, mayHaveRun, unknownKubernetesPod, whyUndelivered, withReport } from '@muster/agents';
import {
  factType,
  type FleetView,
  isCurrent,
  isEarlyPod,
  jobOfRank,
  type PodRecord,
  put,
  RUNTIMES,
  templateOf,
  tookRankUnseen,
  type World,
} from '@muster/fleet';
import { editHost } from '@muster/health';
import type { PodExit } from '@muster/model';
import type { Context } from './context.ts';
import { identityClaimedBy } from './impostors.ts';
import { nodeRecordOf, otherPodsOf, type SeenNode } from './node-facts.ts';
import { shortagesOf } from './node-room.ts';
import { isTerminating, keyOf } from './objects.ts';
import { withObstacle } from './obstacles.ts';
import { needsPlaceholder, objectName } from './pod-manifest.ts';
import { isPlaceholder, refersToSecret, reportOf, wasForced } from './pod-status.ts';

/** It has been given a rank, and its placeholder is making way. */
export function isPromoted(pod: PodRecord, object: V1Pod): boolean {
  return isPlaceholder(object) && !needsPlaceholder(pod);
}

export const podSeen = factType(
  'kubernetes pod',
  (world, id: string, object: V1Pod, gone: boolean, logTail?: string) => {
    const { fleet, now } = world;
    const pod = fleet.pods.get(id);
    if (!pod || pod.state === 'ended' || isPromoted(pod, object)) return [];
    const { interference, trouble, ...report } = reportOf(object, gone, logTail);
    // A program that had already exited is judged by its exit.
    const mustReplace = pod.mustReplace ?? (pod.stop || pod.exit ? null : (interference ?? null));
    // One that saves its state on SIGTERM and exits 0 has not finished. A late watch shows its deletion and exit at once.
    const exit = mustReplace !== null && report.exit?.code === 0 ? { ...report.exit, code: null } : report.exit;
    const uid = object.metadata?.uid ?? '';
    const known = pod.kubernetes?.uid === uid ? pod.kubernetes : undefined;
    const deletedAt = known?.deletedAt ?? (gone || isTerminating(object) ? now : null);
    const seen: PodRecord = {
      ...withReport(world, pod, { ...report, exit }),
      address: (!object.spec?.hostNetwork && object.status?.podIP) || pod.address,
      mustReplace,
      ...(refersToSecret(object.spec) && { usesSecret: true }),
      ...((mustReplace !== pod.mustReplace || (gone && wasForced(object))) && { ousted: true }),
      kubernetes: {
        uid,
        placeholder: isPlaceholder(object),
        deletedAt,
      },
      // While a stop has not been taken, the trouble is with that.
      trouble:
        pod.stop && deletedAt === null ? pod.trouble : (report.state === 'starting' && whyUndelivered(pod)) || trouble,
    };
    if (isDeepStrictEqual(seen, { trouble: undefined, ...pod })) return [];
    return [put('pods', seen)];
  },
);

function ended(world: World, pod: PodRecord, cause: PodExit['cause']): PodRecord {
  const exit = { cause, code: null, logTail: '' };
  return withReport(world, pod, { state: 'ended', ready: false, exit, stopping: cause === 'vanished' });
}

/** For a pod that is known to have no object, and to have no process. */
export const podEnded = factType('kubernetes pod ended', (world, id: string) =>
  editPod(world, id, (pod) => ended(world, pod, 'exited')),
);

/** Whether its agent's hello would have named this pod of a restored database, had it been forced out and still run. */
export function isUnknownToHost(fleet: FleetView, pod: PodRecord): boolean {
  return mayHaveRun(pod) && fleet.hosts.get(pod.host)?.connected === true;
}

/** For a pod with no object. Until the first commit, a host that is stored as connected may have said no hello. */
export const podVanished = factType('kubernetes pod vanished', (world, id: string) =>
  editPod(world, id, (pod) => (isUnknownToHost(world.fleet, pod) ? ended(world, pod, 'vanished') : pod)),
);

/** For a pod whose object went while nobody was watching. */
export const podDisappeared = factType('kubernetes pod gone', (world, id: string) =>
  editPod(world, id, (pod) => ({
    ...pod,
    ready: false,
    trouble: undefined,
    ...(!pod.stop && !pod.exit && { ousted: true }),
    mustReplace: pod.mustReplace ?? (pod.stop || pod.exit ? null : 'it was deleted in Kubernetes'),
    kubernetes: pod.kubernetes && { ...pod.kubernetes, deletedAt: pod.kubernetes.deletedAt ?? world.now },
  })),
);

export const podTroubled = factType('kubernetes trouble', (world, id: string, trouble: string | undefined) =>
  editPod(world, id, (pod) => ({ ...pod, trouble })),
);

export function reportTrouble({ engine }: Context, id: string, trouble: string | undefined): void {
  engine.report(`kubernetes trouble ${id}`, podTroubled(id, trouble));
}

export const podEvicted = factType('kubernetes eviction', (world, id: string, why: string) =>
  editPod(world, id, (pod) => (isEarlyPod(pod) ? { ...pod, evicted: pod.evicted ?? why } : pod)),
);

/** Also has the pods that have yet to reach the node placed again, if it has been closed to them or has no room. */
export const nodeSeen = factType('kubernetes node', (world, id: string, seen: SeenNode, checkChips: boolean) => {
  const { fleet } = world;
  const stored = fleet.hosts.get(id);
  if (stored?.facts.kubernetesNode === undefined) return [];
  const otherPods = otherPodsOf(stored, seen);
  const occupied = stored.otherPods || otherPods.length > 0 ? { ...stored, otherPods } : stored;
  const host = { ...occupied, node: nodeRecordOf(fleet, occupied, seen) };
  const bound = new Set(seen.pods.map(({ metadata }) => keyOf(metadata)));
  const onTheirWay = (seen.unreachable === null ? fleet.holdersByHost.get(id) : []).filter((pod) => {
    // The news that a pod exists is stored a little later, so even a pending one may be running.
    const isBound = bound.has(keyOf({ ...pod, name: objectName(pod) }));
    // A spare that has been given a rank still has its placeholder's state.
    const isPromotedSpare = pod.state === 'waiting' && !needsPlaceholder(pod);
    const isOnItsWay = (pod.state === 'pending' || pod.state === 'starting' || isPromotedSpare) && !isBound;
    return pod.runtime === 'kubernetes' && isOnItsWay && isCurrent(pod) && pod.mustReplace === null;
  });
  const shortages = shortagesOf(fleet, host, seen, onTheirWay);
  const displaced = onTheirWay.flatMap((pod) => {
    const template = templateOf(fleet, pod);
    if (!template || pod.obstacle !== undefined) return [];
    const lostChip = checkChips && pod.chips.some((chip) => host.node.taken.chips.includes(chip));
    const obstacle =
      host.node.problem ??
      RUNTIMES.kubernetes.whyCannotRun(host, { template, inGang: (jobOfRank(fleet, pod)?.spec.replicas ?? 1) > 1 }) ??
      (lostChip ? 'short of the chips, which another pod took' : shortages.get(pod));
    return obstacle ? [put('pods', withObstacle(pod, `before it started, ${id} was found ${obstacle}`))] : [];
  });
  return [...editHost(world, id, () => host), ...displaced];
});

/** A pod that Muster made and the database does not know, or knows only as a spare, as after a restore. */
export const unknownPodSeen = factType(
  'kubernetes unknown pod',
  (world, id: string, hostName: string, object: V1Pod) => {
    const { fleet } = world;
    const host = fleet.hosts.get(hostName);
    const identity = identityClaimedBy(object);
    const pod = fleet.pods.get(id);
    if (pod && !tookRankUnseen(pod, hostName, identity)) return [];
    if (!host || identity.id !== id || identity.namespace !== object.metadata?.namespace) return [];
    const placement = 'found in Kubernetes, though the database did not know it; delete it to end it';
    const uid = object.metadata.uid ?? '';
    const kubernetes = { uid, placeholder: isPlaceholder(object), deletedAt: null };
    return [put('pods', unknownKubernetesPod(world, host, identity, { placement, kubernetes }))];
  },
);
