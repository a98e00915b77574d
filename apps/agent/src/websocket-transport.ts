import {
  AGENT_PATH,
  check,
  codeOf,
  coordinatorMessageSchema,
  errorStatuses,
  limits,
  type Logger,
  messageOf,
  parseJson,
  problemError,
} from '@muster/model';
import type { Link, LinkEvents, Transport } from '@muster/supervisor';
import type { TlsOptions } from '@muster/service/trust';
import { type ClientOptions, WebSocket } from 'ws';
import * as z from 'zod';
import { attempt } from './attempt.ts';
import { join, type JoinOptions, refusalOf } from './join.ts';

const envelopeSchema = z.object({ type: z.string() });
const KNOWN_TYPES = new Set<string>(coordinatorMessageSchema.options.map(({ shape }) => shape.type.value));

export interface WebSocketTransportOptions extends JoinOptions {
  logger: Logger;
  /** Asked before each connection. Without it, the system's CAs are trusted. */
  trust?: (signal: AbortSignal) => Promise<TlsOptions>;
}

/** Dials with the host's credential, and joins whenever the coordinator does not know it. */
export function webSocketTransport(options: WebSocketTransportOptions): Transport {
  const { coordinator, credential, logger } = options;
  let mustJoin = credential.isNew;

  function dial(events: LinkEvents): Link {
    const abandoned = new AbortController();
    let socket: WebSocket | undefined;
    let tls: TlsOptions = {};
    let hasTriedToConfirm = false;

    function fail(error: unknown): void {
      if (abandoned.signal.aborted) return;
      close();
      events.closed(describe(error), codeOf(error) === 'ECONNREFUSED');
    }

    function close(): void {
      abandoned.abort();
      socket?.terminate();
    }

    async function joinAndConnect(): Promise<void> {
      await join(options, tls, abandoned.signal);
      mustJoin = false;
      logger.info({}, 'joined the fleet');
      if (!abandoned.signal.aborted) connect({ mayJoin: false });
    }

    function connect({ mayJoin }: { mayJoin: boolean }): void {
      const current = new WebSocket(new URL(AGENT_PATH, coordinator), {
        ...(tls as ClientOptions),
        headers: { authorization: `Bearer ${credential.secret}` },
        maxPayload: limits.coordinatorFrameBytes,
        perMessageDeflate: false,
      });
      socket = current;
      let ends: (string | undefined)[] = [];
      current.on('upgrade', ({ socket: tcp }) => (ends = [tcp.localAddress, tcp.remoteAddress]));
      current.on('open', () => {
        const [local = '', remote] = ends.map((end) => end?.replace(/^::ffff:/, ''));
        events.opened(local, remote);
        attempt(logger, 'record that this host has joined', () => credential.recordJoined());
      });
      current.on('message', (data: Buffer) => receive(data.toString()));
      current.on('unexpected-response', (_request, response) => {
        if (mayJoin && response.statusCode === errorStatuses.unauthorized) {
          socket = undefined;
          current.terminate();
          joinAndConnect().catch(fail);
        } else {
          refusalOf(response).then((refusal) => fail(`the coordinator refused the connection: ${refusal}`), fail);
        }
      });
      current.on('error', (error) => socket === current && fail(error));
      current.on('close', (code, reason) => {
        if (socket !== current) return;
        if (reason.length > 0) fail(`the coordinator closed the connection: ${reason.toString()}`);
        else fail(`the connection ended (code ${code})`);
      });
    }

    /** After a restore, a join token that works stands in for an admin's word. */
    function confirmOnce(): void {
      if (hasTriedToConfirm) return;
      hasTriedToConfirm = true;
      join(options, tls, abandoned.signal).catch((error: unknown) =>
        logger.warn({ reason: messageOf(error) }, 'this host gets no new work until "muster confirm host"'),
      );
    }

    function receive(text: string): void {
      const json = parseJson(text);
      const message = check(coordinatorMessageSchema, json);
      if (message.ok && message.value.type === 'mark' && message.value.unconfirmed) confirmOnce();
      if (message.ok) return events.received(message.value);
      // A newer coordinator may say things that this agent has no use for.
      const type = envelopeSchema.safeParse(json).data?.type;
      if (type !== undefined && !KNOWN_TYPES.has(type)) return;
      fail(`the coordinator sent a malformed message: ${problemError('invalid', message.problems).message}`);
    }

    async function start(): Promise<void> {
      tls = (await options.trust?.(abandoned.signal)) ?? {};
      if (mustJoin) await joinAndConnect();
      else if (!abandoned.signal.aborted) connect({ mayJoin: true });
    }

    start().catch(fail);
    return { send: (message) => socket?.send(JSON.stringify(message)), close };
  }

  return { dial };
}

/** A name with several addresses fails with one error for each, and no message of its own. */
function describe(error: unknown): string {
  return error instanceof AggregateError ? error.errors.map(messageOf).join('; ') : messageOf(error);
}
