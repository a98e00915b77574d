import { createHmac } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { join as joinPath } from 'node:path';
import { createToken, joinHost, joinSlice, joinWithToken, revokeToken } from '@muster/api';
import type { Command, Engine } from '@muster/engine';
import { isLive, timeOf, type TokenRecord } from '@muster/fleet';
import {
  type Access,
  type CancelTimer,
  type Clock,
  MusterError,
  pinToken,
  quietly,
  splitToken,
  type Token,
  type TokenRequest,
} from '@muster/model';
import { type Caller, requireAccess } from './caller.ts';
import { hashOf, newSecret } from './secrets.ts';
import { Sessions } from './sessions.ts';
import { TokenFile } from './token-file.ts';

type End = (reason: string) => void;

export interface CredentialsOptions {
  dataDir: string;
  clock: Clock;
  /** Every token made here carries it. */
  caFingerprint?: string | undefined;
  /** Told of each request that is let in. */
  onAdmit?: (request: IncomingMessage) => void;
}

/** Every secret that opens something: the two token files, the stored tokens, and the hosts' own credentials. */
export class Credentials {
  readonly files: { readonly admin: TokenFile; readonly join: TokenFile };
  readonly sessions: Sessions;
  readonly #engine: Engine;
  readonly #options: CredentialsOptions;
  /** How to end each connection that a secret holds open, by its hash, and by its session if it has one. */
  readonly #open = new Map<string, Set<End>>();

  constructor(engine: Engine, options: CredentialsOptions) {
    const { dataDir, caFingerprint } = options;
    this.#engine = engine;
    this.#options = options;
    this.files = {
      admin: new TokenFile(dataDir, 'admin', caFingerprint),
      join: new TokenFile(dataDir, 'join', caFingerprint),
    };
    const { admin } = this.files;
    const tokenNamed = (name: string): TokenRecord | undefined =>
      name === admin.record.id ? admin.record : engine.fleet.tokens.get(name);
    this.sessions = new Sessions({ tokenNamed, file: joinPath(dataDir, 'sessions.json') }, options.clock);
    engine.onCommit(({ changes }) => {
      for (const { table, before, after } of changes) {
        if (table === 'tokens' && before && before.hash !== after?.hash)
          this.#end(before.hash, 'the token was revoked');
        if (table === 'tokens' && before && after && (after.unconfirmed || before.expiresAt !== after.expiresAt))
          this.#end(before.hash, 'the token has changed');
        if (table === 'hosts' && before && before.credentialHash !== after?.credentialHash)
          this.#end(before.credentialHash, 'this host was removed');
      }
      if (changes.some(({ table }) => table === 'tokens')) this.#replaceRetiredFiles();
    });
    this.#replaceRetiredFiles();
  }

