import { on } from 'node:events';
import { text } from 'node:stream/consumers';
import { formatDuration, MusterError, parseJson } from '@muster/model';
import type { ClientOptions, WebSocket } from 'ws';
import type { Endpoint, Query } from './endpoint.ts';
import { refusal, UnreachableError } from './errors.ts';

/** Past this many unread messages the socket is paused, so a slow reader does not grow this process. */
const BUFFERED_MESSAGES = 256;

interface SocketOptions {
  path: string;
  query: Query;
  signal?: AbortSignal | undefined;
  onOpen?: (socket: WebSocket) => void;
}

/** The frames of one WebSocket. Leaving the loop closes it, and its end is an error. */
export async function* framesOf(
  endpoint: Endpoint,
  { path, query, signal, onOpen }: SocketOptions,
): AsyncGenerator<[frame: Buffer, isBinary: boolean], never> {
  const { WebSocket } = await import('ws');
  const tls = await endpoint.tlsOptions();
  signal?.throwIfAborted();
  const socket = new WebSocket(endpoint.urlOf(path, query), {
    ...(tls as ClientOptions),
    headers: endpoint.headers,
    handshakeTimeout: endpoint.timeoutMs,
    // The snapshot of a large fleet is one message.
    maxPayload: 0,
  });
  const fail = (error: unknown): void => void socket.emit('error', error);
  let closeReason = '';
  socket.on('close', (_code, reason) => (closeReason = reason.toString()));
  // Ending a socket that is still connecting reports an error after the loop below has stopped listening.
  socket.on('error', () => {});
  socket.on('unexpected-response', (_request, response) => {
    text(response).then((body) => fail(refusal(endpoint.url, response.statusCode ?? 0, parseJson(body))), fail);
  });
  socket.on('open', () => failWhenSilent(socket, endpoint.timeoutMs, fail));
  socket.on('open', () => onOpen?.(socket));

  try {
    for await (const frame of on(socket, 'message', { signal, close: ['close'], highWaterMark: BUFFERED_MESSAGES })) {
      yield frame as [Buffer, boolean];
    }
    throw new Error(closeReason || 'the connection closed');
  } catch (error) {
    signal?.throwIfAborted();
    throw error instanceof MusterError ? error : new UnreachableError(endpoint.url, error);
  } finally {
    socket.terminate();
  }
}

/** A quiet fleet and a coordinator whose machine lost power look the same until something is sent. */
function failWhenSilent(socket: WebSocket, timeoutMs: number, fail: (error: Error) => void): void {
  let heard = true;
  const timer = setInterval(() => {
    if (!heard && !socket.isPaused) fail(new Error(`no answer within ${formatDuration(timeoutMs)}`));
    heard = false;
    socket.ping();
  }, timeoutMs).unref();
  socket.on('pong', () => (heard = true));
  socket.on('message', () => (heard = true));
  socket.on('close', () => clearInterval(timer));
}
