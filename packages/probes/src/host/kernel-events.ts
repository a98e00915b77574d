import { type ChipEvent, type ChipReading, limits } from '@muster/model';
import { xidIn } from '../nvidia/xid.ts';
import { slotOf } from '../pci.ts';
import type { News, Probe } from '../probe.ts';
import type { KernelLog } from './kernel-log.ts';

/** Adds to any vendor's probe the faults that the kernel logs against its chips' PCI addresses. */
export class KernelEvents implements Probe {
  readonly #probe: Probe;
  readonly #log: KernelLog;
  /** Lost chips stay, since the line that explains a loss may be read after it. */
  readonly #bySlot = new Map<string, ChipReading>();
  #vendorEvents: ChipEvent[] = [];
  #onNews: ((news: News) => void) | undefined;

  constructor(probe: Probe, log: KernelLog) {
    this.#probe = probe;
    this.#log = log;
  }

  async read(signal: AbortSignal): Promise<ChipReading[]> {
    const chips = await this.#probe.read(signal);
    for (const chip of chips) if (chip.busId !== null) this.#bySlot.set(slotOf(chip.busId), chip);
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
    const logged = this.#log.lines.flatMap(({ id, text }): ChipEvent[] => {
      const xid = xidIn(text);
      const reading = xid && this.#bySlot.get(xid.slot);
      if (!reading) return [];
      const { vendor, uuid, card, chip } = reading;
      return [{ id, code: xid.code, severity: null, text: text.slice(0, 256), vendor, uuid, card, chip }];
    });
    this.#onNews?.({ ...news, events: [...this.#vendorEvents, ...logged].slice(-limits.chipEvents) });
  }
}
