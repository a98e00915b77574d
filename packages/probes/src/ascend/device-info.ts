// The three tables of the 950's `hccn_tool -g -dev_info`: its ports, its interfaces and its EIDs.
import { addressOf } from './hccn.ts';
import { cellsOf } from './table.ts';

export interface UbPort {
  die: number;
  port: number;
  /** It carries UB over Ethernet, between super-pods. */
  ethernet: boolean;
  up: boolean;
}

export interface DeviceInfo {
  ports: UbPort[];
  /** Its address on Ethernet. */
  deviceIp: string | null;
  /** For each UDMA device, its addresses on UB, each of 16 bytes. */
  eids: Buffer[][];
}

/** Far above what a chip has. */
const MOST_ROWS = 512;
/** The others lead to the chip's own host, or are UB addresses in another form. */
const ETHERNET_INTERFACE = /^(bond|eth)/;

/** Null for output that has none of the tables. */
export function parseDeviceInfo(output: string): DeviceInfo | null {
  const rows = rowsOf(output);
  if (rows === null) return null;
  const info: DeviceInfo = { ports: [], deviceIp: null, eids: [] };
  for (const {
    udieid = '',
    portid = '',
    porttype,
    linkstatus,
    interfacename = '',
    ipaddress,
    name,
    eid = '',
  } of rows) {
    if (/^\d+$/.test(udieid) && /^\d+$/.test(portid) && (linkstatus === 'UP' || linkstatus === 'DOWN'))
      info.ports.push({
        die: Number(udieid),
        port: Number(portid),
        ethernet: porttype === 'ETH',
        up: linkstatus === 'UP',
      });
    if (ETHERNET_INTERFACE.test(interfacename)) info.deviceIp ??= addressOf(ipaddress);
    if (!/^([\da-f]{4}:){7}[\da-f]{4}$/i.test(eid)) continue;
    // Only a device's first row has its name.
    if (name) info.eids.push([]);
    info.eids.at(-1)?.push(Buffer.from(eid.replaceAll(':', ''), 'hex'));
  }
  return info;
}

/** Each row's cells by their headings, in lower case without blanks. */
function rowsOf(output: string): Partial<Record<string, string>>[] | null {
  const rows: Partial<Record<string, string>>[] = [];
  let headings: string[] | undefined;
  for (const cells of output.split('\n', MOST_ROWS).map(cellsOf)) {
    const keys = cells.map((cell) => cell.toLowerCase().replaceAll(' ', ''));
    if (keys.some((key) => ['portid', 'ipaddress', 'eid'].includes(key))) headings = keys;
    else if (cells.length === headings?.length)
      rows.push(Object.fromEntries(headings.map((key, at) => [key, cells[at]])));
  }
  return headings ? rows : null;
}
