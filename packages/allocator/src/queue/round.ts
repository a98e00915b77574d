import { isDeepStrictEqual } from 'node:util';
import {
  type FleetView,
  isCurrent,
  type JobRecord,
  originOf,
  podsHoldingName,
  qualifiedName,
  unknownPodsOf,
  type World,
} from '@muster/fleet';
import { count } from '@muster/model';
import { type Placed, placeGang } from '../gang.ts';
import { waitingSince } from './order.ts';
import { chooseReservation, reserversAhead } from './reservation.ts';

/** How stale a waiting job's reason and reservation may get while room comes and goes around it. */
const REVIEW_AGAIN_MS = { least: 1000, most: 60_000 };
/** A review visits every host, so the larger the fleet and the further back the job, the less often it gets one. */
const REVIEW_PAUSE_MS_PER_HOST = 2;

export interface Waiting {
  readonly reason: string;
  /** Left out if they are the same as before. */
  readonly reservedHosts?: readonly string[] | undefined;
  readonly dueAt: number;
  /** The cluster is to be asked whether it would admit the job. */
  readonly asks?: boolean | undefined;
}

/** Why jobs of one shape do not fit, and what they would reserve. Each part is worked out when first asked for. */
interface Refusal {
  reason(): string;
  reservation(): readonly string[];
  readonly until: number | undefined;
  readonly reviewAt: number;
  readonly asks: boolean | undefined;
}

/**
 * Answers the waiting jobs of one pass, which must be asked about in their order. Whatever visits every host, as
 * preempting, reserving and explaining do, is done only for those that are `due`: they changed, or a review has come.
 */
export function queueRound(mayPreempt: boolean): (world: World, job: JobRecord, due: boolean) => Placed | Waiting {
  // Room only shrinks during a round, so one failure answers for every job of that shape that holds nothing.
  const refusals = new Map<string, Refusal>();
  return (world, job, due) => {
    const shape = `${due} ${queueShapeOf(world.fleet, job)}`;
    let refusal = refusals.get(shape);
    if (!refusal) {
      const placement = placeGang(world, job, { mayPreempt: due && mayPreempt });
      if ('plan' in placement) return placement;
      refusal = {
        reason: once(placement.explain),
        reservation: once(() =>
          placement.lacksRoom ? chooseReservation(world, job) : (placement.asks && job.reservedHosts) || [],
        ),
        until: placement.until,
        asks: placement.asks,
        reviewAt: world.now + reviewPauseMs(world.fleet, refusals.size + 1),
      };
      // The next job of this shape may have its answer already.
      if (!refusal.asks) refusals.set(shape, refusal);
    }
    return due ? keepWaiting(world, job, refusal) : { reason: job.reason, asks: refusal.asks, dueAt: refusal.reviewAt };
  };
}

function reviewPauseMs({ hosts }: FleetView, place: number): number {
  const { least, most } = REVIEW_AGAIN_MS;
  return Math.min(Math.max(place * hosts.size * REVIEW_PAUSE_MS_PER_HOST, least), most);
}

function keepWaiting({ now, settings }: World, job: JobRecord, refusal: Refusal): Waiting {
  const reserveAt = waitingSince(job) + settings.reserveAfterMs;
  const hosts = now < reserveAt ? [] : refusal.reservation();
  const reason = refusal.reason() + (hosts.length > 0 ? `; ${count(hosts.length, 'host')} reserved for it` : '');
  const reservedHosts = isDeepStrictEqual(hosts, job.reservedHosts ?? []) ? undefined : hosts;
  return {
    reason,
    reservedHosts,
    asks: refusal.asks,
    dueAt: Math.min(...[reserveAt, refusal.until ?? now].filter((at) => at > now)),
  };
}

function queueShapeOf(fleet: FleetView, job: JobRecord): string {
  const hasPods =
    fleet.podsByOwner.get(job.id).some((pod) => pod.holding || isCurrent(pod)) || unknownPodsOf(fleet, job).length > 0;
  const awaitsOthers = podsHoldingName(fleet, job).length > 0 || fleet.leasedByJobName.has(qualifiedName(job));
  if (hasPods || awaitsOthers || job.yieldsUntil !== undefined || job.reservedHosts?.length) return job.id;
  const { replicas, priority, topology, template, recovery } = job.spec;
  const { command: _command, env: _env, setup: _setup, ...needs } = template;
  // Without a look at the whole queue, which only adds to what holds back the later of two such jobs.
  const ahead = reserversAhead(fleet, job, []).length;
  const rules = [recovery.onSubHealth, recovery.onDisconnect, recovery.signal];
  const vendor = job.chipModel?.vendor;
  return JSON.stringify([
    originOf(fleet, job),
    replicas,
    priority,
    job.maxPriority,
    topology,
    needs,
    rules,
    ahead,
    vendor,
    job.exclusions,
    job.volumes,
    job.admission?.refusal,
    job.admission?.doubt,
    job.admission?.gated,
  ]);
}

function once<T>(compute: () => T): () => T {
  let result: T | undefined;
  return () => (result ??= compute());
}
