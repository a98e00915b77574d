import type { CancelTimer, Clock } from '@muster/model';

/** One run of an agent or the coordinator. All its timers and input pass here, so it can be frozen or killed. */
export class Lifetime implements Clock {
  readonly #clock: Clock;
  readonly #backlog: (() => void)[] = [];
  /** How far the wall clock was off when it started. Like the real programs, it does not look again. */
  readonly clockErrorMs: number;
  /** How many callbacks its stalls have held up. */
  waits = 0;
  #alive = true;
  #frozen = false;
  #doom: { pointsLeft: number; die(): void } | null = null;

  constructor(clock: Clock, clockErrorMs = 0) {
    this.#clock = clock;
    this.clockErrorMs = clockErrorMs;
  }

  get alive(): boolean {
    return this.#alive;
  }

  /** Frozen, or still working through what arrived meanwhile. */
  get stalled(): boolean {
    return this.#frozen;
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
    if (!this.#alive) return;
    if (!this.#frozen) return callback();
    this.waits++;
    this.#backlog.push(callback);
  }

  /** Something that it does to the world. It may die just before or just after, and the dead do nothing. */
  effect(act: () => void): void {
    this.#passCrashPoint();
    if (!this.#alive) return;
    act();
    this.#passCrashPoint();
  }

  /** Has it die at one of its next crash points. Returns how to call that off, which tells whether it came too late. */
  dieAtEffect(points: number, die: () => void): (() => boolean) | undefined {
    if (this.#doom) return undefined;
    const doom = (this.#doom = { pointsLeft: points, die });
    return () => {
      this.#doom = null;
      return doom.pointsLeft === 0;
    };
  }

  /** Not to be called while stalled. */
  stall(forMs: number): void {
    this.#frozen = true;
    this.#clock.after(forMs, () => this.#catchUp());
  }

  kill(): void {
    this.#alive = false;
  }

  #passCrashPoint(): void {
    if (this.#alive && this.#doom && --this.#doom.pointsLeft === 0) this.#doom.die();
  }

  /** One callback a step, so that the checkers look in between. */
  #catchUp(): void {
    const next = this.#alive ? this.#backlog.shift() : undefined;
    this.#frozen = next !== undefined;
    if (!next) return;
    next();
    this.#clock.after(0, () => this.#catchUp());
  }
}
