import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { Readable } from 'node:stream';
import { codeOf, messageOf, MusterError } from '@muster/model';

const OUTPUT_CHARACTERS = 64 * 1024;
const START_FAILURES: Record<string, string> = {
  ENOENT: "it is not on the PATH; install OpenSSH's client",
  EMFILE: 'too many files are open; raise "ulimit -n"',
  EAGAIN: 'too many processes are running; raise "ulimit -u"',
};

export interface CommandResult {
  readonly code: number;
  readonly stdout: string;
  readonly stderr: string;
}

/** What ssh itself exits with when it fails. */
export const SSH_FAILED = 255;

/** The system's ssh serves where the PATH has none. */
export function sshEnvironment(): NodeJS.ProcessEnv {
  return { ...process.env, PATH: [process.env.PATH, '/usr/bin'].filter(Boolean).join(':') };
}

/** Runs the user's ssh. Input is read no faster than ssh takes it, and only the end of long output is kept. */
export async function runSsh(
  words: readonly string[],
  { input = [], signal }: { input?: Iterable<string | Uint8Array> | undefined; signal: AbortSignal },
): Promise<CommandResult> {
  const child = spawn('ssh', words, { env: sshEnvironment(), signal });
  const ended = exitOf(child);
  // One that could not start may have no streams.
  if (child.pid === undefined) await ended;
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const) {
    child[name]
      .setEncoding('utf8')
      .on('data', (text: string) => (output[name] = (output[name] + text).slice(-OUTPUT_CHARACTERS)));
  }
  // A command may end without having read all its input.
  Readable.from(input).pipe(child.stdin.on('error', () => {}));
  return { code: await ended, ...output };
}

export async function exitOf(ssh: ChildProcess): Promise<number> {
  await once(ssh, 'close').catch((cause: unknown) => {
    if (codeOf(cause) === 'ABORT_ERR') throw cause;
    const why = START_FAILURES[codeOf(cause) ?? ''] ?? messageOf(cause);
    throw new MusterError('unavailable', `cannot start ssh: ${why}`, { cause });
  });
  return ssh.exitCode ?? SSH_FAILED;
}

/** Settings as flags. ssh keeps the first value that it is given, so these win over later ones and over any file. */
export function optionsOf(settings: Record<string, string | number | undefined>): string[] {
  return Object.entries(settings).flatMap(([name, value]) => (value === undefined ? [] : [`-o${name}=${value}`]));
}

/** The end of what ssh complained of, on one line. */
export function complaintIn(log: string): string {
  const lines = log.split(/\r?\n/).filter((line) => /\w/.test(line));
  return lines.slice(-3).join('; ').slice(-1000);
}
