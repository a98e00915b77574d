import * as z from 'zod';
import { timeSchema } from './common.ts';
import { resourceShape } from './envelope.ts';

/** Only `pod-failed`, `LeftEarly` and `Hung` are the program's own doing, and so only they can spend a retry. */
export const faultReasonSchema = z.enum([
  'NodeUnhealthy',
  'CardUnhealthy',
  'pod-failed',
  'LeftEarly',
  'Hung',
  'RelationFaultSeparate',
  'SubHealthFault',
  'Drained',
  'Disconnected',
  'PodDeleted',
  'Preempted',
  'NotReady',
  'PredecessorStuck',
]);
export type FaultReason = z.infer<typeof faultReasonSchema>;

export const faultSchema = z.object({
  reason: faultReasonSchema,
  message: z.string(),
  pod: z.string(),
  rank: z.int().describe("The pod's place in its job"),
  processes: z.int().optional().describe('With a process for each chip: how many the pod had'),
  processRank: z.int().optional().describe('With a process for each chip: the RANK of the one that failed first'),
  host: z.string(),
  exitCode: z.int().nullable(),
  logTail: z.string().nullable().describe("The last lines of the pod's log, once it has ended"),
});
export type Fault = z.infer<typeof faultSchema>;

export const incidentStageSchema = z.enum([
  'Detected',
  'AwaitingVerdict',
  'Stopping',
  'BackingOff',
  'Placing',
  'Starting',
  'Recovered',
  'Interrupted',
  'Expired',
  'JobFailed',
  'JobSucceeded',
]);
export type IncidentStage = z.infer<typeof incidentStageSchema>;

export const chargeSchema = z.enum(['Free', 'Provisional', 'Spent', 'Returned']);
export type Charge = z.infer<typeof chargeSchema>;

export const incidentSchema = z.object({
  ...resourceShape('Incident'),
  spec: z.object({
    job: z.string(),
    jobUid: z.string(),
    number: z.int().describe("Counts the job's incidents from 1"),
    attempt: z.int().describe('The attempt that was hit'),
  }),
  status: z.object({
    stage: incidentStageSchema,
    scope: z.enum(['job', 'pod']),
    charge: chargeSchema.describe('What the incident cost in retries'),
    faults: z.array(faultSchema).describe('In the order seen, unless a later one explains the others; at most 10'),
    killed: z
      .object({
        at: timeSchema,
        ranks: z.array(z.int()).describe("The pods' places in their job"),
        message: z.string(),
      })
      .optional()
      .describe('The pods that had not finished when their grace ran out'),
    backOffUntil: timeSchema.optional().describe('While it is `BackingOff`'),
    timeline: z.array(
      z.object({ at: timeSchema, stage: incidentStageSchema.describe('From this step on'), message: z.string() }),
    ),
    recoveryMs: z.number().nullable().describe('From detection until every rank was ready again'),
  }),
});
export type Incident = z.infer<typeof incidentSchema>;
