import { isDeepStrictEqual } from 'node:util';
import { chooseReservation, placeGang, queueOrder, reserversAhead, waitingSince } from '@muster/allocator';
import {
  type FleetView,
  isCurrent,
  type JobRecord,
  lookAgain,
  type Plan,
  podsHoldingName,
  put,
  type World,
} from '@muster/fleet';
import { count } from '@muster/model';
import { preempt, type Step } from '@muster/rescheduler';
import type { Work } from './agenda.ts';

/** How stale a waiting job's reason and reservation may get while room comes and goes around it. */
const REVIEW_AGAIN_MS = { least: 1000, most: 60_000 };
/** A review visits every host, so the larger the fleet and the further back the job, the less often it gets one. */
const REVIEW_PAUSE_MS_PER_HOST = 2;

interface Options {
  /** Asked when the step runs, as an earlier one may have opened hosts that a new job must not get out of turn. */
  readonly roomGrew: () => boolean;
  readonly mayPreempt: boolean;
}

/** Why jobs of one shape do not fit, and what they would reserve. Each part is worked out when first asked for. */
interface Refusal {
  reason(): string;
  reservation(): readonly string[];
  readonly until: number | undefined;
  readonly reviewAt: number;
}

/**
 * Tries the waiting jobs that changed, or all of them when there may be new room. Whatever visits every host,
 * as preempting, reserving and explaining do, is done only for those that changed or are due a review.
 */
export function placeStep(ids: Work['ids'], { roomGrew, mayPreempt }: Options): Step {
  const due = new Set(ids);
  // Room only shrinks during the step, so one failure answers for every job of that shape that holds nothing.
  const refusals = new Map<string, Refusal>();

  return {
    name: 'place',
    afterRestore: 'awaitsHosts',
    onError: 'error',
    subjects({ world: { fleet } }) {
      const jobs = roomGrew() ? fleet.queuedJobs() : ids.flatMap((id) => fleet.jobs.get(id) ?? []);
      return jobs
        .filter(({ queued }) => queued)
        .sort(queueOrder(fleet))
        .map(({ id }) => id);
    },
    plan(world, id) {
      const job = world.fleet.jobs.get(id);
      if (!job?.queued) return [];
      const shape = `${due.has(id)} ${shapeOf(world.fleet, job)}`;
      let refusal = refusals.get(shape);
      if (!refusal) {
        const placement = placeGang(world, job, { mayPreempt: due.has(id) && mayPreempt });
        if ('plan' in placement) {
          return [...placement.victims.flatMap((victim) => preempt(world, victim, job)), ...placement.plan];
        }
        refusal = {
          reason: once(placement.explain),
          reservation: once(() => (placement.lacksRoom ? chooseReservation(world, job) : [])),
          until: placement.until,
          reviewAt: world.now + reviewPauseMs(world.fleet, refusals.size + 1),
        };
        refusals.set(shape, refusal);
      }
      return due.has(id) ? keepWaiting(world, job, refusal) : [lookAgain(id, refusal.reviewAt)];
    },
  };
}

function reviewPauseMs({ hosts }: FleetView, place: number): number {
  const { least, most } = REVIEW_AGAIN_MS;
  return Math.min(Math.max(place * hosts.size * REVIEW_PAUSE_MS_PER_HOST, least), most);
}

function keepWaiting({ now, settings }: World, job: JobRecord, refusal: Refusal): Plan {
  const reserveAt = waitingSince(job) + settings.reserveAfterMs;
  const hosts = now < reserveAt ? [] : refusal.reservation();
  const reason = refusal.reason() + (hosts.length > 0 ? `; ${count(hosts.length, 'host')} reserved for it` : '');
  const isSame = isDeepStrictEqual(hosts, job.reservedHosts ?? []);
  return [
    ...(isSame && reason === job.reason
      ? []
      : [put('jobs', { ...job, reason, ...(!isSame && { reservedHosts: hosts }) })]),
    ...[reserveAt, refusal.until ?? now].filter((at) => at > now && at < Infinity).map((at) => lookAgain(job.id, at)),
  ];
}

function shapeOf(fleet: FleetView, job: JobRecord): string {
  const hasFoothold = fleet.podsByOwner.get(job.id).some((pod) => pod.holding || pod.stray || isCurrent(pod));
  if (hasFoothold || podsHoldingName(fleet, job).length > 0 || job.heldUntil !== undefined || job.reservedHosts?.length)
    return job.id;
  const { replicas, priority, topology, template, recovery } = job.spec;
  const { command: _command, env: _env, setup: _setup, ...needs } = template;
  const ahead = reserversAhead(fleet, job).length;
  const { onSubHealth, onDisconnect } = recovery;
  const vendor = job.chipModel?.vendor;
  return JSON.stringify([job.namespace, replicas, priority, topology, needs, onSubHealth, onDisconnect, ahead, vendor]);
}

function once<T>(compute: () => T): () => T {
  let result: T | undefined;
  return () => (result ??= compute());
}
