// What a Node, and other people's pods on it, leave for Muster.
import type { V1Node, V1Pod } from '@kubernetes/client-node';
import { podReported } from '@muster/agents';
import type { FleetView, HostRecord, NodeRecord, OtherPod } from '@muster/fleet';
import { amountOf, isOtherResource, type KubeletListing, limits, MIB, reservedBy } from '@muster/model';
import { chipNamesOf, chipResourceOf, chipsNamed, isAscend } from './chips.ts';
import { chipsListedFor } from './chips/devices.ts';
import { chipsHeldApart, mayHandOutHeldChip, whatKubeletTells } from './chips/node-chips.ts';
import type { Context } from './context.ts';
import { chipsNotOnNode, foreignAmong, leftForMuster } from './node-room.ts';
import { hasReadyCondition, idFromUid, isTerminating, podIdOf, TAINT } from './objects.ts';
import { hasTerminated } from './pod-status.ts';

export interface SeenNode {
  node: V1Node | undefined;
  /** Everyone's. */
  pods: readonly V1Pod[];
  listing?: KubeletListing | undefined;
  /** The ids of Muster's pods that have gone from the API server, and may run on. */
  unproven?: ReadonlySet<string>;
  /** Why the cluster cannot be seen. */
  unreachable: string | null;
  /** Those that the coordinator is confined to. */
  namespaces?: readonly string[] | undefined;
}

export function nodeRecordOf(fleet: FleetView, host: HostRecord, seen: SeenNode): NodeRecord {
  const { node, pods, unreachable, namespaces } = seen;
  const chipResource = chipResourceOf(host, node);
  const allocatable = node?.status?.allocatable ?? {};
  const foreign = foreignAmong(fleet, pods);
  const given = chipsGivenToOthers(host);
  const left = leftForMuster(fleet, node, pods);
  const others = Object.keys(allocatable).filter((name) => isOtherResource(name) && amountOf(allocatable[name]) > 0);
  const offersNoChips =
    chipResource && amountOf(node?.status?.capacity?.[chipResource] ?? allocatable[chipResource]) === 0;
  const told = whatKubeletTells(fleet, host, seen);
  const missing = (total: number, offered: number): number => Math.max(total - Math.max(Math.floor(offered), 0), 0);
  return {
    problem: unreachable === null ? problemOf(fleet, host, node) : `waiting for Kubernetes [${unreachable}]`,
    ...(unreachable !== null && { unseen: true }),
    ...(namespaces && { namespaces }),
    labels: node?.metadata?.labels ?? {},
    taints: (node?.spec?.taints ?? [])
      .filter(({ key, effect }) => effect !== 'PreferNoSchedule' && !(key === TAINT && effect === 'NoSchedule'))
      .map(({ key, value = '', effect }) => ({ key, value, effect })),
    chipResource,
    picksChips: chipResource !== null && !isAscend(chipResource),
    ...told,
    taken: {
      chips:
        node && chipResource ? takenChips(fleet, host, seen, chipResource, left(chipResource), told.mayHandOut) : [],
      milliCpu: node ? missing(host.facts.milliCpu, left('cpu') * 1000) : 0,
      memoryMiB: node ? missing(host.facts.memoryMiB, left('memory') / MIB) : 0,
    },
    ...(given.length > 0 && { givenToOthers: given }),
    ...(others.length > 0 && { others: Object.fromEntries(others.map((name) => [name, left(name)])) }),
    ...(offersNoChips && { offersNoChips }),
    podLimit: Math.min(amountOf(allocatable.pods) - foreign.length, limits.podsPerHost),
  };
}

function chipsGivenToOthers(host: HostRecord): number[] {
  return host.otherPods?.flatMap(({ chipNames, found }) => found?.ids ?? chipsNamed(host, chipNames)) ?? [];
}

function problemOf(fleet: FleetView, host: HostRecord, node: V1Node | undefined): string | null {
  if (!node || isTerminating(node)) return 'without their Kubernetes node';
  if (hostOfNode(fleet, node.metadata?.name)?.id !== host.id) return "on another host's node";
  if (node.spec?.unschedulable) return 'cordoned in Kubernetes';
  return hasReadyCondition(node) ? null : 'not ready in Kubernetes';
}

