// A job's life. No other file sets a job's phase, budget or place in the queue, or stores an incident.
//
//              ┌─────────────── a fault ───────────────┐
//   Placing ─► Starting ─► Running ─── a fault ───► Detected ─► Stopping ─► AwaitingVerdict ─► BackingOff ─► Placing
//                             │                                                    │
//                             └─► Ended, Succeeded                                 └─► Ended, Failed
//
// A state is skipped when there is nothing to wait for in it. Faulty ranks that find no room go back from Placing to Detected
// or Stopping, taking more ranks with them. The other files of this package only find things out.
import { isDeepStrictEqual } from 'node:util';
import { type Placed, stopWaitingPod, type Waiting, whyNotAdmitted } from '@muster/allocator';
import {
  amended,
  awaitsRemoval,
  type ChangedPods,
  currentPods,
  type FaultRecord,
  FLEET,
  type FleetView,
  type ForeignJobRecord,
  type ForeignPod,
  foreignPodsOf,
  gangOf,
  type GangPod,
  gangSizeOf,
  graceMsOf,
  hasEnded,
  hasFinished,
  hasSucceeded,
  historyOf,
  type IncidentRecord,
  isCurrent,
  isForeign,
  isOpen,
  isStopping,
  jobAsSeenFrom,
  type JobRecord,
  lookAgain,
  lookAgainAt,
  newId,
  noted,
  openIncident,
  type Plan,
  type PodRecord,
  put,
  remove,
  rolesOf,
  stopped,
  tell,
  warn,
  type World,
} from '@muster/fleet';
import {
  acquitHosts,
  blameHost,
  bystandersOf,
  type Cause,
  causeLasts,
  excuseHosts,
  sharedCausesOf,
  struckOtherJobs,
  type Trail,
} from '@muster/health';
import { count, formatDuration, type IncidentStage, type JobSpec } from '@muster/model';
import { verdictsOf, withCharge } from './budget.ts';
import { accusationOf, describeTrail, isUnderSuspicion, tracedIncidents } from './culprits.ts';
import { newFaultsOf } from './detect.ts';
import { faultOf, faultRecord } from './faults.ts';
import { finalExitOf, withFinalExit } from './final-exits.ts';
import { finishedLeaderOf, reportFinishedRanks } from './finished-ranks.ts';
import { historyChangesOf, oldPodsOf } from './history.ts';
import { expiryOf, newIncident, withFaults } from './incidents.ts';
import { preemptionOf, ranInWithdrawnAttempt, startTimeoutOf, wouldRunTwice } from './interruptions.ts';
import { ownerOf } from './owners.ts';
import { backOffOf, refillOf } from './retries.ts';
import { accountOfStops, overdueAmong } from './stops.ts';
import { wideningOf } from './widening.ts';
import {
  AWAITING_BLAME,
  AWAITING_FINAL_VERDICT,
  AWAITING_VERDICT,
  describeFaults,
  describeIncident,
  describeStopping,
  HELD,
} from './wording.ts';

/** The stage of the job's open incident, or without one, the nearest of those. */
export type JobState = IncidentStage | 'Running' | 'Ended';

export function stateOf(fleet: FleetView, job: JobRecord): JobState {
  if (hasEnded(job)) return 'Ended';
  return (
    openIncident(fleet, job.id)?.stage ?? (job.queued ? 'Placing' : job.phase === 'Running' ? 'Running' : 'Starting')
  );
}

export interface Transition {
  readonly name: string;
  /** The states in which it is tried, for a job that has been placed. */
  readonly from: readonly JobState[];
  /** As for any step of the pass. */
  readonly role?: 'observes' | 'initiates';
  readonly afterRestore?: 'exempt';
  readonly plan: (world: World, job: JobRecord, changed: ChangedPods) => Plan;
}

/** How often a held job looks whether its cause has cleared. */
const HELD_LOOKS_EVERY_MS = 5000;

const WAITING: JobState[] = ['Stopping', 'AwaitingVerdict', 'BackingOff'];
const LIVE: JobState[] = ['Placing', 'Starting', 'Running', 'Detected', ...WAITING];
const ANY: JobState[] = [...LIVE, 'Ended'];

/**
 * Each pass tries these in order once it has judged the hosts, and each sees what those before it did. It then asks the
 * allocator about each queued job and hands the answer to `place`. So one commit can hold a whole recovery.
 */
