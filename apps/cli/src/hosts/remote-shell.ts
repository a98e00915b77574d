// Running programs on a machine, whatever the user's login shell and sudo's policy.
import { MusterError } from '@muster/model';
import type { CommandResult, RunOptions, SshSession } from '@muster/providers/ssh';

/** Neither a login shell's PATH nor sudo's need have these. */
const FULL_PATH = 'PATH=$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin; export PATH';
const DECODE = `${FULL_PATH}; for word do shift; word=$(printf %b. "$word"); set -- "$@" "\${word%.}"; done; exec "$@"`;
const AS_ROOT = ['sh', '-c', `${FULL_PATH}; umask 022; exec "$@"`, 'sh'];
/** In English, as its complaint is read. */
const SUDO = ['env', 'LC_ALL=C', 'sudo', '-k', '-u', 'root'];
const NOT_FOUND = 127;

/** Runs a program with these very words. */
export type Run = (words: string[], options?: RunOptions) => Promise<CommandResult>;

/**
 * sh, csh and fish agree on single quotes only if those hold no quote, backslash pair, `!` or line end. So such
 * characters travel as octal escapes, and sh puts them back.
 */
export function commandLine(words: string[]): string {
  const escape = (text: string): string =>
    [...Buffer.from(text)].map((byte) => `\\0${byte.toString(8).padStart(3, '0')}`).join('');
  return `sh -c '${DECODE}' sh ${words.map((word) => `'${word.replace(/[^ -~]+|['\\!]/g, escape)}'`).join(' ')}`;
}

export function asUser(session: SshSession): Run {
  return (words, options) => session.run(commandLine(words), options);
}

export function asRoot(run: Run): Run {
  return (words, options) => run([...AS_ROOT, ...words], options);
}

/** A password is sent only once sudo is known to read it and to accept it, or it would become the command's input. */
export async function withSudo(run: Run, password: string | undefined): Promise<Run> {
  const sudo = (flags: string[], ...lines: string[]): Run =>
    asRoot((words, { input = [], ...options } = {}) =>
      run([...SUDO, ...flags, '--', ...words], { ...options, input: concat(lines, input) }),
    );
  const free = sudo(['-n']);
  const result = await free(['true']);
  if (result.code === 0) return free;
  if (result.code === NOT_FOUND) throw failure('this user is not root, and sudo cannot be run', result);
  if (result.stderr.includes('must have a tty')) return withSudo(onTerminal(run), password);
  if (password === undefined)
    throw failure('this user is not root, and sudo needs --sudo-password-file or refuses it', result);
  const asked = sudo(['-S', '-p', ''], `${password}\n`);
  const second = await asked(['true']);
  if (second.code === 0) return asked;
  throw failure('sudo refused the password or the user', second);
}

/**
 * For sudo's `requiretty`. A terminal would echo secrets and change a binary, so the input goes in by a second command
 * and a named pipe, and is never on disk.
 */
function onTerminal(run: Run): Run {
  const make = 'dir=$(mktemp -d || mktemp -d -p "$HOME") && mkfifo "$dir/input" && echo "muster-pipe $dir"';
  const write = 'exec timeout 900 tee "$0/input" >/dev/null';
  const read = 'exec <"$0/input" && rm -r "$0" && exec "$@"';
  return async (words, { input = [], ...options } = {}) => {
    const made = await run(['sh', '-c', make]);
    const [, dir] = /muster-pipe (.+)/.exec(made.stdout) ?? [];
    if (dir === undefined) throw failure('sudo needs a terminal, and there is no folder for its input', made);
    const [{ code, stdout }] = await Promise.all([
      run(['sh', '-c', read, dir, ...words], { ...options, hasTerminal: true }),
      run(['sh', '-c', write, dir], { ...options, input }),
    ]);
    return { code, stdout: stdout.replaceAll('\r', ''), stderr: '' };
  };
}

function* concat<T>(...parts: Iterable<T>[]): Generator<T> {
  for (const part of parts) yield* part;
}

export function failure(what: string, { code, stdout, stderr }: CommandResult): MusterError {
  const lines = (stderr.trim() || stdout.trim() || `exit code ${code}`).split('\n').filter((line) => line.trim());
  return new MusterError('unavailable', `${what}: ${lines.slice(-6).join('; ').slice(-1000)}`);
}
