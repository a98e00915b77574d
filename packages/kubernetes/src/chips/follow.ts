// Muster chooses each pod's chips, but a device plugin or a scheduler may give it others. The records follow those.
import { isDeepStrictEqual } from 'node:util';
import type { V1Pod } from '@kubernetes/client-node';
import {
  factType,
  type FleetView,
  type FoundChips,
  foundChipsOf,
  type HostRecord,
  isCurrent,
  isOffered,
  type PodRecord,
  put,
  whyWithheld,
} from '@muster/fleet';
import { startFailed } from '@muster/health';
import { chipResourceOf, isAscend, ownChipsOf } from '../chips.ts';
import { otherPodsOf, type SeenNode } from '../node-facts.ts';
import { isTerminating, podIdOf } from '../objects.ts';
import { needsPlaceholder } from '../pod-manifest.ts';
import { hasTerminated, standsFor } from '../pod-status.ts';
import { allocatableChips, chipsListedFor } from './devices.ts';

/** A host's pods. The ids of one whose chips are not settled only keep its place, and give way to those that are. */
class Holders {
  readonly pods: PodRecord[];
  readonly #settled = new Set<string>();

  constructor(pods: readonly PodRecord[]) {
    this.pods = [...pods];
  }

  edit(id: string, fields: Partial<Pick<PodRecord, 'chips' | 'foundChips' | 'after' | 'mustReplace'>>): void {
    const at = this.pods.findIndex((pod) => pod.id === id);
    const pod = this.pods[at];
    if (pod) this.pods[at] = { ...pod, ...fields };
  }

  settle(id: string): void {
    this.#settled.add(id);
  }

