import type { Machine } from '../machine.ts';

const BLOCK_DEVICES = '/sys/class/block';
const NO_DISK_OF_THE_HOST = /^(loop|nbd|rbd|sr|fd|zram|ram)\d/;
const ATTACHED = /^sd ([\d:]+): \[(\w+)\] Attached SCSI (removable )?disk/;

/** Knows the block devices that come and go, such as images and USB sticks. Their errors say nothing about the host. */
export class GuestDisks {
  readonly #machine: Machine;
  /** By name and by SCSI address. They are noted on arrival, as sysfs has forgotten a stick when its errors are read. */
  readonly #plugged = new Set<string>();

  constructor(machine: Machine) {
    this.#machine = machine;
    for (const name of machine.names(BLOCK_DEVICES)) if (/^sd[a-z]+$/.test(name)) this.#note(name);
  }

  /** Takes each line of the kernel log, in order. */
  observe(line: string): void {
    const [, address, name, removable] = ATTACHED.exec(line) ?? [];
    if (name !== undefined) this.#note(name, address, removable !== undefined);
  }

  /** Takes a disk, a partition, a volume or a SCSI address. */
  has(name: string): boolean {
    const stack = new Set([name]);
    for (const each of stack) {
      if (NO_DISK_OF_THE_HOST.test(each) || this.#plugged.has(each.replace(/^(sd[a-z]+)\d+$/, '$1'))) continue;
      if (!/^(dm-|md)\d+$/.test(each)) return false;
      if (this.#machine.text(`${BLOCK_DEVICES}/${each}/dm/name`)?.startsWith('docker-')) continue;
      const beneath = this.#machine.names(`${BLOCK_DEVICES}/${each}/slaves`);
      if (beneath.length === 0) return false;
      for (const lower of beneath) stack.add(lower);
    }
    return true;
  }

  #note(name: string, address?: string, isRemovable = false): void {
    const path = this.#machine.target(`${BLOCK_DEVICES}/${name}`) ?? '';
    const isPlugged = isRemovable || /\/usb\d/.test(path);
    for (const key of [name, address ?? /\/([\d:]+)\/block\//.exec(path)?.[1] ?? name]) {
      if (isPlugged) this.#plugged.add(key);
      else this.#plugged.delete(key);
    }
  }
}
