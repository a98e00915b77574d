// Version 2.0 of HCCL's rank table, for the Ascend 950: a flat list of chips, each with its addresses by layer.
import type { NetworkLayer } from '@muster/model';

export interface LayeredRankTable {
  status: 'initializing' | 'completed';
  version: '2.0';
  rank_list: { rank_id: number; local_id: number; device_id: number; level_list?: Level[] }[];
  rank_count: number;
}

interface Level {
  net_layer: number;
  net_instance_id: string;
  net_type: 'TOPO_FILE_DESC' | 'CLOS';
  net_attr: '';
  rank_addr_list: { addr_type: string; addr: string; ports: string[]; plane_id: string }[];
}

interface RankedChip {
  rank: number;
  physicalId: number;
  hostIp: string;
  /** Undefined until its host has read them. */
  layers: NetworkLayer[] | undefined;
}

/** The layers that join super-pods, best first: RoCE, then UB over Ethernet. A table has one of them. */
const OUTER_LAYERS = [3, 2];
const WHOLE_CLUSTER = 'CLUSTER1';

export function layeredRankTableOf(chips: RankedChip[], isWholeGang: boolean): LayeredRankTable {
  const outer = OUTER_LAYERS.find((wanted) =>
    chips.some(({ layers }) => layers?.some(({ layer }) => layer === wanted)),
  );
  const ranks = chips.map(({ rank, physicalId, hostIp, layers = [] }) => {
    const listed = layers.filter(({ layer }) => !OUTER_LAYERS.includes(layer));
    if (outer !== undefined)
      listed.push(layers.find(({ layer }) => layer === outer) ?? { layer: outer, addresses: [] });
    const levels = listed.map((layer) => levelOf(layer, hostIp));
    return {
      rank_id: rank,
      local_id: physicalId,
      device_id: physicalId,
      ...(levels.length > 0 && { level_list: levels }),
    };
  });
  const status = isWholeGang && chips.every(({ layers }) => layers !== undefined) ? 'completed' : 'initializing';
  return { status, version: '2.0', rank_list: ranks, rank_count: ranks.length };
}

export function levelOf({ layer, instance, addresses }: NetworkLayer, hostIp: string): Level {
  return {
    net_layer: layer,
    net_instance_id: instance ?? (layer === 0 ? hostIp : WHOLE_CLUSTER),
    net_type: layer === 0 ? 'TOPO_FILE_DESC' : 'CLOS',
    net_attr: '',
    rank_addr_list: addresses.map(({ type, address, ports, plane }) => ({
      addr_type: type,
      addr: address,
      ports,
      plane_id: plane,
    })),
  };
}
