// Who vouches for a host, and when nobody can.
import { quorumOf, SLICE_LABEL, SUPER_POD_LABEL, WITNESSES_PER_HOST } from '@muster/model';
import { isLocalOnly, shareLoopback } from '../addresses.ts';
import type { FleetView } from '../fleet.ts';
import { type HostRecord, labelsOf } from '../records/hosts.ts';
import { isStopping, type PodRecord } from '../records/pods.ts';
import type { Term } from '../records/terms.ts';

/** Hosts stand in a line, in random order. Choosing only among neighbours spreads the load, at no cost in a large fleet. */
const NEIGHBOURS_EACH_SIDE = 8;

const racks = new WeakMap<HostRecord, string>();

/** What is likely to fail along with the host. */
function rackOf(host: HostRecord): string {
  const known = racks.get(host);
  if (known !== undefined) return known;
  const labels = labelsOf(host);
  const label = Object.keys(labels).find((name) => /(^|\/)rack$/.test(name));
  const rack = labels[label ?? SLICE_LABEL] ?? labels[SUPER_POD_LABEL] ?? `host ${host.id}`;
  racks.set(host, rack);
  return rack;
}

export function neighboursOf(fleet: FleetView, host: HostRecord): HostRecord[] {
  return fleet.possibleWitnesses.around('', host, NEIGHBOURS_EACH_SIDE);
}

/** Those in other racks than the host's and each other's come first. Among equals, it keeps the ones that it has. */
export function bestWitnessesOf(fleet: FleetView, host: HostRecord): string[] {
  const canServe = ({ id, state, facts }: HostRecord): boolean =>
    id !== host.id &&
    state !== 'Lost' &&
    facts.peerPort !== undefined &&
    (!isLocalOnly(facts.address) || shareLoopback(facts, host.facts));
  const present = (host.terms?.at(-1)?.witnesses ?? []).flatMap((name) => fleet.hosts.get(name) ?? []);
  const others = neighboursOf(fleet, host).filter((other) => isHeard(other) && !present.includes(other));
  const candidates = [...present, ...others].filter(canServe);

  const chosen: HostRecord[] = [];
  const crowding = (other: HostRecord): number =>
    rackOf(other) === rackOf(host)
      ? WITNESSES_PER_HOST
      : chosen.filter((each) => rackOf(each) === rackOf(other)).length;
  while (chosen.length < WITNESSES_PER_HOST && candidates.length > 0) {
    const best = candidates.reduce((least, other) => (crowding(other) < crowding(least) ? other : least));
    chosen.push(...candidates.splice(candidates.indexOf(best), 1));
  }
  return chosen.map(({ id }) => id).sort();
}

export function isHeard({ state, connected }: HostRecord): boolean {
  return state === 'Ready' && connected;
}

/** Whether it should be given a term. It has at most two that are not revoked: the one it has taken, and the next. */
export function needsTerm(fleet: FleetView, host: HostRecord): boolean {
  if (!host.facts.peerPort || !isHeard(host)) return false;
  const latest = host.terms?.at(-1);
  if (!latest || latest.releasedBy) return true;
  return host.terms?.length === 1 && bestWitnessesOf(fleet, host).join() !== latest.witnesses.join();
}

/** An operator or its provider has said that the host is really down. */
export function isKnownDown({ state, confirmedDown, slice }: HostRecord): boolean {
  return state === 'Lost' && (confirmedDown === true || slice?.stopped === true);
}

/** Removing a witness is the operator's word that it is gone. */
export function mayStillVouch(fleet: FleetView, { witnesses, releasedBy }: Term): HostRecord[] {
  return witnesses.flatMap((name) => (releasedBy?.includes(name) ? [] : (fleet.hosts.get(name) ?? [])));
}

/** From when a lost host has no lease, and only the coordinator can give it one. Undefined while that is not known. */
export function fencedAt({ state, terms = [] }: HostRecord): number | undefined {
  const at = Math.max(0, ...terms.map(({ voidAt = Infinity }) => voidAt));
  return state === 'Lost' && at < Infinity ? at : undefined;
}

/** Why a pod on a lost host, which has been told to stop, cannot yet be left behind. */
export function whyMayRunOn(fleet: FleetView, pod: PodRecord): string | undefined {
  const host = fleet.hosts.get(pod.host);
  if (
    host?.state !== 'Lost' ||
    !isStopping(pod) ||
    pod.kind === 'foreign' ||
    (pod.freezes && fencedAt(host) !== undefined)
  )
    return undefined;
  const vouching = (host.terms ?? []).flatMap((term) => mayStillVouch(fleet, term));
  const named = (hosts: HostRecord[]): string => [...new Set(hosts.map(({ id }) => id))].join(', ');
  const silent = vouching.filter((witness) => !isHeard(witness));
  const start = `${pod.name} may run on ${host.id}`;
  const remedy = `if ${host.id} is off, run "muster delete host ${host.id}"`;
  if (!pod.freezes) return `${start}, as it was started with nothing to freeze it; ${remedy}`;
  if (vouching.length === 0) return `${start}, which had no other host for a witness; ${remedy}`;
  return silent.length > 0
    ? `${start} for as long as ${named(silent)} may vouch for it; ${remedy}`
    : `${start} until the lease from ${named(vouching)} has run out`;
}

/** The witnesses that the host cannot reach, if the others are too few to keep its lease. */
export function blockedWitnessesOf(fleet: FleetView, { terms }: HostRecord): HostRecord[] {
  const { witnesses = [], unreachable = [] } = terms?.[0] ?? {};
  const blocked = unreachable.flatMap((name) => fleet.hosts.get(name) ?? []).filter(isHeard);
  return witnesses.length - blocked.length < quorumOf(witnesses.length) ? blocked : [];
}
