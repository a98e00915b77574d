import { spawn } from 'node:child_process';
import { setMaxListeners } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { type Clock, messageOf, MusterError, quietly, shellQuote, Unavailable } from '@muster/model';
import { sleep } from '../sleep.ts';
import type { Destination } from './destination.ts';
import { startJanitor } from './janitor.ts';
import { loginFailure, LoginRefused } from './login-failure.ts';
import { exitOf, optionsOf, runSsh, sshEnvironment } from './openssh.ts';
import { type Connection, SshSession } from './session.ts';
import { SshConfig, type SshConfigOptions, type SshOverrides, type SshTarget } from './ssh-config.ts';

const FIRST_WAIT_MS = 5000;
const POLL_MS = 10;
/** A socket's path must be short, and ssh puts it on a shell's command line. */
const PLAIN_PATH = /^[-\w./]{1,60}$/;

export interface DialerOptions extends SshConfigOptions {
  readonly clock: Clock;
  /** Runs a login that may ask for a passphrase, a password or a code. Without it, nothing is asked. */
  readonly withPrompts?: (<T>(logIn: () => Promise<T>) => Promise<T>) | undefined;
}

/**
 * Opens connections with the user's own ssh, so that whatever it can log in to, Muster can. Those through one jump host
 * share a connection to it, as sshd limits logins under way.
 */
export class SshDialer {
  readonly #options: DialerOptions;
  readonly #folder = mkdtempSync(join(PLAIN_PATH.test(tmpdir()) ? tmpdir() : '/tmp', 'muster-ssh-'));
  readonly #dismissJanitor = startJanitor(this.#folder);
  readonly #closing = new AbortController();
  readonly #config: SshConfig;
  readonly #jumps = new Map<string, Promise<Connection>>();
  #prompting: Promise<unknown> = Promise.resolve();
  #logins = 0;

  constructor(options: DialerOptions) {
    this.#options = options;
    setMaxListeners(0, this.#closing.signal);
    process.once('exit', this.close);
    this.#config = new SshConfig(options, { folder: this.#folder, signal: this.#closing.signal });
  }

  resolve(destination: Destination, overrides?: SshOverrides): Promise<SshTarget> {
    return this.#config.resolve(destination, overrides);
  }

  async connect(target: SshTarget, onRetry?: (cause: string) => void): Promise<SshSession> {
    const { clock, pinFile } = this.#options;
    mkdirSync(dirname(pinFile), { recursive: true, mode: 0o700 });
    const connection = await this.#connect(target, onRetry);
    const session = new SshSession(connection, { clock, signal: this.#closing.signal });
    // Cloud images let root in only to tell it to use another name.
    if (!target.fallback || connection.user !== target.user || (await session.run('true')).code === 0) return session;
    session.close();
    return this.connect(target.fallback, onRetry);
  }

  /** Ends every connection, and every attempt at one. */
  readonly close = (): void => {
    process.off('exit', this.close);
    this.#closing.abort();
    rmSync(this.#folder, { recursive: true, force: true, maxRetries: 3 });
    this.#dismissJanitor();
  };

  /** Only a failure to connect is tried again. A refused key, ours or the host's, would be refused again. */
  async #connect(target: SshTarget, onRetry?: (cause: string) => void): Promise<Connection> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await this.#logInAsAnyone(target);
      } catch (error) {
        if (!(error instanceof Unavailable) || attempt >= target.attempts) throw error;
        onRetry?.(error.message);
        await sleep(this.#options.clock, FIRST_WAIT_MS * attempt, this.#closing.signal);
      }
    }
  }

  /** Each user is tried with keys alone before a person is asked anything, and then for one host at a time. */
  async #logInAsAnyone(first: SshTarget): Promise<Connection> {
    const targets = first.fallback ? [first, first.fallback] : [first];
    for (const target of targets) {
      const shared = await this.#usersOwn(target);
      if (shared) return shared;
    }
    const { withPrompts } = this.#options;
    const refusals = new Set<string>();
    for (const prompter of withPrompts ? [undefined, withPrompts] : [undefined]) {
      for (const target of targets) {
        try {
          // Before taking a turn, as the jump host may need one.
          const jump = target.jump && (await this.#jumpHost(target.jump));
          if (!prompter) return await this.#logIn(target, jump, { BatchMode: 'yes' });
          const turn = this.#prompting.then(() => prompter(() => this.#logIn(target, jump, {})));
          this.#prompting = turn.catch(() => {});
          return await turn;
        } catch (error) {
          if (!(error instanceof MusterError) || error.code !== 'unauthorized') throw error;
          refusals.add(error.message);
        }
      }
    }
    throw new MusterError('unauthorized', [...refusals].join('; '));
  }

  /** A connection that the user holds open, which may have cost them a one-time code. */
  async #usersOwn({ controlPath, words, user }: SshTarget): Promise<Connection | undefined> {
    if (controlPath === undefined) return undefined;
    const { code } = await runSsh(['-O', 'check', ...words], { signal: this.#closing.signal });
    return code === 0 ? { socket: controlPath, words, user, close: () => {} } : undefined;
  }

  async #logIn(target: SshTarget, jump: Connection | undefined, settings: Record<string, string>): Promise<Connection> {
    const { signal } = this.#closing;
    const socket = join(this.#folder, String(++this.#logins));
    const log = `${socket}.log`;
    // With its own ProxyCommand, this ssh fails where it would go on without the shared connection.
    const relay =
      jump && `ssh -F /dev/null -E ${log} -S ${shellQuote(jump.socket)} -oProxyCommand=false -W '[%h]:%p' jump`;
    const words = [...optionsOf({ ProxyCommand: relay }), ...target.words];
    const master = optionsOf({ ...settings, ControlMaster: 'yes', ControlPersist: 'no', LogLevel: 'ERROR' });
    signal.throwIfAborted();
    // A ProxyCommand or a security key may have something to tell the user on standard error.
    const ssh = spawn('ssh', ['-N', '-S', socket, '-E', log, ...master, ...words], {
      stdio: ['ignore', 'ignore', 'inherit'],
      env: { ...sshEnvironment(), ...(jump && { SHELL: '/bin/sh' }) },
      signal,
    });
    const ended = exitOf(ssh);
    while (!existsSync(socket)) {
      if ((await Promise.race([ended, delay(POLL_MS)])) === undefined) continue;
      const failure = loginFailure(target, quietly(() => readFileSync(log, 'utf8')) ?? '');
      // ssh offers all of an agent's keys before the files, and a server gives up after a few.
      if (failure instanceof LoginRefused && failure.wasCutShort && !settings.IdentitiesOnly)
        return this.#logIn(target, jump, { ...settings, IdentitiesOnly: 'yes' });
      throw failure;
    }
    ended.catch(() => {});
    return { socket, words, user: target.user, close: () => ssh.kill() };
  }

  /** One that has failed is not tried again for each host behind it, but one that has dropped is. */
  async #jumpHost(target: SshTarget): Promise<Connection> {
    const key = JSON.stringify(target);
    const known = this.#jumps.get(key);
    const connecting =
      known ??
      this.#connect(target).catch((cause: unknown) => {
        const code = cause instanceof MusterError ? cause.code : 'unavailable';
        throw new MusterError(code, `jump host ${target.host}: ${messageOf(cause)}`, { cause });
      });
    this.#jumps.set(key, connecting);
    const connection = await connecting;
    if (known === undefined || existsSync(connection.socket)) return connection;
    if (this.#jumps.get(key) === known) this.#jumps.delete(key);
    return this.#jumpHost(target);
  }
}
