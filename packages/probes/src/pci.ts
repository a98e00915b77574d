import type { Machine } from './machine.ts';

export const PCI_DEVICES = '/sys/bus/pci/devices';
/** As sysfs names a device. */
export const PCI_ADDRESS = /^[\da-f]+:[\da-f]{2}:[\da-f]{2}\.\d$/;

/** One spelling for the kernel's `0000:3b:00` and nvidia-smi's `00000000:3B:00.0`. */
export function slotOf(address: string): string {
  return address.toLowerCase().replace(/^0*|\.\d$/g, '');
}

/** The addresses of the bridges between a device and its root. Two functions of one slot may be two ports. */
export function bridgesAbove(machine: Machine, address: string): string[] {
  const [domain = '', ...rest] = address.toLowerCase().split(':');
  const name = [domain.replace(/^0+(?=.{4})/, ''), ...rest].join(':');
  const path = machine.target(`${PCI_DEVICES}/${name}`)?.split('/') ?? [];
  return path.slice(0, -1).filter((part) => PCI_ADDRESS.test(part));
}
