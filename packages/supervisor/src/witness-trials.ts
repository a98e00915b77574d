import type { CancelTimer, Clock, Witness } from '@muster/model';
import type { PeerNetwork } from './lease-host.ts';

const EVERY_MS = 60_000;
/** A witness may hear of a term a moment after its host does, or be restarting. */
const TRIES = 4;
const AGAIN_MS = 1000;
const BLOCKED_AGAIN_MS = 10_000;

export interface WitnessTrialsOptions {
  clock: Clock;
  peers: PeerNetwork;
  /** `unreachable` may have changed. */
  onResult: () => void;
}

/** Tries the way to each witness now and then, so that a blocked port is known before an outage needs it. */
export class WitnessTrials {
  readonly #options: WitnessTrialsOptions;
  /** By host: how many trials in a row it has not passed. */
  #failures = new Map<string, number>();
  #cancel: CancelTimer | undefined;

  constructor(options: WitnessTrialsOptions) {
    this.#options = options;
  }

  get unreachable(): string[] {
    return [...this.#failures].filter(([, failures]) => failures >= TRIES).map(([host]) => host);
  }

  /** Begins anew. */
  start(term: string, witnesses: readonly Witness[]): void {
    this.stop();
    if (witnesses.length > 0) this.#tryAfter(AGAIN_MS, term, witnesses);
  }

  stop(): void {
    this.#cancel?.();
    this.#failures = new Map();
  }

  #tryAfter(delayMs: number, term: string, witnesses: readonly Witness[]): void {
    const { clock, peers, onResult } = this.#options;
    const failures = this.#failures;
    this.#cancel = clock.after(delayMs, () => {
      // A trial counts as failed until it has passed, since one that a firewall drops is slow to end.
      const passed = new Set<string>();
      for (const witness of witnesses) {
        peers.ask(witness, { term, trial: true }, (answer) => {
          if (!answer?.leaseMs) return;
          passed.add(witness.host);
          failures.delete(witness.host);
        });
      }
      this.#cancel = clock.after(AGAIN_MS, () => {
        for (const { host } of witnesses) if (!passed.has(host)) failures.set(host, (failures.get(host) ?? 0) + 1);
        onResult();
        const pauseMs = failures.size === 0 ? EVERY_MS : failures.size > this.unreachable.length ? 0 : BLOCKED_AGAIN_MS;
        this.#tryAfter(pauseMs, term, witnesses);
      });
    });
  }
}
