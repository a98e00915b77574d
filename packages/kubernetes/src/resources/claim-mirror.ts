import type { V1Pod } from '@kubernetes/client-node';
import { type ClaimRecord, grantOf } from '@muster/fleet';
import type { Context } from '../context.ts';
import { isTerminating, keyOf, podIdOf } from '../objects.ts';
import { hasTerminated } from '../pod-status.ts';
import { claimedIn, type Lists, listsOf, releaseOf, without } from './claim-record.ts';
import type { ClaimFormat, CustomObject } from './dialect.ts';

export interface Mirroring {
  /** One merge patch of the object's metadata; undefined when it has all that it may have now. */
  patch: { annotations: Record<string, string>; finalizers?: string[] } | undefined;
  /** False while part of the record must wait for another write. */
  isWhole: boolean;
}

/**
 * Says what a claim's object should show of its record. Grants are committed first and then shown. Two waits keep the
 * cluster safe to recover from at any moment: a pod is shown as granted only once no other object shows it as claimed,
 * and one that must be deleted is shown as claimed until its deletion has been accepted.
 */
export class ClaimMirror {
  readonly #context: Context;
  /** By UID, the pods that each object shows as claimed; and by pod, how many show it. */
  readonly #shown = new Map<string, string[]>();
  readonly #timesShown = new Map<string, number>();

  constructor(context: Context) {
    this.#context = context;
  }

  objectChanged(object: CustomObject, format: ClaimFormat, gone: boolean): void {
    const { uid, namespace } = object.metadata;
    const claimed = gone ? [] : claimedIn(listsOf(object, format)).map((name) => keyOf({ namespace, name }));
    const times = this.#timesShown;
    for (const pod of claimed) times.set(pod, (times.get(pod) ?? 0) + 1);
    for (const pod of this.#shown.get(uid) ?? []) {
      if (times.get(pod) === 1) times.delete(pod);
      else times.set(pod, (times.get(pod) ?? 0) - 1);
    }
    if (gone) this.#shown.delete(uid);
    else this.#shown.set(uid, claimed);
  }

  /** Undefined when its lists cannot be read. */
  podsOf(object: CustomObject, format: ClaimFormat, lists = listsOf(object, format)): V1Pod[] | undefined {
    if (typeof lists === 'string') return undefined;
    const { namespace } = object.metadata;
    return without(claimedIn(lists), releaseOf(object, format)).flatMap(
      (name) => this.#context.pods.get({ namespace, name }) ?? [],
    );
  }

  /** Without a record, a deleted claim has given all its pods back. */
  plan(object: CustomObject, format: ClaimFormat, record: ClaimRecord | undefined): Mirroring {
    const { namespace, annotations: shown = {}, finalizers = [] } = object.metadata;
    const isGuarded = finalizers.includes(format.finalizer);
    const others = finalizers.filter((name) => name !== format.finalizer && name !== format.taskFinalizer);
    if (!record && !(isTerminating(object) && others.length < finalizers.length))
      return { patch: undefined, isWhole: true };
    const before = listsOf(object, format);
    const everGranted = typeof before === 'string' ? [] : before.allocated;
    const wanted: Lists = record
      ? { allocated: record.allocated.filter((name) => name !== null), released: [...record.released] }
      : { allocated: everGranted, released: everGranted };

    const leaving = without(claimedIn(before), claimedIn(wanted));
    if (leaving.some((name) => this.#awaitsDeletion({ namespace, name }))) return { patch: undefined, isWhole: false };
    const contested = without(claimedIn(wanted), claimedIn(before)).filter((name) =>
      this.#timesShown.has(keyOf({ namespace, name })),
    );
    const lists = { ...wanted, allocated: without(wanted.allocated, contested) };

    const annotations: Record<string, string> = {};
    const show = (name: string, items: string[], value: unknown): void => {
      const text = JSON.stringify(value);
      if ((items.length > 0 || shown[name]) && shown[name] !== text) annotations[name] = text;
    };
    show(format.allocated, lists.allocated, { pods: lists.allocated });
    show(format.released, lists.released, { pods: lists.released });
    if (format.endpoints) {
      const addresses = (this.podsOf(object, format, lists) ?? []).map(({ status }) => status?.podIP ?? '');
      show(format.endpoints, addresses, addresses);
    }
    // Kubernetes lets no finalizer be added to a deleted object.
    const guard = isTerminating(object)
      ? !record && { finalizers: others }
      : !isGuarded && lists.allocated.length > 0 && { finalizers: [...finalizers, format.finalizer] };
    const isNews = guard || Object.keys(annotations).length > 0;
    return { patch: isNews ? { annotations, ...guard } : undefined, isWhole: contested.length === 0 };
  }

  #awaitsDeletion(address: { namespace: string; name: string }): boolean {
    const { pods, engine } = this.#context;
    const object = pods.get(address);
    if (!object || isTerminating(object) || hasTerminated(object)) return false;
    const pod = engine.fleet.pods.get(podIdOf(object) ?? '');
    return Boolean(pod?.stop ?? grantOf(pod)?.orphaned);
  }
}
