// One command through the API server's pods/exec, whose frames each start with the number of their channel.
import { once } from 'node:events';
import { type Readable, Writable } from 'node:stream';
import type { V1Status } from '@kubernetes/client-node';
import { quietly } from '@muster/model';
import type { WebSocket } from 'ws';

/** Only the first can end the command's input. Kubernetes has it from 1.30. */
export const EXEC_PROTOCOLS = ['v5.channel.k8s.io', 'v4.channel.k8s.io'];
const CHANNELS = { stdin: 0, stdout: 1, stderr: 2, status: 3, close: 255 } as const;
/** Proxies drop a connection that is silent. */
const PING_EVERY_MS = 10_000;

/** Its exit code, or why the kubelet could not run it. */
export type ExecEnd = { exitCode: number } | { failure: string };

export class ExecStream {
  readonly opened: Promise<unknown>;
  /** Follows all the output. Rejects if the connection breaks. */
  readonly ended: Promise<ExecEnd>;
  readonly #socket: WebSocket;

  /** `socket` has yet to open. */
  constructor(socket: WebSocket, outputs: { stdout: Writable; stderr: Writable }) {
    this.#socket = socket;
    this.opened = once(socket, 'open');
    this.opened.catch(() => {});
    const pings = setInterval(() => socket.readyState === socket.OPEN && socket.ping(), PING_EVERY_MS).unref();
    const status: Buffer[] = [];
    const full = new Set<Writable>();
    socket.on('message', (frame: Buffer) => {
      const [channel, bytes] = [frame[0], frame.subarray(1)];
      if (channel === CHANNELS.status) status.push(bytes);
      if (bytes.length === 0 || (channel !== CHANNELS.stdout && channel !== CHANNELS.stderr)) return;
      const output = channel === CHANNELS.stdout ? outputs.stdout : outputs.stderr;
      if (output.write(bytes) || full.has(output)) return;
      full.add(output);
      socket.pause();
      output.once('drain', () => full.delete(output) && full.size === 0 && socket.resume());
    });
    this.ended = new Promise((resolve, reject) => {
      let cause: Error | undefined;
      socket.on('error', (error) => (cause ??= error));
      socket.on('close', () => {
        clearInterval(pings);
        const answer = quietly(() => JSON.parse(Buffer.concat(status).toString()) as V1Status);
        if (answer) resolve(endOf(answer));
        else reject(cause ?? new Error('the connection to the API server broke'));
      });
    });
  }

  /** Once it has opened. */
  feed(stdin: Readable): void {
    const socket = this.#socket;
    const input = new Writable({
      write: (chunk: Buffer, _encoding, done) =>
        socket.send(Buffer.concat([Buffer.of(CHANNELS.stdin), chunk]), () => done()),
      final(done) {
        if (socket.protocol !== EXEC_PROTOCOLS[0]) return done();
        socket.send(Buffer.of(CHANNELS.close, CHANNELS.stdin), () => done());
      },
    });
    stdin.pipe(input);
  }

  /** The command may run on. */
  drop(): void {
    this.#socket.terminate();
  }
}

function endOf({ status, message, details }: V1Status): ExecEnd {
  const code = status === 'Success' ? '0' : details?.causes?.find(({ reason }) => reason === 'ExitCode')?.message;
  return code === undefined ? { failure: message ?? 'no reason was given' } : { exitCode: Number(code) };
}
