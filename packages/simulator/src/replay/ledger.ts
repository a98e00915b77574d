import { HOUR_MS } from '@muster/model';

const MOST_PERIODS = 240;

/** At any instant, each chip is in exactly one of these. */
export const USES = {
  useful: 'Useful work',
  redoneAfterFault: 'Work redone after a fault',
  redoneAfterPreemption: 'Work redone after preemption',
  undetected: 'Stalled until a fault was seen',
  restarting: 'Restarting',
  spares: 'Held by spares',
  down: 'On hosts that were down',
  reserved: 'Reserved for a waiting job',
  fragmented: 'Free, but no waiting job fitted',
  idle: 'Free, with no job waiting',
};
export type Use = keyof typeof USES;
export type ByUse = Record<Use, number>;

export function noUse(): ByUse {
  return Object.fromEntries(Object.keys(USES).map((use) => [use, 0])) as ByUse;
}

/** In chips. Work counts as working here even if it is later lost. */
export interface Levels {
  working: number;
  down: number;
  waiting: number;
}

export interface Timeline {
  readonly periodHours: number;
  /** The mean of each period. */
  readonly chips: readonly Readonly<Levels>[];
}

/** Adds up where the chips' time goes. */
export class Ledger {
  untilMs = 0;
  readonly #chipMs = noUse();
  #periods: Levels[] = [];
  #periodMs = 60_000;

  /** Counts the chips as having been so used since the last call. */
  advance(toMs: number, chips: ByUse, waiting: number): void {
    for (const use of Object.keys(chips) as Use[]) this.#chipMs[use] += chips[use] * (toMs - this.untilMs);
    while (toMs > this.#periodMs * MOST_PERIODS) this.#coarsen();
    while (this.untilMs < toMs) {
      const index = Math.floor(this.untilMs / this.#periodMs);
      const end = Math.min((index + 1) * this.#periodMs, toMs);
      this.#addTo(index, { working: chips.useful, down: chips.down, waiting }, end - this.untilMs);
      this.untilMs = end;
    }
  }

  /** Work that was counted as useful has been lost. */
  countAsLost(chipMs: number, as: Use): void {
    this.#chipMs.useful -= chipMs;
    this.#chipMs[as] += chipMs;
  }

  chipHours(): ByUse {
    return Object.fromEntries(Object.entries(this.#chipMs).map(([use, ms]) => [use, ms / HOUR_MS])) as ByUse;
  }

  timeline(): Timeline {
    const chips = this.#periods.map(({ working, down, waiting }, index) => {
      const ms = Math.min(this.#periodMs, this.untilMs - index * this.#periodMs);
      return { working: working / ms, down: down / ms, waiting: waiting / ms };
    });
    return { periodHours: this.#periodMs / HOUR_MS, chips };
  }

  /** The length of a replay is not known until it ends. */
  #coarsen(): void {
    const fine = this.#periods;
    this.#periods = [];
    this.#periodMs *= 2;
    fine.forEach((period, index) => this.#addTo(index >> 1, period, 1));
  }

  #addTo(index: number, levels: Levels, times: number): void {
    const period = (this.#periods[index] ??= { working: 0, down: 0, waiting: 0 });
    for (const level of ['working', 'down', 'waiting'] as const) period[level] += levels[level] * times;
  }
}