  /** The one place where a request becomes a caller, for routes and WebSockets alike. */
  admit(request: IncomingMessage, access: Exclude<Access, 'anyone'>): Caller {
    const session = request.headers.authorization === undefined ? this.sessions.tokenOf(request) : undefined;
    const caller = session
      ? { ...this.#callerOf(session), session: session.session }
      : this.#identify(splitToken(bearerOf(request)).secret, access);
    requireAccess(caller, access);
    this.#options.onAdmit?.(request);
    return caller;
  }

  admitToken(token: string, access: Exclude<Access, 'anyone'>): Caller {
    const caller = this.#identify(splitToken(token).secret, access);
    requireAccess(caller, access);
    return caller;
  }

  /** Calls `end` when the caller's secret is revoked, expires or signs out. Returns how to stop waiting for that. */
  whenInvalid({ hash, session, expiresAt }: Caller, end: End): () => void {
    const { clock } = this.#options;
    const keys = session === undefined ? [hash] : [hash, session];
    for (const key of keys) this.#open.set(key, (this.#open.get(key) ?? new Set<End>()).add(end));
    let cancelTimer: CancelTimer | undefined;
    // A timer of more than 24 days fires early.
    const awaitExpiry = (at: number): void => {
      cancelTimer = clock.after(at - clock.now(), () =>
        clock.now() < at ? awaitExpiry(at) : end('the token has expired'),
      );
    };
    if (expiresAt !== null) awaitExpiry(expiresAt);
    return () => {
      cancelTimer?.();
      for (const key of keys) {
        const ends = this.#open.get(key);
        if (ends?.delete(end) && ends.size === 0) this.#open.delete(key);
      }
    };
  }

  signOut({ session }: Caller): void {
    if (session === undefined) return;
    this.sessions.end(session);
    this.#end(session, 'the session has ended');
  }

  list(): Token[] {
    return [this.files.admin.record, this.files.join.record, ...this.#engine.fleet.tokens.values()].map(tokenView);
  }

  /** The reply is the only place where the secret is ever shown. */
  issue(request: TokenRequest): Command<Token & { token: string }> {
    const secret = newSecret();
    const token = pinToken(secret, this.#options.caFingerprint);
    return (world) => {
      const outcome = createToken(request, hashOf(secret))(world);
      return { plan: outcome.plan, reply: (fleet) => ({ ...tokenView(outcome.reply(fleet)), token }) };
    };
  }

  /** A token file gets a new token in place of the old, so the operator is never locked out. */
  async revoke(name: string, commit: <T>(command: Command<T>) => Promise<T>): Promise<Token> {
    const file = Object.values(this.files).find(({ record }) => record.id === name);
    if (!file) return tokenView(await commit(revokeToken(name)));
    const { record } = file;
    file.replace();
    this.#end(record.hash, 'the token was revoked');
    return tokenView(record);
  }

  joinTokenOf(sliceId: string): string {
    return pinToken(this.#secretOfSlice(sliceId), this.#options.caFingerprint);
  }

  join({ hash, slice }: Caller, name: string, credential: string): Command<void> {
    if (slice !== undefined) return joinSlice(slice, name, hashOf(credential));
    return hash === this.files.join.record.hash
      ? joinHost(name, hashOf(credential))
      : joinWithToken(hash, name, hashOf(credential));
  }

  /** A file's token is stored once it is in doubt. If the file cannot be written, the next start tries again. */
  #replaceRetiredFiles(): void {
    for (const file of Object.values(this.files)) {
      const { hash } = file.record;
      if (!this.#engine.fleet.tokensByHash.has(hash)) continue;
      quietly(() => file.replace());
      this.#end(hash, 'the token was revoked');
    }
  }

  #identify(secret: string, access: Access): Caller {
    const hash = hashOf(secret);
    const { fleet } = this.#engine;
    const { admin, join } = this.files;
    const token = [...fleet.tokensByHash.get(hash), admin.record, join.record].find((each) => each.hash === hash);
    if (token) return this.#callerOf(token);
    const common = { hash, namespaces: [], users: [], expiresAt: null };
    const slice = fleet.slices.get(secret.split('_')[0] ?? '');
    const isOfSlice = (id: string): boolean =>
      [
        join.record,
        ...[...fleet.tokens.values()].filter(
          ({ fromFile, unconfirmed, role }) => fromFile && !unconfirmed && role === 'join',
        ),
      ].some((key) => hash === hashOf(this.#secretOfSlice(id, key)));
    if (slice && isLive(slice) && isOfSlice(slice.id))
      return { name: `slice ${slice.id}`, role: 'join', slice: slice.id, ...common };
    const [host] = fleet.hostsByCredential.get(hash);
    if (host) return { name: host.id, role: 'host', ...common };
    throw new MusterError(
      'unauthorized',
      access === 'host'
        ? 'no host has this credential; join first'
        : `the token is not one of this coordinator's${access === 'join' ? ' join tokens' : ''}, or was revoked`,
    );
  }

  /**
   * Each slice's join token admits its own workers while it lives. They are derived, not stored, so that a create can
   * be repeated after a crash and a slice that a restored database had forgotten can join again.
   */
  #secretOfSlice(sliceId: string, key = this.files.join.record): string {
    return `${sliceId}_${createHmac('sha256', key.hash).update(sliceId).digest('hex')}`;
  }

  #callerOf(token: TokenRecord): Caller {
    const { id: name, role, hash, namespaces, users, maxPriority, expiresAt } = token;
    if (token.unconfirmed) {
      const advice = `an admin can run "muster confirm token ${name}", with the admin.token that the data folder has now`;
      throw new MusterError(
        'unauthorized',
        `token ${name} is from before a restore, and may have been revoked; ${advice}`,
      );
    }
    if (expiresAt !== null && this.#options.clock.now() >= expiresAt) {
      throw new MusterError('unauthorized', `token ${name} expired at ${timeOf(expiresAt)}`);
    }
    return { name, role, hash, namespaces, users, maxPriority, expiresAt };
  }

  #end(hash: string, reason: string): void {
    for (const end of this.#open.get(hash) ?? []) end(reason);
  }
}

function bearerOf(request: IncomingMessage): string {
  const [, token] = /^Bearer +(\S+)$/i.exec(request.headers.authorization ?? '') ?? [];
  if (token === undefined)
    throw new MusterError('unauthorized', 'this needs a token: send "Authorization: Bearer TOKEN"');
  return token;
}

function tokenView(token: TokenRecord): Token {
  const { id, role, namespaces, users, maxPriority = 0, hosts, once, usedBy, createdAt, expiresAt } = token;
  return {
    name: id,
    role,
    namespaces: [...namespaces],
    users: [...users],
    maxPriority: role === 'operator' ? maxPriority : null,
    hosts: [...hosts],
    once,
    usedBy,
    createdAt: timeOf(createdAt),
    expiresAt: expiresAt === null ? null : timeOf(expiresAt),
  };
}
