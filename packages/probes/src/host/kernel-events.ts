import { type ChipEvent, type ChipReading, limits } from '@muster/model';
import { bridgesAbove, slotOf } from '../pci.ts';
import type { News, Probe } from '../probe.ts';
import type { KernelLine, KernelLog } from './kernel-log.ts';
import { rowOf, xidLoggedIn } from './kernel-patterns.ts';

/** Adds to any vendor's probe the faults that the kernel logs against its chips' PCI addresses. */
export class KernelEvents implements Probe {
  readonly #probe: Probe;
  readonly #log: KernelLog;
  /** Lost chips stay, since the line that explains a loss may be read after it. */
  readonly #chips = new Map<string, { slot: string; reading: ChipReading }>();
  /** By slot. They are noted while the chip is there, since a link that goes down takes it out of sysfs. */
  readonly #bridges = new Map<string, string[]>();
  #vendorEvents: ChipEvent[] = [];
  #onNews: ((news: News) => void) | undefined;

  constructor(probe: Probe, log: KernelLog) {
    this.#probe = probe;
    this.#log = log;
  }

  async read(signal: AbortSignal): Promise<ChipReading[]> {
    const chips = await this.#probe.read(signal);
    for (const chip of chips) {
      if (chip.busId === null) continue;
      const slot = slotOf(chip.busId);
      this.#chips.set(`${slot}/${chip.chip}`, { slot, reading: chip });
      if (!this.#bridges.get(slot)?.length) this.#bridges.set(slot, bridgesAbove(this.#log.machine, chip.busId));
    }
    // The reading that follows a crash must come with the fault that caused it.
    this.#log.catchUp();
    this.#tell();
    return chips;
  }

  subscribe(onChange: () => void, onNews: (news: News) => void): () => void {
    this.#onNews = onNews;
    const stopProbe = this.#probe.subscribe?.(onChange, ({ events = this.#vendorEvents, ...news }) => {
      this.#vendorEvents = events;
      this.#tell(news);
    });
    const stopFollowing = this.#log.follow(() => this.#tell());
    return () => {
      this.#onNews = undefined;
      stopFollowing();
      stopProbe?.();
    };
  }

  async settle(): Promise<void> {
    await this.#probe.settle?.();
  }

  #tell(news: News = {}): void {
    const logged = this.#log.lines.flatMap((line) => this.#eventsOf(line));
    this.#onNews?.({ ...news, events: [...this.#vendorEvents, ...logged].slice(-limits.chipEvents) });
  }

  #eventsOf(line: KernelLine): ChipEvent[] {
    // The two chips of a 300I Duo have one address.
    const eventOn = (slot: string, fault: Pick<ChipEvent, 'id' | 'code' | 'severity'>): ChipEvent[] =>
      [...this.#chips.values()]
        .filter((each) => each.slot === slot)
        .map(({ reading: { vendor, uuid, card, chip } }) => {
          const id = chip ? `${fault.id}/${chip}` : fault.id;
          return { ...fault, id, text: line.text.slice(0, 256), vendor, uuid, card, chip };
        });
    const xid = xidLoggedIn(line.text);
    if (xid) return eventOn(xid.slot, { id: line.id, code: xid.code, severity: xid.severity });

    const code = rowOf(line.topic)?.chipCode;
    if (code === undefined) return [];
    const events = [...this.#bridges]
      .filter(([slot, bridges]) => line.devices.some((device) => slotOf(device) === slot || bridges.includes(device)))
      .flatMap(([slot]) => eventOn(slot, { id: `${line.id}/${slot}`, code, severity: null }));
    if (events.length > 0) this.#log.leaveToChips(line);
    return events;
  }
}
