import {
  chipsHeldBy,
  fleetPriorityOf,
  type FleetView,
  gangOf,
  hasEnded,
  isCurrent,
  jobOfRank,
  type JobRecord,
  outranks,
  type PodRecord,
  priorityAgainst,
  type World,
} from '@muster/fleet';
import { sum, WHOLE_CHIP } from '@muster/model';
import { fitsEmptyFleet } from '../headroom.ts';
import { borrowedBy, chipsWanted, isWithinQuota } from './quotas.ts';

/** A job that may be made to give way. It goes whole, since a gang is no use in part. */
export interface Victim {
  readonly job: JobRecord;
  /** What its priority counts for against the job that needs the room. */
  readonly priority: number;
  /** All that it holds, but for pods that may never end. */
  readonly pods: readonly PodRecord[];
  /** Thousandths of a chip that its namespace would give up; 0 if it is stopping anyway. */
  readonly chips: number;
  /** The most work that could be lost: those chips, by how long they have run. */
  readonly work: number;
  /** How many victims it stands for. One far larger than the job that needs the room is no bargain for being one. */
  readonly countsAs: number;
  /** Whether any of its ranks still has to be stopped. */
  readonly isRunning: boolean;
}

function cheapestFirst(a: Victim, b: Victim): number {
  return Number(a.isRunning) - Number(b.isRunning) || a.priority - b.priority || a.work - b.work;
}

/**
 * A job may preempt those of lower priority, except another namespace's that are within its quota.
 * A job within its own quota may take back what any other namespace has borrowed.
 */
export function possibleVictims({ fleet, now }: Pick<World, 'fleet' | 'now'>, job: JobRecord): Victim[] {
  const reclaims = isWithinQuota(fleet, job);
  const wanted = Math.max(chipsWanted(fleet, job), WHOLE_CHIP);
  const victims: Victim[] = [];
  const ceiling = ceilingOf(fleet, job);
  for (const other of fleet.placedJobs()) {
    const isLower = outranks(job, other);
    const mayGo =
      other.namespace === job.namespace
        ? isLower && fleetPriorityOf(other) <= ceiling
        : (isLower || reclaims) && !isProtected(fleet, other.namespace, 0);
    // To stop a job that is never restarted would be to fail it.
    if (!mayGo || other.spec.recovery.restart === 'never') continue;
    const pods = gangOf(fleet, other)
      .pods('all')
      .filter(({ holding, abandoned }) => holding && !abandoned);
    const running = pods.filter(isCurrent);
    const work = sum(running.map((pod) => Math.max(chipsHeldBy(pod), 1) * (now - pod.createdAt + 1)));
    const chips = sum(running.map(chipsHeldBy));
    const countsAs = running.length === 0 ? 0 : Math.max(chips / wanted / 2, 1);
    if (pods.length > 0 && !hasEnded(other))
      victims.push({
        job: other,
        priority: priorityAgainst(job, other),
        pods,
        chips,
        work,
        countsAs,
        isRunning: running.length > 0,
      });
  }
  return victims.sort(cheapestFirst);
}

/**
 * The most that a victim of the job's own namespace may count for in the fleet. While another namespace outranks the
 * job, it could take the room, lose it to such a victim, and the three would go round in circles.
 */
function ceilingOf(fleet: FleetView, job: JobRecord): number {
  const own = fleetPriorityOf(job);
  const isRival = (other: JobRecord): boolean =>
    other.namespace !== job.namespace && !hasEnded(other) && outranks(other, job);
  return own < job.spec.priority && [...fleet.placedJobs(), ...fleet.queuedJobs()].some(isRival) ? own : Infinity;
}

/** Whether the namespace is within its quota once it has given up that many thousandths of a chip. */
function isProtected(fleet: FleetView, namespace: string, givenUp: number): boolean {
  return fleet.quotas.get(namespace) !== undefined && borrowedBy(fleet, namespace) - givenUp <= 0;
}

/** Whether its namespace's quota keeps `victim` from joining those already `taken` for `job`. */
export function isShielded(fleet: FleetView, job: JobRecord, victim: Victim, taken: Iterable<Victim>[]): boolean {
  const { namespace } = victim.job;
  if (namespace === job.namespace || victim.chips === 0 || !fleet.quotas.get(namespace)) return false;
  const sizes = taken.flatMap((some) => chipsFrom(namespace, some));
  // A victim that its quota covers afterwards would at once take the room back from a borrower.
  const smallest = isWithinQuota(fleet, job) ? victim.chips : Math.min(victim.chips, ...sizes);
  return isProtected(fleet, namespace, sum(sizes) + victim.chips - smallest);
}

/**
 * Whether the job would trade work that its namespace's quota covers for borrowed room that a waiting job could take.
 * The victims would then reclaim it from that job, and the three would go round in circles.
 */
export function wouldGoInCircles(fleet: FleetView, job: JobRecord, victims: readonly Victim[]): boolean {
  const { namespace } = job;
  const givenUp = sum(chipsFrom(namespace, victims));
  if (givenUp === 0 || !isProtected(fleet, namespace, 0)) return false;
  if (isProtected(fleet, namespace, givenUp - chipsWanted(fleet, job))) return false;
  return fleet
    .queuedJobs()
    .some((other) => other.namespace !== namespace && outranks(other, job) && fitsEmptyFleet(fleet, other));
}

function chipsFrom(namespace: string, victims: Iterable<Victim>): number[] {
  return [...victims].filter(({ job, chips }) => job.namespace === namespace && chips > 0).map(({ chips }) => chips);
}

/** Pods whose room is about to be free, since no job will take it back. */
export function endingPods(fleet: FleetView): PodRecord[] {
  return [...fleet.pods.values()].filter((pod) => {
    if (!pod.holding || pod.kind === 'unknown' || pod.abandoned || (pod.stop === null && pod.state !== 'ended'))
      return false;
    const job = jobOfRank(fleet, pod);
    return job ? hasEnded(job) : pod.stop !== null;
  });
}