export const TRANSITIONS: readonly Transition[] = [
  { name: 'withdraw', from: ['Starting'], plan: withdraw },
  // These three change what a crash in the same batch means.
  { name: 'finish with the leader', from: LIVE, plan: finishWithLeader },
  { name: 'refill retries', from: ['Running'], plan: refillRetries, role: 'observes' },
  { name: 'judge final exits', from: LIVE, plan: judgeFinalExits },
  { name: 'follow the owner', from: ANY, plan: followOwner },
  { name: 'widen or expire', from: ['Stopping', 'Placing', 'Starting'], plan: inIncident(widenOrExpire) },
  { name: 'settle charges', from: ANY, plan: settleCharges, role: 'observes', afterRestore: 'exempt' },
  { name: 'complete the history', from: ANY, plan: completeHistory, role: 'observes' },
  { name: 'detect', from: LIVE, plan: detect, role: 'initiates' },
  { name: 'stop', from: ['Detected'], plan: inIncident(stop) },
  { name: 'trace faults', from: LIVE, plan: traceFaults, role: 'observes' },
  { name: 'judge trails', from: LIVE, plan: judgeTrails },
  { name: 'restart', from: WAITING, plan: inIncident(restart) },
  { name: 'track progress', from: ['Starting', 'Running'], plan: trackProgress, role: 'observes' },
  { name: 'time out the start', from: ['Starting'], plan: timeOutStart, role: 'initiates' },
];

function inIncident(plan: (world: World, job: JobRecord, incident: IncidentRecord) => Plan): Transition['plan'] {
  return (world, job) => {
    const incident = openIncident(world.fleet, job.id);
    return incident && ownerOf(job).isUpToDate(job) ? plan(world, job, incident) : [];
  };
}

/** Every change of stage passes here, so the job is in the queue exactly while Muster is to place it. */
function enter({ now }: World, job: JobRecord, incident: IncidentRecord, stage: IncidentStage, message: string): Plan {
  const queued = stage === 'Placing' && ownerOf(job).placesPods;
  return [put('incidents', noted(incident, now, message, stage)), put('jobs', { ...job, queued })];
}

function close({ fleet, now }: World, job: JobRecord, stage: IncidentStage, message: string): Plan {
  const incident = openIncident(fleet, job.id);
  return incident ? [put('incidents', noted(incident, now, message, stage))] : [];
}

// From a fault to the next attempt.

/**
 * → Detected, with the faulty pods in an incident. A rank is faulty if one of its chips is unhealthy, its host is lost, its
 * program has crashed or hung, or someone has deleted it or drained its hardware.
 */
function detect(world: World, job: JobRecord, changed: ChangedPods): Plan {
  const { fleet } = world;
  const open = openIncident(fleet, job.id);
  const { faults, dueAt } = newFaultsOf(world, job, changed);
  if (faults.length === 0) return lookAgainAt(job.id, dueAt);

  // A fault in a replacement is a new incident, or a program that crashes at start would restart for free for ever.
  const isReplacement = ({ podId }: FaultRecord): boolean =>
    (fleet.pods.get(podId)?.attempt ?? 0) > (open?.attempt ?? 0);
  if (open && !(open.stage === 'Starting' && faults.some(isReplacement))) {
    return enter(world, job, withFaults(world, job, open, faults), 'Detected', describeFaults(faults));
  }
  const incident = withFaults(world, job, newIncident(world, job), faults);
  return [
    ...close(world, job, 'Interrupted', 'another fault came before every rank was ready'),
    ...enter(world, { ...job, incidentCount: incident.number }, incident, 'Detected', describeIncident(incident)),
  ];
}

/**
 * Detected → Stopping. Stops the faulty pods or all of them: with a signal and their grace period, or under `mode: force`
 * with SIGKILL. Takes a retry if the program may be to blame.
 */
