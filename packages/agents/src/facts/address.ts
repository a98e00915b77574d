// Settles the address of a host that has said hello, and keeps its pods' addresses in step.
import { isDeepStrictEqual } from 'node:util';
import {
  currentPods,
  factType,
  type FleetView,
  gangSizeOf,
  type HostRecord,
  isCurrent,
  isEarlyPod,
  isLocalOnly,
  jobOfRank,
  type JobRecord,
  type Plan,
  type PodRecord,
  put,
  shareLoopback,
} from '@muster/fleet';
import { withChipsReport, withFacts } from '@muster/health';
import type { ChipsReport, HostFacts } from '@muster/model';

export const hostGreeted = factType('hello', ({ fleet, now }, name: string, facts: HostFacts, chips: ChipsReport) => {
  const host = fleet.hosts.get(name);
  return host ? planAddresses(fleet, withChipsReport(withFacts({ ...host, connected: true }, facts, now), chips)) : [];
});

/** Stores the host. Where it reached the coordinator may give the agents on that machine an address too. */
function planAddresses(fleet: FleetView, greeted: HostRecord): Plan {
  const { coordinatorAddress = '' } = greeted.facts;
  const isNews = fleet.hosts.get(greeted.id)?.facts.coordinatorAddress !== coordinatorAddress;
  const dialers = (address: string): number =>
    fleet.hostsByCoordinatorAddress.count(address) + Number(isNews && address === coordinatorAddress);
  const heads = isNews ? fleet.hostsByOtherAddress.get(coordinatorAddress).filter(({ id }) => id !== greeted.id) : [];
  return [greeted, ...heads].flatMap((host) => {
    const before = fleet.hosts.get(host.id);
    const former = before?.facts.address ?? '';
    const after = { ...host, facts: { ...host.facts, ...provenAddress(fleet, host.facts, former, dialers) } };
    if (isDeepStrictEqual(after, before)) return [];
    return [put('hosts', after), ...(after.facts.address === former ? [] : readdress(fleet, after, former))];
  });
}

/** For an agent that joined by loopback: the address of its machine at which most hosts reach the coordinator. */
function provenAddress(
  fleet: FleetView,
  facts: HostFacts,
  former: string,
  dialers: (address: string) => number,
): Pick<HostFacts, 'address' | 'interface'> | undefined {
  const isFormer = ({ address }: { address: string }): number => Number(address === former);
  // Many machines have the same address on a container engine's bridge.
  const isUnique = (address: string): boolean =>
    fleet.hostsByOtherAddress.get(address).every((host) => !host.connected || host.facts.bootId === facts.bootId);
  const proven = facts.otherAddresses
    ?.filter(({ address }) => address === former || (dialers(address) > 0 && isUnique(address)))
    .sort((a, b) => dialers(b.address) - dialers(a.address) || isFormer(b) - isFormer(a))[0];
  return proven && { address: proven.address, interface: proven.interface };
}

function readdress(fleet: FleetView, host: HostRecord, former: string): Plan {
  const { address } = host.facts;
  const jobOf = (pod: PodRecord): JobRecord | undefined => (isCurrent(pod) ? jobOfRank(fleet, pod) : undefined);
  const isRemote = ({ host: name }: PodRecord): boolean => {
    const other = fleet.hosts.get(name);
    return name !== host.id && other !== undefined && !shareLoopback(other.facts, host.facts);
  };
  const moved = fleet.holdersByHost.get(host.id).filter((pod) => {
    // One on Kubernetes's pod network has an address of its own.
    if (pod.address === address || (pod.address !== former && pod.runtime === 'kubernetes')) return false;
    const job = jobOf(pod);
    if (!job || gangSizeOf(job) === 1) return true;
    // A gang that met on loopback still can. Ranks elsewhere would only find themselves at a new loopback address.
    return !isLocalOnly(pod.address) && !(isLocalOnly(address) && currentPods(fleet, job).some(isRemote));
  });

  const change = `the address of ${host.id} changed from ${former} to ${address}`;
  // A pool's pod was started with the former interface in its variables.
  const edited = new Map<string, PodRecord>(
    moved.map((pod) => [pod.id, { ...pod, address, ...(isEarlyPod(pod) && { evicted: pod.evicted ?? change }) }]),
  );
  const jobs = new Set(moved.flatMap((pod) => jobOf(pod) ?? []));
  for (const pod of [...jobs].flatMap((job) => misledRanks(fleet, job, host.id)))
    edited.set(pod.id, {
      ...(edited.get(pod.id) ?? pod),
      mustReplace: pod.mustReplace ?? `${change} as it was starting`,
    });
  return [
    ...[...edited.values()].map((pod) => put('pods', pod)),
    ...[...jobs].map((job) => put('jobs', { ...job, readdressed: true })),
  ];
}

/** Those whose program has yet to start, with the host's former address in variables that cannot be taken back. */
function misledRanks(fleet: FleetView, job: JobRecord, host: string): PodRecord[] {
  const ranks = gangSizeOf(job) > 1 ? currentPods(fleet, job) : [];
  const unstarted = ranks.filter(({ state }) => state !== 'running' && state !== 'ended');
  const leadsOthers = ranks[0]?.rank === 0 && ranks[0].host === host && ranks.some((pod) => pod.host !== host);
  return leadsOthers ? unstarted : unstarted.filter((pod) => pod.host === host && pod.state !== 'pending');
}
