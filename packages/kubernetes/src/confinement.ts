// A coordinator that works only in some namespaces.
import type { ApiClient } from './api.ts';
import { Cache, type CacheOptions, type IndexKey } from './cache.ts';
import { ApiError, hasStatus } from './errors.ts';
import type { Address, Kind, KubeObject } from './objects.ts';

export interface Confinement {
  readonly namespaces: readonly string[];
  /** Whether it still gives Nodes their condition and taint. */
  readonly marksNodes: boolean;
}

/** Refuses a write outside as a role would, since the coordinator's own may allow more. */
export function confined(api: ApiClient, { namespaces, marksNodes }: Confinement): ApiClient {
  const mayWrite = (path: string): boolean => {
    const [, namespace] = /\/namespaces\/([^/]+)\//.exec(path) ?? [];
    return namespace === undefined ? marksNodes && path.startsWith('/api/v1/nodes/') : namespaces.includes(namespace);
  };
  return {
    server: api.server,
    call: (method, path, call) =>
      method === 'GET' || mayWrite(path)
        ? api.call(method, path, call)
        : Promise.reject(new ApiError(403, `Muster writes only in ${namespaces.join(', ')}`, 'Forbidden')),
    open: (...call) => api.open(...call),
    connect: api.connect?.bind(api),
    close: () => api.close(),
  };
}

/** The kinds of the chart's `muster.clusterRules`. */
const READ_EVERYWHERE = ['pods', 'nodes', 'podgroups', 'queues', 'persistentvolumes'];

/** A cache of all that the coordinator may read of a kind. */
export function cacheWithin<T extends KubeObject>(
  confinement: Confinement | undefined,
  ...[api, kind, options]: ConstructorParameters<typeof Cache<T>>
): Cache<T> {
  const isWhole = !confinement || READ_EVERYWHERE.includes(kind.plural) || kind.root.includes('/namespaces/');
  return isWhole ? new Cache(api, kind, options) : new SplitCache(api, kind, options, confinement.namespaces);
}

/** The objects of several namespaces, each of which has a watch of its own. */
class SplitCache<T extends KubeObject> extends Cache<T> {
  readonly #parts: Map<string, Cache<T>>;

  constructor(
    api: Pick<ApiClient, 'call' | 'open'>,
    kind: Kind<T>,
    options: CacheOptions<T>,
    namespaces: readonly string[],
  ) {
    super(api, kind, options);
    const onState = (): void => {
      this.#sumUp();
      options.onState();
    };
    const partFor = (namespace: string): Cache<T> =>
      new Cache(api, { ...kind, root: `${kind.root}/namespaces/${namespace}` }, { ...options, onState });
    this.#parts = new Map(namespaces.map((namespace) => [namespace, partFor(namespace)]));
  }

  override get isEmpty(): boolean {
    return [...this.#parts.values()].every(({ isEmpty }) => isEmpty);
  }

  override knows(namespace: string): boolean {
    return this.#parts.get(namespace)?.synced ?? false;
  }

  override get(address: Address): T | undefined {
    return this.#parts.get(address.namespace ?? '')?.get(address);
  }

  override *values(): Iterable<T> {
    for (const part of this.#parts.values()) yield* part.values();
  }

  override where(indexKey: IndexKey<T>, key: string): T[] {
    return [...this.#parts.values()].flatMap((part) => part.where(indexKey, key));
  }

  override start(): void {
    for (const part of this.#parts.values()) part.start();
  }

  override stop(): void {
    for (const part of this.#parts.values()) part.stop();
  }

  override remember(object: T): T {
    return this.#parts.get(object.metadata?.namespace ?? '')?.remember(object) ?? object;
  }

  /** A namespace that is deleted takes its Role along, and that must not stop the work of the others. */
  #sumUp(): void {
    const all = [...this.#parts.values()];
    const allowed = all.filter(({ problem }) => !hasStatus(problem, 403));
    const parts = allowed.length > 0 ? allowed : all;
    this.synced = parts.every(({ synced }) => synced) || this.synced;
    this.served = parts.some(({ served }) => served);
    this.problem = parts.find(({ problem }) => problem)?.problem ?? null;
  }
}
