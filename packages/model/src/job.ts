import * as z from 'zod';
import { manifestMetadataSchema } from './common.ts';
import { manifestOf, resourceOf } from './envelope.ts';
import { isStandaloneTorchrun } from './launchers.ts';
import { limits } from './limits.ts';
import { refuseIgnoredVariables } from './pod-variables.ts';
import { namedPodSchema } from './pod.ts';
import { startFailureSchema } from './pool.ts';
import { gracefulSignalSchema } from './signals.ts';
import { templateSchema } from './template.ts';
import { filledToSlice, topologyProblems, topologySchema } from './topology.ts';

const recoverySchema = z
  .strictObject({
    restart: z.enum(['job', 'pod', 'never']).default('job'),
    widen: z.boolean().default(true).describe('Whether `restart: pod` may go on to restart the whole job'),
    mode: z.enum(['grace', 'force']).default('grace'),
    signal: gracefulSignalSchema.default('SIGTERM').describe('What a graceful stop sends'),
    graceSeconds: z.number().min(0).max(limits.graceSeconds, `is at most ${limits.graceSeconds} seconds`).default(30),
    retries: z.int().min(0).max(limits.retries).default(3),
    resetAfterSeconds: z
      .number()
      .min(0)
      .max(1e9)
      .default(1800)
      .describe('This much healthy running refills `retries`; 0 for never'),
    failOn: z
      .array(z.int('takes exit codes from 1 to 255').min(1).max(255))
      .max(255)
      .default([])
      .describe('Exit codes that fail the job, whatever retries it has left'),
    onSubHealth: z.enum(['ignore', 'graceExit', 'forceExit', 'hotSwitch']).default('ignore'),
    onDisconnect: z
      .enum(['freeze', 'keep', 'stop'])
      .default('freeze')
      .describe('What becomes of a pod whose host is cut off, so that it never runs beside its replacement'),
  })
  .refine(({ restart, onSubHealth }) => restart !== 'never' || onSubHealth === 'ignore', {
    path: ['onSubHealth'],
    error: 'must be ignore with restart: never, as moving would fail the job',
  });
export type Recovery = z.infer<typeof recoverySchema>;

const jobSpecSchema = z
  .strictObject({
    replicas: z.int().min(1).max(limits.replicas).default(1),
    priority: z.int32().default(0),
    spares: z
      .int()
      .min(0)
      .max(limits.replicas)
      .default(0)
      .describe('Pods kept ready on other hosts to take over a rank'),
    completion: z
      .enum(['all', 'leader'])
      .default('all')
      .describe('The job has succeeded when every rank has, or when rank 0 has'),
    template: templateSchema,
    topology: topologySchema.optional().describe('Keeps the ranks within one rack, super-pod or other domain'),
    readyTimeoutSeconds: z
      .number()
      .min(0)
      .max(1e9)
      .default(1800)
      .describe('A gang that holds chips and is not ready after this long goes back to the queue; 0 for never'),
    recovery: recoverySchema.prefault({}),
  })
  .overwrite(filledToSlice)
  .superRefine((spec, context) => {
    for (const { path, message } of topologyProblems(spec)) context.addIssue({ code: 'custom', path, message });
  });
export type JobSpec = z.infer<typeof jobSpecSchema>;

const manifestSpecSchema = jobSpecSchema
  .refine(({ template, recovery }) => recovery.onDisconnect !== 'stop' || !template.podTemplate, {
    path: ['recovery', 'onDisconnect'],
    error: 'cannot be "stop" on Kubernetes, where the kubelet and not the agent stops pods',
  })
  .refine(
    ({ replicas, template: { command, env } }) =>
      replicas === 1 || !isStandaloneTorchrun(command) || (env.PET_NNODES ?? env.NNODES) === '1',
    {
      path: ['template', 'command'],
      error:
        'with --standalone, torchrun would wait for ever for the other pods; remove that flag, or add --nnodes=1 for a world in each pod',
    },
  );

export const jobManifestSchema = manifestOf('Job', manifestMetadataSchema, manifestSpecSchema).superRefine(
  refuseIgnoredVariables,
);
export type JobManifest = z.infer<typeof jobManifestSchema>;

export const jobPhaseSchema = z.enum(['Pending', 'Running', 'Recovering', 'Succeeded', 'Failed']);
export type JobPhase = z.infer<typeof jobPhaseSchema>;

/** A foreign job's label may give it any number of retries. */
const shownSpecSchema = jobSpecSchema.safeExtend({
  recovery: recoverySchema.safeExtend({ retries: z.int().min(0).default(3) }).prefault({}),
});

export const jobSchema = resourceOf('Job', shownSpecSchema, {
  phase: jobPhaseSchema,
  reason: z.string(),
  foreign: z
    .object({
      owner: z.object({ kind: z.string(), name: z.string(), uid: z.string() }),
      controlled: z.boolean().optional().describe('Whether it is known through its owner, and not through a PodGroup'),
      annotates: z.boolean().describe('Whether its faulty pods are annotated instead of deleted'),
      chips: z.int().optional().describe('In all, if its pods ask for different numbers'),
      unprotected: z.string().nullable().describe('Why it is left alone'),
    })
    .optional()
    .describe("Only for someone else's gang, which Muster protects and which cannot be edited here"),
  attempt: z.int().describe('0 until the job is first placed; each recovery adds 1'),
  retriesLeft: z.int(),
  incidents: z.int().describe('How many the job has had, including those no longer kept'),
  victims: z
    .array(z.string())
    .describe('The jobs that its latest attempt preempted; those of other namespaces are not named'),
  pods: z.array(namedPodSchema).describe('By rank; a rank between pods is left out'),
  spares: z.array(namedPodSchema).describe('Each is `Waiting` once it is warm'),
  successors: z.object({ total: z.int(), waiting: z.int() }).describe('With `preload`, one beside each rank'),
  sparesReason: z.string().describe('Why spares or successors are missing; empty when none is'),
  lastSpareFailure: startFailureSchema.nullable(),
});
export type Job = z.infer<typeof jobSchema>;
