// What the kubelet's listing says of a node's chips as a whole.
import type { V1Pod } from '@kubernetes/client-node';
import { type FleetView, type FoundChips, foundChipsOf, type HostRecord, type NodeRecord } from '@muster/fleet';
import { type HostCondition, UNSEEN_CHIPS } from '@muster/model';
import { chipResourceOf, chipsNamed, isAscend } from '../chips.ts';
import type { SeenNode } from '../node-facts.ts';
import { isTerminating, podIdOf } from '../objects.ts';
import { hasTerminated } from '../pod-status.ts';
import { whyChipsAreUnseen } from './count.ts';
import { allocatableChips } from './devices.ts';

const NOTE_CHARACTERS = 512;

/** The chips that pods have to themselves, each with its pod's object if the API server still has that. */
function holdingsOn(
  fleet: FleetView,
  host: HostRecord,
  pods: readonly V1Pod[],
): { ids: readonly number[]; object?: V1Pod }[] {
  const holding = (found: FoundChips | undefined, isObject: (pod: V1Pod) => boolean): ReturnType<typeof holdingsOn> =>
    found && !found.shared ? [{ ids: found.ids, object: pods.find(isObject) }] : [];
  const own = fleet.holdersByHost.get(host.id).filter(({ state }) => state !== 'ended');
  return [
    ...own.flatMap((pod) => holding(foundChipsOf(pod), (object) => podIdOf(object) === pod.id)),
    ...(host.otherPods ?? []).flatMap(({ uid, found }) => holding(found, ({ metadata }) => metadata?.uid === uid)),
  ];
}

export function whatKubeletTells(
  fleet: FleetView,
  host: HostRecord,
  { node, pods, listing }: SeenNode,
): Pick<NodeRecord, 'allocatable' | 'mayHandOut' | 'awaitsListing' | 'notes'> {
  const resource = chipResourceOf(host, node);
  const picksChips = resource !== null && !isAscend(resource);
  const allocatable = picksChips ? allocatableChips(host, listing, resource) : undefined;
  const kept = holdingsOn(fleet, host, pods).flatMap(({ ids, object }) =>
    object && !isTerminating(object) && !hasTerminated(object) ? ids : [],
  );
  const notes: HostCondition[] = [];
  const note = (name: string, message: string): number =>
    notes.push({ name, severity: 'Note', message: message.slice(0, NOTE_CHARACTERS) });
  const unseen = node && whyChipsAreUnseen(host, node, listing);
  if (unseen) note(UNSEEN_CHIPS, unseen);
  const awaitsListing = picksChips && !listing && host.facts.listsKubelet === true;
  if (picksChips && !allocatable && !awaitsListing) {
    const why = listing ? (listing.trouble ?? 'it names none of these chips') : 'the agent is too old to ask it';
    note('kubelet', `the kubelet does not say which chips pods have, so one bad chip moves them all: ${why}`);
  }
  return {
    ...(allocatable && { allocatable, mayHandOut: allocatable.filter((id) => !kept.includes(id)) }),
    ...(awaitsListing && { awaitsListing }),
    ...(notes.length > 0 && { notes }),
  };
}

/** The chips that Muster's own records do not hold, and that are known not to be there for its pods. */
export function chipsHeldApart(
  fleet: FleetView,
  host: HostRecord,
  mayHandOut: readonly number[] | undefined,
): number[] {
  const ours = fleet.holdersByHost.get(host.id).flatMap(({ chips }) => chips);
  const others = (host.otherPods ?? []).flatMap(({ chipNames, found }) =>
    found?.shared ? [] : (found?.ids ?? chipsNamed(host, chipNames)),
  );
  const withheld = host.chips.filter(
    ({ id, health }) => mayHandOut && !mayHandOut.includes(id) && !ours.includes(id) && health !== 'Unhealthy',
  );
  return [...others, ...withheld.map(({ id }) => id)];
}

/** The kubelet frees the chips of a pod that was forced out of Kubernetes, though its program may run on. */
export function mayHandOutHeldChip(
  fleet: FleetView,
  host: HostRecord,
  { unproven }: SeenNode,
  mayHandOut: readonly number[] | undefined,
): boolean {
  const own = fleet.holdersByHost
    .get(host.id)
    .filter(
      ({ id, state, chips, kubernetes }) =>
        unproven?.has(id) && state !== 'ended' && chips.length > 0 && !kubernetes?.placeholder,
    );
  const others = host.otherPods?.filter(({ listed }) => !listed) ?? [];
  return [...own.map(foundChipsOf), ...others.map(({ found }) => found)].some(
    (found) => !found || !mayHandOut || found.ids.some((id) => mayHandOut.includes(id)),
  );
}
