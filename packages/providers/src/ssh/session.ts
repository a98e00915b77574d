import { spawn } from 'node:child_process';
import { type Clock, formatDuration, Unavailable } from '@muster/model';
import { type CommandResult, complaintIn, exitOf, optionsOf, runSsh, SSH_FAILED, sshEnvironment } from './openssh.ts';

const SHORT_COMMAND_MS = 30_000;
const CLIENT = optionsOf({ ControlMaster: 'no', BatchMode: 'yes', LogLevel: 'ERROR', PermitLocalCommand: 'no' });

export interface RunOptions {
  /** Read no faster than the network takes it. */
  readonly input?: Iterable<string | Uint8Array>;
  readonly timeoutMs?: number;
  /** Gives the command a terminal, where all its output goes. A terminal is no way to send input. */
  readonly hasTerminal?: boolean;
}

/** An ssh that has logged in, and shares its connection on a socket. */
export interface Connection {
  readonly socket: string;
  readonly user: string;
  /** Where it leads. With these, ssh logs in again if the host allows a connection no more sessions. */
  readonly words: readonly string[];
  readonly close: () => void;
}

/** Runs commands over one connection. */
export class SshSession {
  readonly #connection: Connection;
  readonly #clock: Clock;
  readonly #signal: AbortSignal;

  constructor(connection: Connection, { clock, signal }: { clock: Clock; signal: AbortSignal }) {
    this.#connection = connection;
    this.#clock = clock;
    this.#signal = signal;
  }

  /** Runs a line in the user's shell, once whatever its exit code. Only the end of long output is kept. */
  async run(command: string, options: RunOptions = {}): Promise<CommandResult> {
    const { input, timeoutMs = SHORT_COMMAND_MS, hasTerminal } = options;
    const late = new AbortController();
    const cancelTimeout = this.#clock.after(timeoutMs, () => late.abort());
    const words = this.#words([hasTerminal ? '-tt' : '-T', '-a', '-x'], command);
    try {
      const result = await runSsh(words, { input, signal: AbortSignal.any([this.#signal, late.signal]) });
      if (result.code !== SSH_FAILED) return result;
      throw new Unavailable(['the SSH connection was lost', complaintIn(result.stderr)].filter(Boolean).join(': '));
    } catch (error) {
      throw late.signal.aborted ? new Unavailable(`a command did not end within ${formatDuration(timeoutMs)}`) : error;
    } finally {
      cancelTimeout();
    }
  }

  /** Joins a command, or else a login shell, to this process's streams. Resolves to its exit code. */
  attach(command: string | undefined): Promise<number> {
    const words = this.#words([command === undefined && process.stdin.isTTY ? '-t' : '-T'], command);
    return exitOf(spawn('ssh', words, { stdio: 'inherit', env: sshEnvironment(), signal: this.#signal }));
  }

  close(): void {
    this.#connection.close();
  }

  #words(flags: string[], command: string | undefined): string[] {
    const { socket, words } = this.#connection;
    return ['-S', socket, ...CLIENT, ...flags, ...words, ...(command === undefined ? [] : [command])];
  }
}
