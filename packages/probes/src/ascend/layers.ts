// Sorts an Ascend 950's addresses into the layers of a rank table. The bit fields and wiring are those that
// MindCluster's device plugin goes by.
import { isIPv4 } from 'node:net';
import type { NetworkLayer } from '@muster/model';
import type { Board } from './board.ts';

type Address = NetworkLayer['addresses'][number];

/** One UDMA device, whose kind shows in its first EID. */
interface Device {
  eids: Buffer[];
  die: number;
  entity: number;
  ethernet: boolean;
}

const LONE_CARD = 0x68;
const MESH_OF_CARDS = 0x6c;
const SUPER_POD_SERVERS = [0x25, 0x27];
const SUPER_POD_RACKS = [0x03, 0x07];
/** In place of a port's number, for the EID of a group of ports. */
const PORT_GROUP = 0x3f;
const LINK_LOCAL = 0xfe;
const ONLY_PLANE = 'CLUSTER';

export function layersOf(
  board: Board,
  physicalId: number,
  eids: Buffer[][],
  roceAddress: string | null,
): NetworkLayer[] {
  const [mesh = [], superPod = [], ethernet = []] = ubAddressesOf(board, physicalId, eids);
  const roce: Address[] = roceAddress
    ? [{ type: isIPv4(roceAddress) ? 'IPV4' : 'IPV6', address: roceAddress, ports: ['d2h'], plane: ONLY_PLANE }]
    : [];
  const layers: NetworkLayer[] = [
    { layer: 0, addresses: mesh },
    { layer: 1, instance: String(board.superPodId), addresses: board.superPodId === null ? [] : superPod },
    { layer: 2, addresses: ethernet },
    { layer: 3, addresses: roce },
  ];
  return layers.flatMap((each) =>
    each.addresses.length > 0 ? { ...each, addresses: each.addresses.slice(0, 32) } : [],
  );
}

/** For layers 0 to 2. */
function ubAddressesOf(
  { mainBoardId, isRack, chipsPerHost }: Board,
  physicalId: number,
  eids: Buffer[][],
): Address[][] {
  if (mainBoardId === LONE_CARD) return [];
  if (mainBoardId === MESH_OF_CARDS) return [eids.flat().flatMap(cardAddressOf)];
  const devices = eids.flatMap(deviceOf);
  const onUb = devices.filter(({ ethernet }) => !ethernet);
  if (!isRack) {
    const uplinks = SUPER_POD_SERVERS.includes(mainBoardId) ? groupsOf(onUb, 0, 3, [1, 2, 3, 4, 5, 6, 7, 8], '0') : [];
    return [meshOf(onUb.filter(({ die }) => die !== 0)), uplinks, ethernetOf(devices)];
  }
  // The two halves of a rack's host are mirror images: one die has the mesh and two uplinks, the other six uplinks.
  const [meshDie, uplinkDie] = physicalId % chipsPerHost < chipsPerHost / 2 ? [0, 1] : [1, 0];
  const six = uplinkDie === 1 ? [0, 1, 2, 3, 5, 6] : [0, 1, 2, 3, 4, 5];
  const uplinks = [...groupsOf(devices, uplinkDie, 2, six, '0'), ...groupsOf(devices, meshDie, 2, [1, 2], '1')];
  return [meshOf(onUb.filter(({ die }) => die !== uplinkDie)), SUPER_POD_RACKS.includes(mainBoardId) ? uplinks : []];
}

function deviceOf(eids: Buffer[]): Device[] {
  const [first] = eids;
  return first
    ? [{ eids, die: dieOf(first), entity: first.readUInt8(6) & 0x7f, ethernet: first.readUInt8(7) >= 0xc0 }]
    : [];
}

function dieOf(eid: Buffer): number {
  return eid.readUInt8(5) >> 6;
}

function portOf(eid: Buffer): number {
  return eid.readUInt8(5) & 0x3f;
}

function eidAddress(eid: Buffer, die: number, ports: number[], plane: string): Address {
  return { type: 'EID', address: eid.toString('hex'), ports: ports.map((port) => `${die}/${port}`), plane };
}

/** The device with the highest entity number has an EID for each port of the mesh. */
function meshOf(devices: Device[]): Address[] {
  const [mesh] = devices.toSorted((a, b) => b.entity - a.entity);
  return (mesh?.eids ?? [])
    .filter((eid) => portOf(eid) !== PORT_GROUP)
    .map((eid) => eidAddress(eid, dieOf(eid), [portOf(eid)], String(dieOf(eid))));
}

function groupsOf(devices: Device[], die: number, entity: number, ports: number[], plane: string): Address[] {
  return devices
    .filter((device) => device.die === die && device.entity === entity)
    .flatMap(({ eids }) => eids.findLast((eid) => portOf(eid) === PORT_GROUP) ?? [])
    .map((eid) => eidAddress(eid, die, ports, plane));
}

/** Such an EID holds an IPv4 address, in two parts. */
function ethernetOf(devices: Device[]): Address[] {
  const eid = devices.flatMap(({ eids, ethernet }) => (ethernet ? eids : [])).find((each) => each[6] !== LINK_LOCAL);
  return eid
    ? [{ type: 'IPV4', address: [eid[6], ...eid.subarray(12, 15)].join('.'), ports: ['1/8'], plane: ONLY_PLANE }]
    : [];
}

/** Cards lay their EIDs out in another way. Only entity 0's single ports lead to other cards. */
function cardAddressOf(eid: Buffer): Address[] {
  const [entity, high, low] = [(eid.readUInt16BE(6) >> 5) & 0x1f, eid.readUInt8(14), eid.readUInt8(15)];
  const port = (low & 0x7f) >> 3;
  if (entity !== 0 || (high & 0x08) !== 0 || port > 8) return [];
  const isLogical = low >= 181 && low <= 212;
  const group = low <= 144 ? Math.trunc((low - 1) / 9) : isLogical ? (low - 181) >> 1 : 0;
  return [eidAddress(eid, (high >> 2) & 1, [port], String(Math.abs(group % 2)))];
}
