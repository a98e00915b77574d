import { basename, join } from 'node:path';
import type { Machine } from '../machine.ts';
import { PCI_DEVICES } from '../pci.ts';

const GOOGLE = '0x1ae0';

interface Kind {
  model: string;
  hbmGiB: number | null;
  driver: 'accel' | 'vfio';
}

/** By PCI device id, and where that is shared, by subsystem too. */
const KINDS = new Map<string, Kind>([
  ['0x0027 0x004e', { model: 'v2', hbmGiB: 16, driver: 'accel' }],
  ['0x0027 0x004f', { model: 'v3', hbmGiB: 32, driver: 'accel' }],
  ['0x005e', { model: 'v4', hbmGiB: 32, driver: 'accel' }],
  ['0x0056', { model: 'tpu', hbmGiB: null, driver: 'accel' }],
  ['0x0063', { model: 'v5e', hbmGiB: 16, driver: 'vfio' }],
  ['0x0062', { model: 'v5p', hbmGiB: 95, driver: 'vfio' }],
  ['0x006f', { model: 'v6e', hbmGiB: 32, driver: 'vfio' }],
  ['0x0076', { model: '7x', hbmGiB: 192, driver: 'vfio' }],
  ['0x0083', { model: '8i', hbmGiB: 288, driver: 'vfio' }],
  ['0x007c', { model: '8t', hbmGiB: 216, driver: 'vfio' }],
]);

export interface TpuChip extends Kind {
  /** Its PCI address before the dot. */
  slot: string;
  index: number;
  /** By the address of each of its PCI functions, the node as the host names it; null while no driver has made one. */
  nodes: Map<string, string | null>;
}

/** The host's TPUs, from sysfs alone. It remembers every chip that it has seen, so that one can be missed. */
export class TpuDevices {
  readonly #machine: Machine;
  readonly #chips = new Map<string, TpuChip>();
  /** A large host has hundreds of PCI devices, and each is looked into once. */
  readonly #examined = new Set<string>();
  #listed = new Set<string>();

  constructor(machine: Machine) {
    this.#machine = machine;
  }

  /** Throws when sysfs cannot be trusted. */
  scan(): TpuChip[] {
    const addresses = this.#machine.names(PCI_DEVICES).toSorted();
    if (addresses.length === 0) throw new Error(`${PCI_DEVICES} is empty or cannot be read`);
    this.#listed = new Set(addresses);
    for (const address of addresses) if (!this.#examined.has(address)) this.#examine(address);
    const chips = [...this.#chips.values()];
    for (const chip of chips) {
      for (const [address, node] of chip.nodes) {
        if (!this.#exists(node)) chip.nodes.set(address, this.#nodeOf(address, chip));
      }
    }
    return chips;
  }

  /** What the chip lacks since the last scan; null when it is whole. */
  lossOf({ nodes }: TpuChip): string | null {
    for (const [address, node] of nodes) {
      if (!this.#listed.has(address)) return `PCI device ${address} has vanished`;
      if (!this.#exists(node)) return `${node ?? `the device node of ${address}`} is missing`;
    }
    return null;
  }

  #examine(address: string): void {
    const idOf = (name: string): string | null => this.#machine.text(join(PCI_DEVICES, address, name));
    const vendor = idOf('vendor');
    if (vendor === null) return;
    this.#examined.add(address);
    if (vendor !== GOOGLE) return;
    const device = idOf('device') ?? '';
    const kind = KINDS.get(device) ?? KINDS.get(`${device} ${idOf('subsystem_device')}`);
    if (kind === undefined) return;
    const [slot = address] = address.split('.');
    const chip: TpuChip = this.#chips.get(slot) ?? { ...kind, slot, index: this.#chips.size, nodes: new Map() };
    this.#chips.set(slot, chip);
    chip.nodes.set(address, null);
  }

  #nodeOf(address: string, { driver, index }: TpuChip): string | null {
    const [accel] = this.#machine.names(join(PCI_DEVICES, address, 'accel'));
    if (accel !== undefined || driver === 'accel') return `/dev/${accel ?? `accel${index}`}`;
    const group = this.#machine.target(join(PCI_DEVICES, address, 'iommu_group'));
    return group === null ? null : `/dev/vfio/${basename(group)}`;
  }

  #exists(node: string | null): boolean {
    return node !== null && this.#machine.exists(node);
  }
}
