import type { CancelTimer, Clock } from '@muster/model';

export const IDS_AT_ONCE = 2000;
const PAUSE_MS = 100;

/** A coordinator that starts looks at all that is stored. For a large fleet that takes seconds, so it is done in parts. */
export class Backlog {
  readonly #clock: Clock;
  readonly #onDue: (ids: readonly string[]) => void;
  #cancel: CancelTimer | undefined;

  constructor(clock: Clock, onDue: (ids: readonly string[]) => void) {
    this.#clock = clock;
    this.#onDue = onDue;
  }

  /** Returns the first part, and hands over the others later. */
  spread(ids: readonly string[]): readonly string[] {
    if (ids.length <= IDS_AT_ONCE) return ids;
    this.#cancel = this.#clock.after(PAUSE_MS, () => this.#onDue(this.spread(ids.slice(IDS_AT_ONCE))));
    return ids.slice(0, IDS_AT_ONCE);
  }

  clear(): void {
    this.#cancel?.();
  }
}
