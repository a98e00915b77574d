// What a program's failures cost in time, and how it earns its retries back.
import {
  causeOf,
  type FleetView,
  gangOf,
  historyOf,
  type IncidentRecord,
  type JobRecord,
  timeOf,
  type World,
} from '@muster/fleet';
import { suspectsJobs } from '@muster/health';
import { count, type FaultReason, formatDuration } from '@muster/model';
import { isCharged } from './budget.ts';

/** From the first, second and later failures of a program to its restart. Three retries span 40 s, even if it fails at once. */
const BACK_OFFS_MS = [0, 10_000, 30_000, 60_000, 120_000, 300_000];

/** A fault this soon after a recovery is one more in a row. */
const IN_A_ROW_MS = 120_000;
/** Someone asked for these, or they have a pause of their own. */
const ON_PURPOSE: readonly FaultReason[] = ['Drained', 'PodDeleted', 'Preempted', 'NotReady'];

interface BackOff {
  backOffMs: number;
  until: number;
  message: string;
}

export function backOffOf(fleet: FleetView, job: JobRecord, incident: IncidentRecord): BackOff {
  if (!isCharged(incident)) {
    const faults = faultsInARow(fleet, incident);
    // Two in a row are common in a large job.
    return nthBackOff(incident, faults - 1, `${faults} faults in quick succession`);
  }
  const used = job.spec.recovery.retries - job.retriesLeft;
  // An edit may have lowered `retries` below what was used.
  const failures = job.retriesLeft > 0 ? used : Math.max(used, BACK_OFFS_MS.indexOf(incident.backOffMs ?? 0) + 1);
  return nthBackOff(incident, failures, count(failures, 'failure'));
}

function nthBackOff({ openedAt }: IncidentRecord, nth: number, after: string): BackOff {
  const backOffMs = BACK_OFFS_MS[Math.min(nth, BACK_OFFS_MS.length) - 1] ?? 0;
  const until = openedAt + backOffMs;
  return {
    backOffMs,
    until,
    message: `backing off for ${formatDuration(backOffMs)} after ${after}, until ${timeOf(until)}`,
  };
}

/** How many free restarts, ending with this one, each lost a pod that the recovery before had only just started. */
function faultsInARow(fleet: FleetView, incident: IncidentRecord): number {
  const isFault = (each: IncidentRecord): boolean =>
    each.external && (!each.drill || each.struck !== undefined) && !ON_PURPOSE.includes(causeOf(each));
  if (!isFault(incident) || !suspectsJobs(fleet)) return 0;
  let [faults, later] = [1, incident];
  for (const earlier of historyOf(fleet, incident.jobId).slice(1)) {
    const isNew = (id: string): boolean => (fleet.pods.get(id)?.attempt ?? 0) > earlier.attempt;
    if (later.openedAt - earlier.stageSince > IN_A_ROW_MS) break;
    if (!later.faultyPodIds.some(isNew)) break;
    faults += Number(isFault(earlier));
    later = earlier;
  }
  return faults;
}

/** When a running job will have run well for long enough; undefined if it lacks no retry, or is not running well. */
export function refillOf(world: World, job: JobRecord): { at: number; message: string } | undefined {
  const { retries, resetAfterSeconds, restart } = job.spec.recovery;
  if (resetAfterSeconds === 0 || job.retriesLeft >= retries) return undefined;
  const gang = gangOf(world.fleet, job);
  // Ranks that wait for one that has left would time out after a refill, and so be retried for ever.
  const needEachOther =
    restart === 'job' || historyOf(world.fleet, job.id).some(({ faults }) => faults[0]?.reason === 'LeftEarly');
  if (gang.count('stalled') > 0 || (needEachOther && gang.count('done') > 0)) return undefined;
  const ranMs = ranSinceCharge(world, job);
  const message = `retries refilled to ${retries} after ${formatDuration(ranMs)} of healthy running`;
  return { at: world.now + Math.ceil(neededMs(job) - ranMs), message };
}

/** A hang shows only when its timeout has passed, so until then the time is not known to have been healthy. */
function neededMs({ spec: { recovery, template } }: JobRecord): number {
  const { timeoutSeconds = 0, startSeconds = 0 } = template.progress ?? {};
  return (Math.max(recovery.resetAfterSeconds, startSeconds) + timeoutSeconds) * 1000;
}

/** A recovery that cost nothing stops the count, but does not start it again. */
function ranSinceCharge({ fleet, now }: World, job: JobRecord): number {
  let [ranMs, until] = [0, now];
  for (const { recoveredAt, openedAt, charge } of historyOf(fleet, job.id)) {
    ranMs += until - (recoveredAt ?? until);
    if (charge === 'Spent' || charge === 'Provisional') break;
    until = openedAt;
  }
  return ranMs;
}
