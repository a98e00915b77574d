// How much of each of a Node's resources is there for Muster's pods.
import type { V1Node, V1Pod } from '@kubernetes/client-node';
import { type FleetView, type HostRecord, isCurrent, type PodRecord } from '@muster/fleet';
import { amountOf, isChipResource, MIB, reservedBy, resourcesNamedBy, sum } from '@muster/model';
import { podIdOf } from './objects.ts';
import { hasTerminated } from './pod-status.ts';

/** Less than the least that can be requested, and more than adding fractions can be off by. */
const ROUNDING = 0.0005;

/** Undefined for a pod that Muster's own records do not count. */
function recordOf(fleet: FleetView, object: V1Pod): PodRecord | undefined {
  const pod = fleet.pods.get(podIdOf(object) ?? '');
  return pod?.state === 'ended' ? undefined : pod;
}

export function foreignAmong(fleet: FleetView, pods: readonly V1Pod[]): V1Pod[] {
  return pods.filter((pod) => !hasTerminated(pod) && !recordOf(fleet, pod));
}

function heldBy({ chips, demand }: PodRecord, resource: string): number {
  if (resource === 'cpu') return demand.milliCpu / 1000;
  if (resource === 'memory') return demand.memoryMiB * MIB;
  return isChipResource(resource) ? chips.length : (demand.others?.[resource] ?? 0);
}

function uncountedOf(pod: PodRecord | undefined, { spec = { containers: [] } }: V1Pod, resource: string): number {
  const beyond = reservedBy(spec, resource) - (pod ? heldBy(pod, resource) : 0);
  return beyond > ROUNDING ? beyond : 0;
}

/** Admission may add to a pod: a RuntimeClass's overhead, a LimitRange's defaults, or a sidecar. */
export function exceedsDemand(pod: PodRecord, object: V1Pod): boolean {
  return resourcesNamedBy(object.spec ?? {}).some((resource) => uncountedOf(pod, object, resource) > 0);
}

/** What the Node offers, less all that its `pods` take beyond what Muster's records say. */
export function leftForMuster(
  fleet: FleetView,
  node: V1Node | undefined,
  pods: readonly V1Pod[],
): (resource: string) => number {
  const live = pods.filter((pod) => !hasTerminated(pod)).map((object) => ({ object, pod: recordOf(fleet, object) }));
  return (resource) =>
    amountOf(node?.status?.allocatable?.[resource]) -
    sum(live.map(({ pod, object }) => uncountedOf(pod, object, resource)));
}

/** The chips that Muster holds for pods that the node does not have: those that matter least come first. */
export function chipsNotOnNode(fleet: FleetView, host: HostRecord, pods: readonly V1Pod[]): number[] {
  const bound = new Set(pods.filter((pod) => !hasTerminated(pod)).map(podIdOf));
  const holders = fleet.holdersByHost.get(host.id).toSorted((a, b) => a.createdAt - b.createdAt);
  const isThere = ({ id, runtime }: PodRecord): boolean => runtime !== 'kubernetes' || bound.has(id);
  const inUse = new Set(holders.filter(isThere).flatMap(({ chips }) => chips));
  const awaited = holders.filter((pod) => isCurrent(pod) && pod.state !== 'ended').flatMap(({ chips }) => chips);
  const held = new Set(holders.flatMap(({ chips }) => chips));
  const unhealthy = new Set(host.chips.filter(({ health }) => health === 'Unhealthy').map(({ id }) => id));
  const order = [...unhealthy, ...[...held].filter((id) => !awaited.includes(id)), ...awaited.reverse()];
  return [...new Set(order)].filter((id) => held.has(id) && !inUse.has(id));
}

/** Those of the `waiting` pods that the node will have no room for, and why. The oldest are served first. */
export function shortagesOf(
  fleet: FleetView,
  host: HostRecord,
  { node, pods }: { node: V1Node | undefined; pods: readonly V1Pod[] },
  waiting: readonly PodRecord[],
): Map<PodRecord, string> {
  const shortages = new Map<PodRecord, string>();
  if (waiting.length === 0) return shortages;
  const left = leftForMuster(fleet, node, pods);
  // What is being stopped will make way.
  const staying = fleet.holdersByHost
    .get(host.id)
    .filter((pod) => pod.runtime === 'kubernetes' && isCurrent(pod) && pod.state !== 'ended' && !waiting.includes(pod));
  for (const pod of waiting.toSorted((a, b) => a.createdAt - b.createdAt)) {
    const isShort = (resource: string): boolean =>
      heldBy(pod, resource) > 0 &&
      sum([...staying, pod].map((each) => heldBy(each, resource))) > left(resource) + ROUNDING;
    const lacking = [host.node?.chipResource ?? 'cpu', 'cpu', 'memory', ...Object.keys(pod.demand.others ?? {})].find(
      isShort,
    );
    if (lacking === undefined) staying.push(pod);
    else shortages.set(pod, `short of ${lacking}, which another pod took`);
  }
  return shortages;
}