/** Of two hosts that name one node, the first to join has it. */
export function hostOfNode(fleet: FleetView, node = ''): HostRecord | undefined {
  return fleet.hostsByNode.get(node).sort((a, b) => a.createdAt - b.createdAt || a.id.localeCompare(b.id))[0];
}

/** `room` is how many chips the kubelet would admit besides those of other people's pods. */
function takenChips(
  fleet: FleetView,
  host: HostRecord,
  seen: SeenNode,
  resource: string,
  room: number,
  mayHandOut: readonly number[] | undefined,
): number[] {
  const { pods } = seen;
  const ours = new Set(fleet.holdersByHost.get(host.id).flatMap(({ chips }) => chips));
  const named = new Set(chipsHeldApart(fleet, host, mayHandOut));
  // The plugin takes back the chips of a pod that was forced out, and may hand out those very ones. Muster's own count
  // too, or they would be offered as soon as their pods ended.
  const isUnsafe = isAscend(resource)
    ? host.otherPods?.some(({ listed, unnamed }) => !listed && unnamed)
    : mayHandOutHeldChip(fleet, host, seen, mayHandOut);
  if (isUnsafe) return host.chips.map(({ id }) => id);
  let anyUnnamed = false;
  for (const pod of isAscend(resource) ? foreignAmong(fleet, pods) : []) {
    const found = host.otherPods?.find(({ uid }) => uid === pod.metadata?.uid)?.found;
    const held = found && !found.shared ? found.ids : chipsNamed(host, chipNamesOf(pod, resource));
    const wanted = pod.spec ? reservedBy(pod.spec, resource) : 0;
    for (const id of held) named.add(id);
    anyUnnamed ||= held.length < wanted;
  }
  const usable = host.chips.filter(({ id, health }) => !named.has(id) && (ours.has(id) || health !== 'Unhealthy'));
  const free = usable.map(({ id }) => id).filter((id) => !ours.has(id));
  // Until the Ascend plugin says which chips it gave a pod, they could be any.
  const excess = Math.max(usable.length - room, anyUnnamed ? free.length : 0);
  // When the free ones are too few, the rest are among those that Muster only meant to use, or has ceased to.
  const spare = [...free.reverse(), ...chipsNotOnNode(fleet, host, pods).filter((id) => !named.has(id))];
  return [...named, ...spare.slice(0, excess)].sort((a, b) => a - b);
}

/** Those that are listed, and the known ones that no longer are: their chips stay taken until they are known to have ended. */
export function otherPodsOf(host: HostRecord, { node, pods, listing }: SeenNode): OtherPod[] {
  const resource = chipResourceOf(host, node) ?? '';
  const listed = pods.flatMap((pod) => {
    const uid = pod.metadata?.uid ?? '';
    const chipNames = chipNamesOf(pod, resource);
    if (podIdOf(pod) !== undefined || hasTerminated(pod)) return [];
    // Ascend's plugin mounts what an annotation names, whichever devices the kubelet counts.
    const found = chipNames
      ? undefined
      : (chipsListedFor(host, listing, pod) ?? host.otherPods?.find((each) => each.uid === uid)?.found);
    const unnamed = !chipNames && !found && reservedBy(pod.spec ?? { containers: [] }, resource) > 0;
    const held = { chipNames: chipNames ?? '', ...(found && { found }), ...(unnamed && { unnamed }) };
    return chipNames || found || unnamed ? [{ id: idFromUid(uid), uid, ...held, listed: true }] : [];
  });
  const unlisted = (host.otherPods ?? []).filter(({ uid }) => !pods.some(({ metadata }) => metadata?.uid === uid));
  return [...listed, ...unlisted.map((pod) => ({ ...pod, listed: false }))].sort((a, b) => a.id.localeCompare(b.id));
}

/** A kubelet tells of a deleted pod's end and removes it at once, so no listing shows that it ended. */
export function reportOtherPodGone({ engine }: Context, pod: V1Pod): void {
  const host = engine.fleet.hostsByNode.get(pod.spec?.nodeName ?? '').find(({ otherPods }) => otherPods);
  if (!host || podIdOf(pod) !== undefined || !hasTerminated(pod)) return;
  const id = idFromUid(pod.metadata?.uid);
  engine.report(`kubernetes other pod ${id}`, podReported(host.id, { id, state: 'ended', ready: false, exit: null }));
}
