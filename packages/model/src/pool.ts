import * as z from 'zod';
import { manifestMetadataSchema, timeSchema } from './common.ts';
import { manifestOf, resourceOf } from './envelope.ts';
import { limits } from './limits.ts';
import { refuseIgnoredVariables } from './pod-variables.ts';
import { templateSchema } from './template.ts';

const sizeSchema = z.int().min(0).max(limits.podsPerPool);

const capacitySchema = z
  .strictObject({
    bufferMin: sizeSchema.describe('The fewest idle pods to keep'),
    bufferMax: sizeSchema,
    poolMin: sizeSchema.describe('The fewest pods, idle or held'),
    poolMax: sizeSchema.describe('Wins over the other three'),
  })
  .refine(({ bufferMin, bufferMax }) => bufferMin <= bufferMax, {
    path: ['bufferMin'],
    error: 'must not be more than bufferMax',
  });
export type Capacity = z.infer<typeof capacitySchema>;

export const paceSchema = z
  .strictObject({
    maxUnavailable: z
      .union([sizeSchema, z.string().regex(/^\d{1,3}%$/)], {
        error: 'must be a number of pods or a percentage such as 25%',
      })
      .default('25%'),
  })
  .prefault({});
export type Pace = z.infer<typeof paceSchema>;

/** How many of `base` may be unavailable at once. Never 0, or nothing could move. */
export function limitOf({ maxUnavailable }: Pace, base: number): number {
  return Math.max(
    1,
    typeof maxUnavailable === 'number' ? maxUnavailable : Math.ceil((base * parseInt(maxUnavailable)) / 100),
  );
}

export const poolSpecSchema = z
  .strictObject({
    template: templateSchema,
    capacity: capacitySchema,
    recycle: z
      .enum(['Delete', 'Restart', 'Noop'])
      .default('Delete')
      .describe('What happens to a pod that is given back'),
    restart: z
      .strictObject({
        retryIntervalSeconds: z.number().min(0.1).max(3600).default(30),
        maxRetries: z.int().min(1).max(limits.retries).default(3),
      })
      .prefault({})
      .describe('For `recycle: Restart`'),
    scaleStrategy: paceSchema,
    updateStrategy: paceSchema,
    graceSeconds: z.number().min(0).max(limits.graceSeconds).default(30),
  })
  .refine(({ template }) => !template.progress, { path: ['template', 'progress'], error: 'is for jobs only' })
  .refine(({ template }) => template.processes !== 'perChip', {
    path: ['template', 'processes'],
    error: 'can be perChip in jobs only',
  })
  .refine(({ template, recycle }) => !(template.preload && recycle === 'Noop'), {
    path: ['recycle'],
    error: 'cannot be Noop with preload, as a pod reads its assignment only once; use Restart or Delete',
  });
export type PoolSpec = z.infer<typeof poolSpecSchema>;

export const poolManifestSchema = manifestOf('Pool', manifestMetadataSchema, poolSpecSchema).superRefine(
  refuseIgnoredVariables,
);
export type PoolManifest = z.infer<typeof poolManifestSchema>;

/** A pod that ended before it was of use. */
export const startFailureSchema = z.object({
  at: timeSchema,
  pod: z.string(),
  message: z.string(),
  logTail: z.string(),
});

export const poolSchema = resourceOf('Pool', poolSpecSchema, {
  total: z.int().describe('Pods that are not stopping'),
  allocated: z.int().describe('Pods that a claim holds'),
  available: z.int().describe('Pods that a claim could have now'),
  updated: z.int().describe('Pods of the current template'),
  revision: z.string(),
  observedGeneration: z.int().describe('Counts changes to the spec from 1'),
  reason: z.string().describe('What holds the pool back; empty when nothing does'),
  lastFailure: startFailureSchema.nullable(),
});
export type Pool = z.infer<typeof poolSchema>;
