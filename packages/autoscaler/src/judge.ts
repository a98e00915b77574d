// Where a live slice stands, from what its provider and its agents say.
import { type BootPhase, podsOnSlice, type SliceRecord, workersOf, type World } from '@muster/fleet';
import { formatDuration, type Refusal } from '@muster/model';
import { phaseSeconds, timingOf } from './timing.ts';
import { describeMissing, missingWorkers, workerFault } from './workers.ts';

export interface Failure {
  readonly message: string;
  /** Set when the next slice should go elsewhere. */
  readonly refusal?: Refusal | null;
}

export type Judgement = { slice: SliceRecord; deadline?: number } | { failure: Failure };

export function judgeSlice(world: World, slice: SliceRecord): Judgement {
  const { status } = slice;
  if (status?.state === 'FAILED' || status?.state === 'DELETING')
    return { failure: { message: status.detail, refusal: status.refusal } };
  const fault = workerFault(world.fleet, slice);
  if (fault) return { failure: { message: fault } };
  return slice.phase === null ? judgeService(world, slice) : judgeBootstrap(world, slice);
}

function judgeBootstrap(world: World, slice: SliceRecord): Judgement {
  const { fleet, now } = world;
  const missing = missingWorkers(fleet, slice);
  // The agents' word is enough, however slow the provider's operation is.
  if (missing.length === 0) return judgeService(world, { ...slice, phase: null, readyAt: slice.readyAt ?? now });
  if (slice.startup?.ok === false) return { failure: { message: `bootstrap failed: ${slice.startup.line}` } };

  const phase = phaseOf(world, slice);
  const phaseSince = phase === slice.phase ? slice.phaseSince : now;
  const seconds = phaseSeconds(phase, slice, timingOf(fleet, slice));
  const deadline = deadlineOf(world, slice, phaseSince, seconds);
  const total = workersOf(slice).length;
  const progress = phase === 'agents' ? `${total - missing.length}/${total} workers healthy` : providersWord(slice);
  if (now >= deadline) {
    const details = phase === 'agents' ? [progress, `missing: ${describeMissing(missing)}`] : [progress];
    const message = `${MISSED[phase]} within ${seconds}s: ${[...details, ...(slice.status?.notes ?? [])].join('; ')}`;
    return { failure: { message, refusal: phase === 'queue' ? { cause: 'capacity', reach: 'zone', message } : null } };
  }
  // Its script's word makes a VM ready, but the clock runs on until its agent is up.
  const booted = slice.startup?.ok === true;
  const state = booted ? 'READY' : phase === 'agents' ? 'BOOTSTRAPPING' : 'CREATING';
  const readyAt = slice.readyAt ?? (booted ? now : null);
  return { slice: { ...slice, state, reason: progress, phase, phaseSince, readyAt }, deadline };
}

const MISSED: Record<BootPhase, string> = {
  queue: 'found no capacity',
  provision: 'was not provisioned',
  cloud: 'did not reach cloud READY',
  agents: 'bootstrap did not complete',
};

function phaseOf({ fleet }: World, slice: SliceRecord): BootPhase {
  const { status, phase } = slice;
  const isCloudReady = status?.state === 'READY' && status.workers.every(({ internalAddress }) => internalAddress);
  if (phase === 'agents' || isCloudReady || workersOf(slice).some((host) => fleet.hosts.get(host))) return 'agents';
  if (status?.queue) return status.queue === 'waiting' ? 'queue' : 'provision';
  return 'cloud';
}

function providersWord({ status, callError }: SliceRecord): string {
  return callError ?? status?.detail ?? 'the provider is being asked';
}

function judgeService(world: World, slice: SliceRecord): Judgement {
  const { fleet, now } = world;
  const { status, callError } = slice;
  const idleSince = podsOnSlice(fleet, slice).length > 0 ? null : (slice.idleSince ?? now);
  // Old news from a provider that cannot be read counts for less than agents that are there.
  const isOutdated = callError !== null && missingWorkers(fleet, slice).length === 0;
  if (isOutdated || (status?.state !== 'REPAIRING' && status?.state !== 'UNKNOWN')) {
    const reason = status?.unhealthy ? `takes no new work: ${status.unhealthy}` : '';
    return { slice: { ...slice, state: 'READY', reason, idleSince, troubleSince: null } };
  }
  const troubleSince = slice.troubleSince ?? now;
  const { repairSeconds } = timingOf(fleet, slice);
  const deadline = deadlineOf(world, slice, troubleSince, repairSeconds);
  return now >= deadline
    ? { failure: { message: `${status.detail} after ${formatDuration(repairSeconds * 1000)}` } }
    : { slice: { ...slice, state: status.state, reason: status.detail, idleSince, troubleSince }, deadline };
}

/** A coordinator that has just started first gives the provider and the agents time to be heard. */
function deadlineOf({ fleet, contact }: World, slice: SliceRecord, since: number, seconds: number): number {
  const graceSeconds = Math.min(seconds, phaseSeconds('agents', slice, timingOf(fleet, slice)));
  return Math.max(since + seconds * 1000, contact.listeningSince + graceSeconds * 1000);
}
