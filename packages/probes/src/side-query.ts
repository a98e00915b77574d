import { type Clock, messageOf } from '@muster/model';
import type { ProbeContext } from './probe.ts';

export interface SideQueryOptions {
  /** Completes "cannot read". */
  what: string;
  everyMs: number;
  run(signal: AbortSignal): Promise<void>;
  /** After every run, whether or not it worked. */
  onEnd(): void;
}

const CALLED_OFF = new Error('it is no longer needed');

/** Something that a reading sets off and does not wait for. One copy runs at a time, and a failure is only logged. */
export class SideQuery {
  readonly #context: ProbeContext;
  readonly #options: SideQueryOptions;
  #running: { controller: AbortController; ended: Promise<void> } | null = null;
  #dueAtMs = -Infinity;
  #failing = false;

  constructor(context: ProbeContext, options: SideQueryOptions) {
    this.#context = context;
    this.#options = options;
  }

  /** Whether it has begun a run. */
  runIfDue(): boolean {
    const nowMs = this.#context.clock.now();
    if (this.#running !== null || nowMs < this.#dueAtMs) return false;
    this.#dueAtMs = nowMs + this.#options.everyMs;
    const controller = new AbortController();
    const ended = this.#run(controller).then(() => {
      this.#running = null;
      this.#options.onEnd();
    });
    this.#running = { controller, ended };
    return true;
  }

  makeDue(): void {
    this.#dueAtMs = -Infinity;
  }

  async settle(): Promise<void> {
    await this.#running?.ended;
  }

  abort(): void {
    this.#running?.controller.abort(CALLED_OFF);
  }

  async #run(controller: AbortController): Promise<void> {
    const { clock, logger, timeoutMs } = this.#context;
    const cancelDeadline = clock.after(timeoutMs, () => controller.abort());
    try {
      await this.#options.run(controller.signal);
      this.#failing = false;
    } catch (error) {
      if (!this.#failing && controller.signal.reason !== CALLED_OFF)
        logger.warn({ reason: messageOf(error) }, `cannot read ${this.#options.what}`);
      this.#failing = true;
    }
    cancelDeadline();
  }
}

/** Waits for queries to settle, but only so long: a dying chip may hang one. */
export function settleWithin(clock: Clock, ms: number, settling: Promise<void>): Promise<void> {
  return new Promise((resolve) => {
    const cancel = clock.after(ms, resolve);
    void settling.finally(cancel).then(resolve);
  });
}
