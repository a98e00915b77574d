import type { FaultReason, IncidentStage, JobSpec } from '@muster/model';
import type { FleetView } from './fleet.ts';
import { newId, type Plan, put, remove, type World } from './plan.ts';
import { isCurrent, isStopping, stopped } from './pods.ts';
import type { IncidentRecord, JobRecord, PodRecord } from './records.ts';

const OPEN_STAGES: readonly IncidentStage[] = [
  'Detected',
  'Stopping',
  'AwaitingVerdict',
  'BackingOff',
  'Placing',
  'Starting',
];

/** Keeps a job that flaps for days from growing one record without end. */
const TIMELINE_ENTRIES = 40;

export function newJob(
  { now, random }: World,
  given: Pick<JobRecord, 'namespace' | 'name' | 'labels' | 'spec'>,
): JobRecord {
  return {
    id: newId(random),
    ...given,
    createdAt: now,
    phase: 'Pending',
    reason: 'waiting to be placed',
    queued: true,
    attempt: 0,
    retriesLeft: given.spec.recovery.retries,
    incidentCount: 0,
  };
}

/** A change of `retries` is added to what is left. It takes back no restart that was paid for, and so fails no job. */
export function withSpec<Job extends JobRecord>(job: Job, spec: JobSpec): Job {
  const added = spec.recovery.retries - job.spec.recovery.retries;
  // The crash that ended a job bought no restart.
  const left = hasEnded(job) && added > 0 ? Math.max(job.retriesLeft, 0) : job.retriesLeft;
  return { ...job, spec, retriesLeft: Math.max(left + added, Math.min(left, 0)) };
}

/** The job goes at once, while its pods stop. */
export function removeJob({ fleet, now }: World, job: JobRecord, reason: string, { holdsName = false } = {}): Plan {
  const order = { reason, graceMs: graceMsOf(job), now };
  const pods = fleet.podsByOwner
    .get(job.id)
    .filter((pod) => !pod.stop || (holdsName && isStopping(pod)))
    .map((pod) => ({ ...(pod.stop ? pod : stopped(pod, order)), ...(holdsName && { holdsName }) }));
  return [remove('jobs', job.id), ...pods.map((pod) => put('pods', pod))];
}

export function hasEnded(job: JobRecord): boolean {
  return job.phase === 'Succeeded' || job.phase === 'Failed';
}

export function isReserving({ queued, reservedHosts = [] }: JobRecord): boolean {
  return queued && reservedHosts.length > 0;
}

export function modeOf(job: JobRecord, incident?: IncidentRecord): 'grace' | 'force' {
  return incident?.mode ?? job.spec.recovery.mode;
}

/** With what the scale groups are doing for it, while it waits. */
export function reasonOf({ reason, queued, scaling }: JobRecord): string {
  return queued && scaling ? `${reason}; ${scaling}` : reason;
}

export function graceMsOf(job: JobRecord, incident?: IncidentRecord): number {
  return modeOf(job, incident) === 'force' ? 0 : job.spec.recovery.graceSeconds * 1000;
}

/** The pods that fill the job's ranks, by rank. */
export function currentPods(fleet: FleetView, job: JobRecord): PodRecord[] {
  return fleet.podsByOwner
    .get(job.id)
    .filter(isCurrent)
    .sort((a, b) => a.rank - b.rank);
}

/** The job's kept incidents, newest first. */
export function historyOf(fleet: FleetView, jobId: string): IncidentRecord[] {
  return fleet.incidentsByJob.get(jobId).sort((a, b) => b.number - a.number);
}

export function isOpen(incident: IncidentRecord): boolean {
  return OPEN_STAGES.includes(incident.stage);
}

/** Anything but the program's own doing. */
export function isExternal({ reason }: { reason: FaultReason }): boolean {
  return reason !== 'pod-failed' && reason !== 'LeftEarly' && reason !== 'Hung';
}

/** As far as is known when the incident opens. A crash may yet be found to have been the hardware's doing. */
export function causeOf({ faults }: IncidentRecord): FaultReason {
  return (faults.find(isExternal) ?? faults[0])?.reason ?? 'pod-failed';
}

/** A job has at most one. */
export function openIncident(fleet: FleetView, jobId: string): IncidentRecord | undefined {
  return fleet.incidentsByJob.get(jobId).find(isOpen);
}

/** Whether the pod was told to stop while the incident was open, or by its closing. */
export function wasStoppedFor(incident: IncidentRecord, { stop }: PodRecord): boolean {
  return stop !== null && stop.since >= incident.openedAt && (isOpen(incident) || stop.since <= incident.stageSince);
}

/** The incident with a line added to its timeline, and moved to `stage` if one is given. */
export function noted(incident: IncidentRecord, now: number, message: string, stage = incident.stage): IncidentRecord {
  return {
    ...incident,
    stage,
    stageSince: stage === incident.stage ? incident.stageSince : now,
    timeline: [...incident.timeline.slice(0, TIMELINE_ENTRIES - 1), { at: now, stage, message }],
  };
}
