// Bounds the memory that one client's requests and answers can take.
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { limits } from '@muster/model';
import type { FastifyInstance } from 'fastify';
import { turns } from './turns.ts';
import type { Unread } from './unread.ts';

/** A body or an answer up to this size costs about what its connection does. */
const SMALL_BYTES = 64 * 1024;
/** For each token. The others wait in the kernel, unread. */
const LARGE_BODIES_AT_ONCE = 4;
const STALLED_MS = 60_000;

/** Its hooks must come after the one that sets `caller`. */
export function boundRequests(app: FastifyInstance, unread: Unread): void {
  const unanswered = new WeakMap<Socket, number>();
  app.server.on('request', ({ socket }: IncomingMessage, response: ServerResponse) => {
    const count = (unanswered.get(socket) ?? 0) + 1;
    if (count > limits.pipelinedRequests) return void socket.destroy();
    unanswered.set(socket, count);
    response.on('close', () => unanswered.set(socket, (unanswered.get(socket) ?? 1) - 1));
  });

  app.addHook('onRoute', (route) => {
    const access = route.config?.access;
    if (access === 'anyone' || access === 'join') route.bodyLimit = limits.openBodyBytes;
  });

  const linesByToken = new Map<string, ReturnType<typeof turns>>();
  app.addHook('onRequest', (request, reply, done) => {
    const { caller, headers, socket } = request;
    // Node still parses the rest of what it has read, which may be a thousand requests.
    if (socket.destroyed) return;
    const isLarge = headers['transfer-encoding'] !== undefined || Number(headers['content-length']) > SMALL_BYTES;
    if (!isLarge || !caller || caller.role === 'join') return done();
    const awaitTurn = linesByToken.get(caller.hash) ?? turns(LARGE_BODIES_AT_ONCE);
    linesByToken.set(caller.hash, awaitTurn);
    // Otherwise a turn ends with its body, since a claim or an exec may take minutes to answer.
    const ends = request.routeOptions.config.keepsBody ? [reply.raw] : [reply.raw, request.raw];
    void awaitTurn(...ends).then(() => socket.destroyed || done());
  });

  app.addHook('onSend', (request, reply, payload, done) => {
    const { caller, method } = request;
    if (typeof payload !== 'string' || payload.length <= SMALL_BYTES || !caller) return done();
    // A change that has been made is always answered.
    if (method === 'GET') unread.requireRoom(caller);
    // Text would be kept twice, as Node copies it.
    const bytes = Buffer.from(payload);
    if (!reply.raw.destroyed) reply.raw.once('close', unread.add(caller, bytes));
    reply.raw.setTimeout(STALLED_MS, () => reply.raw.destroy());
    done(null, bytes);
  });
}
