import { setTimeout as sleep } from 'node:timers/promises';
import { type Client, UnreachableError } from '@muster/client';
import { MusterError, type WatchFilter, type WatchMessage } from '@muster/model';
import { note } from './output.ts';

const RETRY_MS = 300;

/** Carries a long-running command through a coordinator's restart, telling the user once for each. */
export class Outage {
  /** Why the coordinator cannot be reached; null while it can. */
  cause: MusterError | null = null;

  readonly #tell: (message: string) => void;

  /** A `quiet` one runs beside another that tells the user. */
  constructor({ quiet = false } = {}) {
    this.#tell = quiet ? () => {} : note;
  }

  /** Pauses before another try. Throws `error` again if trying again cannot help. */
  async endure(error: unknown, signal?: AbortSignal): Promise<void> {
    if (!(error instanceof MusterError) || error.code !== 'unavailable') throw error;
    if (this.cause === null) this.#tell(`${error.message}; trying again`);
    this.cause = error;
    await sleep(RETRY_MS, undefined, { signal });
  }

  end(): void {
    if (this.cause !== null) this.#tell('the coordinator is back');
    this.cause = null;
  }
}

export interface Patience {
  outage: Outage;
  signal?: AbortSignal;
}

/** Repeats a call until the coordinator answers it. */
export async function patiently<T>(call: () => Promise<T>, { outage, signal }: Patience): Promise<T> {
  for (;;) {
    try {
      const result = await call();
      outage.end();
      return result;
    } catch (error) {
      if (!(error instanceof UnreachableError)) throw error;
      await outage.endure(error, signal);
    }
  }
}

interface WatchOptions {
  signal?: AbortSignal;
  outage?: Outage;
  /** Whether to wait for a coordinator that was never reached. Otherwise a wrong URL fails at once. */
  patient?: boolean;
}

/** Watches for ever. Each new connection starts with a new snapshot. */
export async function* watchThroughOutages(
  client: Client,
  filter: WatchFilter,
  { signal, outage = new Outage(), patient = false }: WatchOptions = {},
): AsyncGenerator<WatchMessage, never> {
  let retry = patient;
  for (;;) {
    try {
      for await (const message of client.watch(filter, { signal })) {
        retry = true;
        outage.end();
        yield message;
      }
    } catch (error) {
      if (!retry) throw error;
      await outage.endure(error, signal);
    }
  }
}
