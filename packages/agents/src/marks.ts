// Agents keep the last revision that they were told of, and show it in each hello.
import { createHmac } from 'node:crypto';
import { type Engine, markOf, markSeen } from '@muster/engine';
import { type Change, eventHappened, type TokenRecord, warn } from '@muster/fleet';
import { type Clock, type CoordinatorMessageOf, PROTOCOL_VERSION as v } from '@muster/model';

/** A revision that gave a host no order reaches it no more often than this. */
const IDLE_EVERY_MS = 5000;

export interface MarkOptions {
  clock: Clock;
  /** Signs marks, so that no agent can make one up. It is the same for every copy of a fleet's database. */
  markKey?: string | undefined;
  tokenFiles?: (() => readonly TokenRecord[]) | undefined;
}

interface Listener {
  readonly send: (message: CoordinatorMessageOf<'mark'>) => void;
  told?: { mark: string; at: number };
}

export class Marks {
  readonly #engine: Engine;
  readonly #options: MarkOptions;
  readonly #listeners = new Map<string, Listener>();
  #tokenFiles: { hashes: string; digest: string } | undefined;
  #latest: { revision: number; text: string | undefined } | undefined;

  constructor(engine: Engine, options: MarkOptions) {
    this.#engine = engine;
    this.#options = options;
    engine.onCommit(({ changes }) => {
      const digestBefore = this.#tokenFiles?.digest;
      // Hosts hear of a revocation before whoever asked for it does.
      if (this.#digestOfTokenFiles() !== digestBefore || changes.some(isAboutCredentials))
        for (const host of this.#listeners.keys()) this.tell(host);
    });
  }

  /** To be called before the rest of the hello is reported, so that work is held before anything is made of that. */
  check(host: string, text: string): void {
    const [revision, run = '', generation, digest] = text.split(' ');
    const key = `mark ${host}`;
    if (text !== this.#signed(text.slice(0, text.lastIndexOf(' ')))) {
      const message = 'it last spoke to another database, so any pods that it has are unknown here';
      return this.#engine.report(
        key,
        eventHappened(warn({ kind: 'Host', name: host }, 'FromAnotherDatabase', message)),
      );
    }
    const mark = { revision: Number(revision), run, generation: Number(generation) };
    const changedTokenFiles = digest === this.#digestOfTokenFiles() ? [] : (this.#options.tokenFiles?.() ?? []);
    this.#engine.report(key, markSeen({ host, mark, revision: this.#engine.revision, changedTokenFiles }));
  }

  /** Not before the hello is committed: a new mark replaces the one that may be the only evidence. */
  listen(host: string, send: Listener['send']): void {
    this.#listeners.set(host, { send });
    this.tell(host);
  }

  forget(host: string): void {
    this.#listeners.delete(host);
  }

  tell(host: string, { isIdle = false } = {}): void {
    const listener = this.#listeners.get(host);
    const now = this.#options.clock.now();
    if (!listener || (isIdle && listener.told && now - listener.told.at < IDLE_EVERY_MS)) return;
    const mark = this.#current();
    if (mark === undefined || mark === listener.told?.mark) return;
    listener.told = { mark, at: now };
    listener.send({ v, type: 'mark', mark, unconfirmed: this.#engine.fleet.hosts.get(host)?.unconfirmed });
  }

  #current(): string | undefined {
    const { fleet, revision } = this.#engine;
    if (this.#latest?.revision !== revision) {
      const mark = markOf(fleet, revision);
      const text = mark && this.#signed([revision, mark.run, mark.generation, this.#digestOfTokenFiles()].join(' '));
      this.#latest = { revision, text };
    }
    return this.#latest.text;
  }

  #digestOfTokenFiles(): string {
    const hashes = (this.#options.tokenFiles?.() ?? []).map(({ hash }) => hash).join();
    if (this.#tokenFiles?.hashes !== hashes) this.#tokenFiles = { hashes, digest: this.#signatureOf(hashes) };
    return this.#tokenFiles.digest;
  }

  #signed(text: string): string {
    return `${text} ${this.#signatureOf(text)}`;
  }

  #signatureOf(text: string): string {
    return createHmac('sha256', this.#options.markKey ?? '')
      .update(text)
      .digest('base64url')
      .slice(0, 22);
  }
}

function isAboutCredentials({ table, before, after }: Change): boolean {
  if (table === 'lineages') return true;
  return (table === 'tokens' || table === 'hosts') && before !== undefined && after === undefined;
}
