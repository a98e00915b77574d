import { PassThrough, Writable } from 'node:stream';
import { finished } from 'node:stream/promises';
import type { Engine } from '@muster/engine';
import {
  DEFAULT_NAMESPACE,
  EXEC_CHANNELS,
  execStartSchema,
  limits,
  messageOf,
  MusterError,
  parse,
  requireJsonWithinLimits,
} from '@muster/model';
import type { WebSocket } from 'ws';
import { requireNamespace } from '../access/caller.ts';
import type { Credentials } from '../access/credentials.ts';
import { bodyOf } from '../http-server.ts';
import type { SocketRoute } from '../web-sockets.ts';
import type { ExecCall, RunExec } from './run.ts';

const START_WITHIN_MS = 10_000;
/** A socket that is not being read shows that its peer has gone only when something is sent. */
const PING_EVERY_MS = 5000;

type Call = Pick<ExecCall, 'pod' | 'caller' | 'ip'>;

/** Exec with streams. docs/api.md describes the frames. */
export function execSocket(engine: Engine, credentials: Credentials, run: RunExec): SocketRoute {
  function serve(socket: WebSocket, call: Call): void {
    const over = new AbortController();
    const stdin = new PassThrough().on('drain', () => socket.resume());
    const stopWatching = credentials.whenInvalid(call.caller, () => over.abort());
    const pings = setInterval(() => socket.ping(), PING_EVERY_MS);
    const startDeadline = setTimeout(() => socket.terminate(), START_WITHIN_MS);

    async function answer(firstFrame: string): Promise<object> {
      requireJsonWithinLimits(firstFrame);
      const start = parse(execStartSchema, JSON.parse(firstFrame));
      const [stdout, stderr] = [channelOf(socket, EXEC_CHANNELS.stdout), channelOf(socket, EXEC_CHANNELS.stderr)];
      const commit: ExecCall['commit'] = (command) => engine.request(command);
      const result = await run({ ...call, ...start, commit, stdin, stdout, stderr, signal: over.signal });
      await Promise.all([stdout, stderr].map((output) => finished(output.end())));
      return result;
    }

    function takeInput(frame: Buffer): void {
      if (!stdin.writable) return;
      if (frame.length === 0) stdin.end();
      else if (!stdin.write(frame)) socket.pause();
    }

    socket.once('message', (frame: Buffer) => {
      clearTimeout(startDeadline);
      socket.on('message', takeInput);
      void answer(frame.toString())
        .catch((error: unknown) => ({
          error: bodyOf(error instanceof MusterError ? error : new MusterError('invalid', messageOf(error))),
        }))
        .then((last) => {
          stdin.destroy();
          socket.resume();
          // Closing starts a deadline, which a slow reader of the output must not run into.
          socket.send(JSON.stringify(last), () => socket.close());
        });
    });
    socket.on('close', () => {
      clearTimeout(startDeadline);
      clearInterval(pings);
      stopWatching();
      over.abort();
    });
  }

  return {
    access: 'operator',
    maxFrameBytes: limits.execFrameBytes,
    sockets: { most: limits.socketsPerToken, loser: 'newest' },
    accept(caller, query, ip) {
      const [namespace, name] = [query.get('namespace') ?? DEFAULT_NAMESPACE, query.get('pod')];
      if (name === null) throw new MusterError('invalid', 'name the pod with ?pod=NAME');
      requireNamespace(caller, namespace);
      return (socket) => serve(socket, { pod: { namespace, name }, caller, ip });
    },
  };
}

function channelOf(socket: WebSocket, channel: number): Writable {
  return new Writable({
    write: (chunk: Buffer, _encoding, done) => socket.send(Buffer.concat([Buffer.of(channel), chunk]), () => done()),
  });
}