function stop(world: World, job: JobRecord, detected: IncidentRecord): Plan {
  const reason = describeIncident(detected);
  if (wouldRunTwice(world.fleet, job, detected)) return failJob(world, job, `${reason}; recovery.restart is never`);

  const pods = currentPods(world.fleet, job);
  const incident = withCharge(world, job, detected, pods);
  const cost = Number(detected.charge === null && incident.charge === 'Provisional');
  const recovering: JobRecord = { ...job, phase: 'Recovering', reason, retriesLeft: job.retriesLeft - cost };
  // Where the owner makes the pods, to stop one is to restart it. So that waits until it is known to be paid for.
  if (recovering.retriesLeft < 0 && !ownerOf(job).placesPods) {
    return enter(world, recovering, incident, 'AwaitingVerdict', AWAITING_VERDICT);
  }
  const faulty = new Set(incident.faultyPodIds);
  const targets = pods.filter(({ id }) => incident.scope === 'job' || faulty.has(id));
  const stops = ownerOf(job).stop(world, recovering, incident, targets);
  return [...stops.plan, ...enter(world, stops.job, withFinalExit(world, job, incident), 'Stopping', stops.message)];
}

/**
 * → Placing, once the restart is paid for, the back-off is over and the old pods are out of the way. They are when they have
 * ended or been abandoned, or as soon as they are killed if the job allows for that.
 */
function restart(world: World, job: JobRecord, incident: IncidentRecord): Plan {
  const { fleet, now } = world;
  const owner = ownerOf(job);
  const explained = (message: string): JobRecord => ({ ...job, reason: `${describeIncident(incident)}; ${message}` });
  const wait = (stage: IncidentStage, message: string): Plan =>
    incident.stage === stage ? [] : enter(world, explained(message), incident, stage, message);

  if (finalExitOf(job, incident) !== undefined) return wait('AwaitingVerdict', AWAITING_FINAL_VERDICT);
  if (job.retriesLeft < 0) {
    const isUndecided = fleet.incidentsByJob.get(job.id).some(({ charge }) => charge === 'Provisional');
    return isUndecided ? wait('AwaitingVerdict', AWAITING_VERDICT) : giveUp(world, job, incident);
  }
  if (incident.stage === 'AwaitingVerdict' && !owner.placesPods) {
    return enter(world, job, incident, 'Detected', 'the restart can go ahead');
  }
  const cleared = owner.howOldPodsWent(fleet, job, incident);
  if (cleared === undefined) return wait('Stopping', 'it restarts once the old pods have ended');
  if (wouldRunTwice(fleet, job, incident))
    return failJob(world, job, `${describeIncident(incident)}; recovery.restart is never`);
  if (isUnderSuspicion(world, job)) return wait('AwaitingVerdict', job.held ? HELD : AWAITING_BLAME);

  const backOff = owner.placesPods ? backOffOf(fleet, job, incident) : undefined;
  if (!backOff || now >= backOff.until) {
    return enter(world, job, incident, 'Placing', incident.stage === 'BackingOff' ? 'the back-off is over' : cleared);
  }
  const { backOffMs, message, until } = backOff;
  const isKnown = incident.stage === 'BackingOff' && job.reason.endsWith(message);
  return [
    ...(isKnown ? [] : enter(world, explained(message), { ...incident, backOffMs }, 'BackingOff', message)),
    lookAgain(job.id, until),
  ];
}

/** Placing → Starting with the pods that the allocator found, or else a place in the queue and the reason. */
export function place(world: World, job: JobRecord, answer: Placed | Waiting): Plan {
  if (ranInWithdrawnAttempt(world.fleet, job))
    return failJob(world, job, 'some ranks had started when Kubernetes refused another; recovery.restart is never');
  if (!('plan' in answer)) {
    const { reason, reservedHosts, dueAt, asks } = answer;
    const question = asks && !job.admission?.asked && { admission: { ...job.admission, asked: true as const } };
    const waiting = amended(job, { reason, ...(reservedHosts && { reservedHosts }), ...question });
    return [...(waiting === job ? [] : [put('jobs', waiting)]), ...lookAgainAt(job.id, dueAt)];
  }
  const { plan, victims, chipModel, summary } = answer;
  const names = victims.map((victim) => jobAsSeenFrom(job.namespace, victim));
  const attempt = job.attempt + 1;
  const message = `attempt ${attempt}: ${summary}${names.length > 0 ? `, preempting ${count(names.length, 'job')}` : ''}`;
  const started = amended(job, {
    attempt,
    queued: false,
    reason: `${message}, not yet ready`,
    startsAt: world.now + Math.max(0, ...victims.map((victim) => graceMsOf(victim))),
    victims: names,
    chipModel,
    admission: undefined,
    reservedHosts: undefined,
    yieldsUntil: undefined,
    readdressed: undefined,
  });
  const incident = openIncident(world.fleet, job.id);
  return [
    ...victims.flatMap((victim) => interrupt(world, victim, preemptionOf(victim, job), [])),
    ...plan,
    ...names.map((name) => tell({ kind: 'Job', ...job }, 'Preempting', `preempting ${name}`)),
    ...(incident ? enter(world, started, incident, 'Starting', message) : [put('jobs', started)]),
  ];
}

