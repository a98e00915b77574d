// The table from which HCCL learns every Ascend chip of a job.
import { type ChipRecord, chipsOf, type FleetView, type PodRecord } from '@muster/fleet';
import { hasNetworkLayers, type JobSpec } from '@muster/model';
import { type LayeredRankTable, layeredRankTableOf } from './layered-rank-table.ts';

export type RankTable = ServerRankTable | LayeredRankTable;

interface ServerRankTable {
  status: 'initializing' | 'completed';
  version: '1.0' | '1.2';
  server_count: string;
  server_list: Server[];
  super_pod_list?: { super_pod_id: string; server_list: { server_id: string }[] }[];
}

interface Server {
  server_id: string;
  host_ip: string;
  container_ip: string;
  device: { device_id: string; device_ip: string; super_device_id?: string; rank_id: string }[];
}

const NO_ADDRESS = '-1';

export function ascendChipsOf(fleet: FleetView, pod: PodRecord): ChipRecord[] {
  return chipsOf(fleet, pod).filter(({ vendor }) => vendor === 'ascend');
}

/** The number in `/dev/davinciN`. Where the tool does not show it, the ids agree. */
export function physicalIdOf({ physicalId, logicId }: ChipRecord): number {
  return physicalId ?? logicId;
}

/**
 * The block of each pod of a gang, which is given by rank. Unless the job says how long its blocks are, consecutive
 * ranks in one physical super-pod share one, and without super-pods all are in block 0.
 */
export function blockNumbersOf(fleet: FleetView, gang: readonly PodRecord[], { topology }: JobSpec): number[] {
  const length = topology?.blockReplicas;
  if (length !== undefined) return gang.map(({ rank }) => Math.floor(rank / length));
  const superPods = gang.map((pod) => ascendChipsOf(fleet, pod)[0]?.superPod?.id);
  let block = 0;
  return superPods.map((id, at) => (at > 0 && id !== superPods[at - 1] ? ++block : block));
}

/** Undefined for a gang with a pod that holds no Ascend chip. It is `completed` once every chip can be reached. */
export function rankTableOf(fleet: FleetView, gang: readonly PodRecord[], spec: JobSpec): RankTable | undefined {
  const members = gang.map((pod) => ({ pod, chips: ascendChipsOf(fleet, pod) }));
  if (members.some(({ chips }) => chips.length === 0)) return undefined;
  const all = members.flatMap(({ chips }) => chips);
  const hostIpOf = (pod: PodRecord): string => fleet.hosts.get(pod.host)?.facts.address ?? pod.address;
  if (all.some(({ model }) => hasNetworkLayers(model))) {
    const ranks = members.flatMap(({ pod, chips }) =>
      chips.map((chip, position) => ({
        rank: pod.rank * chips.length + position,
        physicalId: physicalIdOf(chip),
        hostIp: hostIpOf(pod),
        layers: chip.networkLayers,
      })),
    );
    return layeredRankTableOf(ranks, gang.length === spec.replicas);
  }

  const blocks = blockNumbersOf(fleet, gang, spec);
  const inSuperPods = all.length > 0 && all.every(({ superPod }) => superPod !== undefined);
  const reachable =
    (inSuperPods && blocks.at(-1) === 0) || all.every(({ deviceIp = NO_ADDRESS }) => deviceIp !== NO_ADDRESS);

  const servers = members.map(({ pod, chips }): Server => ({
    // Two ranks may share a host, and each entry needs an id of its own.
    server_id: `${pod.host}-${pod.rank}`,
    host_ip: hostIpOf(pod),
    container_ip: pod.address,
    device: chips.map((chip, position) => ({
      device_id: String(physicalIdOf(chip)),
      device_ip: chip.deviceIp ?? NO_ADDRESS,
      ...(inSuperPods && { super_device_id: String(chip.superPod?.deviceId) }),
      rank_id: String(pod.rank * chips.length + position),
    })),
  }));
  const table: ServerRankTable = {
    status: gang.length === spec.replicas && reachable ? 'completed' : 'initializing',
    version: inSuperPods ? '1.2' : '1.0',
    server_count: String(servers.length),
    server_list: servers,
  };
  if (!inSuperPods) return table;
  const superPods = [...new Set(blocks)].map((block) => ({
    super_pod_id: String(block),
    server_list: servers.filter((_, at) => blocks[at] === block).map(({ server_id }) => ({ server_id })),
  }));
  return { ...table, super_pod_list: superPods };
}
