import * as z from 'zod';
import { chipFactsSchema, chipHealthSchema, faultCodeSchema } from './chip.ts';
import { chipIdSchema, hostManifestMetadataSchema, timeSchema } from './common.ts';
import { containerSupportSchema } from './container.ts';
import { ignoredStatusSchema, manifestShape, resourceShape } from './envelope.ts';
import { levelSchema } from './health.ts';
import { cordonSchema } from './maintenance.ts';

/** Every host has this label, with its name as the value. */
export const HOST_NAME_LABEL = 'muster.dev/host';

/** A host that has this label with the value `manual` takes work only while that provider has lent it. */
export const LENT_BY_LABEL = 'muster.dev/provider';

/** A host's `probeError` until its agent has read the chips once. */
export const FIRST_READING_PENDING = 'the first reading is under way';

/** Sets the operator's labels on a host that has joined. */
export const hostManifestSchema = z.strictObject({
  ...manifestShape('Host', hostManifestMetadataSchema),
  status: ignoredStatusSchema,
});
export type HostManifest = z.infer<typeof hostManifestSchema>;

export const hostStateSchema = z.enum(['Ready', 'Suspect', 'Lost']);
export type HostState = z.infer<typeof hostStateSchema>;

/** Something amiss with a host apart from its chips. A check that passes has none. */
export const hostConditionSchema = z.object({
  /** Of the check, such as `disk`. */
  name: z.string().min(1).max(128),
  severity: z
    .enum(['Note', 'Degraded', 'Failed'])
    .describe('`Note` is only recorded, `Degraded` stops new work, and `Failed` moves running work too'),
  /** Each change is stored, so it has no figure that keeps moving. */
  message: z.string().max(512),
  blameless: z.boolean().optional().describe('It shows no fault in the host, so it excuses no crash'),
  releaseId: z
    .string()
    .max(128)
    .optional()
    .describe('It stands on what the agent remembers, so releasing the host ends it. Each occurrence has its own'),
});
export type HostCondition = z.infer<typeof hostConditionSchema>;

/** How the name of a note begins when PCI has a chip that its vendor's tool lacks. */
export const UNLISTED_CHIP = 'pci/missing';
/** The note that a Kubernetes node offers more chips than its agent sees. */
export const UNSEEN_CHIPS = 'node/chips';

const markSchema = z.object({ since: timeSchema, reason: z.string() }).nullable();

const chipStatusSchema = chipFactsSchema.extend({
  id: z.int(),
  health: chipHealthSchema,
  level: levelSchema.describe('The strictest that applies now'),
  reason: z.string(),
  offered: z.boolean().describe('Whether new work may start on it, as far as the chip itself goes'),
  networkHealthy: z.boolean().describe('Without it the chip serves only jobs of one pod'),
  drill: z.string().nullable(),
  latch: markSchema.describe('Keeps it at its level after its faults have cleared'),
  cordon: cordonSchema.nullable(),
  faults: z
    .array(
      z.object({
        code: z.string().describe('A fault code, a health word, or `Missing`'),
        level: levelSchema,
        meaning: z.string(),
        raisedAt: timeSchema,
        clearedAt: timeSchema.nullable(),
      }),
    )
    .describe('Those raised now and the latest that were, oldest first'),
  allocated: z.number().describe('From 0 to 1'),
  pods: z.array(z.string()).describe('The holders, as namespace/name'),
});

export const hostSchema = z.object({
  ...resourceShape('Host'),
  status: z.object({
    state: hostStateSchema,
    reason: z.string(),
    health: z.enum(['Healthy', 'CardNetworkUnhealthy', 'CardUnhealthy', 'NodeUnhealthy']),
    schedulable: z.boolean(),
    probeError: z.string().nullable(),
    connected: z.boolean(),
    address: z.string(),
    witnesses: z
      .array(z.string())
      .describe('The hosts that keep its pods running while the coordinator is out of reach'),
    ssh: z.string().nullable().describe('How `muster host add` reached it'),
    bootId: z.string().nullable().describe("Its kernel's, as of the agent's last connection"),
    agentVersion: z.string(),
    agentTooOld: z.boolean().describe('Some new work passes the host over until its agent is upgraded'),
    containers: containerSupportSchema.nullable().describe("The agent's container engine, if it has one"),
    labels: z.record(z.string(), z.string()).describe("What selectors match: the agent's labels and the operator's"),
    milliCpu: z.object({ total: z.int(), allocated: z.int() }),
    memoryMiB: z.object({ total: z.int(), allocated: z.int() }),
    lastChoice: z.boolean().describe('It takes work only when no other host has room'),
    conditions: z.array(hostConditionSchema),
    cordon: cordonSchema.nullable(),
    probation: markSchema,
    quarantine: markSchema,
    task: z.object({ kind: z.enum(['repair', 'burn-in']), chips: z.array(z.int()), since: timeSchema }).nullable(),
    chips: z.array(chipStatusSchema),
  }),
});
export type Host = z.infer<typeof hostSchema>;

export const drillSchema = z.strictObject({ chip: chipIdSchema, code: faultCodeSchema });
export type Drill = z.infer<typeof drillSchema>;

export const breakerSchema = z.object({ open: z.boolean(), silentHosts: z.int(), hosts: z.int(), reason: z.string() });
export type Breaker = z.infer<typeof breakerSchema>;