/**
 * Starting → Placing, for an attempt whose pods the cluster refuses. It is taken back whole, and does not count: a job that
 * has had no other can be edited as before.
 */
function withdraw(world: World, job: JobRecord): Plan {
  const reason = job.admission?.refusal && whyNotAdmitted(job);
  if (!reason) return [];
  const pods = currentPods(world.fleet, job)
    .filter(({ attempt, state }) => attempt === job.attempt || state === 'pending')
    .map((pod) => ({ ...pod, attempt: 0 }));
  const attempt = job.attempt - 1;
  const chipModel = attempt > 0 ? job.chipModel : undefined;
  const waiting = amended(job, { attempt, reason, chipModel, queued: true, startsAt: undefined, victims: undefined });
  const incident = openIncident(world.fleet, job.id);
  return [
    ...stopAll(world, job, pods, reason),
    ...(incident
      ? enter(world, waiting, incident, 'Placing', `attempt ${job.attempt} is withdrawn, ${reason}`)
      : [put('jobs', waiting), warn({ kind: 'Job', ...job }, 'NotAdmitted', reason)]),
  ];
}

/** Starting → Running once every rank is ready, and → Ended once every rank has exited 0. */
function trackProgress(world: World, job: JobRecord, changed: ChangedPods): Plan {
  const { fleet, now } = world;
  const gang = gangOf(fleet, job);
  const [ranks, succeeded] = [gang.count('current'), gang.count('succeeded')];
  if (gang.vacant > 0) return [];
  if (succeeded < ranks && job.phase === 'Running') return reportFinishedRanks(world, job, changed);
  if (succeeded + gang.count('ready') < ranks || gang.pods('current').some((pod) => faultOf(fleet, pod))) return [];

  const [incident] = job.phase === 'Recovering' ? historyOf(fleet, job.id) : [];
  const took = formatDuration(now - (incident?.openedAt ?? now));
  const recovered = incident && {
    ...noted(incident, now, `every rank is ready, after ${took}`, 'Recovered'),
    recoveredAt: now,
  };
  const reason = incident
    ? `recovered in ${took} from ${describeIncident(incident)}${incident.killed ? `; ${incident.killed.message}` : ''}`
    : `${count(ranks, 'pod')} ready`;
  const next: Partial<JobRecord> =
    succeeded === ranks
      ? { phase: 'Succeeded', reason: 'every rank exited with code 0' }
      : { phase: 'Running', reason };
  return [
    ...(succeeded === ranks ? acquitHosts(fleet, gang.pods('current')) : []),
    ...(recovered ? [put('incidents', recovered)] : []),
    put('jobs', amended(job, { ...next, partlyFinished: undefined })),
  ];
}

// When a recovery does not get on.

/** Placing → Detected or Stopping, to move more ranks than the faulty ones. Failing that, the incident expires. */
function widenOrExpire(world: World, job: JobRecord, incident: IncidentRecord): Plan {
  const { now } = world;
  // Muster's own pods have a grace period to end this stage.
  if (incident.stage === 'Stopping' && ownerOf(job).placesPods) return [];
  const widening = wideningOf(world, job, incident);
  if (!widening) {
    // The job goes on waiting, but is judged afresh: its faulty hosts are no longer avoided.
    const message = `closed after ${formatDuration(now - incident.openedAt)}; the job keeps waiting`;
    const expiresAt = expiryOf(job, incident);
    return now < expiresAt ? [lookAgain(job.id, expiresAt)] : close(world, job, 'Expired', message);
  }
  const { at, to, message } = widening;
  if (now < at) return [lookAgain(job.id, at)];
  if (to === 'job') return enter(world, job, { ...incident, scope: 'job' }, 'Detected', message);
  const stops = ownerOf(job).stop(world, job, incident, to);
  return [...stops.plan, ...enter(world, stops.job, incident, 'Stopping', message)];
}

