import { spawn } from 'node:child_process';
import { setMaxListeners } from 'node:events';
import { connect } from 'node:net';
import { Duplex } from 'node:stream';
import { type Clock, codeOf, formatDuration, messageOf, MusterError, Unavailable } from '@muster/model';
import ssh2, { type Client, type ServerHostKeyAlgorithm } from 'ssh2';
import { sleep } from '../sleep.ts';
import { formatDestination } from './destination.ts';
import { identitiesOf } from './identities.ts';
import type { KnownHosts } from './known-hosts.ts';
import { SshSession } from './session.ts';
import type { SshTarget } from './ssh-config.ts';

const FIRST_WAIT_MS = 5000;
const KEEPALIVE_MS = 15_000;
const HOST_KEY_ALGORITHMS: ServerHostKeyAlgorithm[] = [
  'ssh-ed25519',
  'ecdsa-sha2-nistp256',
  'ecdsa-sha2-nistp384',
  'ecdsa-sha2-nistp521',
  'rsa-sha2-512',
  'rsa-sha2-256',
  'ssh-rsa',
];

/** Opens SSH connections. Those through one jump host share a connection to it, as sshd limits logins under way. */
export class SshDialer {
  readonly #knownHosts: KnownHosts;
  readonly #clock: Clock;
  readonly #closing = new AbortController();
  readonly #jumps = new Map<string, Promise<Client>>();

  constructor({ knownHosts, clock }: { knownHosts: KnownHosts; clock: Clock }) {
    this.#knownHosts = knownHosts;
    this.#clock = clock;
    setMaxListeners(0, this.#closing.signal);
  }

  async connect(target: SshTarget, onRetry?: (cause: string) => void): Promise<SshSession> {
    return new SshSession(await this.#connect(target, onRetry), this.#clock);
  }

  /** Ends every connection, and every attempt at one. */
  close(): void {
    this.#closing.abort();
  }

  /** Only a failure to connect is tried again. A refused key, ours or the host's, would be refused again. */
  async #connect(target: SshTarget, onRetry?: (cause: string) => void): Promise<Client> {
    const jump = target.jump && (await this.#jumpHost(target.jump));
    for (let attempt = 1; ; attempt++) {
      try {
        this.#closing.signal.throwIfAborted();
        return await this.#logIn(target, jump ? await forward(jump, target) : socketTo(target));
      } catch (error) {
        if (!(error instanceof Unavailable) || attempt >= target.attempts) throw error;
        onRetry?.(error.message);
        await sleep(this.#clock, FIRST_WAIT_MS * attempt, this.#closing.signal);
      }
    }
  }

  #jumpHost(target: SshTarget): Promise<Client> {
    const key = JSON.stringify(target);
    const connection =
      this.#jumps.get(key) ??
      this.#connect(target).then(
        (client) => client.once('close', () => this.#jumps.delete(key)),
        (cause: unknown) => {
          throw new MusterError('unavailable', `jump host ${target.host}: ${messageOf(cause)}`, { cause });
        },
      );
    this.#jumps.set(key, connection);
    return connection;
  }

  #logIn(target: SshTarget, sock: Duplex): Promise<Client> {
    const { signal } = this.#closing;
    const client = new ssh2.Client();
    const end = (): void => {
      signal.removeEventListener('abort', end);
      sock.destroy();
    };
    signal.addEventListener('abort', end);
    sock.on('error', () => {});
    return new Promise<Client>((resolve, reject) => {
      const { methods, refusal } = identitiesOf(target);
      const known = this.#knownHosts.typesOf(target);
      const isKnown = (name: string): number => Number(known.includes(name.replace(/^rsa-.*/, 'ssh-rsa')));
      client
        .on('ready', () => resolve(client.setNoDelay(true)))
        .on('error', (error) => {
          if (error.level === 'client-authentication' || /authentication failures/i.test(error.message))
            reject(new MusterError('unauthorized', refusal));
          // The next way to log in follows an agent's failure.
          else if (error.level !== 'agent') reject(unreachable(target, error));
        })
        .on('close', () => {
          end();
          reject(unreachable(target, new Error('the connection was closed')));
        })
        .connect({
          sock,
          username: target.user,
          authHandler: methods,
          readyTimeout: target.connectTimeoutMs,
          keepaliveInterval: KEEPALIVE_MS,
          algorithms: { serverHostKey: HOST_KEY_ALGORITHMS.toSorted((a, b) => isKnown(b) - isKnown(a)) },
          hostVerifier: (key: Buffer) => {
            try {
              this.#knownHosts.check(target, key);
              return true;
            } catch (error) {
              reject(error);
              return false;
            }
          },
        });
    }).catch((error: unknown) => {
      end();
      throw error;
    });
  }
}

function socketTo({ host, port, proxyCommand }: SshTarget): Duplex {
  if (proxyCommand === undefined) return connect({ host, port });
  const child = spawn('sh', ['-c', `exec ${proxyCommand}`], { stdio: ['pipe', 'pipe', 'inherit'] });
  return Duplex.from({ readable: child.stdout, writable: child.stdin }).once('close', () => child.kill());
}

function forward(jump: Client, target: SshTarget): Promise<Duplex> {
  return new Promise((resolve, reject) => {
    jump.forwardOut('127.0.0.1', 0, target.host, target.port, (error, channel) =>
      error ? reject(unreachable(target, error)) : resolve(channel),
    );
  });
}

function unreachable({ host, port, jump, connectTimeoutMs }: SshTarget, cause: Error): Unavailable {
  const explanations: [RegExp, string][] = [
    [/ECONNREFUSED|Connection refused/, 'the connection was refused; is sshd listening on that port?'],
    [/ENOTFOUND|EAI_AGAIN/, 'the name does not resolve'],
    [/EHOSTUNREACH|ENETUNREACH/, 'there is no route to it'],
    [/Timed out/, `no SSH login within ${formatDuration(connectTimeoutMs)}`],
  ];
  // A name with several addresses fails with a code and no message.
  const text = `${codeOf(cause) ?? ''} ${cause.message}`;
  const reason = explanations.find(([pattern]) => pattern.test(text))?.[1] ?? text.trim();
  const place = formatDestination({ host, port }) + (jump ? ` from ${jump.host}` : '');
  return new Unavailable(`cannot reach ${place}: ${reason}`, { cause });
}
