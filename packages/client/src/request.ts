// Node's own client, not fetch: it loads faster, costs less a call, and its global agent keeps connections alive.
import type { IncomingMessage } from 'node:http';
import { text } from 'node:stream/consumers';
import { formatDuration, limits, MIB, MusterError, parseJson } from '@muster/model';
import { type Endpoint, type Query, tlsOptionsOf, transportOf, urlOf } from './endpoint.ts';
import { refusal, UnreachableError } from './errors.ts';

interface Request {
  method: 'GET' | 'POST' | 'PUT' | 'DELETE';
  path: string;
  query?: Query;
  /** Sent as JSON, unless it is a Buffer. */
  body?: unknown;
  /** How long the coordinator was asked to hold its answer back. */
  waitMs?: number;
  signal?: AbortSignal;
}

/** The answer is trusted to be a `T`. Validating it would make this client refuse what a newer coordinator adds. */
export async function request<T>(
  endpoint: Endpoint,
  { method, path, query, body, waitMs = 0, signal }: Request,
): Promise<T> {
  const payload = body === undefined ? undefined : encodeBody(body);
  const url = urlOf(endpoint, path, query);
  const transport = await transportOf(url);
  const tls = await tlsOptionsOf(endpoint);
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

/** A server hangs up on an oversized body, often before its answer can be read, so the limit is checked here too. */
function encodeBody(body: unknown): Buffer {
  const payload = Buffer.isBuffer(body) ? body : Buffer.from(JSON.stringify(body));
  if (payload.length <= limits.bodyBytes) return payload;
  throw new MusterError('tooLarge', `the request is larger than the limit of ${limits.bodyBytes / MIB} MiB`);
}
