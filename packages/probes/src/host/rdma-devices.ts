import { basename } from 'node:path';
import type { Machine } from '../machine.ts';
import { PCI_ADDRESS, PCI_DEVICES, slotOf } from '../pci.ts';

const ADAPTERS = '/sys/class/infiniband';
/** A ConnectX-8's devices for subnet management, and the Ethernet function that Azure takes away for servicing. */
const NOT_FOR_TRAINING = /^(\w+_)?smi\d|^mlx\d_an\d/;
/** In the product data of the bridges through which a host manages its NVSwitches. */
const SWITCH_MANAGER = 'SW_MNG';

export interface PortReading {
  /** By PCI address where there is one, since names shift when an adapter is missing at boot. */
  key: string;
  /** Such as `mlx5_0:1`. */
  name: string;
  isUp: boolean;
  /** Such as `DOWN, Polling`. */
  state: string;
  rateGbps: number | null;
  /** The adapter's own count of lost links, which sees what happens between two readings. */
  drops: number | null;
}

/** The ports of the host's own InfiniBand and RoCE adapters. Virtual functions come and go with their pods. */
export async function readPorts(machine: Machine): Promise<PortReading[]> {
  const ports: PortReading[] = [];
  for (const adapter of machine.names(ADAPTERS).toSorted()) {
    const folder = `${ADAPTERS}/${adapter}`;
    const device = basename(machine.target(`${folder}/device`) ?? '');
    const isVirtual = machine.target(`${folder}/device/physfn`) !== null || machine.exists(`${folder}/device/physfn`);
    if (isVirtual || device.includes('.sf.') || NOT_FOR_TRAINING.test(adapter)) continue;
    // One at a time, so that a hung adapter ties up only one of Node's few threads.
    for (const port of machine.names(`${folder}/ports`).toSorted()) {
      const key = `${PCI_ADDRESS.test(device) ? device : adapter}/${port}`;
      ports.push({ key, name: `${adapter}:${port}`, ...(await readPort(machine, folder, port)) });
    }
  }
  return ports;
}

/** Only some functions of such a bridge say so. The data is slow to read, so ask only about a port in trouble. */
export async function managesSwitches(machine: Machine, { key, name }: PortReading): Promise<boolean> {
  const [address = ''] = key.split('/');
  const functions = machine.names(PCI_DEVICES).filter((each) => slotOf(each) === slotOf(address));
  const folders = [
    `${ADAPTERS}/${name.replace(/:\d+$/, '')}/device`,
    ...functions.map((each) => `${PCI_DEVICES}/${each}`),
  ];
  for (const folder of folders) if ((await machine.slowText(`${folder}/vpd`))?.includes(SWITCH_MANAGER)) return true;
  return false;
}

/** Whether an adapter that is not listed was given to a virtual machine, or to a pod's network namespace. */
export function isLent(machine: Machine, key: string): boolean {
  const folder = `${PCI_DEVICES}/${key.split('/')[0]}`;
  const isEmptied = (name: string): boolean =>
    machine.exists(`${folder}/${name}`) && machine.names(`${folder}/${name}`).length === 0;
  return basename(machine.target(`${folder}/driver`) ?? '').includes('vfio') || ['infiniband', 'net'].every(isEmptied);
}

async function readPort(machine: Machine, adapter: string, port: string): Promise<Omit<PortReading, 'key' | 'name'>> {
  const read = (name: string): Promise<string | null> => machine.slowText(`${adapter}/ports/${port}/${name}`);
  const word = async (name: string): Promise<string | undefined> =>
    (await read(name))?.replace(/^\d+: */, '').slice(0, 40);
  const logical = await word('state');
  const physical = await word('phys_state');
  const isUp = /^ACTIVE/.test(logical ?? '') && !/^(Disabled|Polling)/.test(physical ?? '');
  const state = [logical || 'unreadable', physical].filter(Boolean).join(', ');
  if (!isUp) return { isUp, state, rateGbps: null, drops: null };

  // RoCE leaves InfiniBand's counter at zero.
  const [only, ...others] = (await read('link_layer')) === 'Ethernet' ? machine.names(`${adapter}/device/net`) : [];
  const carrier = only && others.length === 0 ? machine.text(`${adapter}/device/net/${only}/carrier_down_count`) : null;
  return {
    isUp,
    state,
    rateGbps: numberIn(await read('rate')),
    drops: numberIn(carrier ?? (await read('counters/link_downed'))),
  };
}

function numberIn(text: string | null): number | null {
  const number = Number.parseFloat(text ?? '');
  return Number.isFinite(number) ? number : null;
}
