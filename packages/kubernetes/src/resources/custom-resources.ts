import type { V1Pod } from '@kubernetes/client-node';
import { getResource, touchedResources } from '@muster/api';
import type { Commit } from '@muster/engine';
import { type ClaimRecord, datesOf, grantOf, SOURCED_TABLES, sourcedRecordNamed, sourceOfJob } from '@muster/fleet';
import { type CancelTimer, MINUTE_MS } from '@muster/model';
import type { Context } from '../context.ts';
import { EventPoster } from '../events.ts';
import { podEvicted } from '../facts.ts';
import { isTerminating, labelOf, podIdOf } from '../objects.ts';
import { WorkQueue } from '../work-queue.ts';
import { ClaimMirror } from './claim-mirror.ts';
import {
  type ClaimFormat,
  type CustomObject,
  type Dialect,
  kindOf,
  type Named,
  type Objection,
  type Observed,
  type Watched,
} from './dialect.ts';
import { Importer } from './importer.ts';
import { MUSTER_DIALECTS } from './muster-dialects.ts';
import { ObjectWriter } from './object-writer.ts';
import { EVICT, OPENSANDBOX_DIALECTS } from './opensandbox.ts';
import { adoptOrphans } from './orphans.ts';
import { podsOwnedBy, sourceOf } from './ownership.ts';

const OBJECTS_AT_ONCE = 32;
/** A pool's counts change with every claim, and a job's with every pod. Such news shares one write. */
const GATHER_STATUS_MS = 200;
const WAIT_MS = 100;
const RETRY_CONFLICT_MS = 2000;
/** The date may be set while a timer runs. */
const LONGEST_TIMER_MS = MINUTE_MS;

function keyFor(index: number, { namespace, name }: Named): string {
  return `${index}/${namespace}/${name}`;
}

/** Keeps custom resources and their records in step: the object gives the spec, and gets the status. */
export class CustomResources {
  readonly #context: Context;
  readonly #watched: readonly Watched[];
  readonly #importer: Importer;
  readonly #mirror: ClaimMirror;
  readonly #writer: ObjectWriter;
  readonly #events: EventPoster;
  readonly #queue: WorkQueue;
  readonly #timers = new Map<string, { at: number; cancel: CancelTimer }>();
  /** By UID, the objection that was last announced. */
  readonly #announced = new Map<string, string>();

