import * as z from 'zod';
import { claimManifestSchema, claimSchema } from './claim.ts';
import { healthPolicyManifestSchema, healthPolicySchema } from './health.ts';
import { hostManifestSchema, hostSchema } from './host.ts';
import { incidentSchema } from './incident.ts';
import { instanceSetManifestSchema, instanceSetSchema } from './instance-set.ts';
import { jobManifestSchema, jobSchema } from './job.ts';
import { podSchema } from './pod.ts';
import { poolManifestSchema, poolSchema } from './pool.ts';
import { quotaManifestSchema, quotaSchema } from './quota.ts';
import { scaleGroupManifestSchema, scaleGroupSchema, sliceSchema } from './scale-group.ts';

/** Each kind of resource. `manifest` is null for those that only Muster creates. */
export const kinds = {
  Job: { plural: 'jobs', namespaced: true, deletable: true, schema: jobSchema, manifest: jobManifestSchema },
  InstanceSet: {
    plural: 'instancesets',
    namespaced: true,
    deletable: true,
    schema: instanceSetSchema,
    manifest: instanceSetManifestSchema,
  },
  Pool: { plural: 'pools', namespaced: true, deletable: true, schema: poolSchema, manifest: poolManifestSchema },
  Claim: { plural: 'claims', namespaced: true, deletable: true, schema: claimSchema, manifest: claimManifestSchema },
  Host: { plural: 'hosts', namespaced: false, deletable: true, schema: hostSchema, manifest: hostManifestSchema },
  Pod: { plural: 'pods', namespaced: true, deletable: true, schema: podSchema, manifest: null },
  Incident: { plural: 'incidents', namespaced: true, deletable: false, schema: incidentSchema, manifest: null },
  Quota: { plural: 'quotas', namespaced: false, deletable: true, schema: quotaSchema, manifest: quotaManifestSchema },
  HealthPolicy: {
    plural: 'healthpolicies',
    namespaced: false,
    deletable: true,
    schema: healthPolicySchema,
    manifest: healthPolicyManifestSchema,
  },
  ScaleGroup: {
    plural: 'scalegroups',
    namespaced: false,
    deletable: true,
    schema: scaleGroupSchema,
    manifest: scaleGroupManifestSchema,
  },
  Slice: { plural: 'slices', namespaced: false, deletable: true, schema: sliceSchema, manifest: null },
} as const;
export type Kind = keyof typeof kinds;
export const kindSchema = z.enum(Object.keys(kinds) as Kind[]);

type Declared = (typeof kinds)[Kind];
type NonEmpty<T> = [T, ...T[]];
const schemas = Object.values(kinds).map(({ schema }) => schema) as NonEmpty<Declared['schema']>;
const manifests = Object.values(kinds).flatMap(({ manifest }) => manifest ?? []) as NonEmpty<
  NonNullable<Declared['manifest']>
>;

export const resourceSchema = z.discriminatedUnion('kind', schemas);
export type Resource = z.infer<typeof resourceSchema>;
export type ResourceOf<K extends Kind> = Extract<Resource, { kind: K }>;

export const manifestSchema = z.discriminatedUnion('kind', manifests, {
  error: ({ code }) =>
    code === 'invalid_union'
      ? `must be one of ${kindSchema.options.filter((kind) => kinds[kind].manifest).join(', ')}`
      : 'must be a mapping with apiVersion, kind, metadata and spec',
});
export type Manifest = z.infer<typeof manifestSchema>;

export const referenceSchema = z.object({ kind: kindSchema, namespace: z.string().optional(), name: z.string() });
export type Reference = z.infer<typeof referenceSchema>;
