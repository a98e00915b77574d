// What the engine and the agent's logic take from outside, so that a simulation can supply its own.

export type CancelTimer = () => void;

export interface Clock {
  /** Milliseconds since 1970. Never goes backwards while the program runs. */
  now(): number;
  /** The machine's date, which can be set while the program runs. Without it, that is `now`. */
  wallNow?(): number;
  /** A delay of 0 runs once the input that has already arrived is handled. */
  after(delayMs: number, callback: () => void): CancelTimer;
}

/** Uniform in [0, 1). */
export type Random = () => number;

export interface Logger {
  info(fields: object, message: string): void;
  warn(fields: object, message: string): void;
  error(fields: object, message: string): void;
}

/** Node fires a longer timeout at once. */
const LONGEST_TIMEOUT_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => performance.timeOrigin + performance.now(),
  wallNow: () => Date.now(),
  after(delayMs, callback) {
    if (delayMs <= 0) {
      const immediate = setImmediate(callback);
      return () => clearImmediate(immediate);
    }
    const timeout = setTimeout(callback, Math.min(delayMs, LONGEST_TIMEOUT_MS));
    return () => clearTimeout(timeout);
  },
};

/** Calls back after each period, until it is cancelled. */
export function every(clock: Clock, periodMs: number, callback: () => void): CancelTimer {
  const tick = (): void => {
    cancel = clock.after(periodMs, tick);
    callback();
  };
  let cancel = clock.after(periodMs, tick);
  return () => cancel();
}
