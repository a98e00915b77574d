import { insertionPoint } from '@muster/fleet';
import type { CancelTimer, Clock } from '@muster/model';

interface Timer {
  readonly at: number;
  callback: (() => void) | null;
}

/** Time that moves only when told to. Timers due at the same instant run in the order they were set. */
export class VirtualClock implements Clock {
  /** Latest first, so that the next one is popped. */
  readonly #timers: Timer[] = [];
  #now: number;

  constructor(startAt = 0) {
    this.#now = startAt;
  }

  now(): number {
    return this.#now;
  }

  after(delayMs: number, callback: () => void): CancelTimer {
    const timer: Timer = { at: this.#now + Math.max(delayMs, 0), callback };
    const index = insertionPoint(this.#timers, ({ at }) => at > timer.at);
    this.#timers.splice(index, 0, timer);
    return () => {
      timer.callback = null;
    };
  }

  /** Runs the next timer that is due by `deadline`. If there is none, moves to the deadline and returns false. */
  step(deadline: number): boolean {
    for (let next = this.#timers.at(-1); next && next.at <= deadline; next = this.#timers.at(-1)) {
      this.#timers.pop();
      if (!next.callback) continue;
      this.#now = next.at;
      next.callback();
      return true;
    }
    this.#now = Math.max(this.#now, deadline);
    return false;
  }
}
