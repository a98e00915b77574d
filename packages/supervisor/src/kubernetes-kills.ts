import type { CancelTimer, Clock } from '@muster/model';

const AGAIN_MS = 1000;
/** A kubelet takes two seconds over a kill. */
const KUBELETS_TURN_MS = 3000;

export interface KubernetesKillsOptions {
  clock: Clock;
  /** Sends SIGKILL to whatever processes the pod has. */
  kill(podId: string): void;
  onKilled(podId: string): void;
}

/** Kills the pods that a kubelet was told to and has not, and goes on doing so, as it may yet start them. */
export class KubernetesKills {
  readonly #options: KubernetesKillsOptions;
  readonly #timers = new Map<string, CancelTimer>();

  constructor(options: KubernetesKillsOptions) {
    this.#options = options;
  }

  follow(podIds: readonly string[]): void {
    for (const [id, cancel] of this.#timers) {
      if (podIds.includes(id)) continue;
      cancel();
      this.#timers.delete(id);
    }
    for (const id of podIds) if (!this.#timers.has(id)) this.#killAfter(KUBELETS_TURN_MS, id);
  }

  #killAfter(delayMs: number, id: string): void {
    const options = this.#options;
    const strike = (): void => {
      options.kill(id);
      options.onKilled(id);
      this.#killAfter(AGAIN_MS, id);
    };
    this.#timers.set(id, options.clock.after(delayMs, strike));
  }
}
