import * as z from 'zod';
import { manifestMetadataSchema, nameSchema, text } from './common.ts';
import { manifestOf, resourceOf } from './envelope.ts';
import { jobManifestSchema, jobPhaseSchema } from './job.ts';
import { limits } from './limits.ts';
import { refuseIgnoredVariables } from './pod-variables.ts';
import { paceSchema } from './pool.ts';
import { commandSchema, readinessSchema } from './template.ts';

const LONGEST_NAME = 63;

const leaderSchema = z.strictObject({ command: commandSchema.optional(), readiness: readinessSchema.optional() });
export type Leader = z.infer<typeof leaderSchema>;

const instanceSetSpecSchema = jobManifestSchema.shape.spec
  .safeExtend({
    service: text(nameSchema).optional().describe("The default is the set's name"),
    role: text(nameSchema).default('server'),
    instances: z.int().min(0).max(limits.instances).default(1),
    maxUnavailable: paceSchema.unwrap().shape.maxUnavailable.describe('During a change of template, or a drain'),
    leader: leaderSchema.optional().describe("What rank 0 has in place of the template's own"),
    leaveSeconds: z
      .number()
      .min(0)
      .max(limits.graceSeconds)
      .default(2)
      .describe('From leaving the endpoints until a planned stop'),
  })
  .refine(
    ({ leader, spares, template, recovery }) =>
      !leader || (spares === 0 && !template.preload && recovery.onSubHealth !== 'hotSwitch'),
    { path: ['leader'], error: 'cannot go with spares, preload or hotSwitch, which start a pod before it has a rank' },
  );
export type InstanceSetSpec = z.infer<typeof instanceSetSpecSchema>;

/** Each instance is a job of this name. */
export function instanceName({ service, role, index }: { service: string; role: string; index: number }): string {
  return `${service}-${role}-${index}`;
}

export const instanceSetManifestSchema = manifestOf('InstanceSet', manifestMetadataSchema, instanceSetSpecSchema)
  .superRefine(refuseIgnoredVariables)
  .refine(
    ({ metadata, spec: { service = metadata.name, role, instances } }) =>
      instanceName({ service, role, index: Math.max(instances - 1, 0) }).length <= LONGEST_NAME,
    { path: ['spec', 'role'], error: `makes an instance's name, SERVICE-ROLE-INDEX, longer than ${LONGEST_NAME}` },
  );
export type InstanceSetManifest = z.infer<typeof instanceSetManifestSchema>;

export const instanceSetSchema = resourceOf('InstanceSet', instanceSetSpecSchema, {
  ready: z.int(),
  updated: z.int().describe('Instances of the current template'),
  revision: z.string(),
  reason: z.string().describe('Why the first instance that is not ready is not; empty when all are'),
  endpoints: z
    .array(z.object({ index: z.int(), address: z.string(), port: z.int(), ports: z.record(z.string(), z.int()) }))
    .describe('Rank 0 of each ready instance'),
  instances: z.array(
    z.object({
      index: z.int(),
      job: z.string(),
      phase: z.enum([...jobPhaseSchema.options, 'Leaving']),
      ready: z.boolean(),
      revision: z.string(),
      reason: z.string(),
    }),
  ),
});
export type InstanceSet = z.infer<typeof instanceSetSchema>;
