import type { V1ListMeta, V1Status } from '@kubernetes/client-node';
import { backOffMs, type Clock, groupBy, type Logger, messageOf } from '@muster/model';
import type { ApiClient, Method } from './api.ts';
import { ApiError, hasStatus, ignoring } from './errors.ts';
import { linesOf } from './lines.ts';
import { type Address, keyOf, type Kind, type KubeObject, pathOf } from './objects.ts';

const PAGE_SIZE = '500';
const LIST_WITHIN_MS = 60_000;
/** The server ends a watch after this long, so a longer silence means a dead connection. */
const WATCH_SECONDS = 60;
const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 2000;
const LOOK_FOR_KIND_MS = 5000;

export interface CacheOptions<T> {
  clock: Clock;
  log: Logger;
  labelSelector?: string;
  /** A custom resource whose definition may be missing, in which case there are none. */
  optional?: boolean;
  /** May edit an object before anything sees it. */
  vet?(object: T): void;
  /** `object` is the last state of one that is `gone`. */
  onChange(object: T, gone: boolean): void;
  /** `synced`, `served` or `problem` has changed. */
  onState(): void;
}

export type IndexKey<T> = (object: T) => string | undefined;

type WatchEvent<T> =
  { type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK'; object: T } | { type: 'ERROR'; object: V1Status };

/**
 * Every object of one kind, by list and then watch. What is written through it shows at once, however far the watch
 * lags, and no object ever goes back to an older state.
 */
export class Cache<T extends KubeObject> {
  /** Whether it has been listed. Until then, an absence means nothing. */
  synced = false;
  /** Whether the server has this kind. */
  served = false;
  /** Why it cannot be listed or watched. */
  problem: ApiError | null = null;
  readonly #api: Pick<ApiClient, 'call' | 'open'>;
  readonly #kind: Kind<T>;
  readonly #options: CacheOptions<T>;
  readonly #objects = new Map<string, T>();
  readonly #indexes = new Map<IndexKey<T>, Map<string, Set<T>>>();
  #stopped = false;
  /** How far the watch has come. It outlasts an expired watch, or a slow answer could bring a deleted object back. */
  #version: string | undefined;
  #isListDue = true;
  #writtenSinceList: Set<string> | undefined;

  constructor(api: Pick<ApiClient, 'call' | 'open'>, kind: Kind<T>, options: CacheOptions<T>) {
    this.#api = api;
    this.#kind = kind;
    this.#options = options;
  }

  get isEmpty(): boolean {
    return this.#objects.size === 0;
  }

  /** Whether an absence from that namespace means something. */
  knows(_namespace: string): boolean {
    return this.synced;
  }

  get(address: Address): T | undefined {
    return this.#objects.get(keyOf(address));
  }

  values(): Iterable<T> {
    return this.#objects.values();
  }

  /** Those with that key. The first call builds an index for `indexKey`, so pass a named function, never a new one. */
  where(indexKey: IndexKey<T>, key: string): T[] {
    let index = this.#indexes.get(indexKey);
    if (!index) {
      index = new Map([...groupBy(this.values(), indexKey)].flatMap(([at, all]) => (at ? [[at, new Set(all)]] : [])));
      this.#indexes.set(indexKey, index);
    }
    return [...(index.get(key) ?? [])];
  }

  start(): void {
    void this.#run();
  }

  stop(): void {
    this.#stopped = true;
  }

  /** Reads from the server. Undefined when there is no such object. */
  fetch(address: Address): Promise<T | undefined> {
    return this.send('GET', address, undefined, 404);
  }

  /** A request that is answered with the object. Undefined when it is refused with one of the `ignored` statuses. */
  async send(method: Method, address: Address, body?: object, ...ignored: number[]): Promise<T | undefined> {
    const object = await this.#api.call<T>(method, pathOf(this.#kind, address), { body }).catch(ignoring(...ignored));
    return object && this.remember(object);
  }

  /** An object of that name may be there from a write whose answer was lost; then it is the one returned. */
  async create(object: T): Promise<T> {
    const path = pathOf(this.#kind, { namespace: object.metadata?.namespace });
    try {
      return this.remember(await this.#api.call<T>('POST', path, { body: object }));
    } catch (error) {
      const found =
        hasStatus(error, 409) && error.reason === 'AlreadyExists' && (await this.fetch({ ...object.metadata }));
      if (found) return found;
      throw error;
    }
  }

  /** Takes in the server's answer to a read or a write, unless the watch has already passed it. */
  remember(object: T): T {
    if (versionOf(object) > BigInt(this.#version ?? 0)) {
      this.#writtenSinceList?.add(keyOf(object.metadata));
      this.#apply(object, false);
    }
    return object;
  }

  async #run(): Promise<void> {
    for (let failures = 0; !this.#stopped;) {
      let pauseMs = FIRST_PAUSE_MS;
      try {
        if (this.#isListDue) await this.#list();
        await this.#watch(() => (failures = 0));
      } catch (error) {
        if (this.#stopped) return;
        pauseMs = backOffMs(failures++, FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
        // 410: the server has forgotten that far back. 504: it has not come that far, as after a restore.
        if (hasStatus(error, 404, 410, 504)) this.#isListDue = true;
        if (hasStatus(error, 404, 504)) this.#version = undefined;
        if (hasStatus(error, 404) && this.#options.optional) {
          for (const object of this.#objects.values()) this.#apply(object, true);
          this.#setState(false, null);
          pauseMs = LOOK_FOR_KIND_MS;
        } else if (!hasStatus(error, 410)) {
          this.#fail(error instanceof ApiError ? error : new ApiError(0, `the watch broke: ${messageOf(error)}`));
        }
      }
      if (this.#stopped) return;
      await new Promise<void>((resume) => this.#options.clock.after(pauseMs, resume));
    }
  }

  async #list(): Promise<void> {
    const written = (this.#writtenSinceList = new Set());
    const listed = new Map<string, T>();
    let metadata: V1ListMeta & { continue?: string } = {};
    do {
      const query = { labelSelector: this.#options.labelSelector, limit: PAGE_SIZE, continue: metadata.continue };
      const page: { items: T[]; metadata: typeof metadata } = await this.#api.call('GET', pathOf(this.#kind), {
        query,
        timeoutMs: LIST_WITHIN_MS,
      });
      for (const object of page.items) listed.set(keyOf(object.metadata), object);
      ({ metadata } = page);
    } while (metadata.continue);

    this.#version = metadata.resourceVersion;
    this.#isListDue = false;
    this.#writtenSinceList = undefined;
    for (const [key, known] of this.#objects) {
      if (written.has(key) && versionOf(known) > BigInt(this.#version ?? 0)) continue;
      const object = listed.get(key);
      // After a restore of etcd, the truth is older than what is known.
      if (!object || object.metadata?.uid !== known.metadata?.uid) this.#apply(known, true);
      else if (versionOf(object) < versionOf(known)) this.#replace(key, known, undefined);
    }
    for (const object of listed.values()) this.#apply(object, false);
    this.#setState(true, this.problem);
  }

  async #watch(onProgress: () => void): Promise<void> {
    const query = {
      watch: 'true',
      allowWatchBookmarks: 'true',
      labelSelector: this.#options.labelSelector,
      resourceVersion: this.#version,
      timeoutSeconds: String(WATCH_SECONDS),
    };
    const stream = await this.#api.open('GET', pathOf(this.#kind), { query, timeoutMs: (WATCH_SECONDS + 10) * 1000 });
    this.#setState(true, null);
    for await (const lines of linesOf(stream)) {
      for (const line of lines) {
        const { type, object } = JSON.parse(line.toString()) as WatchEvent<T>;
        if (type === 'ERROR') throw new ApiError(object.code ?? 0, object.message ?? 'the watch failed');
        this.#version = object.metadata?.resourceVersion;
        if (type !== 'BOOKMARK') this.#apply(object, type === 'DELETED');
      }
      onProgress();
    }
  }

  #apply(object: T, gone: boolean): void {
    const key = keyOf(object.metadata);
    const known = this.#objects.get(key);
    const isStale = known && (gone ? versionOf(object) < versionOf(known) : versionOf(object) <= versionOf(known));
    if (isStale) return;
    // Often half of an object, and never read.
    delete object.metadata?.managedFields;
    this.#options.vet?.(object);
    this.#replace(key, known, gone ? undefined : object);
    if (known && known.metadata?.uid !== object.metadata?.uid) this.#options.onChange(known, true);
    this.#options.onChange(object, gone);
  }

  #replace(key: string, before: T | undefined, after: T | undefined): void {
    if (after) this.#objects.set(key, after);
    else this.#objects.delete(key);
    for (const [indexKey, groups] of this.#indexes) {
      const [from, to] = [before && indexKey(before), after && indexKey(after)];
      if (before && from && groups.get(from)?.delete(before) && groups.get(from)?.size === 0) groups.delete(from);
      if (after && to) groups.set(to, (groups.get(to) ?? new Set<T>()).add(after));
    }
  }

  #fail(problem: ApiError): void {
    if (problem.message === this.problem?.message) return;
    this.#options.log.warn({ kind: this.#kind.plural }, problem.message);
    this.problem = problem;
    this.#options.onState();
  }

  #setState(served: boolean, problem: ApiError | null): void {
    if (this.synced && served === this.served && problem === this.problem) return;
    Object.assign(this, { synced: true, served, problem });
    this.#options.onState();
  }
}

/** Within one kind, a later state has a larger version. */
function versionOf({ metadata }: KubeObject): bigint {
  return BigInt(metadata?.resourceVersion ?? 0);
}
