// What a provider is asked for.
import * as z from 'zod';
import { labelsSchema, text } from './common.ts';
import type { Random } from './environment.ts';
import type { Problem } from './error.ts';
import { limits } from './limits.ts';
import { tpuShapeOf } from './tpu.ts';

export const providerNameSchema = z.enum(['gcp', 'manual']);
export type ProviderName = z.infer<typeof providerNameSchema>;

/** Never checked against a list, as clouds add zones. */
export const zoneSchema = z.string().regex(/^[a-z][-a-z0-9]{0,62}$/, 'must be a zone, such as us-central2-b');

/** The one zone of the manual provider. */
export const MANUAL_ZONE = 'manual';

const wordSchema = z.string().min(1).max(1024);

const gcpSliceSchema = z.strictObject({
  machineType: wordSchema.optional().describe('For VMs, such as n2-standard-4'),
  diskSizeGb: z.int().min(10).optional().describe('For VMs; 50 by default'),
  sourceImage: wordSchema.optional().describe('For VMs; Debian 12 by default'),
  network: wordSchema.optional(),
  subnetwork: wordSchema.optional(),
  externalIps: z.boolean().default(true),
  serviceAccount: wordSchema.optional().describe("The machines' account: an email address, `default` or `none`"),
  tags: z.array(wordSchema).max(64).default([]),
  mode: z.enum(['tpu', 'vm']).default('tpu'),
  runtimeVersion: wordSchema.optional().describe('For TPUs, such as v2-alpha-tpuv5-lite'),
  queued: z.boolean().default(false).describe('Wait in line for capacity. Reserved capacity always does'),
  reservation: wordSchema.optional().describe('The name of the reservation that `capacityType: reserved` draws on'),
});

const manualHostsSchema = z.strictObject({
  hosts: z
    .array(text(wordSchema))
    .min(1)
    .max(4096)
    .optional()
    .describe('Exactly these, by name or address, in this order'),
  hostSelector: labelsSchema.default({}).describe('Only hosts of the pool that have these labels'),
  chipsPerHost: z.int().min(0).max(limits.chipsPerHost).optional().describe('The fewest that a host may have'),
});
export type ManualHosts = z.infer<typeof manualHostsSchema>;

export const sshUserSchema = z.string().regex(/^\w[-\w.]{0,63}$/, 'must be a user name');
export const sshLoginSchema = z.strictObject({
  user: sshUserSchema.optional(),
  keyFile: wordSchema.optional().describe('A private key, on the machine where `muster ssh` runs'),
});

export const sliceTemplateSchema = z.strictObject({
  acceleratorType: z.enum(['tpu', 'cpu']).default('tpu'),
  acceleratorVariant: wordSchema.optional().describe('Such as v5litepod-16'),
  capacityType: z.enum(['on-demand', 'spot', 'preemptible', 'reserved']).default('on-demand'),
  numVms: z.int().min(1).max(4096).optional().describe("How many workers; a TPU's follow from its type"),
  hostLabels: labelsSchema.default({}).describe('Given to every worker, for `hostSelector`'),
  image: z
    .string()
    .regex(/^[^-\0][^\0]{0,1023}$/, 'must be the name of a container image')
    .optional()
    .describe('A container image that each worker pulls before it joins'),
  gcp: gcpSliceSchema.prefault({}),
  ssh: sshLoginSchema.optional().describe("For `muster ssh`; wins over the provider's"),
  manual: manualHostsSchema.optional(),
});
export type SliceTemplate = z.infer<typeof sliceTemplateSchema>;

/** Which of a provider's resources a slice is. With its id and zone, that is enough to find it again. */
export type SliceKind = 'tpuNode' | 'queuedTpu' | 'vm' | 'hosts';

export function sliceKindOf({ capacityType, gcp }: SliceTemplate): SliceKind {
  if (gcp.mode === 'vm') return 'vm';
  return gcp.queued || capacityType === 'reserved' ? 'queuedTpu' : 'tpuNode';
}

export function workerCountOf({ acceleratorVariant = '', numVms, manual }: SliceTemplate): number {
  return manual?.hosts?.length ?? numVms ?? tpuShapeOf(acceleratorVariant)?.workers ?? 1;
}

