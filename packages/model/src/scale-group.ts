import * as z from 'zod';
import { manifestMetadataSchema, timeSchema } from './common.ts';
import { manifestOf, resourceOf, resourceShape } from './envelope.ts';
import {
  gcpTemplateProblems,
  MANUAL_ZONE,
  manualTemplateProblems,
  providerNameSchema,
  sliceTemplateSchema,
  zoneSchema,
} from './slice-template.ts';

/** Every worker has these, so a `hostSelector` can say where its slice may be made. */
export const SCALE_GROUP_LABEL = 'muster.dev/scale-group';
export const ZONE_LABEL = 'muster.dev/zone';
export const CAPACITY_TYPE_LABEL = 'muster.dev/capacity-type';

const slicesSchema = z.int().min(0).max(10_000);
const secondsSchema = z
  .number()
  .min(0.01)
  .max(30 * 86_400);

const timingSchema = z.strictObject({
  idleSeconds: secondsSchema.default(600).describe('How long a slice above the target is kept once it is idle'),
  quotaBackoffSeconds: secondsSchema.default(300).describe('How long a zone is avoided after it refuses a slice'),
  queueSeconds: secondsSchema.default(14_400).describe('How long a queued request may wait for capacity'),
  provisionSeconds: secondsSchema.default(7200).describe('How long it may then take to become active'),
  cloudReadySeconds: secondsSchema.optional().describe('For the machines to start; by default 600 to 1800, by size'),
  agentsReadySeconds: secondsSchema.optional().describe('For their agents to join; 300 for a VM, else the same'),
  repairSeconds: secondsSchema.default(900).describe('How long a slice may be repairing or in an unknown state'),
  youngSeconds: secondsSchema.default(300).describe('A slice that dies this soon after it was ready counts as churn'),
  churnSeconds: secondsSchema.default(1800).describe('How long churn is held against the group'),
  pollSeconds: secondsSchema.optional().describe('Between reads of a slice; by default 2 to 60, by its state'),
});
export type SliceTiming = z.infer<typeof timingSchema>;
export const DEFAULT_SLICE_TIMING: SliceTiming = timingSchema.parse({});

const scaleGroupSpecSchema = z
  .strictObject({
    provider: providerNameSchema.default('gcp'),
    zones: z
      .array(zoneSchema)
      .min(1)
      .max(64)
      .refine((zones) => new Set(zones).size === zones.length, 'must not name a zone twice')
      .default([MANUAL_ZONE])
      .describe('In the order to try them. Left out for provider manual'),
    priority: z.int32().default(0).describe('The group with the lowest is tried first'),
    minSlices: slicesSchema.default(0),
    maxSlices: slicesSchema,
    bufferSlices: slicesSchema.default(0).describe('Idle slices to keep warm'),
    createsPerMinute: z.int().min(1).max(1000).default(16),
    deletesPerMinute: z.int().min(1).max(1000).default(32),
    template: sliceTemplateSchema,
    timing: timingSchema.prefault({}),
  })
  .superRefine(({ provider, zones, minSlices, maxSlices, template }, context) => {
    const isManual = provider === 'manual';
    if (zones.some((zone) => (zone === MANUAL_ZONE) !== isManual))
      context.addIssue({
        code: 'custom',
        path: ['zones'],
        message: isManual ? 'is only for provider gcp' : 'is required',
      });
    if (minSlices > maxSlices)
      context.addIssue({ code: 'custom', path: ['minSlices'], message: 'must not be more than maxSlices' });
    for (const { path, message } of (isManual ? manualTemplateProblems : gcpTemplateProblems)(template))
      context.addIssue({ code: 'custom', path: ['template', ...path], message });
  });
export type ScaleGroupSpec = z.infer<typeof scaleGroupSpecSchema>;

// Its name is also a valid value for a cloud's label.
export const scaleGroupManifestSchema = manifestOf(
  'ScaleGroup',
  manifestMetadataSchema.omit({ namespace: true }),
  scaleGroupSpecSchema,
);
export type ScaleGroupManifest = z.infer<typeof scaleGroupManifestSchema>;

export const sliceStateSchema = z.enum([
  'CREATING',
  'BOOTSTRAPPING',
  'READY',
  'REPAIRING',
  'FAILED',
  'DELETING',
  'UNKNOWN',
]);
export type SliceState = z.infer<typeof sliceStateSchema>;

export const scaleGroupSchema = resourceOf('ScaleGroup', scaleGroupSpecSchema, {
  target: z.int().describe('How many slices it should have'),
  slices: z.record(sliceStateSchema, z.int()),
  reason: z.string().describe('What holds the group back; empty when nothing does'),
  blocks: z.array(
    z.object({
      zone: z.string(),
      until: timeSchema.nullable().describe('When one trial goes out; null while the zone cannot be listed'),
      message: z.string().describe("The provider's own words"),
    }),
  ),
  lastFailure: z.object({ at: timeSchema, slice: z.string(), message: z.string() }).nullable(),
});
export type ScaleGroup = z.infer<typeof scaleGroupSchema>;

export const sliceSchema = z.object({
  ...resourceShape('Slice'),
  spec: z.object({
    scaleGroup: z.string(),
    provider: providerNameSchema,
    origin: z
      .object({ project: z.string(), labelPrefix: z.string() })
      .optional()
      .describe('The settings that it was made under'),
    zone: z.string(),
    template: sliceTemplateSchema,
  }),
  status: z.object({
    state: sliceStateSchema,
    reason: z.string(),
    orphaned: z.boolean().describe('Its scale group is unknown, so only an operator deletes it'),
    idleSince: timeSchema.nullable(),
    notes: z.array(z.string()).describe("The provider's remarks: health, symptoms and planned maintenance"),
    workers: z.array(
      z.object({
        host: z.string(),
        joined: z.boolean(),
        internalAddress: z.string().nullable(),
        externalAddress: z.string().nullable(),
      }),
    ),
  }),
});
export type Slice = z.infer<typeof sliceSchema>;

export const teardownSchema = z.object({
  scaleGroups: z.array(z.string()),
  slices: z.array(z.object({ name: z.string(), zone: z.string(), pods: z.int() })),
  unlisted: z.array(z.string()).describe('Why there may be more slices than these'),
});
export type Teardown = z.infer<typeof teardownSchema>;
