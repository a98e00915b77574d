import { readFileSync, rmSync } from 'node:fs';
import type { IncomingMessage } from 'node:http';
import type { TokenRecord } from '@muster/fleet';
import { type Clock, DAY_MS, MusterError, parseJson, quietly } from '@muster/model';
import * as z from 'zod';
import { hashOf, newSecret, writeSecretFile } from './secrets.ts';

const SESSION_MS = 7 * DAY_MS;
const SESSIONS_PER_TOKEN = 100;
const CODE_MS = 600_000;
const CODES_KEPT = 1000;

const savedSchema = z.array(z.tuple([z.string(), z.object({ tokenName: z.string(), expiresAt: z.number() })]));

export interface SessionsOptions {
  tokenNamed(name: string): TokenRecord | undefined;
  /** Where they outlast a restart. It is in no backup, so that no restore brings one back. */
  file?: string;
}

/** A browser's stand-in for a token: a cookie that names one. It ends with its token, or when it is signed out. */
export class Sessions {
  readonly #options: SessionsOptions;
  readonly #clock: Clock;
  /** By `#idOf`, oldest first. */
  readonly #live: Map<string, z.infer<typeof savedSchema>[number][1]>;
  /** By the hash of the code. */
  readonly #codes = new Map<string, { tokenName: string; tokenHash: string | undefined; expiresAt: number }>();

  constructor(options: SessionsOptions, clock: Clock) {
    const { file } = options;
    this.#options = options;
    this.#clock = clock;
    const saved = file === undefined ? undefined : quietly(() => parseJson(readFileSync(file, 'utf8')));
    this.#live = new Map(savedSchema.safeParse(saved).data);
  }

  /** A code that signs in once as that token, and so may be put in a link. */
  newCode(tokenName: string): string {
    const code = newSecret();
    const tokenHash = this.#options.tokenNamed(tokenName)?.hash;
    this.#codes.set(hashOf(code), { tokenName, tokenHash, expiresAt: this.#clock.now() + CODE_MS });
    const [oldest] = this.#codes.keys();
    if (oldest !== undefined && this.#codes.size > CODES_KEPT) this.#codes.delete(oldest);
    return code;
  }

  redeem(code: string): string {
    const found = this.#codes.get(hashOf(code));
    this.#codes.delete(hashOf(code));
    const isSameToken = found && found.tokenHash === this.#options.tokenNamed(found.tokenName)?.hash;
    if (isSameToken && this.#clock.now() < found.expiresAt) return this.begin(found.tokenName);
    throw new MusterError(
      'unauthorized',
      'this link has been used or has expired; "muster dashboard" prints a new one',
    );
  }

  begin(tokenName: string): string {
    const now = Math.round(this.#clock.now());
    const own = [...this.#live].filter(([, session]) => session.tokenName === tokenName);
    const expired = [...this.#live].filter(([, { expiresAt }]) => now >= expiresAt);
    for (const [id] of [...expired, ...own.slice(0, 1 - SESSIONS_PER_TOKEN)]) this.#live.delete(id);
    const cookie = `${tokenName}:${now}:${newSecret()}`;
    this.#live.set(this.#idOf(cookie, this.#options.tokenNamed(tokenName)), { tokenName, expiresAt: now + SESSION_MS });
    this.#save();
    return cookie;
  }

  end(id: string): void {
    if (this.#live.delete(id)) this.#save();
  }

  /** The token that the request's cookie stands for, expiring with the session; undefined when it has no cookie. */
  tokenOf(request: IncomingMessage): (TokenRecord & { session: string }) | undefined {
    const prefix = `${cookieNameOf(request)}=`;
    const cookies = request.headers.cookie?.split(/; */) ?? [];
    const cookie = cookies.find((each) => each.startsWith(prefix))?.slice(prefix.length);
    if (!cookie) return undefined;
    requireOwnPage(request);
    const token = this.#options.tokenNamed(cookie.split(':')[0] ?? '');
    const session = this.#idOf(cookie, token);
    const { expiresAt = -Infinity } = this.#live.get(session) ?? {};
    if (!token || this.#clock.now() >= expiresAt)
      throw new MusterError('unauthorized', 'the session has ended; sign in again');
    return { ...token, session, expiresAt: Math.min(expiresAt, token.expiresAt ?? Infinity) };
  }

  /** A later token of the same name gives another. */
  #idOf(cookie: string, token: TokenRecord | undefined): string {
    return hashOf(`${cookie} ${token?.hash}`);
  }

  #save(): void {
    const { file } = this.#options;
    if (file === undefined) return;
    try {
      writeSecretFile(file, JSON.stringify([...this.#live]));
    } catch {
      // On a full disk the dashboard must still open, and a restart must not revive a session that has ended.
      quietly(() => rmSync(file, { force: true }));
    }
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
