// Which of a host's chips the kubelet's devices are.
import type { V1Pod } from '@kubernetes/client-node';
import type { ChipRecord, FoundChips, HostRecord } from '@muster/fleet';
import type { KubeletDevice, KubeletListing } from '@muster/model';
import { chipsNamed } from '../chips.ts';

function chipOf(host: HostRecord, { id, uuid = id }: KubeletDevice): ChipRecord | undefined {
  if (host.chips[0]?.vendor === 'ascend') return host.chips.find((chip) => chip.id === chipsNamed(host, id)[0]);
  const byIndex = ({ vendor, simulated, present, logicId }: ChipRecord): boolean => {
    // A real TPU's number is its VFIO group's, and a real GPU's name has its minor number. Only the agent can place those.
    const index = simulated ? /^(?:[a-z]+-?)?(\d+)$/i.exec(id)?.[1] : vendor === 'nvidia' ? id : undefined;
    return (present || simulated) && index === String(logicId);
  };
  return host.chips.find((chip) => chip.uuid === uuid) ?? host.chips.find(byIndex);
}

function idsOf(chips: (ChipRecord | undefined)[]): number[] {
  return [...new Set(chips.flatMap((chip) => chip?.id ?? []))].sort((a, b) => a - b);
}

/** Undefined while the kubelet has not said. A device that is none of the host's chips could be on any. */
export function chipsListedFor(
  host: HostRecord,
  listing: KubeletListing | undefined,
  { metadata, status }: V1Pod,
): FoundChips | undefined {
  // The listing may still be of an earlier pod of this name, until the kubelet has taken this one on.
  const isTakenOn = status?.startTime !== undefined || status?.phase !== 'Pending';
  const devices = listing?.pods?.find(
    ({ namespace, name, uid }) =>
      namespace === metadata?.namespace && name === metadata.name && (uid ? uid === metadata.uid : isTakenOn),
  )?.devices;
  if (!devices?.length || host.chips.length === 0) return undefined;
  const chips = devices.map((device) => chipOf(host, device));
  if (chips.includes(undefined)) return { ids: host.chips.map(({ id }) => id), shared: true };
  return { ids: idsOf(chips), ...(devices.some(({ shared }) => shared) && { shared: true }) };
}

/** The chips that the plugin calls healthy. Undefined unless the kubelet is known to tell which chips it gives out. */
export function allocatableChips(
  host: HostRecord,
  listing: KubeletListing | undefined,
  resource: string,
): number[] | undefined {
  if (!listing?.pods) return undefined;
  const known = [...(listing.allocatable ?? []), ...listing.pods.flatMap(({ devices }) => devices)];
  if (!known.some((device) => chipOf(host, device))) return undefined;
  const chips = listing.allocatable?.filter((each) => each.resource === resource).map((each) => chipOf(host, each));
  // What cannot be placed may be a part of any chip.
  const isUnsure = !chips || (chips.includes(undefined) && listing.allocatable?.some(({ shared }) => shared));
  return idsOf(isUnsure ? [...host.chips] : chips);
}
