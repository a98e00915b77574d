import { API_VERSION, type Labels, type Quota, type QuotaSpec, WHOLE_CHIP } from '@muster/model';
import type { FleetView } from './fleet.ts';
import type { Change } from './plan.ts';
import { isCurrent } from './pods.ts';
import type { JobRecord, PodRecord } from './records.ts';
import { timeOf } from './time.ts';

export interface QuotaRecord {
  /** The namespace. */
  readonly id: string;
  readonly uid: string;
  readonly labels: Labels;
  readonly createdAt: number;
  readonly spec: QuotaSpec;
}

/** In thousandths. */
export function chipsHeldBy({ chips, demand }: PodRecord): number {
  return chips.length * demand.chipShare;
}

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
    if (!pod?.holding || !isCurrent(pod) || (pod.owner.kind !== 'Job' && pod.owner.kind !== 'Pool')) return;
    const total = this.of(pod.namespace) + sign * chipsHeldBy(pod);
    if (total === 0) this.#totals.delete(pod.namespace);
    else this.#totals.set(pod.namespace, total);
  }
}

export function quotaView(fleet: FleetView, { id, uid, labels, createdAt, spec }: QuotaRecord): Quota {
  const used = fleet.chipsByNamespace.of(id);
  return {
    apiVersion: API_VERSION,
    kind: 'Quota',
    metadata: { name: id, labels, uid, createdAt: timeOf(createdAt) },
    spec,
    status: { used: used / WHOLE_CHIP, borrowed: Math.max(used - spec.chips * WHOLE_CHIP, 0) / WHOLE_CHIP },
  };
}

/** For a reason shown in `namespace`, whose readers may not be allowed to see the jobs of another. */
export function jobAsSeenFrom(namespace: string, job: Pick<JobRecord, 'namespace' | 'name'>): string {
  return job.namespace === namespace ? `job ${job.name}` : `a job of namespace ${job.namespace}`;
}
