import {
  currentPods,
  type ForeignJobRecord,
  type IncidentRecord,
  isForeign,
  type JobRecord,
  lookAgain,
  modeOf,
  noted,
  openIncident,
  type Plan,
  type PodRecord,
  put,
  timeOf,
  type World,
} from '@muster/fleet';
import { count, formatDuration } from '@muster/model';
import { isCharged } from './budget.ts';
import { failJob } from './fail.ts';
import { finalExitOf, judgeFinalExits } from './final-exits.ts';
import { followOwner } from './foreign.ts';
import { blockMates, hasWidenedToBlocks, WIDEN_TO_BLOCK_AFTER_MS, widenToBlocks } from './widen-blocks.ts';
import { AWAITING_FINAL_VERDICT, AWAITING_VERDICT, describeIncident } from './wording.ts';

/** How long a pod-level recovery waits for room before the whole job restarts. */
const WIDEN_AFTER_MS = 12_000;
/** How long past its grace period and back-off an incident stays open. */
const EXPIRE_AFTER_MS = 300_000;
/** From the first, second and later failures of a program to its restart. Three retries span 40 s, even if it fails at once. */
const BACK_OFFS_MS = [0, 10_000, 30_000, 60_000, 120_000, 300_000];

/** Moves the job's open incident on, if what it waits for has happened. */
export function advanceIncident(world: World, job: JobRecord): Plan {
  const incident = openIncident(world.fleet, job.id);
  if (isForeign(job)) return job.foreign.seen ? advanceForeign(world, job, incident) : [];
  const final = judgeFinalExits(world, job);
  if (final.length > 0) return final;
  if (incident?.stage === 'Stopping' || incident?.stage === 'AwaitingVerdict' || incident?.stage === 'BackingOff') {
    return afterStopping(world, job, incident, world.fleet.stoppingByOwner.get(job.id));
  }
  if (incident?.stage === 'Placing') return widenOrExpire(world, job, incident);
  return incident?.stage === 'Starting' ? expire(world, job, incident) : [];
}

function advanceForeign(world: World, job: ForeignJobRecord, incident: IncidentRecord | undefined): Plan {
  const progress = followOwner(world, job, incident);
  if (progress.length > 0 || !incident || incident.stage === 'AwaitingVerdict') return progress;
  return (incident.stage === 'Placing' && !job.foreign.patient ? widenOrExpire : expire)(world, job, incident);
}

/** Queues the job's next attempt once its old pods are out of the way, it has a retry to pay with, and it has backed off. */
export function afterStopping(world: World, job: JobRecord, incident: IncidentRecord, stopping: PodRecord[]): Plan {
  const { fleet, now } = world;
  // A killed pod on a silent host may run on, and `onDisconnect: stop` asks for no overlap.
  const mayOverlap = modeOf(job, incident) === 'force' && job.spec.recovery.onDisconnect === 'keep';
  const cause = describeIncident(incident);

  const moveTo = (stage: IncidentRecord['stage'], message: string, record = incident): Plan => [
    put('incidents', noted(record, now, message, stage)),
    put('jobs', { ...job, reason: `${cause}; ${message}` }),
  ];

  if (finalExitOf(job, incident) !== undefined) {
    return incident.stage === 'AwaitingVerdict' ? [] : moveTo('AwaitingVerdict', AWAITING_FINAL_VERDICT);
  }
  if (job.retriesLeft < 0) {
    const undecided = [incident, ...fleet.incidentsByJob.get(job.id)].some(({ charge }) => charge === 'Provisional');
    if (!undecided) return failJob(world, job, `${cause}; no retries are left`);
    return incident.stage === 'AwaitingVerdict' ? [] : moveTo('AwaitingVerdict', AWAITING_VERDICT);
  }
  if (stopping.length > 0 && !mayOverlap) {
    return incident.stage === 'Stopping' ? [] : moveTo('Stopping', 'it restarts once the old pods have ended');
  }

  const failures = failuresBehind(job, incident);
  const backOffMs = BACK_OFFS_MS[Math.min(failures, BACK_OFFS_MS.length) - 1] ?? 0;
  const until = incident.openedAt + backOffMs;
  if (now < until) {
    const message = `backing off for ${formatDuration(backOffMs)} after ${count(failures, 'failure')}, until ${timeOf(until)}`;
    const isKnown = incident.stage === 'BackingOff' && job.reason.endsWith(message);
    return [...(isKnown ? [] : moveTo('BackingOff', message, { ...incident, backOffMs })), lookAgain(job.id, until)];
  }
  const message =
    incident.stage === 'BackingOff'
      ? 'the back-off is over'
      : stopping.length > 0
        ? 'placing while the killed pods end'
        : 'the old pods have ended or been abandoned';
  return [put('incidents', noted(incident, now, message, 'Placing')), put('jobs', { ...job, queued: true })];
}

/** The retries used since the last refill, this incident's among them. None count if it is not the program's doing. */
function failuresBehind(job: JobRecord, incident: IncidentRecord): number {
  if (!isCharged(incident)) return 0;
  const used = job.spec.recovery.retries - job.retriesLeft;
  // An edit may have lowered `retries` below what was used.
  return job.retriesLeft > 0 ? used : Math.max(used, BACK_OFFS_MS.indexOf(incident.backOffMs ?? 0) + 1);
}

function widenOrExpire(world: World, job: JobRecord, incident: IncidentRecord): Plan {
  const { fleet, now } = world;
  if (incident.scope === 'job' || !job.spec.recovery.widen || currentPods(fleet, job).length === 0) {
    return expire(world, job, incident);
  }
  const mates = blockMates(world, job);
  if (mates.length > 0) {
    const moveAt = incident.stageSince + WIDEN_TO_BLOCK_AFTER_MS;
    return now < moveAt ? [lookAgain(job.id, moveAt)] : widenToBlocks(world, job, incident, mates);
  }
  const waitedMs = hasWidenedToBlocks(world, job, incident) ? WIDEN_TO_BLOCK_AFTER_MS : 0;
  const widenAt = incident.stageSince + WIDEN_AFTER_MS - waitedMs;
  if (now < widenAt) return [lookAgain(job.id, widenAt)];
  const message = `widened to the whole job after ${formatDuration(WIDEN_AFTER_MS)} without room for the faulty ranks`;
  return [
    put('incidents', { ...noted(incident, now, message, 'Detected'), scope: 'job' }),
    put('jobs', { ...job, queued: false }),
  ];
}

/** The job goes on waiting, but is judged afresh: its faulty hosts are no longer avoided. */
function expire({ now }: World, job: JobRecord, incident: IncidentRecord): Plan {
  const expiresAt =
    incident.openedAt + job.spec.recovery.graceSeconds * 1000 + (incident.backOffMs ?? 0) + EXPIRE_AFTER_MS;
  if (now < expiresAt) return [lookAgain(job.id, expiresAt)];
  const message = `closed after ${formatDuration(now - incident.openedAt)}; the job keeps waiting`;
  return [put('incidents', noted(incident, now, message, 'Expired'))];
}
