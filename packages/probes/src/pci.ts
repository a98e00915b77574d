export const PCI_DEVICES = '/sys/bus/pci/devices';

/** One spelling for the kernel's `0000:3b:00` and nvidia-smi's `00000000:3B:00.0`. */
export function slotOf(address: string): string {
  return address.toLowerCase().replace(/^0*|\.\d$/g, '');
}