/** Starting → Stopping, for a gang that holds chips and has not become ready in time. */
function timeOutStart(world: World, job: JobRecord): Plan {
  const timeout = startTimeoutOf(world, job);
  if (!('late' in timeout)) return lookAgainAt(job.id, timeout.dueAt);
  const { late, message, yieldsUntil } = timeout;
  return job.spec.recovery.restart === 'never'
    ? failJob(world, job, `NotReady: ${message}; recovery.restart is never`)
    : interrupt(world, { ...job, yieldsUntil }, { reason: 'NotReady', message }, late);
}

/** → Stopping, at no cost in retries, when nothing is wrong with the hardware. The next attempt avoids the `suspects`' hosts. */
function interrupt(world: World, job: JobRecord, cause: Cause, suspects: GangPod[]): Plan {
  const pods = currentPods(world.fleet, job);
  const [first] = [...suspects, ...pods];
  if (!first) return [];
  const faults = [faultRecord(world.fleet, first, cause)];
  const reason = describeFaults(faults);
  const stops = pods.map((pod) => stopped(pod, { reason, graceMs: graceMsOf(job), now: world.now }));
  const faultyPodIds = suspects.map(({ id }) => id);
  const incident: IncidentRecord = { ...newIncident(world, job), scope: 'job', faults, faultyPodIds, charge: 'Free' };
  const recovering: JobRecord = { ...job, phase: 'Recovering', reason, incidentCount: incident.number };
  return [
    ...close(world, job, 'Interrupted', reason),
    ...stops.map((pod) => put('pods', pod)),
    ...enter(world, recovering, incident, 'Stopping', `${reason}; ${describeStopping(job, stops, graceMsOf(job))}`),
  ];
}

/** Kills an owner's pods whose grace has run out, and abandons those that cannot be seen to end. It may be a pool, or gone. */
export function escalate(world: World, ownerId: string, changed: ChangedPods): Plan {
  const { killed, abandoned, dueAt } = overdueAmong(world, changed ?? world.fleet.stoppingByOwner.get(ownerId));
  const { incident, warnings } = accountOfStops(world, ownerId, killed, abandoned);
  return [
    ...[...killed, ...abandoned].map((pod) => put('pods', pod)),
    ...(incident ? [put('incidents', incident)] : warnings),
    ...lookAgainAt(ownerId, dueAt),
  ];
}

// The budget.

/** Spends or returns each provisional charge that can now be decided. */
function settleCharges(world: World, job: JobRecord, changed: ChangedPods): Plan {
  const verdicts = verdictsOf(world, job, changed);
  const spent = verdicts.find(({ outcome }) => outcome === 'Spent')?.settled;
  const returned = verdicts.filter(
    ({ outcome, settled }) => outcome === 'Returned' && (settled?.number ?? 0) > (job.refilledAfter ?? 0),
  ).length;
  // An edit may have lowered `retries` since.
  const retriesLeft = Math.min(job.retriesLeft + returned, job.spec.recovery.retries);
  return [
    ...verdicts.flatMap(({ settled, waits = [] }) => (settled ? [put('incidents', settled)] : waits)),
    ...(spent ? blameHost(world, job, spent) : []),
    ...(returned > 0 ? [put('jobs', { ...job, retriesLeft })] : []),
  ];
}

/** Notes which faults arose under the pods of its latest incidents. */
function traceFaults(world: World, job: JobRecord, changed: ChangedPods): Plan {
  return changed ? [] : tracedIncidents(world, job).map((incident) => put('incidents', incident));
}

/** → Ended, whatever retries it has left, once a fault has followed it to enough new hosts and has spared the others. */
function judgeTrails(world: World, job: JobRecord, changed: ChangedPods): Plan {
  const { fleet, now } = world;
  if (changed) return [];
  const accusation = accusationOf(world, job);
  if (job.held)
    return keepOrRelease(
      world,
      job,
      accusation?.trails.find(({ cause }) => cause === job.held?.cause),
    );
  if (!accusation || now < accusation.dueAt) return lookAgainAt(job.id, accusation?.dueAt);
  const shared = accusation.trails.find((each) => struckOtherJobs(fleet, each));
  if (shared) return hold(world, job, shared);
  const [trail] = accusation.trails;
  const { last } = trail;
  const { length: others } = bystandersOf(fleet, trail);
  if (others > 0) {
    const message = `${describeTrail(trail)}, but ${count(others, 'host')} got it without the job, which is not blamed`;
    return [put('incidents', { ...noted(last, now, message), blame: 'Shared' })];
  }

  const reason = `${describeTrail(trail)}, so the job is taken for its cause and gets no more hosts`;
  const cost = Number(last.charge !== 'Provisional' && last.number > (job.refilledAfter ?? 0));
  const closed = noted(last, now, `the job failed: ${reason}`, isOpen(last) ? 'JobFailed' : last.stage);
  return [
    ...failJob(world, { ...job, retriesLeft: job.retriesLeft - cost }, reason),
    put('incidents', { ...closed, blame: 'Job', charge: 'Spent', involved: [] }),
    ...excuseHosts(fleet, accusation.trails),
  ];
}

