import { createHmac } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import type { TokenRecord } from '@muster/fleet';
import { type Clock, DAY_MS, MusterError } from '@muster/model';
import { hashOf, newSecret } from './secrets.ts';

const SESSION_MS = 7 * DAY_MS;
const CODE_MS = 600_000;
const CODES_KEPT = 1000;

interface Keys {
  tokenNamed(name: string): TokenRecord | undefined;
  /** Known to the coordinator alone, and not in its database. */
  signingKey(): string;
}

/**
 * A browser's stand-in for a token: a signed cookie that names one. It is stored nowhere, so it outlasts a restart,
 * and it ends with its token.
 */
export class Sessions {
  readonly #keys: Keys;
  readonly #clock: Clock;
  /** By the hash of the code. */
  readonly #codes = new Map<string, { session: string; expiresAt: number }>();

  constructor(keys: Keys, clock: Clock) {
    this.#keys = keys;
    this.#clock = clock;
  }

  /** A code that signs in once as that token, and so may be put in a link. */
  newCode(tokenName: string): string {
    const code = newSecret();
    this.#codes.set(hashOf(code), { session: this.begin(tokenName), expiresAt: this.#clock.now() + CODE_MS });
    const [oldest] = this.#codes.keys();
    if (oldest !== undefined && this.#codes.size > CODES_KEPT) this.#codes.delete(oldest);
    return code;
  }

  redeem(code: string): string {
    const found = this.#codes.get(hashOf(code));
    this.#codes.delete(hashOf(code));
    if (found && this.#clock.now() < found.expiresAt) return found.session;
    throw new MusterError(
      'unauthorized',
      'this link has been used or has expired; "muster dashboard" prints a new one',
    );
  }

  begin(tokenName: string): string {
    return this.#sign(tokenName, Math.round(this.#clock.now()) + SESSION_MS);
  }

  /** The token that the request's cookie stands for, expiring with the session; undefined when it has no cookie. */
  tokenOf(request: IncomingMessage): TokenRecord | undefined {
    const prefix = `${cookieNameOf(request)}=`;
    const cookies = request.headers.cookie?.split(/; */) ?? [];
    const session = cookies.find((cookie) => cookie.startsWith(prefix))?.slice(prefix.length);
    if (!session) return undefined;
    requireOwnPage(request);
    const [name = '', end] = session.split(':');
    const token = this.#keys.tokenNamed(name);
    const expiresAt = Number(end);
    if (!token || hashOf(session) !== hashOf(this.#sign(name, expiresAt)) || this.#clock.now() >= expiresAt) {
      throw new MusterError('unauthorized', 'the session has ended; sign in again');
    }
    return { ...token, expiresAt: Math.min(expiresAt, token.expiresAt ?? Infinity) };
  }

  #sign(name: string, expiresAt: number): string {
    const signed = `${name}:${expiresAt}:${this.#keys.tokenNamed(name)?.hash}`;
    return `${name}:${expiresAt}:${createHmac('sha256', this.#keys.signingKey()).update(signed).digest('base64url')}`;
  }
}

/** A browser sends a host's cookies to all its ports, and two coordinators may share a host. */
function cookieNameOf({ headers }: IncomingMessage): string {
  return `muster-session${/:(\d+)$/.exec(headers.host ?? '')?.[1] ?? ''}`;
}

/** An empty session signs out. */
export function setCookie(request: IncomingMessage, session: string): string {
  const secure = request.headers.origin?.startsWith('https:') ? '; Secure' : '';
  const seconds = session === '' ? 0 : SESSION_MS / 1000;
  return `${cookieNameOf(request)}=${session}; Path=/; Max-Age=${seconds}; HttpOnly; SameSite=Strict${secure}`;
}

/** `SameSite` lets through the other ports of this host, where a pod may serve a page. */
export function requireOwnPage({ method, headers }: IncomingMessage): void {
  const { origin, host, upgrade, 'sec-fetch-site': site = 'none' } = headers;
  const isOwn =
    origin === undefined
      ? method === 'GET' && upgrade === undefined && (site === 'none' || site === 'same-origin')
      : URL.canParse(origin) && new URL(origin).host === host;
  if (!isOwn) throw new MusterError('forbidden', "a browser's session works only from the dashboard's own pages");
}
