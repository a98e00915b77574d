import type { CancelTimer, Clock } from '@muster/model';
import type { Mend } from '../faults/fault.ts';

/** One run of an agent or the coordinator. All its timers and input pass here, so it can be frozen or killed. */
export class Lifetime implements Clock {
  readonly #clock: Clock;
  readonly #backlog: (() => void)[] = [];
  /** How far the wall clock was off when it started. Its steady clock counts from there. */
  readonly clockErrorMs: number;
  alive = true;
  /** Frozen, or still working through what arrived meanwhile. */
  stalled = false;
  /** How many callbacks its stalls have delayed. */
  #waits = 0;
  #crash: { pointsLeft: number; die(): void } | null = null;

  constructor(clock: Clock, clockErrorMs = 0) {
    this.#clock = clock;
    this.clockErrorMs = clockErrorMs;
  }

  now(): number {
    return this.#clock.now() + this.clockErrorMs;
  }

  after(delayMs: number, callback: () => void): CancelTimer {
    let cancelled = false;
    const cancel = this.#clock.after(delayMs, () =>
      this.run(() => {
        if (!cancelled) callback();
      }),
    );
    return () => {
      cancelled = true;
      cancel();
    };
  }

  run(callback: () => void): void {
    if (!this.alive) return;
    if (!this.stalled) return callback();
    this.#waits++;
    this.#backlog.push(callback);
  }

  /** Something that it does to the world. It may die just before or just after, and the dead do nothing. */
  effect(act: () => void): void {
    this.#passCrashPoint();
    if (!this.alive) return;
    act();
    this.#passCrashPoint();
  }

  /** Has it die at one of its next crash points. Returns how to call that off, which tells whether it came too late. */
  dieAtEffect(points: number, die: () => void): (() => boolean) | undefined {
    if (this.#crash) return undefined;
    const crash = (this.#crash = { pointsLeft: points, die });
    return () => {
      this.#crash = null;
      return crash.pointsLeft === 0;
    };
  }

  /** Null if it is stalled already. What it returns tells whether anything had to wait. */
  stall(forMs: number): Mend | null {
    if (this.stalled) return null;
    this.stalled = true;
    this.#clock.after(forMs, () => this.#catchUp());
    const waitsBefore = this.#waits;
    return () => this.#waits > waitsBefore;
  }

  kill(): void {
    this.alive = false;
  }

  #passCrashPoint(): void {
    if (this.alive && this.#crash && --this.#crash.pointsLeft === 0) this.#crash.die();
  }

  /** One callback a step, so that the checkers look in between. */
  #catchUp(): void {
    const next = this.alive ? this.#backlog.shift() : undefined;
    this.stalled = next !== undefined;
    if (!next) return;
    next();
    this.#clock.after(0, () => this.#catchUp());
  }
}