/** → AwaitingVerdict, with the breaker open. Only a person can tell a bad driver from several runs of one bad program. */
function hold(world: World, job: JobRecord, trail: Trail): Plan {
  const { fleet } = world;
  const { cause, hosts } = trail;
  const reason = `${describeTrail(trail)}; ${HELD}`;
  const held: JobRecord = { ...job, held: { cause, hosts: hosts.map(({ host }) => host) } };
  const incident = openIncident(fleet, job.id);
  const waits = incident && ['AwaitingVerdict', 'BackingOff', 'Placing'].includes(incident.stage);
  const wasOpen = sharedCausesOf(fleet).some((each) => each.cause === cause);
  return [
    ...(waits ? enter(world, { ...held, reason }, incident, 'AwaitingVerdict', reason) : [put('jobs', held)]),
    ...(wasOpen
      ? []
      : [warn(FLEET, 'BreakerOpened', `${cause} strikes several jobs, so those that it follows get no more hosts`)]),
    ...excuseHosts(fleet, [trail]),
    lookAgain(job.id, world.now + HELD_LOOKS_EVERY_MS),
  ];
}

function keepOrRelease(world: World, job: JobRecord, trail: Trail | undefined): Plan {
  const { fleet, now } = world;
  if (trail && causeLasts(world, trail)) return [lookAgain(job.id, now + HELD_LOOKS_EVERY_MS)];
  const isLast = fleet.heldJobs().length === 1 && !fleet.hostsByCondemnation.has('Withheld');
  return [...releaseJob(world, job), ...(isLast ? [tell(FLEET, 'BreakerClosed', 'no job is held any more')] : [])];
}

/** Ends the hold of a job, which is not blamed, and whose trail begins afresh. */
export function releaseJob({ fleet, now }: World, job: JobRecord): Plan {
  const last = historyOf(fleet, job.id).find(({ struck }) => struck?.some(({ cause }) => cause === job.held?.cause));
  return [
    put('jobs', amended(job, { held: undefined })),
    ...(last ? [put('incidents', { ...noted(last, now, 'the job is no longer held'), blame: 'Shared' })] : []),
  ];
}

/** Gives a job all its retries back, which also ends its back-off, once it has run well for long enough. */
function refillRetries(world: World, job: JobRecord): Plan {
  const refill = refillOf(world, job);
  if (!refill || world.now < refill.at) return lookAgainAt(job.id, refill?.at);
  return [
    put('jobs', { ...job, retriesLeft: job.spec.recovery.retries, refilledAfter: job.incidentCount }),
    tell({ kind: 'Job', ...job }, 'RetriesRefilled', refill.message),
  ];
}

/** An edit. A change of `retries` is added to what is left. It takes back no restart that was paid for, and so fails no job. */
export function withSpec<Job extends JobRecord>(job: Job, spec: JobSpec): Job {
  const added = spec.recovery.retries - job.spec.recovery.retries;
  // The crash that ended a job bought no restart.
  const left = hasEnded(job) && added > 0 ? Math.max(job.retriesLeft, 0) : job.retriesLeft;
  // What the cluster said, it said of other pods.
  const isOutdated =
    job.admission && !isDeepStrictEqual([spec.template, spec.replicas], [job.spec.template, job.spec.replicas]);
  return {
    ...job,
    ...(isOutdated && { admission: undefined }),
    spec,
    roles: rolesOf(spec),
    retriesLeft: Math.max(left + added, Math.min(left, 0)),
  };
}

// The beginning and the end.

export function newJob(
  { now, random }: World,
  given: Pick<JobRecord, 'namespace' | 'name' | 'labels' | 'spec' | 'instance' | 'foreign'>,
): JobRecord {
  return {
    id: newId(random),
    ...given,
    roles: rolesOf(given.spec),
    createdAt: now,
    phase: 'Pending',
    reason: 'waiting to be placed',
    queued: ownerOf(given).placesPods,
    attempt: 0,
    retriesLeft: given.spec.recovery.retries,
    incidentCount: 0,
  };
}

