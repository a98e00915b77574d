import { setTimeout as sleep } from 'node:timers/promises';
import { type Logger, messageOf } from '@muster/model';

const RETRY_MS = 1000;
/** A long poll ends by itself after this, so that a dead connection is told from a quiet one. */
const LONG_POLL_SECONDS = 60;

/** Google's metadata server. Only an agent that is told that it runs on Google Cloud makes one. */
export class Metadata {
  readonly #baseUrl: string;
  readonly #logger: Pick<Logger, 'warn'>;

  constructor(baseUrl: string, logger: Pick<Logger, 'warn'>) {
    this.#baseUrl = baseUrl.replace(/\/$/, '');
    this.#logger = logger;
  }

  /** Undefined when the machine has no such key. Tries until the server answers. */
  async read(key: string, signal?: AbortSignal): Promise<string | undefined> {
    return (await this.#get(key, undefined, signal))?.value;
  }

  /** Yields the value now and after each change. Ends if the machine has no such key. */
  async *watch(key: string, signal?: AbortSignal): AsyncGenerator<string> {
    let last: string | undefined;
    let answer = await this.#get(key, undefined, signal);
    while (answer) {
      if (answer.value !== last) yield (last = answer.value);
      // A server that answers at once must not be asked without a pause.
      else await sleep(RETRY_MS, undefined, { signal });
      answer = await this.#get(key, answer.etag, signal);
    }
  }

  async #get(
    key: string,
    lastEtag?: string,
    signal?: AbortSignal,
  ): Promise<{ value: string; etag: string } | undefined> {
    const url = new URL(`${this.#baseUrl}/computeMetadata/v1/${key}`);
    const wait = { wait_for_change: 'true', last_etag: lastEtag ?? '', timeout_sec: String(LONG_POLL_SECONDS) };
    if (lastEtag !== undefined) url.search = new URLSearchParams(wait).toString();
    for (let failures = 0; ; failures++) {
      const overdue = new AbortController();
      const timeout = setTimeout(() => overdue.abort(), 2 * LONG_POLL_SECONDS * 1000);
      const either = signal ? AbortSignal.any([signal, overdue.signal]) : overdue.signal;
      try {
        const response = await fetch(url, { headers: { 'Metadata-Flavor': 'Google' }, signal: either });
        const value = (await response.text()).trim();
        if (response.status === 404) return undefined;
        if (!response.ok) throw new Error(`HTTP status ${response.status}`);
        return { value, etag: response.headers.get('etag') ?? '' };
      } catch (error) {
        signal?.throwIfAborted();
        if (failures === 0) this.#logger.warn({ key, reason: messageOf(error) }, 'cannot read the metadata server');
      } finally {
        clearTimeout(timeout);
      }
      await sleep(RETRY_MS, undefined, { signal });
    }
  }
}
