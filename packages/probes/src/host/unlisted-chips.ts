import { basename } from 'node:path';
import { type ChipReading, type HostCondition, UNLISTED_CHIP } from '@muster/model';
import { isInContainer, type Machine } from '../machine.ts';
import { PCI_DEVICES, slotOf } from '../pci.ts';
import type { HostCheck } from '../probe.ts';

/** TPUs are not here, as PCI is all that their probe reads. Huawei's vendor id is also on its bridges and adapters. */
const KINDS = [
  { vendor: 'nvidia', what: 'an NVIDIA GPU', tool: 'nvidia-smi', maker: /^0x10de$/, file: 'class', ids: /^0x030[02]/ },
  {
    vendor: 'ascend',
    what: 'an Ascend chip',
    tool: 'npu-smi',
    maker: /^0x(19e5|20c6|203f|20e9)$/,
    file: 'device',
    ids: /^0xd(10[05]|50[01]|80[1-46-8])$/,
  },
] as const;
/** Someone has set the device aside, for a virtual machine or a display. */
const OTHER_USES = ['vfio-pci', 'pci-stub', 'nouveau', 'simple-framebuffer'];

/** Finds the chips that PCI lists and the vendor's tool does not, which no reading could ever miss. */
export class UnlistedChips implements HostCheck {
  readonly name = 'pci';
  readonly #machine: Machine;
  /** A large host has hundreds of PCI devices, and each is looked into once. */
  readonly #kinds = new Map<string, (typeof KINDS)[number] | undefined>();
  #chips: ChipReading[] | null = null;

  constructor(machine: Machine) {
    this.#machine = machine;
  }

  /** Takes a reading, and says whether it lists other devices than the last. */
  observe(chips: ChipReading[]): boolean {
    const isNew = this.#chips?.map(({ busId }) => busId).join() !== chips.map(({ busId }) => busId).join();
    this.#chips = chips;
    return isNew;
  }

  /** The other chips are as good as before, so this only tells. */
  async run(): Promise<HostCondition[]> {
    const chips = this.#chips;
    if (chips === null || isInContainer(this.#machine)) return [];
    const listed = new Set(chips.flatMap(({ busId }) => (busId === null ? [] : slotOf(busId))));
    const addresses = this.#machine.names(PCI_DEVICES).toSorted();
    // A host has one vendor, and another's GPU may only drive its screen.
    return KINDS.filter(({ vendor }) => chips.every((chip) => chip.vendor === vendor)).flatMap((kind) => {
      const strays = addresses.filter(
        (address) => this.#kindOf(address) === kind && !listed.has(slotOf(address)) && !this.#isSetAside(address),
      );
      // A chip is named by its first function.
      const unlisted = strays.filter((address, at) => slotOf(address) !== slotOf(strays[at - 1] ?? ''));
      // A chip that is listed without its address is one of them.
      if (unlisted.length <= chips.filter(({ busId }) => busId === null).length) return [];
      const message = `PCI has ${kind.what} that ${kind.tool} does not list, at ${unlisted.join(', ')}`;
      return { name: `${UNLISTED_CHIP}-${kind.vendor}`, severity: 'Note', message };
    });
  }

  #kindOf(address: string): (typeof KINDS)[number] | undefined {
    if (this.#kinds.has(address)) return this.#kinds.get(address);
    const read = (name: string): string => this.#machine.text(`${PCI_DEVICES}/${address}/${name}`) ?? '';
    const vendor = read('vendor');
    const kind = KINDS.find(({ maker, file, ids }) => maker.test(vendor) && ids.test(read(file)));
    this.#kinds.set(address, kind);
    return kind;
  }

  #isSetAside(address: string): boolean {
    const folder = `${PCI_DEVICES}/${address}`;
    const isVirtual = this.#machine.exists(`${folder}/physfn`);
    return isVirtual || OTHER_USES.includes(basename(this.#machine.target(`${folder}/driver`) ?? ''));
  }
}