/** → Starting, with the pods of that attempt, which a restored database did not know. */
export function adoptAttempt(world: World, job: JobRecord, attempt: number, reason: string): Plan {
  // Its pods run, so what the cluster said of new ones must not have them withdrawn.
  const adopted = amended(job, { attempt, queued: false, reason, admission: undefined });
  const incident = openIncident(world.fleet, job.id);
  return incident ? enter(world, adopted, incident, 'Starting', reason) : [put('jobs', adopted)];
}

/** → Ended, with `completion: leader`, even if the news of its leader comes in the middle of a recovery. */
function finishWithLeader(world: World, job: JobRecord): Plan {
  const leader = finishedLeaderOf(world.fleet, job);
  if (!leader) return [];
  const reason = 'rank 0 exited with code 0, and completion is leader';
  const others = currentPods(world.fleet, job).filter((pod) => !hasFinished(pod));
  return [
    put('jobs', { ...job, phase: 'Succeeded', reason, queued: false }),
    ...close(world, job, 'JobSucceeded', `the job succeeded: ${reason}`),
    ...stopAll(world, job, others, "its job's leader has finished"),
    ...acquitHosts(world.fleet, [leader]),
  ];
}

/** → Ended, for an exit with a code of `failOn` whose charge stands. Until then such an exit is only noted. */
function judgeFinalExits(world: World, job: JobRecord, changed: ChangedPods): Plan {
  const history = historyOf(world.fleet, job.id);
  // An edit lifts it for good, or a later one would fail a job that has recovered.
  const lifted = history.filter(({ finalExit }) => finalExit && !job.spec.recovery.failOn.includes(finalExit.code));
  if (lifted.length > 0) return lifted.map(({ finalExit: _lifted, ...incident }) => put('incidents', incident));
  const proven = history.find((incident) => incident.charge === 'Spent' && finalExitOf(job, incident));
  if (proven) return failJob(world, job, `pod-failed: ${finalExitOf(job, proven)}`);
  const [latest] = history;
  const judged = latest && withFinalExit(world, job, latest, changed);
  return judged && judged !== latest ? [put('incidents', judged)] : [];
}

/** → Ended, for lack of retries. A foreign job's pods stay, and run on if the kubelet has restarted the container. */
function giveUp(world: World, job: JobRecord, incident: IncidentRecord): Plan {
  const reason = `${describeIncident(incident)}; no retries are left`;
  if (!isForeign(job)) return failJob(world, job, reason);
  const gang = gangOf(world.fleet, job);
  const hasFailed = gang.pods('current').some((pod) => pod.exit && !hasSucceeded(pod));
  const phase = hasFailed
    ? 'Failed'
    : gang.count('ready') + gang.count('succeeded') < gangSizeOf(job)
      ? 'Pending'
      : 'Running';
  const exhausted: JobRecord = { ...job, phase, reason, retriesLeft: 0, foreign: { ...job.foreign, exhausted: true } };
  return enter(world, exhausted, incident, 'JobFailed', `${reason}, so its pods are left to their owner`);
}

export function failJob(world: World, job: JobRecord, reason: string): Plan {
  return [
    put('jobs', { ...job, phase: 'Failed', reason, queued: false }),
    ...close(world, job, 'JobFailed', `the job failed: ${reason}`),
    ...stopAll(world, job, currentPods(world.fleet, job), 'its job failed'),
  ];
}

/** The job and its incidents go at once. Its pods stop, unless they are someone else's. */
export function removeJob(world: World, job: JobRecord, reason: string, { holdsName = false } = {}): Plan {
  return [
    remove('jobs', job.id),
    ...world.fleet.incidentsByJob.get(job.id).map(({ id }) => remove('incidents', id)),
    ...world.fleet.podsByOwner.get(job.id).flatMap((pod): Plan => {
      if (pod.kind === 'foreign') return [remove('pods', pod.id)];
      if (pod.kind !== 'rank' && pod.kind !== 'unknown') return pod.stop ? [] : [stopWaitingPod(world, pod)];
      const named = { ...pod, ...(holdsName && { holdsName }) };
      if (!pod.stop) return stopAll(world, job, [named], reason);
      return holdsName && isStopping(pod) ? [put('pods', named)] : [];
    }),
  ];
}

