import type { EventEmitter } from 'node:events';
import { MusterError } from '@muster/model';

/** So that a flood of connections cannot hold the line up for good. */
export const MOST_TURNS_YIELDED = 4;

interface Waiter {
  go(): void;
  refuse(error: MusterError): void;
}

/**
 * Node accepts one connection in each turn of its event loop. When a whole fleet returns, greeting each agent as it is
 * accepted would leave users' connections behind thousands of others in the kernel's queue. Agents wait here instead.
 */
export class WaitingLine {
  readonly #waiters = new Map<string, Waiter>();
  #isAccepting = false;
  #turnsYielded = 0;

  constructor(server: EventEmitter) {
    server.on('connection', () => (this.#isAccepting = true));
  }

  /** Resolves at the caller's turn. A caller has one place, which its latest connection takes over. */
  wait(caller: string): Promise<void> {
    if (this.#waiters.size === 0) setImmediate(() => this.#takeTurn());
    this.#waiters.get(caller)?.refuse(new MusterError('conflict', 'a later connection took the place of this one'));
    return new Promise((go, refuse) => this.#waiters.set(caller, { go, refuse }));
  }

  #takeTurn(): void {
    const yields = this.#isAccepting && this.#turnsYielded < MOST_TURNS_YIELDED;
    this.#isAccepting = false;
    this.#turnsYielded = yields ? this.#turnsYielded + 1 : 0;
    const [first] = this.#waiters;
    if (first && !yields) {
      this.#waiters.delete(first[0]);
      first[1].go();
    }
    if (this.#waiters.size > 0) setImmediate(() => this.#takeTurn());
  }
}