  constructor(context: Context, opensandbox: boolean) {
    this.#context = context;
    // The runtime does not wait for these caches, so a role without these kinds still runs the API's jobs.
    this.#watched = [...MUSTER_DIALECTS, ...(opensandbox ? OPENSANDBOX_DIALECTS : [])].map((dialect, index) => ({
      dialect,
      cache: context.watch(kindOf(dialect), {
        optional: true,
        onChange: (object, gone) => this.#objectChanged(index, dialect, object, gone),
        onState: () => this.lookAtEverything(),
      }),
    }));
    this.#importer = new Importer(context, this.#watched);
    this.#mirror = new ClaimMirror(context);
    this.#writer = new ObjectWriter(context);
    this.#events = new EventPoster(context);
    const mayAct = (): boolean => context.mayAct() && this.#watched.every(({ cache }) => cache.synced);
    this.#queue = new WorkQueue({ ...context, mayAct }, OBJECTS_AT_ONCE, (key) => this.#converge(key));
  }

  lookAtEverything(): void {
    const { fleet } = this.#context.engine;
    this.#watched.forEach(({ dialect, cache }, index) => {
      for (const { metadata } of cache.values()) this.#queue.add(keyFor(index, metadata));
      for (const record of fleet[SOURCED_TABLES[dialect.kind]].values()) {
        if (record.source?.apiVersion === dialect.apiVersion) this.#queue.add(keyFor(index, record));
      }
    });
    this.#events.lookAtEverything();
  }

  podChanged(object: V1Pod): void {
    const { fleet } = this.#context.engine;
    const pod = fleet.pods.get(podIdOf(object) ?? '');
    const claim = fleet.claims.get(grantOf(pod)?.claimId ?? '');
    if (claim?.source) this.#look('Claim', claim);
    const { namespace = '', ownerReferences = [] } = object.metadata ?? {};
    for (const { kind, name } of ownerReferences) if (kind === 'BatchSandbox') this.#look('Claim', { namespace, name });
    if (!pod || labelOf(object, EVICT) === undefined) return;
    const evicted = `to be replaced once idle: it has the label ${EVICT}`;
    this.#context.engine.report(`kubernetes eviction ${pod.id}`, podEvicted(pod.id, evicted));
  }

  #objectChanged(index: number, dialect: Dialect, object: CustomObject, gone: boolean): void {
    if (dialect.claim) this.#mirror.objectChanged(object, dialect.claim, gone);
    if (gone) {
      this.#importer.forget(object);
      this.#writer.forget(object);
      this.#announced.delete(object.metadata.uid);
    }
    this.#queue.add(keyFor(index, object.metadata));
  }

  committed({ changes, events }: Commit): void {
    const { engine } = this.#context;
    const { fleet } = engine;
    if (!engine.acting || this.#watched.every(({ cache }) => cache.isEmpty)) return;
    for (const { reference } of touchedResources(fleet, changes)) {
      this.#look(reference.kind, { namespace: reference.namespace ?? '', name: reference.name });
    }
    for (const event of events) {
      const record = sourcedRecordNamed(fleet, event.kind, event);
      const source = record && (record.source ?? sourceOfJob(fleet, fleet.jobs.get(record.id)));
      if (!source) continue;
      const message = source.name === record.name ? event.message : `${record.name}: ${event.message}`;
      this.#events.post(record.namespace, source, { ...event, message });
    }
  }

  #look(kind: string, named: Named): void {
    this.#watched.forEach(({ dialect, cache }, index) => {
      if (dialect.kind !== kind || !cache.get(named)) return;
      if (kind === 'Claim') this.#queue.add(keyFor(index, named));
      else this.#lookAgain(keyFor(index, named), GATHER_STATUS_MS);
    });
  }

  /** The earliest request wins. Unlike the queue's own delay, this holds back no look that is asked for meanwhile. */
  #lookAgain(key: string, delayMs: number): void {
    const { clock } = this.#context;
    const at = clock.now() + delayMs;
    const earlier = this.#timers.get(key);
    if (earlier && earlier.at <= at) return;
    earlier?.cancel();
    const cancel = clock.after(Math.min(delayMs, LONGEST_TIMER_MS), () => {
      this.#timers.delete(key);
      this.#queue.add(key);
    });
    this.#timers.set(key, { at, cancel });
  }

  async #converge(key: string): Promise<void> {
    const { engine } = this.#context;
    const [index, namespace = '', name = ''] = key.split('/');
    const watched = this.#watched[Number(index)];
    if (!watched || !this.#watched.every(({ cache }) => cache.knows(namespace))) return;
    const { dialect, cache } = watched;
    const object = cache.get({ namespace, name });
    await this.#importer.dropStale(dialect, { namespace, name }, object);
    if (!object) {
      this.#timers.get(key)?.cancel();
      return void this.#timers.delete(key);
    }
    // A finished job is not run again because the database has lost it.
    const hasEnded = dialect.kind === 'Job' && ['Succeeded', 'Failed'].includes(object.status?.phase as string);
    if (hasEnded && !this.#importer.recordOf(dialect, object)) return;
    if (dialect.claim && !isTerminating(object)) {
      const leftMs = Date.parse(object.spec?.expireTime as string) - datesOf(engine.moment).earliest;
      if (leftMs <= 0) return this.#writer.delete(watched, object);
      if (leftMs > 0) this.#lookAgain(key, leftMs);
    }

    if (dialect.claim) this.#retireUsedPods(dialect.claim, object);
    const objection = await this.#importer.follow(dialect, object);
    this.#announce(dialect, object, objection);
    if (objection?.reason === 'Recovering') this.#lookAgain(key, WAIT_MS);
    if (objection?.reason === 'Conflict') this.#lookAgain(key, RETRY_CONFLICT_MS);
    const followed = !objection && !dialect.claim && this.#importer.recordOf(dialect, object);
    if (followed) await adoptOrphans(this.#context, watched, object, followed);
    const record = this.#importer.recordOf(dialect, object);
    // What a backup says may be older than what the object does.
    if (record && dialect.claim && engine.fleet.restoreHolds.get(record.id))
      return this.#lookAgain(key, RETRY_CONFLICT_MS);
    // Read along with the record, so that the status names no pod that the annotations do not.
    const view = record && (getResource(engine.fleet, { kind: dialect.kind, namespace, name }) as Observed['view']);

    let shown: CustomObject | undefined = object;
    if (dialect.claim && objection?.reason !== 'Recovering' && objection?.reason !== 'Unreadable') {
      const { patch, isWhole } = this.#mirror.plan(object, dialect.claim, record as ClaimRecord | undefined);
      if (patch) shown = await this.#writer.patchMetadata(watched, object, patch);
      if (!isWhole) return this.#lookAgain(key, WAIT_MS);
    }
    if (!shown || (isTerminating(shown) && !view)) return;
    // A sandbox of the earlier controller's that has no pool owns its pods.
    const pods = dialect.claim && this.#mirror.podsOf(shown, dialect.claim)?.concat(podsOwnedBy(this.#context, shown));
    await this.#writer.setStatus(watched, shown, dialect.statusOf({ object: shown, view, objection, pods }));
  }

  /** Whatever the pool's way of recycling, one user's task must not run on for the next. */
  #retireUsedPods(format: ClaimFormat, object: CustomObject): void {
    if (!object.metadata.finalizers?.includes(format.taskFinalizer ?? '')) return;
    const why = 'to be replaced once idle: it runs a task of another controller';
    for (const id of (this.#mirror.podsOf(object, format) ?? []).flatMap((pod) => podIdOf(pod) ?? []))
      this.#context.engine.report(`kubernetes eviction ${id}`, podEvicted(id, why));
  }

  #announce(dialect: Dialect, object: CustomObject, objection: Objection | undefined): void {
    const { uid, namespace, generation } = object.metadata;
    if (!objection) return void this.#announced.delete(uid);
    const { reason, message } = objection;
    // Its pool says what it waits for.
    if (this.#announced.get(uid) === message || (dialect.claim && reason === 'Recovering')) return;
    this.#announced.set(uid, message);
    const happening = { type: reason, warning: true, message, at: this.#context.clock.now() };
    this.#events.post(namespace, sourceOf(dialect, object), happening, generation);
  }
}
