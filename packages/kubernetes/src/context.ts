import type { V1ConfigMap, V1Node, V1Pod, V1Service } from '@kubernetes/client-node';
import type { Briefs, KubeletListings, ProcessRuntime } from '@muster/agents';
import type { Engine } from '@muster/engine';
import type { Clock, Logger } from '@muster/model';
import type { ApiClient } from './api.ts';
import type { VolcanoPresence } from './binding/volcano-presence.ts';
import type { Cache, CacheOptions } from './cache.ts';
import type { Confinement } from './confinement.ts';
import type { Kind, KubeObject, PodGroup, Queue } from './objects.ts';

export interface Surroundings {
  readonly engine: Engine;
  readonly clock: Clock;
  readonly log: Logger;
  /** Only a pod's host knows what became of one that the API server no longer has. */
  readonly agents: Pick<ProcessRuntime, 'findKubernetesPod' | 'traceKubernetesPod' | 'watchIdOf'>;
  /** What the agents say of their nodes' pods. */
  readonly listings?: KubeletListings;
  /** Without it the agents follow no pod. */
  readonly briefs?: Briefs;
  /** Takes the place of HTTPS. It must refuse writes while `mayWrite` is false. */
  readonly connect?: (mayWrite: () => boolean) => ApiClient;
}

/** What the parts of the runtime share. The timers of its clock are cancelled when the runtime stops. */
export interface Context extends Surroundings {
  readonly api: ApiClient;
  readonly confinement?: Confinement | undefined;
  readonly volcanoPicksChips: boolean;
  /** Everyone's. */
  readonly pods: Cache<V1Pod>;
  readonly nodes: Cache<V1Node>;
  readonly podGroups: Cache<PodGroup>;
  /** `isSynced` does not wait for it. */
  readonly queues: Cache<Queue>;
  readonly volcano: VolcanoPresence;
  /** Only Muster's. */
  readonly configMaps: Cache<V1ConfigMap>;
  readonly services: Cache<V1Service>;
  /** One more cache, which starts and stops with the runtime. `isSynced` does not wait for it. */
  readonly watch: <T extends KubeObject>(kind: Kind<T>, options: Omit<CacheOptions<T>, 'clock' | 'log'>) => Cache<T>;
  /** Whether every cache has been listed, so that an absence means something. */
  readonly isSynced: () => boolean;
  /** Whether it is synced and the engine's gate is open. */
  readonly mayAct: () => boolean;
}
