// Node's own client, not fetch: it loads faster, costs less a call, and its global agent keeps connections alive.
import http, { type IncomingMessage } from 'node:http';
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { formatDuration, limits, MIB, MusterError, parseJson } from '@muster/model';
import type { Endpoint, Query } from './endpoint.ts';
import { refusal, UnreachableError } from './errors.ts';

interface Request {
  method: 'GET' | 'POST' | 'PUT' | 'DELETE';
  path: string;
  query?: Query;
  /** Sent as JSON, unless it is a Buffer. */
  body?: unknown;
  /** How long the coordinator was asked to delay its answer. */
  waitMs?: number;
  signal?: AbortSignal;
}

/** The answer is trusted to be a `T`. Validating it would make this client refuse what a newer coordinator adds. */
export async function request<T>(
  endpoint: Endpoint,
  { method, path, query, body, waitMs = 0, signal }: Request,
): Promise<T> {
  const payload = body === undefined ? undefined : encodeBody(body);
  const url = endpoint.urlOf(path, query);
  const transport = await transportOf(url);
  const tls = await endpoint.tlsOptions();
  const type = Buffer.isBuffer(body) ? 'application/octet-stream' : 'application/json';
  const headers = payload ? { ...endpoint.headers, 'content-type': type } : endpoint.headers;

  const timeoutMs = endpoint.timeoutMs + waitMs;
  let timer: NodeJS.Timeout | undefined;
  const answer = await new Promise<{ status: number; text: string }>((resolve, reject) => {
    const read = (response: IncomingMessage): void => {
      text(response).then((all) => resolve({ status: response.statusCode ?? 0, text: all }), reject);
    };
    const outgoing = transport
      .request(url, { method, headers, signal, ...tls }, read)
      .on('error', reject)
      .end(payload);
    timer = setTimeout(() => {
      reject(new Error(`no answer within ${formatDuration(timeoutMs)}`));
      outgoing.destroy();
    }, timeoutMs);
  })
    .catch((cause: unknown) => {
      signal?.throwIfAborted();
      throw new UnreachableError(endpoint.url, cause);
    })
    .finally(() => clearTimeout(timer));

  const value = parseJson(answer.text);
  if (answer.status >= 300 || value === undefined) throw refusal(endpoint.url, answer.status, value);
  return value as T;
}

async function transportOf(url: URL): Promise<Pick<typeof http, 'request' | 'get'>> {
  return url.protocol === 'https:' ? import('node:https') : http;
}

/** A server hangs up on an oversized body, often before its answer can be read, so the limit is checked here too. */
function encodeBody(body: unknown): Buffer {
  const payload = Buffer.isBuffer(body) ? body : Buffer.from(JSON.stringify(body));
  if (payload.length <= limits.bodyBytes) return payload;
  throw new MusterError('tooLarge', `the request is larger than the limit of ${limits.bodyBytes / MIB} MiB`);
}

/** The stream fails if it is cut short, or falls silent for `silenceMs`. */
export async function download(
  endpoint: Endpoint,
  path: string,
  silenceMs: number,
  headers = endpoint.headers,
): Promise<Readable> {
  const url = endpoint.urlOf(path);
  const transport = await transportOf(url);
  const options = { headers, timeout: silenceMs, ...(await endpoint.tlsOptions()) };
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    const outgoing = transport.get(url, options, resolve);
    outgoing.on('error', (cause) => reject(new UnreachableError(endpoint.url, cause)));
    outgoing.on('timeout', () => outgoing.destroy(new Error(`no answer within ${formatDuration(silenceMs)}`)));
  });
  if (response.statusCode === 200) return response;
  throw refusal(endpoint.url, response.statusCode ?? 0, parseJson(await text(response)));
}
