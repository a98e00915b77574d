// Settles the address of a host that has said hello, and keeps its pods' addresses in step.
import { isDeepStrictEqual } from 'node:util';
import {
  currentPods,
  type FleetView,
  type HostRecord,
  isCurrent,
  isLocalOnly,
  isPooled,
  type JobRecord,
  type Plan,
  type PodRecord,
  put,
  runsInKubernetes,
  shareLoopback,
} from '@muster/fleet';
import type { HostFacts } from '@muster/model';

/** Stores the host. Where it reached the coordinator may give the agents on that machine an address too. */
export function planAddresses(fleet: FleetView, greeted: HostRecord): Plan {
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
  const jobOf = (pod: PodRecord): JobRecord | undefined => (isCurrent(pod) ? fleet.jobs.get(pod.owner.uid) : undefined);
  const isRemote = ({ host: name }: PodRecord): boolean => {
    const other = fleet.hosts.get(name);
    return name !== host.id && other !== undefined && !shareLoopback(other.facts, host.facts);
  };
  const moved = fleet.holdersByHost.get(host.id).filter((pod) => {
    // One on Kubernetes's pod network has an address of its own.
    if (pod.address === address || (pod.address !== former && runsInKubernetes(pod, host))) return false;
    const job = jobOf(pod);
    if (!job || job.spec.replicas === 1) return true;
    // A gang that met on loopback still can. Ranks elsewhere would only find themselves at a new loopback address.
    return !isLocalOnly(pod.address) && !(isLocalOnly(address) && currentPods(fleet, job).some(isRemote));
  });

  const change = `the address of ${host.id} changed from ${former} to ${address}`;
  // A pool's pod was started with the former interface in its variables.
  const edited = new Map(
    moved.map((pod) => [pod.id, { ...pod, address, ...(isPooled(pod) && { evicted: pod.evicted ?? change }) }]),
  );
  const jobs = new Set(moved.flatMap((pod) => jobOf(pod) ?? []));
  for (const pod of [...jobs].flatMap((job) => misledRanks(fleet, job, host.id)))
    edited.set(pod.id, { ...(edited.get(pod.id) ?? pod), doomed: pod.doomed ?? `${change} as it was starting` });
  return [
    ...[...edited.values()].map((pod) => put('pods', pod)),
    ...[...jobs].map((job) => put('jobs', { ...job, readdressed: true })),
  ];
}

/** Those whose program has yet to start, with the host's former address in variables that cannot be taken back. */
function misledRanks(fleet: FleetView, job: JobRecord, host: string): PodRecord[] {
  const ranks = job.spec.replicas > 1 ? currentPods(fleet, job) : [];
  const unstarted = ranks.filter(({ state }) => state !== 'running' && state !== 'ended');
  const leadsOthers = ranks[0]?.rank === 0 && ranks[0].host === host && ranks.some((pod) => pod.host !== host);
  return leadsOthers ? unstarted : unstarted.filter((pod) => pod.host === host && pod.state !== 'pending');
}
