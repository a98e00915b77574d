import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { type Agent, request as httpsRequest, type RequestOptions } from 'node:https';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import type { V1Status } from '@kubernetes/client-node';
import { messageOf, VERSION } from '@muster/model';
import { WebSocket } from 'ws';
import { ApiError } from './errors.ts';
import { type Credentials, Login } from './kubeconfig.ts';

const ANSWER_WITHIN_MS = 15_000;
const REREAD_CREDENTIALS_MS = 10_000;
const LONGEST_PAUSE_SECONDS = 10;

export interface Call {
  query?: Record<string, string | undefined>;
  body?: object;
  /** For a PATCH. The default is `merge`. */
  patch?: 'merge' | 'strategic-merge';
  timeoutMs?: number;
}

export type Method = 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';

/** What the runtime needs of an API server, so that a simulation can supply its own. */
export interface ApiClient {
  readonly server: string;
  call<T>(method: Method, path: string, call?: Call): Promise<T>;
  open(method: Method, path: string, call?: Call): Promise<AsyncIterable<Buffer>>;
  /** Gives a socket that has yet to open. `path` may have a query. */
  connect?(path: string, protocols: string[]): Promise<WebSocket>;
  close(): void;
}

/**
 * Calls to the API server. The library supplies credentials and TLS; its generated clients are not used, as they
 * open a connection for each request.
 */
export class Api implements ApiClient {
  readonly server: string;
  readonly #login: Login;
  readonly #mayWrite: () => boolean;
  #options: { readAt: number; value: Promise<RequestOptions> } | undefined;
  #pool: { agent: Agent; cert: unknown } | undefined;
  #pausedUntil = 0;
  #closed = false;

  constructor(credentials: Credentials, mayWrite: () => boolean) {
    this.#login = new Login(credentials);
    this.#mayWrite = mayWrite;
    this.server = this.#login.server;
  }

  /** Throws an `ApiError` unless it succeeds. Nothing is tried twice: that is the caller's work queue's job. */
  async call<T>(method: Method, path: string, call: Call = {}): Promise<T> {
    const response = await this.open(method, path, call);
    try {
      return JSON.parse(await text(response)) as T;
    } catch (cause) {
      throw this.#unanswered(cause);
    }
  }

  /** Like `call`, for an answer that is streamed. The time limit then covers each silence. */
  async open(method: Method, path: string, call: Call = {}): Promise<IncomingMessage> {
    const { query = {}, body, patch = 'merge', timeoutMs = ANSWER_WITHIN_MS } = call;
    const url = new URL(this.server + path);
    for (const [name, value] of Object.entries(query)) if (value) url.searchParams.set(name, value);
    try {
      while (performance.now() < this.#pausedUntil) await sleep(this.#pausedUntil - performance.now());
      const options = await this.#connection();
      // Asked last, so that a write that has waited does not slip through a gate that closed meanwhile.
      if (this.#closed || (method !== 'GET' && !this.#mayWrite())) throw new ApiError(0, 'Muster is not acting now');
      const headers = {
        ...options.headers,
        'user-agent': `muster/${VERSION}`,
        'content-type': method === 'PATCH' ? `application/${patch}-patch+json` : 'application/json',
      };
      const request = httpsRequest(url, { ...options, method, headers, timeout: timeoutMs });
      request.on('timeout', () => request.destroy(new Error(`silent for ${timeoutMs / 1000} s`)));
      // After the response has begun, its reader gets the error.
      request.on('error', () => {});
      const payload = body && JSON.stringify(body);
      // Node gives a DELETE's body no length by itself.
      if (payload) request.setHeader('content-length', Buffer.byteLength(payload));
      const [response] = (await once(request.end(payload), 'response')) as [IncomingMessage];
      if ((response.statusCode ?? 0) < 300) return response;
      throw await this.#refusal(response);
    } catch (error) {
      throw error instanceof ApiError ? error : this.#unanswered(error);
    }
  }

  async connect(path: string, protocols: string[]): Promise<WebSocket> {
    const { agent, headers, auth } = await this.#connection();
    if (this.#closed || !this.#mayWrite()) throw new ApiError(0, 'Muster is not acting now');
    const socket = new WebSocket(this.server + path, protocols, {
      agent,
      auth,
      headers: { ...(headers as Record<string, string>), 'user-agent': `muster/${VERSION}` },
      handshakeTimeout: ANSWER_WITHIN_MS,
      perMessageDeflate: false,
    });
    const fail = (error: unknown): void => {
      socket.emit('error', error);
      socket.terminate();
    };
    return socket.on('unexpected-response', (_request, response) => void this.#refusal(response).then(fail, fail));
  }

  /** Also ends every watch. */
  close(): void {
    this.#closed = true;
    this.#pool?.agent.destroy();
  }

  async #refusal(response: IncomingMessage): Promise<ApiError> {
    const { statusCode = 0, headers } = response;
    const answer = await text(response);
    if (statusCode === 401) {
      this.#options = undefined;
      this.#login.forgetToken();
    }
    if (statusCode === 429) {
      const seconds = Math.min(Number(headers['retry-after']) || 1, LONGEST_PAUSE_SECONDS);
      this.#pausedUntil = performance.now() + seconds * 1000;
    }
    const status: V1Status = headers['content-type']?.includes('json') ? (JSON.parse(answer) as V1Status) : {};
    const message = status.message ?? `the API server answered ${statusCode}: ${answer.trim().slice(0, 200)}`;
    return new ApiError(statusCode, message, status.reason);
  }

  #unanswered(cause: unknown): ApiError {
    return new ApiError(0, `no answer from the API server at ${this.server}: ${messageOf(cause)}`);
  }

  /** Tokens and certificates expire, so they are read again every so often. */
  #connection(): Promise<RequestOptions> {
    const now = performance.now();
    if (!this.#options || now - this.#options.readAt > REREAD_CREDENTIALS_MS) {
      this.#options = { readAt: now, value: this.#readOptions() };
    }
    return this.#options.value;
  }

  async #readOptions(): Promise<RequestOptions> {
    const options = await this.#login.requestOptions();
    if (!this.#pool || !isDeepStrictEqual(this.#pool.cert, options.cert)) {
      this.#pool = { agent: Object.assign(options.agent as Agent, { keepAlive: true }), cert: options.cert };
    }
    return { agent: this.#pool.agent, headers: options.headers, auth: options.auth };
  }
}
