import type { V1ConfigMap, V1Node, V1Pod, V1Service } from '@kubernetes/client-node';
import type { Engine } from '@muster/engine';
import type { Clock, Logger } from '@muster/model';
import type { ApiClient } from './api.ts';
import type { Cache } from './cache.ts';
import type { PodGroup } from './kinds.ts';

/** What the parts of the runtime share. */
export interface Context {
  readonly engine: Engine;
  readonly api: ApiClient;
  readonly clock: Clock;
  readonly log: Logger;
  readonly volcanoPicksChips: boolean;
  /** Everyone's. */
  readonly pods: Cache<V1Pod>;
  readonly nodes: Cache<V1Node>;
  readonly podGroups: Cache<PodGroup>;
  /** Only Muster's. */
  readonly configMaps: Cache<V1ConfigMap>;
  readonly services: Cache<V1Service>;
  /** Whether every cache has been listed, so that an absence means something. */
  readonly isSynced: () => boolean;
  /** Whether it is synced and the engine's gate is open. */
  readonly mayAct: () => boolean;
}
