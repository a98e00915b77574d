import type { JobPhase, JobSpec, Labels } from '@muster/model';
import type { Admission } from './admission.ts';
import type { ChipModel } from './chips.ts';
import type { ForeignJob } from './foreign.ts';
import type { IncidentRecord } from './incidents.ts';
import type { Instance } from './instance-sets.ts';
import type { Bounds, Source } from './kubernetes.ts';
import type { Launch } from './pools.ts';
import type { Rights } from './rights.ts';

/** A group of a job's pods that share a template. */
export interface JobRole {
  readonly name: string;
  /** How many ranks it has now. */
  readonly size: number;
}

/** The role of a manifest that names none. */
export const MAIN_ROLE = 'main';

/** Only the job's state machine sets `phase`, `queued`, `attempt` and the budget. */
export interface JobRecord extends Rights, Bounds {
  readonly id: string;
  readonly namespace: string;
  readonly name: string;
  readonly labels: Labels;
  readonly createdAt: number;
  /** As it was asked for. */
  readonly spec: JobSpec;
  readonly roles: readonly JobRole[];
  readonly phase: JobPhase;
  readonly reason: string;
  /** Waiting for the allocator to fill its vacant ranks. */
  readonly queued: boolean;
  /** While it is queued, what the scale groups are doing about it. */
  readonly scaling?: string;
  /** While it is queued, or its latest attempt is about to be withdrawn. */
  readonly admission?: Admission | undefined;
  /** While it is queued: hosts that take no work from behind it in the queue. */
  readonly reservedHosts?: readonly string[];
  /** Set while it is back in the queue for not being ready in time: when it may try again. */
  readonly yieldsUntil?: number;
  /** When its latest attempt was placed, plus the grace period of the jobs that it preempted. */
  readonly startsAt?: number;
  /** The jobs that its latest attempt preempted, as `jobAsSeenFrom` words them. */
  readonly victims?: readonly string[];
  /** What its latest attempt was placed on. */
  readonly chipModel?: ChipModel | undefined;
  /** A rank's address has changed under its latest attempt, which an agent that was away has not heard. */
  readonly readdressed?: true | undefined;
  readonly attempt: number;
  /** -1 after a crash with none left, until its charge is settled. */
  readonly retriesLeft: number;
  /** The charges of the incidents up to this number were made good by a refill. */
  readonly refilledAfter?: number;
  /** When its hosts, after a restore, were found to have the pods that the backup has. */
  readonly confirmedAt?: number;
  /** Set while some of its ranks have finished and others run on, and `Overdue` once that has lasted. */
  readonly partlyFinished?: 'Lately' | 'Overdue' | undefined;
  /** Set while it gets no more hosts, since the fault that followed it over these has struck other jobs too. */
  readonly held?: { readonly cause: string; readonly hosts: readonly string[] } | undefined;
  readonly incidentCount: number;
  /** While it keeps spares or successors: how starting them is going. */
  readonly spareLaunch?: Launch | undefined;
  readonly instance?: Instance;
  readonly source?: Source;
  readonly foreign?: ForeignJob;
  /** When retention first found it finished. */
  readonly keptSince?: number;
}

export function rolesOf({ replicas }: JobSpec): JobRole[] {
  return [{ name: MAIN_ROLE, size: replicas }];
}

export function gangSizeOf({ roles }: JobRecord): number {
  return roles.reduce((ranks, { size }) => ranks + size, 0);
}

export type ForeignJobRecord = JobRecord & { readonly foreign: ForeignJob };

export function isForeign(job: JobRecord | undefined): job is ForeignJobRecord {
  return job?.foreign !== undefined;
}

export type InstanceJob = JobRecord & { readonly instance: Instance };

/** Whether a planned stop may go ahead. It always may for a job that is no instance. */
export function hasLeft({ instance, phase }: JobRecord, now: number): boolean {
  return !instance || phase !== 'Running' || now >= (instance.leavingSince ?? Infinity) + instance.leaveMs;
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

export function graceMsOf(job: JobRecord, incident?: IncidentRecord): number {
  return modeOf(job, incident) === 'force' ? 0 : job.spec.recovery.graceSeconds * 1000;
}

/** For a reason shown in `namespace`, whose readers may not be allowed to see the jobs of another. */
export function jobAsSeenFrom(namespace: string, job: Pick<JobRecord, 'namespace' | 'name'>): string {
  return job.namespace === namespace ? `job ${job.name}` : 'a job of another namespace';
}
