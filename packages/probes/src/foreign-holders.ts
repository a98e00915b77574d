import { type ChipFacts, chipKeyOf, type ChipReading, type Clock } from '@muster/model';

const MOST_HOLDERS = 8;
/** Drivers free a program's memory some seconds after its end, and tools list it for as long. */
const AFTER_POD_MS = 30_000;
/** Idle chips show up to 7 GiB in use, but never both of these. */
const IN_USE = { megabytes: 4096, share: 0.25 };
/** Less than a program needs to compute; a desktop's parts take this little. */
const LEAST_MB = 64;
/** Linux keeps its page cache in these GPUs' memory. */
const SHARES_HOST_MEMORY = /\bG[BH]\d/;
/** Services that sit on a chip without taking it from anyone. Tools may cut a name to 15 characters. */
const SERVICES =
  /(^|\/)(nvidia-cuda-mps|nvidia-persiste|nv-hostengine|dcgm-exporter|Xorg$|Xwayland$|gnome-|kwin_|plasmashell)[^/]*$/;

/** `unseen` is for an id that names no process here: it has just ended, or it is of another namespace. */
export type ProcessKind = 'pod' | 'foreign' | 'unseen';

export interface Occupancy {
  kindOf(pid: number): ProcessKind;
  /** Whether a pod has been given this chip, or may have been. */
  isGiven(chip: ChipReading): boolean;
}

/** Tells which of any vendor's chips are in use by something that is no pod. */
export class ForeignHolders {
  readonly #clock: Clock;
  readonly #occupancy: Occupancy;
  readonly #podSeenAtMs = new Map<string, number>();

  constructor(clock: Clock, occupancy: Occupancy) {
    this.#clock = clock;
    this.#occupancy = occupancy;
  }

  mark(chips: ChipReading[]): ChipReading[] {
    return chips.map((chip) => ({ ...chip, foreignHolders: this.#holdersOf(chip).slice(0, MOST_HOLDERS) }));
  }

  #holdersOf(chip: ChipReading): NonNullable<ChipFacts['foreignHolders']> {
    const nowMs = this.#clock.now();
    const counted = chip.processes?.filter(
      ({ name, memoryMb }) => !SERVICES.test(name) && (memoryMb ?? LEAST_MB) >= LEAST_MB,
    );
    const processes = [...new Map(counted?.map(({ pid, name }) => [pid, name]))].map(([pid, name]) => ({
      pid,
      name: name.slice(-64),
      kind: this.#occupancy.kindOf(pid),
    }));
    if (this.#occupancy.isGiven(chip) || processes.some(({ kind }) => kind === 'pod')) {
      this.#podSeenAtMs.set(chipKeyOf(chip), nowMs);
    }
    // What cannot be traced to a process may be a pod's, so it counts only on a chip that pods have left.
    const isLeft = nowMs - (this.#podSeenAtMs.get(chipKeyOf(chip)) ?? -Infinity) >= AFTER_POD_MS;
    const holders = processes.filter(({ kind }) => kind === 'foreign' || (kind === 'unseen' && isLeft));
    if (holders.length === 0 && isLeft && isFilled(chip)) return [{ pid: null, name: '' }];
    return holders.map(({ pid, name }) => ({ pid, name }));
  }
}

/** A chip without a PCI address is part of the host's processor, and its memory is the host's. */
function isFilled({ busId, model, memoryUsedMb, memoryTotalMb }: ChipReading): boolean {
  if (busId === null || memoryUsedMb === null || !memoryTotalMb || SHARES_HOST_MEMORY.test(model)) return false;
  return memoryUsedMb > IN_USE.megabytes && memoryUsedMb > memoryTotalMb * IN_USE.share;
}
