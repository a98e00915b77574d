import type { CancelTimer } from '@muster/model';
import type { Freezer } from '@muster/supervisor';
import type { Context } from './events.ts';
import type { Lifetime } from './lifetime.ts';
import type { PodProcess } from './pod-process.ts';

/** The real watchdog looks this often. */
const THAW_WITHIN_MS = 200;

/** A machine's lease, and the watchdogs that follow it with no agent running. */
export class Watchdogs {
  readonly #context: Context;
  readonly #processes: () => Iterable<PodProcess>;
  #untilMs: number | undefined;
  #stayFrozen: readonly string[] = [];
  #cancelEnd: CancelTimer | undefined;

  constructor(context: Context, processes: () => Iterable<PodProcess>) {
    this.#context = context;
    this.#processes = processes;
  }

  get hasLease(): boolean {
    return (this.#untilMs ?? 0) > this.#context.clock.now();
  }

  losePower(): void {
    this.#untilMs = undefined;
  }

  freezerOf(agent: Lifetime): Freezer {
    const { clock, dice } = this.#context;
    return {
      leftMs: () => (this.#untilMs === undefined ? undefined : this.#untilMs - clock.now()),
      renew: (leftMs, stayFrozen) => {
        if (!agent.alive) return;
        this.#untilMs = clock.now() + leftMs();
        this.#stayFrozen = stayFrozen;
        this.#cancelEnd?.();
        this.#cancelEnd = clock.after(Math.max(leftMs(), 0), () => {
          for (const process of this.#processes()) process.freeze();
        });
        for (const process of this.#processes()) {
          if (!process.frozen) continue;
          clock.after(dice.between(1, THAW_WITHIN_MS), () => {
            if (this.hasLease && !this.#stayFrozen.includes(process.id)) process.thaw();
          });
        }
      },
    };
  }
}
