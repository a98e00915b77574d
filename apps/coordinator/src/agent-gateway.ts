import type { ControlPlane } from '@muster/api';
import {
  agentMessageSchema,
  type CoordinatorMessage,
  limits,
  type Logger,
  messageOf,
  parse,
  requireJsonWithinLimits,
} from '@muster/model';
import type { WebSocket } from 'ws';
import { POLICY_VIOLATION, type SocketRoute } from './web-sockets.ts';

const HELLO_WITHIN_MS = 10_000;
/** The most that a WebSocket close frame can carry. */
const CLOSE_REASON_BYTES = 123;
/** An agent this far behind is not reading. It is told everything again when it reconnects. */
const BACKLOG_BYTES = 2 * limits.coordinatorFrameBytes;
/** A queued frame costs far more than its bytes, so those that join a backlog which exec cannot explain are counted too. */
const BUSY_BYTES = 512 * 1024;
const BACKLOG_FRAMES = 10_000;
/** An agent has one, and a few that it has given up on may not have closed here yet. */
const SOCKETS_PER_HOST = 8;
const LOGGED_CHARACTERS = 1000;

/** Turns agents' sockets into sessions of the process runtime. Bad input ends the one connection that sent it. */
export function agentGateway({ agents }: ControlPlane, log: Logger): SocketRoute {
  const sharedFrames = new WeakMap<CoordinatorMessage, Buffer>();
  /** By host, the socket that was last welcomed. Copies of its agent's folder must not push it out. */
  const welcomed = new Map<string, WebSocket>();

  /** A gang's peers go to thousands of hosts, from one buffer. */
  function frameOf(message: CoordinatorMessage): string | Buffer {
    if (message.type !== 'peers') return JSON.stringify(message);
    const frame = sharedFrames.get(message) ?? Buffer.from(JSON.stringify(message));
    sharedFrames.set(message, frame);
    return frame;
  }

  function serve(host: string, socket: WebSocket): void {
    const close = (reason: string): void => {
      log.warn({ host }, `closing the agent's connection: ${reason.slice(0, LOGGED_CHARACTERS)}`);
      socket.close(POLICY_VIOLATION, reason.slice(0, CLOSE_REASON_BYTES).replaceAll(/[^ -~]/g, '?'));
      session.closed();
    };
    let queuedFrames = 0;
    const send = (message: CoordinatorMessage): void => {
      if (message.type === 'welcome') welcomed.set(host, socket);
      const { bufferedAmount } = socket;
      queuedFrames = bufferedAmount > BUSY_BYTES ? queuedFrames + 1 : 0;
      if (bufferedAmount > BACKLOG_BYTES || queuedFrames > BACKLOG_FRAMES) socket.terminate();
      else socket.send(frameOf(message), { binary: false });
    };
    const session = agents.connect(host, { close, send });
    const helloDeadline = setTimeout(() => close('no hello came'), HELLO_WITHIN_MS);

    socket.once('message', () => clearTimeout(helloDeadline));
    socket.on('message', (frame: Buffer) => {
      if (socket.readyState !== socket.OPEN) return;
      try {
        const text = frame.toString();
        requireJsonWithinLimits(text);
        session.receive(parse(agentMessageSchema, JSON.parse(text)));
      } catch (error) {
        close(`bad message: ${messageOf(error)}`);
      }
    });
    socket.on('error', (error) => close(error.message));
    socket.on('close', () => {
      clearTimeout(helloDeadline);
      if (welcomed.get(host) === socket) welcomed.delete(host);
      session.closed();
    });
  }

  return {
    maxFrameBytes: limits.agentFrameBytes,
    sockets: { most: SOCKETS_PER_HOST, loser: 'oldest' },
    isKept: (socket, { name }) => welcomed.get(name) === socket,
    access: 'host',
    waitsInLine: true,
    accept: (caller) => (socket) => serve(caller.name, socket),
  };
}
