// Whether some pods fit within their limits. A dry run shows that only for one pod, and only as things stand.
import type { V1PodSpec } from '@kubernetes/client-node';
import { type FleetView, jobOfRank, outranks, type PodRecord, type Refusal, type Shortfall } from '@muster/fleet';
import { amountOf, formatBytes, sum } from '@muster/model';
import type { Applicant } from './applicants.ts';
import type { Limit } from './limits.ts';
import { chargeOf } from './quota-rules.ts';
import type { Use } from './uses.ts';

/** Sums of thousandths are not exact. */
const SLACK = 1e-6;

export interface Application {
  readonly applicant: Applicant;
  readonly spec: V1PodSpec;
  /** What the API server said that one pod is charged, where it did. */
  readonly charges?: Readonly<Record<string, string>> | undefined;
  readonly pods: number;
  /** Its group is in its queue already, so what is set aside for later ones does not hold it back. */
  readonly isEnqueued: boolean;
  /** One of the pods, if they have hosts. */
  readonly placed?: PodRecord;
}

export interface Verdict {
  readonly refusal?: Refusal;
  /** Of placed pods: the limit that takes them only if earlier ones are refused, or once it has counted those that ended. */
  readonly awaited?: Limit;
}

export function verdictOn(fleet: FleetView, application: Application, limits: readonly Limit[]): Verdict {
  const { applicant, spec, charges, pods, placed } = application;
  const full: { message: string; shortfall: Shortfall }[] = [];
  let awaited: Limit | undefined;
  for (const limit of limits) {
    const uses = limit.uses().filter((use) => isInTheWay(fleet, application, use));
    for (const [resource, quantity] of Object.entries(limit.hard)) {
      const needed = pods * (charges?.[resource] ? amountOf(charges[resource]) : chargeOf(spec, resource));
      if (needed === 0) continue;
      const left = amountOf(quantity) - needed + SLACK;
      const amounts = `${quantity} ${resource}, and it needs ${/memory|storage|hugepages/.test(resource) ? formatBytes(needed) : Number(needed.toFixed(3))}`;
      if (left < 0) return { refusal: { message: `${limit.title} allows only ${amounts}`, needsPerson: true } };
      const total = (some: Use[]): number => sum(some.map((use) => chargeOf(use.spec, resource)));
      const earlier = placed ? total(uses.filter(({ isUnmade }) => isUnmade)) : 0;
      const taken = total(uses) - earlier;
      if (taken > left) {
        const shortfall = shortfallOf(fleet, applicant, uses, (use) => total([use]) / (taken - left));
        full.push({
          message: `${limit.title} is full: it allows ${amounts.replace('and it', 'and this')} more`,
          shortfall,
        });
      } else if (placed && Math.max(taken, amountOf(limit.used?.[resource])) + earlier > left) awaited = limit;
    }
  }
  if (!full[0]) return awaited ? { awaited } : {};
  const shortfalls = full.map(({ shortfall }) => shortfall);
  const canBeMadeUp = shortfalls.every((parts) => sum(Object.values(parts)) >= 1);
  return { refusal: { message: full[0].message, needsPerson: false, ...(canBeMadeUp && { shortfalls }) } };
}

/** Waiting jobs that would get the same verdict have the same key. Undefined for one that has pods of its own in the count. */
export function likenessOf(fleet: FleetView, application: Application, limits: readonly Limit[]): string | undefined {
  const { applicant, spec, charges, pods, isEnqueued } = application;
  if (applicant.kind !== 'Job' || fleet.podsByOwner.get(applicant.work.id).some(({ holding }) => holding))
    return undefined;
  const {
    namespace,
    maxPriority,
    spec: { priority },
  } = applicant.work;
  const needs = limits.map(({ title, hard }) => [title, hard, Object.keys(hard).map((name) => chargeOf(spec, name))]);
  return JSON.stringify([namespace, priority, maxPriority, pods, isEnqueued, charges, needs]);
}

function isInTheWay(fleet: FleetView, { applicant, placed, isEnqueued }: Application, use: Use): boolean {
  const { pod, isUnmade, isSetAside } = use;
  if (!pod) return !(isSetAside && isEnqueued);
  const isOwnRank = applicant.kind === 'Job' && pod.kind === 'rank' && pod.owner.uid === applicant.work.id;
  if (isOwnRank) return !isUnmade && !pod.stop;
  return !placed || !isUnmade || goesBefore(fleet, pod, placed);
}

/** Of two pods that have yet to be created: ranks first, and then in the order that they were placed. */
function goesBefore(fleet: FleetView, a: PodRecord, b: PodRecord): boolean {
  const [first, second] = [a, b].map((pod) => jobOfRank(fleet, pod));
  const order =
    Number(!first) - Number(!second) ||
    a.createdAt - b.createdAt ||
    (first && second && (second.spec.priority - first.spec.priority || first.createdAt - second.createdAt)) ||
    (first?.id ?? a.id).localeCompare(second?.id ?? b.id);
  return order < 0;
}

/** Only a job makes others give way. Its own spares do so unasked. */
function shortfallOf(
  fleet: FleetView,
  { kind, work }: Applicant,
  uses: Use[],
  partOf: (use: Use) => number,
): Shortfall {
  const parts: Record<string, number> = {};
  for (const use of uses) {
    const { pod } = use;
    if (kind !== 'Job' || !pod || pod.owner.uid === work.id) continue;
    const job = jobOfRank(fleet, pod);
    const id = pod.kind === 'spare' ? pod.id : job && outranks(work, job) ? job.id : undefined;
    if (id !== undefined && partOf(use) > 0) parts[id] = Math.min((parts[id] ?? 0) + partOf(use), 1);
  }
  return parts;
}
