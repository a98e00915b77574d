import * as z from 'zod';
import { manifestMetadataSchema, nameSchema, text, timeSchema } from './common.ts';
import { manifestOf, resourceOf } from './envelope.ts';
import { limits } from './limits.ts';
import { refuseIgnoredVariables } from './pod-variables.ts';
import { namedPodSchema } from './pod.ts';
import { envSchema, withinTemplateBytes } from './template.ts';

export const podNamesSchema = z.array(z.string().max(128)).max(limits.replicas);

const poolNameSchema = z
  .string()
  .refine((name) => name !== '*', { error: 'choosing a pool automatically is not supported; name one', abort: true })
  .refine((name) => name === '' || nameSchema.safeParse(name).success, 'is not a name that a pool can have');

const claimSpecSchema = z.strictObject({
  pool: text(poolNameSchema).describe('In the same namespace. Changing it to "" gives back every pod'),
  replicas: z.int().min(0).max(limits.replicas).default(1),
  release: podNamesSchema.default([]).describe('Pods to give back. They are not replaced, and the list only grows'),
  env: envSchema.check(withinTemplateBytes).default({}).describe('Reaches a `preload` pod through $MUSTER_ASSIGNMENT'),
  expireTime: z.iso
    .datetime({ offset: true, error: 'must be a time with its zone, such as 2030-01-02T15:04:05Z' })
    .optional()
    .describe('When the claim is deleted'),
});
export type ClaimSpec = z.infer<typeof claimSpecSchema>;

export const claimManifestSchema = manifestOf('Claim', manifestMetadataSchema, claimSpecSchema).superRefine(
  refuseIgnoredVariables,
);
export type ClaimManifest = z.infer<typeof claimManifestSchema>;

export const claimSchema = resourceOf('Claim', claimSpecSchema, {
  phase: z
    .enum(['Pending', 'Blocked', 'Ready', 'Terminating'])
    .describe('`Blocked` needs a person: its pool is missing, frozen or too small ever to fill it'),
  reason: z.string().describe('Why it waits; empty when it does not'),
  ready: z.int(),
  pods: z.array(namedPodSchema).describe('Those it holds and has not given back, in the order granted'),
  released: z.array(z.string()).describe('Pods whose recycling has finished'),
  losses: z
    .array(z.object({ at: timeSchema, pod: z.string(), reason: z.string() }))
    .describe('The last 10 pods that had to be replaced'),
});
export type Claim = z.infer<typeof claimSchema>;
