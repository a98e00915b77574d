import { backOffMs, type Clock, type InfraError, messageOf, NotFound, type Random, Unavailable } from '@muster/model';
import type * as z from 'zod';
import { sleep } from '../sleep.ts';
import { httpError, StaleToken } from './errors.ts';

const ATTEMPTS = 5;
const FIRST_WAIT_MS = 1000;
const LONGEST_WAIT_MS = 30_000;
const LONGEST_RETRY_AFTER_MS = 300_000;
const REQUEST_TIMEOUT_MS = 120_000;
const RENEW_TOKEN_EARLY_MS = 300_000;

export interface AccessToken {
  readonly token: string;
  readonly expiresAt: number;
}
/** Gets a new token each time. */
export type TokenSource = () => Promise<AccessToken>;

export interface RestEnvironment {
  readonly clock: Clock;
  readonly random: Random;
  readonly fetch: typeof fetch;
  /** Ends every call. */
  readonly signal: AbortSignal;
}

export interface Call<T> {
  readonly url: string;
  readonly reply: z.ZodType<T>;
  readonly query?: Readonly<Record<string, string | undefined>>;
  readonly body?: object;
}

/** Calls Google's REST APIs as one account. A retry repeats the request exactly, ids and all. */
export class Rest {
  readonly #environment: RestEnvironment;
  readonly #source: TokenSource;
  #token: AccessToken | undefined;
  #renewal: Promise<AccessToken> | undefined;

  constructor(environment: RestEnvironment, source: TokenSource) {
    this.#environment = environment;
    this.#source = source;
  }

  async call<T>(method: 'GET' | 'POST' | 'DELETE', call: Call<T>): Promise<T> {
    const { clock, random, signal } = this.#environment;
    let renewed = false;
    for (let attempt = 1; ; attempt++) {
      const answer = await this.#send(method, call);
      if ('value' in answer) return answer.value;
      const { error, retryAfterMs = 0 } = answer;
      if (error instanceof StaleToken && !renewed) {
        renewed = true;
        this.#token = undefined;
        continue;
      }
      if (!(error instanceof Unavailable) || attempt >= ATTEMPTS) throw error;
      const waitMs = backOffMs(attempt - 1, FIRST_WAIT_MS * (1 + random() / 2), LONGEST_WAIT_MS);
      await sleep(clock, Math.max(waitMs, Math.min(retryAfterMs, LONGEST_RETRY_AFTER_MS)), signal);
    }
  }

  /** Undefined when there is no such resource. */
  async ifPresent<T>(method: 'GET' | 'DELETE', call: Call<T>): Promise<T | undefined> {
    try {
      return await this.call(method, call);
    } catch (error) {
      if (error instanceof NotFound) return undefined;
      throw error;
    }
  }

  /** An empty page need not be the last. */
  async pages<T extends { nextPageToken?: string | undefined }>(call: Call<T>): Promise<T[]> {
    const pages: T[] = [];
    let pageToken: string | undefined;
    do {
      const page = await this.call('GET', { ...call, query: { ...call.query, pageToken } });
      pages.push(page);
      pageToken = page.nextPageToken;
    } while (pageToken);
    return pages;
  }

  async #send<T>(method: string, call: Call<T>): Promise<{ value: T } | { error: InfraError; retryAfterMs?: number }> {
    const { clock, fetch, signal } = this.#environment;
    const url = new URL(call.url);
    for (const [name, value] of Object.entries(call.query ?? {})) if (value) url.searchParams.set(name, value);
    const headers = { authorization: `Bearer ${await this.#currentToken()}`, 'content-type': 'application/json' };

    const request = new AbortController();
    const abort = (): void => request.abort(new Error('no answer in time'));
    const cancelTimeout = clock.after(REQUEST_TIMEOUT_MS, abort);
    signal.addEventListener('abort', abort);
    try {
      signal.throwIfAborted();
      const body = call.body ? { body: JSON.stringify(call.body) } : {};
      const response = await fetch(url, { method, headers, ...body, signal: request.signal });
      const text = await response.text();
      if (response.ok) return { value: call.reply.parse(JSON.parse(text)) };
      const retryAfterMs = Number(response.headers.get('retry-after')) * 1000 || 0;
      return { error: httpError(method, response.status, text), retryAfterMs };
    } catch (cause) {
      const reason = messageOf((cause instanceof TypeError && cause.cause) || cause);
      return { error: new Unavailable(`no usable answer from ${url.host}: ${reason}`, { cause }) };
    } finally {
      cancelTimeout();
      signal.removeEventListener('abort', abort);
    }
  }

  async #currentToken(): Promise<string> {
    if (this.#token && this.#environment.clock.now() < this.#token.expiresAt - RENEW_TOKEN_EARLY_MS)
      return this.#token.token;
    try {
      this.#token = await (this.#renewal ??= this.#source().finally(() => (this.#renewal = undefined)));
      return this.#token.token;
    } catch (cause) {
      throw new Unavailable(`cannot get a Google access token: ${messageOf(cause)}`, { cause });
    }
  }
}