function stopAll({ now }: World, job: JobRecord, pods: readonly PodRecord[], reason: string): Plan {
  return pods.map((pod) => put('pods', stopped(pod, { reason, graceMs: graceMsOf(job), now })));
}

// What a foreign job's owner does.

/** Placing → Starting once the owner has replaced the pods. Without protection, the recovery is dropped. */
function followOwner(world: World, job: JobRecord): Plan {
  if (!isForeign(job) || !job.foreign.seen) return [];
  const incident = openIncident(world.fleet, job.id);
  const old = foreignPodsOf(world.fleet, job).filter(awaitsRemoval);
  // An order lapses with its incident, and the pod is judged afresh.
  const lapsed = old.filter(({ kubernetes }) => kubernetes?.deletedAt === null);
  if (!incident) return lapsed.map((pod) => put('pods', { ...pod, stop: null, trouble: undefined, removal: null }));
  const { unprotected, ended } = job.foreign;
  if (ended) return close(world, job, ended.succeeded ? 'JobSucceeded' : 'JobFailed', ended.reason);
  if (unprotected !== null) return close(world, job, 'Interrupted', `no longer protected: ${unprotected}`);
  const gang = gangOf(world.fleet, job);
  if (incident.stage !== 'Placing' || old.length > 0 || gang.vacant > 0) return [];
  const attempt = job.attempt + 1;
  const message = `attempt ${attempt}: nodes found for ${count(gang.count('current'), 'pod')}`;
  return enter(world, { ...job, attempt }, incident, 'Starting', message);
}

/** The job as its PodGroup and pods now show it. Its owner has the last word on whether it has begun, and is over. */
export function asOwnerHasIt(job: ForeignJobRecord, pods: readonly ForeignPod[]): ForeignJobRecord {
  const { running, unprotected, ended } = job.foreign;
  if (ended) return { ...job, phase: ended.succeeded ? 'Succeeded' : 'Failed', reason: ended.reason };
  if (job.attempt === 0) {
    // The budget is set once, when the job is first seen running.
    const starts = running && unprotected === null;
    const idle = job.foreign.controlled ? 'it is suspended' : 'its PodGroup is not running';
    const reason = starts ? 'not every pod is ready' : running ? '' : idle;
    return { ...job, phase: 'Pending', attempt: Number(starts), retriesLeft: job.spec.recovery.retries, reason };
  }
  const current = pods.filter(isCurrent);
  if (job.phase === 'Running' && current.length === 0)
    return { ...job, phase: 'Pending', reason: 'waiting for its owner to start new pods' };
  if (job.phase === 'Running' && job.reason.endsWith(' ready') && /^\d/.test(job.reason))
    return { ...job, reason: `${count(current.filter(({ ready }) => ready).length, 'pod')} ready` };
  const unfinished = current.filter((pod) => !hasSucceeded(pod));
  // After a success, even a pod that has already failed is a new one.
  const areNew = job.phase === 'Succeeded' || unfinished.every(({ state }) => state !== 'ended');
  const runsAgain = hasEnded(job) && unfinished.length > 0 && areNew;
  return runsAgain ? { ...job, phase: 'Pending', reason: 'its owner has started new pods' } : job;
}

// The record.

/** A foreign job's name follows its owner's, whenever that is free. */
export function renameJob({ fleet }: World, job: ForeignJobRecord, name: string): Plan {
  const { gangName = job.name, ...foreign } = job.foreign;
  return [
    put('jobs', { ...job, name, foreign: name === gangName ? foreign : { ...foreign, gangName } }),
    ...fleet.incidentsByJob.get(job.id).map((incident) => put('incidents', { ...incident, jobName: name })),
    ...foreignPodsOf(fleet, job).map((pod) => put('pods', { ...pod, owner: { ...pod.owner, name } })),
  ];
}

/** Adds what pods have shown since their incident opened, and forgets what is too old. */
function completeHistory(world: World, job: JobRecord, changed: ChangedPods): Plan {
  const { completed, expired, reason } = historyChangesOf(world, job, changed);
  return [
    ...completed.map((incident) => put('incidents', incident)),
    ...expired.map(({ id }) => remove('incidents', id)),
    ...(reason === job.reason ? [] : [put('jobs', { ...job, reason })]),
    ...(changed ? [] : oldPodsOf(world.fleet, job)).map(({ id }) => remove('pods', id)),
  ];
}
