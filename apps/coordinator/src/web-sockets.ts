import { type IncomingMessage, type Server, STATUS_CODES } from 'node:http';
import type { Duplex } from 'node:stream';
import { type Access, errorStatuses, messageOf, MusterError } from '@muster/model';
import { type WebSocket, WebSocketServer } from 'ws';
import type { Caller } from './access/caller.ts';
import type { Credentials } from './access/credentials.ts';
import { answerPings, giveWayWhenBusy } from './floods/sockets.ts';
import { WaitingLine } from './floods/waiting-line.ts';
import { bodyOf } from './http-server.ts';

export const POLICY_VIOLATION = 1008;

export interface SocketRoute {
  readonly access: Exclude<Access, 'anyone'>;
  /** The largest frame that the other side may send. */
  readonly maxFrameBytes: number;
  /** How many sockets one credential may hold, and which of them loses when there is one more. */
  readonly sockets: { readonly most: number; readonly loser: 'oldest' | 'newest' };
  /** One that never loses its place to a newer socket. */
  isKept?(socket: WebSocket, caller: Caller): boolean;
  /** For those that come in thousands, and so let other connections go first. */
  readonly waitsInLine?: true;
  /** Throws to refuse the request; otherwise returns what to do with its socket. */
  accept(caller: Caller, query: URLSearchParams, ip: string): (socket: WebSocket) => void;
}

/** Serves WebSockets by path, each for as long as its credential holds, and returns how to end them all. */
export function serveWebSockets(
  server: Server,
  credentials: Credentials,
  routes: Record<string, SocketRoute>,
): () => void {
  const endpoints = new Map(
    Object.entries(routes).map(([path, route]) => [
      path,
      {
        route,
        upgrader: new WebSocketServer({
          noServer: true,
          maxPayload: route.maxFrameBytes,
          autoPong: false,
          clientTracking: false,
        }),
        /** By the hash of their credential, oldest first. */
        open: new Map<string, Set<WebSocket>>(),
      },
    ]),
  );

  const line = new WaitingLine(server);

  async function upgrade(request: IncomingMessage, stream: Duplex, head: Buffer): Promise<void> {
    const { pathname, searchParams } = new URL(request.url ?? '/', 'http://coordinator');
    const endpoint = endpoints.get(pathname);
    if (!endpoint) throw new MusterError('notFound', `there is no WebSocket at ${pathname}`);
    const { route, upgrader, open } = endpoint;
    if (route.waitsInLine) await line.wait(credentials.admit(request, route.access).hash);
    // After the wait, in which the credential may have ended.
    const caller = credentials.admit(request, route.access);
    const serve = route.accept(caller, searchParams, request.socket.remoteAddress ?? '');
    const sockets = open.get(caller.hash) ?? new Set();
    makeRoom(sockets, route, caller);
    upgrader.handleUpgrade(request, stream, head, (socket) => {
      open.set(caller.hash, sockets.add(socket));
      const stopWatching = credentials.whenInvalid(caller, (reason) => socket.close(POLICY_VIOLATION, reason));
      socket.on('close', () => {
        stopWatching();
        if (sockets.delete(socket) && sockets.size === 0) open.delete(caller.hash);
      });
      // The library is already closing it. Ending it now would reset the connection, and lose the code that says why.
      socket.on('error', () => {});
      answerPings(socket);
      giveWayWhenBusy(socket, stream);
      serve(socket);
    });
  }

  server.on('upgrade', (request, stream, head) => {
    stream.on('error', () => stream.destroy());
    upgrade(request, stream, head).catch((thrown: unknown) => refuse(stream, thrown));
  });

  return () => {
    for (const { upgrader, open } of endpoints.values()) {
      upgrader.close();
      for (const sockets of open.values()) for (const socket of sockets) socket.terminate();
    }
  };
}

function makeRoom(open: Set<WebSocket>, route: SocketRoute, caller: Caller): void {
  const { most, loser } = route.sockets;
  const oldest = [...open].find((socket) => !route.isKept?.(socket, caller));
  if (!oldest || open.size < most) return;
  if (loser === 'newest') throw new MusterError('unavailable', `this token is at its limit of ${most} such sockets`);
  open.delete(oldest);
  oldest.terminate();
}

function refuse(stream: Duplex, thrown: unknown): void {
  const error = thrown instanceof MusterError ? thrown : new MusterError('invalid', messageOf(thrown));
  const status = errorStatuses[error.code];
  const body = JSON.stringify(bodyOf(error));
  const headers = `Connection: close\r\nContent-Type: application/json\r\nContent-Length: ${Buffer.byteLength(body)}`;
  stream.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${headers}\r\n\r\n${body}`, () => stream.destroy());
}
