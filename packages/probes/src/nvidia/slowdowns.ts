import type { Fault } from './faults.ts';
import type { Gpu } from './identity.ts';

/** A hot GPU slows down, cools and speeds up again every few seconds. */
const HELD_MS = 30_000;

/** Follows which GPUs their hardware slows down. The driver's own capping of power and heat is ordinary work. */
export class Slowdowns {
  #byIndex = new Map<number, { text: string; atMs: number }>();
  #wereSlow = new Set<number>();

  observe(gpus: Gpu[], nowMs: number): void {
    for (const gpu of gpus) {
      const text = this.#causeOf(gpu);
      if (text !== null) this.#byIndex.set(gpu.index, { text, atMs: nowMs });
    }
    this.#byIndex = new Map([...this.#byIndex].filter(([, { atMs }]) => nowMs - atMs < HELD_MS));
    this.#wereSlow = new Set(gpus.filter(isSlow).map(({ index }) => index));
  }

  faultsOf({ index }: Gpu): Fault[] {
    const slowdown = this.#byIndex.get(index);
    return slowdown ? [{ code: 'HW_SLOWDOWN', text: slowdown.text }] : [];
  }

  #causeOf(gpu: Gpu): string | null {
    const { cells, index } = gpu;
    if (cells['clocks_event_reasons.hw_thermal_slowdown'] === 'Active') return 'hardware thermal slowdown';
    if (cells['clocks_event_reasons.hw_power_brake_slowdown'] === 'Active') return 'hardware power brake slowdown';
    // This one is also set for an instant when the clocks change.
    if (!isSlow(gpu) || !this.#wereSlow.has(index)) return null;
    return this.#byIndex.get(index)?.text ?? 'hardware slowdown';
  }
}

function isSlow({ cells }: Gpu): boolean {
  return cells['clocks_event_reasons.hw_slowdown'] === 'Active';
}
