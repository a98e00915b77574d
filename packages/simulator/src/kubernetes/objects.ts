import {
  type V1ConfigMap,
  type V1Node,
  type V1ObjectMeta,
  type V1Pod,
  type V1ResourceQuota,
  type V1Service,
} from '@kubernetes/client-node';
import { ApiError } from '@muster/kubernetes';

/** The client declares its types as classes, though the objects are plain JSON that may be spread. */
type Plain<T> = T extends Date ? T : { [K in keyof T]: Plain<T[K]> };
export type Pod = Plain<V1Pod>;
export type KubeNode = Plain<V1Node>;

export interface KubeObject {
  metadata?: Plain<V1ObjectMeta>;
}

export interface Kinds {
  pods: Pod;
  nodes: KubeNode;
  configmaps: Plain<V1ConfigMap>;
  services: Plain<V1Service>;
  resourcequotas: Plain<V1ResourceQuota>;
  podgroups: KubeObject & {
    spec?: {
      minMember: number;
      queue?: string;
      minResources?: Record<string, string>;
      minTaskMember?: Record<string, number>;
    };
    status?: { phase: string; conditions?: { type: string; status: string; reason: string; message: string }[] };
  };
  queues: KubeObject & { spec?: { weight?: number; capability?: Record<string, string> }; status?: { state: string } };
  vcjobs: KubeObject & { spec?: { maxRetry: number }; status?: { state: { phase: string }; retryCount: number } };
  events: KubeObject;
}
export type Plural = keyof Kinds;

export interface ObjectEvent {
  readonly plural: Plural;
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED';
  readonly version: number;
  readonly object: KubeObject;
}

export function keyOf({ namespace = '', name = '' }: V1ObjectMeta = {}): string {
  return `${namespace}/${name}`;
}

export function hasFinalPhase({ status }: Pod): boolean {
  return status?.phase === 'Succeeded' || status?.phase === 'Failed';
}

export function isServing({ metadata, status }: Pod): boolean {
  return !metadata?.deletionTimestamp && status?.phase !== 'Failed';
}

export function conditionOf(node: KubeNode | undefined, type: string): string | undefined {
  return node?.status?.conditions?.find((condition) => condition.type === type)?.status;
}

/** What the API server stores, with the history that watches are served from. No object changes in place. */
export class Objects {
  /** Of the latest write, whatever its kind. */
  version = 1;
  /** A watch cannot start before this version. */
  compactedAt = 0;
  readonly history: ObjectEvent[] = [];
  readonly #tables = new Map<Plural, Map<string, KubeObject>>();
  readonly #listeners = new Set<(event: ObjectEvent) => void>();

  /** Returns how to stop listening. */
  listen(listener: (event: ObjectEvent) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  get<P extends Plural>(plural: P, address: V1ObjectMeta | undefined): Kinds[P] | undefined {
    return this.#table(plural).get(keyOf(address));
  }

  list<P extends Plural>(plural: P): Kinds[P][] {
    return [...this.#table(plural).values()];
  }

  create<P extends Plural>(plural: P, object: Kinds[P]): KubeObject {
    if (this.get(plural, object.metadata))
      throw new ApiError(409, `${plural} "${object.metadata?.name}" already exists`, 'AlreadyExists');
    const uid = `00000000-0000-4000-8000-${String(this.version).padStart(12, '0')}`;
    return this.#write(plural, 'ADDED', { ...object, metadata: { ...object.metadata, uid } });
  }

  update<P extends Plural>(plural: P, object: Kinds[P]): KubeObject {
    return this.#write(plural, 'MODIFIED', object);
  }

  remove(plural: Plural, object: KubeObject): KubeObject {
    return this.#write(plural, 'DELETED', object);
  }

  /** A pod that a kubelet may be running is only marked, and its grace can only be shortened. With 0 it goes at once. */
  deletePod(pod: Pod, wantedSeconds = pod.spec?.terminationGracePeriodSeconds ?? 30): KubeObject {
    const deletionGracePeriodSeconds = pod.spec?.nodeName && !hasFinalPhase(pod) ? wantedSeconds : 0;
    if (deletionGracePeriodSeconds >= (pod.metadata?.deletionGracePeriodSeconds ?? Infinity)) return pod;
    const metadata = { ...pod.metadata, deletionTimestamp: new Date(0), deletionGracePeriodSeconds };
    const marked = this.update('pods', { ...pod, metadata });
    return deletionGracePeriodSeconds === 0 ? this.remove('pods', marked) : marked;
  }

  compact(): void {
    this.compactedAt = this.version;
    this.history.length = 0;
  }

  #table<P extends Plural>(plural: P): Map<string, Kinds[P]> {
    if (!this.#tables.has(plural)) this.#tables.set(plural, new Map());
    return this.#tables.get(plural) as Map<string, Kinds[P]>;
  }

  #write(plural: Plural, type: ObjectEvent['type'], given: KubeObject): KubeObject {
    const version = ++this.version;
    const object = { ...given, metadata: { ...given.metadata, resourceVersion: String(version) } };
    if (type === 'DELETED') this.#table(plural).delete(keyOf(object.metadata));
    else this.#table(plural).set(keyOf(object.metadata), object);
    const event = { plural, type, version, object };
    this.history.push(event);
    for (const listener of this.#listeners) listener(event);
    return object;
  }
}
