import type { ControlPlane } from '@muster/engine';
import { agentMessageSchema, type CoordinatorMessage, limits, type Logger, messageOf, parse } from '@muster/model';
import type { WebSocket } from 'ws';
import { POLICY_VIOLATION, type SocketRoute } from './web-sockets.ts';

const HELLO_WITHIN_MS = 10_000;
/** The most that a WebSocket close frame can carry. */
const CLOSE_REASON_BYTES = 123;
/** An agent this far behind is not reading. It is told everything again when it reconnects. */
const BACKLOG_BYTES = 2 * limits.coordinatorFrameBytes;

/** Turns agents' sockets into sessions of the process runtime. Bad input ends the one connection that sent it. */
export function agentGateway({ agents }: ControlPlane, log: Logger): SocketRoute {
  const sharedFrames = new WeakMap<CoordinatorMessage, Buffer>();

  /** A gang's peers go to thousands of hosts, from one buffer. */
  function frameOf(message: CoordinatorMessage): string | Buffer {
    if (message.type !== 'peers') return JSON.stringify(message);
    const frame = sharedFrames.get(message) ?? Buffer.from(JSON.stringify(message));
    sharedFrames.set(message, frame);
    return frame;
  }

  function serve(host: string, socket: WebSocket): void {
    const close = (reason: string): void => {
      log.warn({ host }, `closing the agent's connection: ${reason}`);
      socket.close(POLICY_VIOLATION, reason.slice(0, CLOSE_REASON_BYTES).replaceAll(/[^ -~]/g, '?'));
      session.closed();
    };
    const session = agents.connect(host, {
      close,
      send: (message) =>
        socket.bufferedAmount > BACKLOG_BYTES ? socket.terminate() : socket.send(frameOf(message), { binary: false }),
    });
    const helloDeadline = setTimeout(() => close('no hello came'), HELLO_WITHIN_MS);

    socket.once('message', () => clearTimeout(helloDeadline));
    socket.on('message', (frame: Buffer) => {
      if (socket.readyState !== socket.OPEN) return;
      try {
        session.receive(parse(agentMessageSchema, JSON.parse(frame.toString())));
      } catch (error) {
        close(`bad message: ${messageOf(error)}`);
      }
    });
    socket.on('error', (error) => close(error.message));
    socket.on('close', () => {
      clearTimeout(helloDeadline);
      session.closed();
    });
  }

  return {
    maxFrameBytes: limits.agentFrameBytes,
    access: 'host',
    accept: (caller) => (socket) => serve(caller.name, socket),
  };
}
