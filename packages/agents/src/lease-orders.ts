// What each agent must know of its own lease, and of those that it vouches for.
import {
  type Change,
  type FleetView,
  hasRestoreHold,
  type HostRecord,
  HOSTS_HOLD_ID,
  type PodRecord,
  type Term,
} from '@muster/fleet';
import { type CoordinatorMessageOf, PROTOCOL_VERSION, type Witness } from '@muster/model';

/** A host that was removed has no term, and vouches for nobody. */
export function leaseOrdersFor(fleet: FleetView, name: string, leaseMs: number): CoordinatorMessageOf<'lease'> {
  const host = fleet.hosts.get(name);
  const term = host?.terms?.at(-1);
  const witnessed = (host ? fleet.hostsByWitness.get(name) : []).flatMap((other) =>
    (other.terms ?? []).filter(({ witnesses }) => witnesses.includes(name)).map((each) => ({ ...each, other })),
  );
  const pods = fleet.holdersByHost.get(name).filter(({ freezes, state }) => freezes && state !== 'ended');
  // After a restore, the database may not know of the copy that took a pod's place.
  const isInDoubt = ({ owner }: PodRecord): boolean =>
    hasRestoreHold(fleet, HOSTS_HOLD_ID) || hasRestoreHold(fleet, owner.uid);
  return {
    v: PROTOCOL_VERSION,
    type: 'lease',
    leaseMs,
    address: host?.facts.address ?? '',
    term: term && !term.releasedBy ? { id: term.id, witnesses: witnessesOf(fleet, term) } : null,
    vouchFor: witnessed.flatMap(({ id, releasedBy, other: { facts, connected } }) =>
      !releasedBy && facts.peerPort ? [{ term: id, key: facts.peerPort.key, connected }] : [],
    ),
    release: witnessed.filter(({ releasedBy }) => releasedBy?.includes(name) === false).map(({ id }) => id),
    stayFrozen: pods.filter((pod) => isSuperseded(pod) || isInDoubt(pod)).map(({ id }) => id),
    kill: pods.filter(awaitsKubeletsKill).map(({ id }) => id),
  };
}

/** One that is gone keeps its place, out of reach, as leaving it out would lower the quorum. */
function witnessesOf(fleet: FleetView, { witnesses }: Term): (Witness | null)[] {
  return witnesses.map((host) => {
    const { address = '', peerPort } = fleet.hosts.get(host)?.facts ?? {};
    return peerPort ? { host, address, ...peerPort } : null;
  });
}

function isSuperseded(pod: PodRecord | undefined): boolean {
  return pod?.freezes === true && pod.state !== 'ended' && (pod.abandoned || (pod.kind === 'unknown' && !pod.orphaned));
}

function awaitsKubeletsKill(pod: PodRecord | undefined): boolean {
  return pod?.freezes === true && pod.state !== 'ended' && pod.runtime === 'kubernetes' && !!pod.stop?.killedAt;
}

/** The hosts whose lease orders the change may have altered. */
export function hostsConcerned(fleet: FleetView, change: Change): string[] {
  if (change.table === 'hosts') return concernedByHost(fleet, change.id, change.before, change.after);
  if (change.table === 'restoreHolds') {
    return change.id === HOSTS_HOLD_ID
      ? [...fleet.hosts.values()].map(({ id }) => id)
      : fleet.podsByOwner.get(change.id).map(({ host }) => host);
  }
  if (change.table !== 'pods') return [];
  const { before, after } = change;
  const differs = [isSuperseded, awaitsKubeletsKill].some((test) => test(before) !== test(after));
  return differs ? [(after ?? before)?.host ?? ''] : [];
}

function concernedByHost(fleet: FleetView, name: string, before?: HostRecord, after?: HostRecord): string[] {
  if (before?.terms === after?.terms && before?.facts === after?.facts && before?.connected === after?.connected)
    return [];
  const witnesses = [...(before?.terms ?? []), ...(after?.terms ?? [])].flatMap((term) => term.witnesses);
  return [name, ...witnesses, ...fleet.hostsByWitness.get(name).map(({ id }) => id)];
}
