import { isDeepStrictEqual } from 'node:util';
import type { V1Pod } from '@kubernetes/client-node';
import type { Change } from '@muster/fleet';
import type { Context } from '../context.ts';
import { podIdOf } from '../objects.ts';
import { WorkQueue } from '../work-queue.ts';
import { isKeptByKueue, releaseFromKueue } from './kueue.ts';
import { UnboundPods } from './unbound-pods.ts';
import { Volumes } from './volumes.ts';

const RELEASES_AT_ONCE = 8;

/** Muster chooses a pod's node, and the cluster's scheduler may say no. This learns from it where pods can go. */
export class Binding {
  readonly #context: Context;
  readonly #unbound: UnboundPods;
  readonly #volumes: Volumes;
  readonly #releases: WorkQueue;

  constructor(context: Context) {
    this.#context = context;
    this.#unbound = new UnboundPods(context);
    this.#volumes = new Volumes(context);
    this.#releases = new WorkQueue(context, RELEASES_AT_ONCE, (id) => releaseFromKueue(context, id));
  }

  podChanged(object: V1Pod, gone: boolean): void {
    const id = podIdOf(object);
    if (id === undefined) return;
    this.#unbound.podChanged(object, gone);
    if (!gone && isKeptByKueue(object)) this.#releases.add(id);
  }

  committed(change: Change): void {
    if (change.table !== 'jobs' && change.table !== 'pools') return;
    this.#volumes.ownerChanged(change.id);
    const [before, after] = [change.before?.spec.template, change.after?.spec.template];
    this.#unbound.ownerChanged(change.id, before !== undefined && !isDeepStrictEqual(before, after));
  }

  lookAtEverything(): void {
    const { engine, pods } = this.#context;
    for (const object of pods.values()) this.podChanged(object, false);
    for (const { id } of [...engine.fleet.jobs.values(), ...engine.fleet.pools.values()]) {
      this.#volumes.ownerChanged(id);
      this.#unbound.ownerChanged(id, false);
    }
  }
}
