import { setTimeout as sleep } from 'node:timers/promises';
import { type Client, UnreachableError } from '@muster/client';
import { MusterError, type WatchFilter, type WatchMessage } from '@muster/model';
import { note } from './output.ts';

const RETRY_MS = 300;

/** Carries a long-running command through a coordinator's restart, telling the user once for each. */
export class Reconnector {
  /** Why the coordinator cannot be reached; null while it can. */
  outage: MusterError | null = null;
  readonly signal: AbortSignal | undefined;
  readonly #tell: (message: string) => void;

  /** A `quiet` one runs beside another that tells the user. */
  constructor(signal?: AbortSignal, { quiet = false } = {}) {
    this.signal = signal;
    this.#tell = quiet ? () => {} : note;
  }

  /** Repeats a call until the coordinator answers it. */
  async retry<T>(call: () => Promise<T>): Promise<T> {
    for (;;) {
      try {
        const result = await call();
        this.#endOutage();
        return result;
      } catch (error) {
        if (!(error instanceof UnreachableError)) throw error;
        await this.#pause(error);
      }
    }
  }

  /**
   * Watches for ever. Each new connection starts with a new snapshot. With `failsAtFirst` it does not wait for a
   * coordinator that was never reached, so that a wrong URL fails at once.
   */
  async *watch(
    client: Client,
    filter: WatchFilter,
    { failsAtFirst = false } = {},
  ): AsyncGenerator<WatchMessage, never> {
    let retries = !failsAtFirst;
    for (;;) {
      try {
        for await (const message of client.watch(filter, { signal: this.signal })) {
          retries = true;
          this.#endOutage();
          yield message;
        }
      } catch (error) {
        if (!retries || !(error instanceof MusterError) || error.code !== 'unavailable') throw error;
        await this.#pause(error);
      }
    }
  }

  async #pause(error: MusterError): Promise<void> {
    if (this.outage === null) this.#tell(`${error.message}; trying again`);
    this.outage = error;
    await sleep(RETRY_MS, undefined, { signal: this.signal });
  }

  #endOutage(): void {
    if (this.outage !== null) this.#tell('the coordinator is back');
    this.outage = null;
  }
}
