import { chipsHeldBy, isCurrent, type PodRecord } from '../records/pods.ts';
import type { Change } from '../records/tables.ts';

/** Spares yield to any job, and a pod that is stopping has given way already, so neither counts. */
export class ChipsByNamespace {
  readonly #totals = new Map<string, number>();

  /** In thousandths. */
  of(namespace: string): number {
    return this.#totals.get(namespace) ?? 0;
  }

  follow({ table, before, after }: Change): void {
    if (table !== 'pods') return;
    this.#count(before, -1);
    this.#count(after, 1);
  }

  #count(pod: PodRecord | undefined, sign: 1 | -1): void {
    if (!pod?.holding || !isCurrent(pod) || (pod.kind !== 'rank' && pod.kind !== 'pool')) return;
    const total = this.of(pod.namespace) + sign * chipsHeldBy(pod);
    if (total === 0) this.#totals.delete(pod.namespace);
    else this.#totals.set(pod.namespace, total);
  }
}
