const BURST = 256;
const PER_MS = 0.5;
const STORM_WAIT_MS = 10;
/** Longer than a batch of a storm takes, or each would seem to have ended it. */
const LINGERS_MS = 250;

/**
 * Tells a storm of reports, as when a fleet reconnects or a large gang starts. Without a wait, every few of them would
 * pay for a pass and a commit, and Node would accept only one connection between two of those.
 */
export class StormGauge {
  /** When the reports so far will have drained. */
  #calmAt = -Infinity;

  note(now: number): void {
    this.#calmAt = Math.min(Math.max(this.#calmAt, now) + 1 / PER_MS, now + BURST / PER_MS + LINGERS_MS);
  }

  /** How long a batch that no user waits for should wait for more. */
  waitMs(now: number): number {
    return this.#calmAt - now > BURST / PER_MS ? STORM_WAIT_MS : 0;
  }
}
