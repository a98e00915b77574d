import { isDeepStrictEqual } from 'node:util';
import type { V1PersistentVolumeClaim } from '@kubernetes/client-node';
import { claimNamesOf, factType, type VolumeReach } from '@muster/fleet';
import type { Cache } from '../cache.ts';
import type { Context } from '../context.ts';
import type { Kind, KubeObject } from '../objects.ts';
import { planBounds } from './exclusion-facts.ts';

interface Volume extends KubeObject {
  spec?: { nodeAffinity?: { required?: { nodeSelectorTerms: VolumeReach['terms'] } } };
}

const CLAIMS: Kind<V1PersistentVolumeClaim> = { root: '/api/v1', plural: 'persistentvolumeclaims' };
const VOLUMES: Kind<Volume> = { root: '/api/v1', plural: 'persistentvolumes' };

const volumesSeen = factType('kubernetes volumes', ({ fleet }, ownerId: string, volumes: VolumeReach[]) =>
  planBounds(fleet, ownerId, { volumes }),
);

/** Tells the allocator from which nodes the volumes that a template claims can be mounted. */
export class Volumes {
  readonly #context: Context;
  /** The jobs and pools that claim any. */
  readonly #owners = new Set<string>();
  /** Nothing is watched until there is one. */
  #caches: { claims: Cache<V1PersistentVolumeClaim>; volumes: Cache<Volume> } | undefined;
  #isLookDue = false;

  constructor(context: Context) {
    this.#context = context;
  }

  ownerChanged(id: string): void {
    const { engine } = this.#context;
    const owner = engine.fleet.jobs.get(id) ?? engine.fleet.pools.get(id);
    const names = owner ? claimNamesOf(owner.spec.template) : [];
    if (!owner || names.length === 0) return void this.#owners.delete(id);
    this.#owners.add(id);
    const { claims, volumes } = (this.#caches ??= this.#watch());
    // If they cannot be read, any node is tried, and the scheduler refuses the wrong ones.
    if ([claims, volumes].some(({ synced, problem }) => !synced && !problem)) return;
    const found = names.map((claim): VolumeReach => {
      const name = claims.get({ namespace: owner.namespace, name: claim })?.spec?.volumeName;
      const terms = volumes.get({ name })?.spec?.nodeAffinity?.required?.nodeSelectorTerms;
      return { claim, ...(terms && { terms }) };
    });
    if (!isDeepStrictEqual(found, owner.volumes)) engine.report(`kubernetes volumes ${id}`, volumesSeen(id, found));
  }

  #watch(): { claims: Cache<V1PersistentVolumeClaim>; volumes: Cache<Volume> } {
    const options = { optional: true, onState: () => this.#lookSoon(), onChange: () => this.#lookSoon() };
    const caches = { claims: this.#context.watch(CLAIMS, options), volumes: this.#context.watch(VOLUMES, options) };
    for (const cache of Object.values(caches)) cache.start();
    return caches;
  }

  #lookSoon(): void {
    if (this.#isLookDue) return;
    this.#isLookDue = true;
    this.#context.clock.after(0, () => {
      this.#isLookDue = false;
      for (const id of this.#owners) this.ownerChanged(id);
    });
  }
}
