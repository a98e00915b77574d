import {
  API_VERSION,
  type Charge,
  type Fault,
  type FaultReason,
  type Incident,
  type IncidentStage,
} from '@muster/model';
import { timeOf } from '../names.ts';
import type { PodRecord } from './pods.ts';

export interface FaultRecord extends Readonly<Fault> {
  readonly podId: string;
}

/** A pod of a crashed attempt, whose hardware may yet turn out to have been the cause. */
export interface InvolvedPod {
  readonly podId: string;
  readonly host: string;
  readonly chips: readonly number[];
  readonly crashed: boolean;
}

/** A host on which a fault arose under one of the job's pods. */
export interface Struck {
  readonly host: string;
  /** A fault code, a health word, or `check NAME`. */
  readonly cause: string;
  /** When the pod was placed there. */
  readonly since: number;
  /** The chip had had it before, without this pod. */
  readonly isRepeat: boolean;
  /** What it adds to the job's trail for that cause. */
  readonly shows: 'Began' | 'Followed' | 'Nothing';
  /** It followed only after hours, which is weaker evidence. */
  readonly isSlow?: boolean;
}

export interface IncidentRecord {
  readonly id: string;
  readonly jobId: string;
  readonly jobName: string;
  readonly namespace: string;
  readonly number: number;
  readonly attempt: number;
  readonly openedAt: number;
  readonly stage: IncidentStage;
  readonly stageSince: number;
  readonly scope: 'job' | 'pod';
  /** Replaces the job's own while sub-health is the only fault. */
  readonly mode: 'grace' | 'force' | null;
  /** The first few, for people. */
  readonly faults: readonly FaultRecord[];
  /** All of them, for decisions. */
  readonly faultyPodIds: readonly string[];
  /** Whether anything but the program itself was at fault. */
  readonly external: boolean;
  /** Null until the restart is ordered. */
  readonly charge: Charge | null;
  /** Empty unless it is still open whether hardware was the cause. */
  readonly involved: readonly InvolvedPod[];
  /** When that was decided. */
  readonly settledAt?: number;
  readonly struck?: readonly Struck[];
  /** Whose the fault was, if this incident made a trail long enough to ask. */
  readonly blame?: 'Job' | 'Shared';
  /** A drill brought it about, unless something is `struck`. */
  readonly drill?: boolean;
  /** An exit with a code of `failOn`, which fails the job if the charge stands. */
  readonly finalExit?: { readonly at: number; readonly code: number; readonly message: string };
  /** How long after its opening the job may be placed again. */
  readonly backOffMs?: number;
  /** The pods whose grace ran out. */
  readonly killed?: { readonly at: number; readonly ranks: readonly number[]; readonly message: string };
  readonly timeline: readonly { readonly at: number; readonly stage: IncidentStage; readonly message: string }[];
  readonly recoveredAt: number | null;
}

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

export function incidentName({ jobName, number }: IncidentRecord): string {
  return `${jobName}-${number}`;
}

export function incidentView(incident: IncidentRecord): Incident {
  const { namespace, number, attempt, stage, scope, charge, openedAt, recoveredAt, killed, backOffMs = 0 } = incident;
  return {
    apiVersion: API_VERSION,
    kind: 'Incident',
    metadata: { name: incidentName(incident), namespace, labels: {}, uid: incident.id, createdAt: timeOf(openedAt) },
    spec: { job: incident.jobName, jobUid: incident.jobId, number, attempt },
    status: {
      stage,
      scope,
      charge: charge ?? 'Free',
      faults: incident.faults.map(({ podId: _podId, ...fault }) => fault),
      ...(killed && { killed: { at: timeOf(killed.at), ranks: [...killed.ranks], message: killed.message } }),
      ...(stage === 'BackingOff' && { backOffUntil: timeOf(openedAt + backOffMs) }),
      timeline: incident.timeline.map((line) => ({ ...line, at: timeOf(line.at) })),
      recoveryMs: recoveredAt === null ? null : Math.round(recoveredAt - openedAt),
    },
  };
}
