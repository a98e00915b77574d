import {
  planFromSource,
  planPriorityCap,
  planSourceDeleted,
  planSourceOrphaned,
  type SourcedManifest,
} from '@muster/api';
import { type Plan, type SourcedKind, type SourcedRecord, sourcedRecordNamed, type World } from '@muster/fleet';
import { API_VERSION, kinds, MusterError, parse } from '@muster/model';
import type * as z from 'zod';
import type { Context } from '../context.ts';
import { isTerminating } from '../objects.ts';
import { hasHistory, listsOf } from './claim-record.ts';
import type { ClaimFormat, CustomObject, Dialect, Named, Objection, Watched } from './dialect.ts';
import { orphansOf } from './orphans.ts';
import { podsOwnedBy, sourceOf, whyPodsAreMissing } from './ownership.ts';
import { createdAtOf, type FoundClaim, planClaimRecovery, planPoolRecovery } from './recovery.ts';

/** Kubernetes allows an object 256 KiB of annotations. */
const ANNOTATION_BYTES = 250_000;

function isUnreadable(record: SourcedRecord | undefined): boolean {
  return record !== undefined && 'unreadable' in record && record.unreadable;
}

function manifestOf(dialect: Dialect, object: CustomObject): SourcedManifest {
  const { kind } = dialect;
  const { name, namespace, labels } = object.metadata;
  const given = { apiVersion: API_VERSION, kind, metadata: { name, namespace, labels }, spec: dialect.specOf(object) };
  const manifest = parse(kinds[kind].manifest as z.ZodType<SourcedManifest>, given);
  if (manifest.kind !== 'Claim') return manifest;
  // A pod's name may be in three lists, and its address in a fourth.
  const most = Math.floor(ANNOTATION_BYTES / (3 * (manifest.spec.pool.length + 16) + 42));
  if (manifest.spec.replicas > most) {
    throw new MusterError(
      'invalid',
      `spec.replicas: one object's annotations can list at most ${most} pods of this pool`,
    );
  }
  // It expires by the object's deletion. The stored time may be one that was renewed while the coordinator was down.
  delete manifest.spec.expireTime;
  return manifest;
}

/** Makes the fleet follow custom resources. */
export class Importer {
  readonly #context: Context;
  readonly #watched: readonly Watched[];
  /** By UID, what was last applied. A claim in here that has no record has given its pods back. */
  readonly #applied = new Map<string, string>();

  constructor(context: Context, watched: readonly Watched[]) {
    this.#context = context;
    this.#watched = watched;
  }

  recordOf({ kind }: Dialect, { metadata }: CustomObject): SourcedRecord | undefined {
    const record = this.#named(kind, metadata);
    return record?.source?.uid === metadata.uid ? record : undefined;
  }

  forget({ metadata }: CustomObject): void {
    this.#applied.delete(metadata.uid);
  }

  /** Deletes the record of that name if its object has gone, or has been replaced by `object`. */
  async dropStale({ kind, apiVersion }: Dialect, named: Named, object: CustomObject | undefined): Promise<void> {
    const record = this.#named(kind, named);
    if (record?.source?.apiVersion === apiVersion && record.source.uid !== object?.metadata.uid)
      await this.#delete(kind, record);
  }