  on(chip: number, isSettled: boolean): PodRecord[] {
    return this.pods.filter(({ id, chips }) => chips.includes(chip) && this.#settled.has(id) === isSettled);
  }

  /** Every unsettled pod on either chip takes the other, so no chip gains a holder and heirs stay with their pods. */
  swap(a: number, b: number): void {
    for (const { id, chips } of new Set([...this.on(a, false), ...this.on(b, false)])) {
      const swapped = chips.map((chip) => (chip === a ? b : chip === b ? a : chip));
      this.edit(id, { chips: swapped.sort((x, y) => x - y) });
    }
  }

  /** Returns the settled pods that have any of those chips too. */
  moveTo(id: string, real: readonly number[]): PodRecord[] {
    const pod = this.pods.find((each) => each.id === id);
    if (!pod) return [];
    const vacated = pod.chips.filter((chip) => !real.includes(chip));
    const gained = real.filter((chip) => !pod.chips.includes(chip));
    // The news of a pod's end can come after that of its chips' next holder.
    const earlier = real.flatMap((chip) => this.on(chip, true));
    for (const [at, chip] of gained.entries()) this.swap(vacated[at] ?? chip, chip);
    this.edit(id, { after: [...new Set([...pod.after, ...earlier.map((other) => other.id)])] });
    this.settle(id);
    return earlier;
  }
}

export const chipsFollowed = factType('kubernetes chips', (world, hostId: string, seen: SeenNode) => {
  const { fleet } = world;
  const host = fleet.hosts.get(hostId);
  const resource = host && chipResourceOf(host, seen.node);
  if (!host || !resource || seen.unreachable !== null) return [];
  const before = fleet.holdersByHost.get(hostId);
  const holders = new Holders(before);
  const moves = new Map<string, readonly number[]>();
  const mishaps: string[] = [];

  for (const pod of before.filter(({ state }) => state !== 'ended')) {
    const object = seen.pods.find((each) => podIdOf(each) === pod.id && standsFor(each, pod));
    const isNamed = isAscend(resource) && pod.chips.length > 0;
    const found = isNamed ? undefined : listedChipsOf(host, seen, pod, object);
    const real = isNamed ? object && ownChipsOf(host, object, resource) : found?.shared ? undefined : found?.ids;
    if (found) holders.edit(pod.id, { foundChips: found });

    const isMoved = real?.length === pod.chips.length && real.some((chip) => !pod.chips.includes(chip));
    if (isMoved) moves.set(pod.id, real);
    else if (real?.length === pod.chips.length || pod.kind === 'task' || (isNamed && pod.state === 'running'))
      holders.settle(pod.id);

    // At the first listing, pods may have had their chips since before the fault.
    const isNew = isNamed ? isMoved : found && !foundChipsOf(pod) && host.node?.mayHandOut;
    const bad = isNew && host.judged && isCurrent(pod) && !pod.exit && badChipAmong(host, found?.ids ?? real ?? []);
    if (!bad) continue;
    holders.edit(pod.id, { mustReplace: pod.mustReplace ?? `Kubernetes gave it ${bad}` });
    mishaps.push(`Kubernetes gave it ${bad}`);
  }
  for (const [id, real] of moves) {
    // Ascend's plugin mounts whatever an annotation names, even for two pods.
    const rival = holders
      .moveTo(id, real)
      .find((other) => isAscend(resource) && isCurrent(other) && isServing(seen, other));
    if (rival) holders.edit(id, { mustReplace: `Kubernetes gave it a chip of ${rival.name}` });
  }
  if (!isAscend(resource)) leaveUnavailable(holders, host, seen, resource);

  const changed = holders.pods.filter((pod, at) => !isDeepStrictEqual(pod, before[at]));
  // It would most likely give that chip to the next pod too.
  const pause = mishaps[0] === undefined ? [] : startFailed(world, hostId, mishaps[0]);
  return [...changed.map((pod) => put('pods', pod)), ...pause];
});

/** Whether this news of one of Muster's pods may change which chips it has, or which its node may hand out. */
export function mayHaveOtherChips(fleet: FleetView, pod: PodRecord, object: V1Pod): boolean {
  const host = fleet.hosts.get(pod.host);
  const resource = host?.node?.chipResource;
  if (!host || !resource || !object.spec?.nodeName) return false;
  if (!isAscend(resource)) return host.node?.mayHandOut !== undefined;
  return ownChipsOf(host, object, resource).some((id) => !pod.chips.includes(id));
}

function isServing({ pods }: SeenNode, { id }: PodRecord): boolean {
  return pods.some((object) => podIdOf(object) === id && !hasTerminated(object) && !isTerminating(object));
}

/** The kubelet forgets a pod that has ended or was forced out, and its record does not. */
function listedChipsOf(host: HostRecord, seen: SeenNode, pod: PodRecord, object?: V1Pod): FoundChips | undefined {
  const listed = object && chipsListedFor(host, seen.listing, object);
  return listed ? { ...listed, ...(needsPlaceholder(pod) && { placeholder: true }) } : foundChipsOf(pod);
}

function badChipAmong({ chips }: HostRecord, ids: readonly number[]): string | undefined {
  const used = chips.filter(({ id }) => ids.includes(id));
  const bad = used.find((chip) => !isOffered(chip));
  return bad && `chip ${bad.id} (${whyWithheld(bad)})`;
}

/** Takes the unsettled pods off the chips that they cannot get, as far as others are free. */
function leaveUnavailable(holders: Holders, host: HostRecord, seen: SeenNode, resource: string): void {
  const allocatable = allocatableChips(host, seen.listing, resource);
  if (!allocatable) return;
  const others = otherPodsOf(host, seen).flatMap(({ found }) => (found && !found.shared ? found.ids : []));
  const isAvailable = (id: number): boolean => allocatable.includes(id) && !others.includes(id);
  const free = host.chips
    .filter((chip) => isOffered(chip) && isAvailable(chip.id))
    .filter(({ id }) => holders.pods.every(({ chips }) => !chips.includes(id)));
  for (const { id } of host.chips) {
    const isWaitedFor = holders.on(id, false).some(({ state }) => state !== 'ended');
    const other = isWaitedFor && !isAvailable(id) && holders.on(id, true).length === 0 ? free.shift() : undefined;
    if (other) holders.swap(id, other.id);
  }
}
