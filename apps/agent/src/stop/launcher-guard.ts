import { type ProcessId, readEnding, sendSignal } from '../process/process-table.ts';
import type { Member } from './plan.ts';

/** torchrun looks at its ranks every 100 ms. */
const LOOK_EVERY_MS = 5;

/**
 * Freezes a launcher as soon as one of its ranks fails, before it cuts the others' saves short. Not earlier, since
 * it serves the store through which the ranks find each other.
 */
export class LauncherGuard {
  /** The ranks that still run, by their launcher's pid. */
  readonly #ranks = new Map<number, Map<number, ProcessId>>();
  #timer: NodeJS.Timeout | undefined;

  /** Guards these launchers, and no others. */
  watch(launchers: Member[]): void {
    for (const pid of this.#ranks.keys()) if (!launchers.some((each) => each.pid === pid)) this.#ranks.delete(pid);
    for (const { pid, children } of launchers) {
      const added = children.map((child) => [child.pid, child] as const);
      this.#ranks.set(pid, new Map([...(this.#ranks.get(pid) ?? []), ...added]));
    }
    clearInterval(this.#timer);
    if (launchers.length > 0) this.#timer = setInterval(() => this.#look(), LOOK_EVERY_MS).unref();
  }

  #look(): void {
    for (const [launcher, ranks] of this.#ranks) {
      for (const rank of ranks.values()) {
        const ending = readEnding(rank);
        if (ending !== 'running') ranks.delete(rank.pid);
        if (ending === 'failed' || ending === 'gone') sendSignal(launcher, 'SIGSTOP');
      }
    }
  }
}