  async follow(dialect: Dialect, object: CustomObject): Promise<Objection | undefined> {
    try {
      await this.#capPriority(dialect, object);
      const objection = dialect.claim && (await this.#recoverClaim(dialect, dialect.claim, object));
      if (objection) return objection;
      if (!isTerminating(object)) return await this.#apply(dialect, object);
      await this.#delete(dialect.kind, this.recordOf(dialect, object), object);
      return undefined;
    } catch (error) {
      if (!(error instanceof MusterError) || error.code === 'unavailable') throw error;
      return { reason: error.code === 'conflict' ? 'Conflict' : 'Invalid', message: error.message };
    }
  }

  /** The cap changes only with a start. This comes before the spec is read, so that a refused edit does not escape it. */
  async #capPriority(dialect: Dialect, object: CustomObject): Promise<void> {
    const record = this.recordOf(dialect, object);
    if (record && 'priority' in record.spec && !this.#applied.has(object.metadata.uid))
      await this.#commit((world) => planPriorityCap(world, record));
  }

  async #apply(dialect: Dialect, object: CustomObject): Promise<Objection | undefined> {
    const { uid, labels } = object.metadata;
    const source = sourceOf(dialect, object);
    const wanted = JSON.stringify([dialect.specOf(object), labels, source]);
    const isKnown = this.recordOf(dialect, object) !== undefined;
    if (isKnown && this.#applied.get(uid) === wanted) return undefined;
    const manifest = manifestOf(dialect, object);
    if (!isKnown) {
      this.#requireFirstOfItsName(dialect, object);
      const missing = await whyPodsAreMissing(this.#context, object);
      if (missing) return { reason: 'Recovering', message: missing };
    }
    await this.#commit((world) =>
      dialect.kind === 'Pool' && !isKnown
        ? planPoolRecovery(world, { manifest, source }, podsOwnedBy(this.#context, object), this.#claimsOf(object))
        : planFromSource(world, manifest, source),
    );
    this.#applied.set(uid, wanted);
    return undefined;
  }

  async #recoverClaim(dialect: Dialect, format: ClaimFormat, object: CustomObject): Promise<Objection | undefined> {
    const { uid, namespace } = object.metadata;
    const record = this.#named('Claim', object.metadata);
    if (record ? isUnreadable(record) : !this.#applied.has(uid) && hasHistory(object, format)) {
      const pool = { namespace, name: format.poolOf(object) };
      const [poolObject] = this.#objectsNamed('Pool', pool);
      const isPoolAwaited = poolObject && !isTerminating(poolObject) && !this.#named('Pool', pool);
      const message = isPoolAwaited
        ? `waiting for pool ${pool.name} to be recovered`
        : await whyPodsAreMissing(this.#context, poolObject);
      if (message) return { reason: 'Recovering', message };
      const found = { object, format, source: sourceOf(dialect, object) };
      await this.#commit((world) => planClaimRecovery(world, found, podsOwnedBy(this.#context, poolObject)));
      this.#applied.set(uid, '');
    }
    const lists = isUnreadable(this.recordOf(dialect, object)) && listsOf(object, format);
    if (typeof lists !== 'string') return undefined;
    return {
      reason: 'Unreadable',
      message: `${lists}; its pool is frozen until it is mended or this object is deleted`,
    };
  }

  #claimsOf({ metadata: pool }: CustomObject): FoundClaim[] {
    return this.#watched.flatMap(({ dialect, cache }) => {
      const format = dialect.claim;
      if (!format) return [];
      return [...cache.values()]
        .filter(
          (each) =>
            each.metadata.namespace === pool.namespace && format.poolOf(each) === pool.name && hasHistory(each, format),
        )
        .map((object) => ({ object, format, source: sourceOf(dialect, object) }));
    });
  }

  /** Two API groups may each have an object of one name. With an empty database, the same one must win again. */
  #requireFirstOfItsName({ kind }: Dialect, object: CustomObject): void {
    const [first] = this.#objectsNamed(kind, object.metadata);
    if (!first || first.metadata.uid === object.metadata.uid) return;
    throw new MusterError('conflict', `an older ${first.kind} of ${first.apiVersion} has this name`);
  }

  /** Oldest first. */
  #objectsNamed(kind: SourcedKind, named: Named): CustomObject[] {
    return this.#watched
      .flatMap(({ dialect, cache }) => (dialect.kind === kind && cache.get(named)) || [])
      .sort((a, b) => createdAtOf(a) - createdAtOf(b));
  }

  async #delete(kind: SourcedKind, record: SourcedRecord | undefined, object?: CustomObject): Promise<void> {
    if (!record?.source || ('terminating' in record && record.terminating)) return;
    const { namespace, name, source } = record;
    const reference = { kind, namespace, name };
    const orphans = await orphansOf(this.#context, record, object);
    await this.#commit((world) =>
      orphans.size > 0
        ? planSourceOrphaned(world, reference, source.uid, orphans)
        : planSourceDeleted(world, reference, source.uid),
    );
  }

  #named(kind: SourcedKind, named: Named): SourcedRecord | undefined {
    return sourcedRecordNamed(this.#context.engine.fleet, kind, named);
  }

  #commit(plan: (world: World) => Plan): Promise<void> {
    return this.#context.engine.request((world) => ({ plan: plan(world), reply: () => undefined }));
  }
}