/** What would be ignored, or could never be met. Paths are within the template. */
export function manualTemplateProblems({ gcp, ssh, image, capacityType, numVms, manual }: SliceTemplate): Problem[] {
  const named = manual?.hosts?.length;
  const isForGoogle = {
    gcp: JSON.stringify(gcp) !== JSON.stringify(gcpSliceSchema.parse({})),
    ssh: ssh !== undefined,
    image: image !== undefined,
    capacityType: capacityType !== 'on-demand',
  };
  return [
    ...Object.entries(isForGoogle).flatMap(([field, isSet]) =>
      isSet ? [{ path: [field], message: 'is only for provider gcp' }] : [],
    ),
    ...(named !== undefined && (numVms ?? named) !== named
      ? [{ path: ['numVms'], message: `must be ${named}, as many as manual.hosts names` }]
      : []),
  ];
}

/** Everything that Google would refuse, or that would be ignored. Paths are within the template. */
export function gcpTemplateProblems(template: SliceTemplate): Problem[] {
  const { acceleratorType, acceleratorVariant, capacityType, numVms, gcp } = template;
  const problems: Problem[] = [];
  const refuse = (wrong: boolean, field: string, message: string): void => {
    if (wrong) problems.push({ path: field.split('.'), message });
  };
  refuse(template.manual !== undefined, 'manual', 'is only for provider manual');
  if (gcp.mode === 'vm') {
    refuse(gcp.machineType === undefined, 'gcp.machineType', 'is required in mode vm');
    refuse(capacityType !== 'on-demand', 'capacityType', 'mode vm only supports capacityType on-demand');
    refuse((numVms ?? 1) !== 1, 'numVms', 'mode vm requires numVms=1');
    refuse(acceleratorType !== 'cpu', 'acceleratorType', 'must be cpu in mode vm');
    refuse(acceleratorVariant !== undefined, 'acceleratorVariant', 'must be left out in mode vm');
    refuse(gcp.queued, 'gcp.queued', 'is only for TPUs');
  } else {
    const shape = tpuShapeOf(acceleratorVariant ?? '');
    refuse(acceleratorType !== 'tpu', 'acceleratorType', 'must be tpu, unless gcp.mode is vm');
    refuse(acceleratorVariant === undefined, 'acceleratorVariant', 'is required for a TPU');
    refuse(
      acceleratorVariant !== undefined && !shape,
      'acceleratorVariant',
      'is not a known TPU type; examples are v4-32, v5p-128, v5litepod-16 and v6e-8',
    );
    refuse(
      shape?.family === 'tpu7x',
      'acceleratorVariant',
      'the Cloud TPU API cannot create TPU7x; create such machines yourself and add them as hosts',
    );
    refuse(gcp.runtimeVersion === undefined, 'gcp.runtimeVersion', 'is required for a TPU');
    refuse(
      shape !== undefined && (numVms ?? shape.workers) !== shape.workers,
      'numVms',
      `must be ${shape?.workers} for ${acceleratorVariant}`,
    );
    for (const field of ['machineType', 'diskSizeGb', 'sourceImage'] as const)
      refuse(gcp[field] !== undefined, `gcp.${field}`, 'is only for mode vm');
    refuse(
      gcp.serviceAccount === 'none',
      'gcp.serviceAccount',
      'cannot be none for a TPU, which always has an account; name one that has no roles on your data',
    );
    refuse(gcp.queued && capacityType === 'preemptible', 'capacityType', 'cannot be preemptible when queued; use spot');
  }
  refuse(
    gcp.reservation !== undefined && capacityType !== 'reserved',
    'gcp.reservation',
    'needs capacityType reserved',
  );
  return problems;
}

const LONGEST_CLOUD_NAME = 63;

/** `20260307-1755-a3b1c9d2`, in UTC. */
export function nameSuffix(now: number, random: Random): string {
  const minute = new Date(now).toISOString().slice(0, 16).replace(/[-:]/g, '').replace('T', '-');
  const unique = Math.floor(random() * 2 ** 32).toString(16);
  return `${minute}-${unique.padStart(8, '0')}`;
}

/** A name that Google accepts. The prefix gives way, as the suffix is what makes it unique. */
export function cloudName(prefix: string, suffix: string): string {
  const clean =
    prefix
      .toLowerCase()
      .replace(/[^a-z0-9]+/g, '-')
      .replace(/^-|-$/g, '')
      .replace(/^\d/, 'slice-$&') || 'slice';
  return `${clean.slice(0, LONGEST_CLOUD_NAME - suffix.length - 1).replace(/-$/, '')}-${suffix}`;
}

export function workerId(sliceId: string, index: number): string {
  return `${sliceId}-worker-${index}`;
}

/** `us-central2` for `us-central2-b`. */
export function regionOf(zone: string): string {
  return zone.replace(/-[^-]*$/, '');
}
