import { Readable } from 'node:stream';
import { type Clock, formatDuration, Unavailable } from '@muster/model';
import type { Client, ClientChannel, PseudoTtyOptions } from 'ssh2';

const SHORT_COMMAND_MS = 30_000;
const OUTPUT_CHARACTERS = 64 * 1024;

export interface CommandResult {
  readonly code: number;
  readonly stdout: string;
  readonly stderr: string;
}

export interface RunOptions {
  /** Read no faster than the network takes it. */
  readonly input?: Iterable<string | Uint8Array>;
  readonly timeoutMs?: number;
}

export type Terminal = Pick<NodeJS.Process, 'stdin' | 'stdout' | 'stderr'>;

/** One SSH connection that has logged in. */
export class SshSession {
  readonly #client: Client;
  readonly #clock: Clock;

  constructor(client: Client, clock: Clock) {
    this.#client = client;
    this.#clock = clock;
  }

  /** Runs a line in the user's shell, once whatever its exit code. Only the end of long output is kept. */
  async run(command: string, { input = [], timeoutMs = SHORT_COMMAND_MS }: RunOptions = {}): Promise<CommandResult> {
    const output = { stdout: '', stderr: '' };
    const collect = (name: keyof typeof output, stream: Readable): void => {
      stream
        .setEncoding('utf8')
        .on('data', (text: string) => (output[name] = (output[name] + text).slice(-OUTPUT_CHARACTERS)));
    };
    const finish = async (channel: ClientChannel): Promise<CommandResult> => {
      collect('stdout', channel);
      collect('stderr', channel.stderr);
      Readable.from(input).pipe(channel);
      const code = await exitOf(channel);
      return { code, ...output };
    };
    let cancelTimeout = (): void => {};
    const timeout = new Promise<never>((_resolve, reject) => {
      const message = `a command did not end within ${formatDuration(timeoutMs)}`;
      cancelTimeout = this.#clock.after(timeoutMs, () => reject(new Unavailable(message)));
    });
    return Promise.race([this.#open(command, undefined, finish), timeout]).finally(() => cancelTimeout());
  }

  /** Joins a command, or else a login shell, to this process's streams. Resolves to its exit code. */
  attach(command: string | undefined, { stdin, stdout, stderr }: Terminal): Promise<number> {
    const { rows, columns: cols } = stdout;
    const pty = command === undefined && stdin.isTTY ? { term: process.env.TERM ?? 'vt100', rows, cols } : undefined;
    return this.#open(command, pty, async (channel) => {
      if (pty) {
        stdin.setRawMode(true);
        stdout.on('resize', () => channel.setWindow(stdout.rows, stdout.columns, 0, 0));
      }
      stdin.pipe(channel).pipe(stdout);
      channel.stderr.pipe(stderr);
      try {
        return await exitOf(channel);
      } finally {
        if (pty) stdin.setRawMode(false);
        stdin.unpipe(channel).destroy();
      }
    });
  }

  close(): void {
    this.#client.end();
  }

  /** `use` is called at once, as a quick command may have ended by the next turn of the event loop. */
  #open<T>(
    command: string | undefined,
    pty: PseudoTtyOptions | undefined,
    use: (channel: ClientChannel) => Promise<T>,
  ): Promise<T> {
    return new Promise((resolve, reject) => {
      const opened = (error: Error | undefined, channel: ClientChannel): void =>
        error ? reject(new Unavailable(`cannot start a command: ${error.message}`)) : resolve(use(channel));
      if (command === undefined) this.#client.shell(pty ?? false, opened);
      else this.#client.exec(command, opened);
    });
  }
}

async function exitOf(channel: ClientChannel): Promise<number> {
  // A command may end without having read all its input.
  channel.on('error', () => {});
  const [[code, signal]] = await Promise.all([
    new Promise<[number | null | undefined, string?]>((resolve) =>
      channel.once('close', (...exit: [number | null | undefined, string?]) => resolve(exit)),
    ),
    new Promise((resolve) => channel.stderr.once('end', resolve)),
  ]);
  if (typeof code === 'number') return code;
  throw new Unavailable(signal ? `the command was ended by ${signal}` : 'the SSH connection was lost');
}
