import { isDeepStrictEqual } from 'node:util';
import { timeOf } from '@muster/fleet';
import type { Method } from '../api.ts';
import type { Context } from '../context.ts';
import { hasStatus } from '../errors.ts';
import { pathOf } from '../objects.ts';
import { type CustomObject, kindOf, type Status, type Watched } from './dialect.ts';

/** Writes to custom resources, each on condition that the object is as it was read. */
export class ObjectWriter {
  readonly #context: Context;
  /** By UID. An installed schema may drop a field, which must not make every status look like news. */
  readonly #lastStatus = new Map<string, { sent: Status; kept: Status | undefined }>();

  constructor(context: Context) {
    this.#context = context;
  }

  forget({ metadata }: CustomObject): void {
    this.#lastStatus.delete(metadata.uid);
  }

  /** Undefined when the object has gone. */
  async patchMetadata(watched: Watched, object: CustomObject, patch: object): Promise<CustomObject | undefined> {
    const body = { metadata: { ...patch, resourceVersion: object.metadata.resourceVersion } };
    const patched = await this.#write(watched, object, 'PATCH', body);
    return patched && watched.cache.remember(patched);
  }

  async delete(watched: Watched, object: CustomObject): Promise<void> {
    const { uid, resourceVersion } = object.metadata;
    await this.#write(watched, object, 'DELETE', { preconditions: { uid, resourceVersion } });
  }

  /** Only if it has changed. */
  async setStatus(watched: Watched, object: CustomObject, given: Status): Promise<void> {
    const conditions = given.conditions?.map((condition) => {
      const same = object.status?.conditions?.find(
        ({ type, status }) => type === condition.type && status === condition.status,
      );
      const now = timeOf(this.#context.clock.now()).replace(/\.\d+/, '');
      return { ...condition, lastTransitionTime: same?.lastTransitionTime ?? now };
    });
    // The API server keeps no nulls.
    const status = JSON.parse(
      JSON.stringify({ ...given, conditions }, (_, value: unknown) => value ?? undefined),
    ) as Status;
    const { uid } = object.metadata;
    if (isDeepStrictEqual(status, object.status)) return;
    if (isDeepStrictEqual(this.#lastStatus.get(uid), { sent: status, kept: object.status })) return;
    const written = await this.#write(watched, object, 'PUT', { ...object, status }, '/status');
    if (!written) return;
    watched.cache.remember(written);
    const wasPruned = !isDeepStrictEqual(written.status, status);
    if (wasPruned && watched.cache.get(object.metadata))
      this.#lastStatus.set(uid, { sent: status, kept: written.status });
  }

  async #write(
    { dialect, cache }: Watched,
    { metadata }: CustomObject,
    method: Method,
    body: object,
    suffix = '',
  ): Promise<CustomObject | undefined> {
    try {
      return await this.#context.api.call<CustomObject>(method, pathOf(kindOf(dialect), metadata) + suffix, { body });
    } catch (error) {
      if (hasStatus(error, 404)) return undefined;
      // The watch may be far behind, so the next try starts from a fresh read.
      if (hasStatus(error, 409)) await cache.fetch(metadata);
      throw error;
    }
  }
}
