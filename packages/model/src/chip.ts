import * as z from 'zod';
import { chipIdSchema, text } from './common.ts';
import { limits } from './limits.ts';
import { networkLayerSchema } from './network-layer.ts';

/**
 * Each code is brought to one spelling: `80E01801` for Ascend, `XID79` for NVIDIA. A fault that its vendor does not
 * number has a name, such as `PCIE_FATAL`.
 */
export const faultCodeSchema = text(
  z
    .string()
    .regex(
      /^((0x)?[0-9a-f]{1,16}|xid[- ]?\d{1,4}|[a-z]{2,16}(_[a-z]{2,16}){1,3})$/i,
      'must be a fault code, such as 80E01801 or XID79',
    )
    .overwrite((code) =>
      code
        .toUpperCase()
        .replace(/^(0X)?0*(?=.)/, '')
        .replace(/^XID[- ]?0*(?=.)/, 'XID'),
    ),
);

const chipCodeSchema = z.object({
  code: faultCodeSchema,
  /** From 0, a hint, to 3, critical. Only events have one. */
  severity: z.int().min(0).max(3).nullable(),
  /** The vendor's own description. */
  text: z.string().max(256).optional(),
});
export type ChipCode = z.infer<typeof chipCodeSchema>;

const countSchema = z.number().min(0);

/** What an agent tells the coordinator about a chip. It changes rarely, so it is sent only when it does. */
export const chipFactsSchema = z.object({
  vendor: z.enum(['ascend', 'tpu', 'nvidia']),
  /** With `chip`, the chip's lasting identity on its host. */
  card: z.int().min(0),
  /** The position on the card; null where the vendor has none. */
  chip: z.int().min(0).nullable(),
  /** The number that the vendor's visibility variable takes. It may shift when a card drops. */
  logicId: chipIdSchema,
  physicalId: chipIdSchema.nullable(),
  model: z.string().min(1).max(64),
  /** The vendor's own word, such as `OK` or `Critical`. */
  reportedHealth: z.string().max(64),
  /** Null when the probe does not read the chip's network. */
  networkUp: z.boolean().nullable(),
  simulated: z.boolean(),

  // Each of these is left out while the probe does not know it.
  /** Where there is one it is the chip's identity, in place of `card` and `chip`. */
  uuid: z.string().max(128).optional(),
  /** The faults that are raised now. Once any is known they decide, and the health word does not. */
  codes: z.array(chipCodeSchema).max(limits.codesPerChip).optional(),
  /** The codes have not been read since the word changed: the word counts too, and a code left out may still be raised. */
  codesIncomplete: z.boolean().optional(),
  /** The chip's address on its own network. */
  deviceIp: z.string().max(64).optional(),
  /** The Ascend 950 has no `deviceId`. */
  superPod: z.object({ id: z.int().min(0), deviceId: z.int().min(0).optional() }).optional(),
  /** Where an Ascend 950 is reached, in place of `deviceIp`. */
  networkLayers: z.array(networkLayerSchema).max(4).optional(),
  /** Whether Ascend's driver lets several containers open the chip. */
  deviceShare: z.boolean().optional(),
  ecc: z
    .object({ singleBit: countSchema.optional(), doubleBit: countSchema, isolatedPages: countSchema.optional() })
    .optional(),
  /** Processes that use the chip and belong to no pod. Without a `pid`, only the memory in use shows that there is one. */
  foreignHolders: z
    .array(z.object({ pid: z.int().nullable(), name: z.string().max(64) }))
    .max(8)
    .optional(),
});
export type ChipFacts = z.infer<typeof chipFactsSchema>;

/** Completes "held by". */
export function describeHolder({ pid, name }: NonNullable<ChipFacts['foreignHolders']>[number]): string {
  if (pid === null) return 'a process that the agent cannot see: its memory is in use, and no pod has it';
  return `process ${pid}${name && ` (${name})`}, which is in no pod`;
}

/** What stays the same when the driver renumbers a chip. */
export function chipKeyOf({ vendor, card, chip, uuid }: Pick<ChipFacts, 'vendor' | 'card' | 'chip' | 'uuid'>): string {
  return uuid ?? `${vendor}/${card}/${chip}`;
}

/** A fault that happened once and is never cleared, such as an Xid line. */
export const chipEventSchema = chipCodeSchema.extend({
  /** Never repeats on a host, and is the same when one event is reported again, even by a restarted agent. */
  id: z.string().max(64),
  ...chipFactsSchema.pick({ vendor: true, card: true, chip: true, uuid: true }).shape,
});
export type ChipEvent = z.infer<typeof chipEventSchema>;

export interface ChipProcess {
  pid: number;
  name: string;
  memoryMb: number | null;
}

/** One probe's view of a chip. The measurements stay on the host. */
export interface ChipReading extends ChipFacts {
  busId: string | null;
  temperatureC: number | null;
  powerW: number | null;
  utilizationPercent: number | null;
  memoryUsedMb: number | null;
  memoryTotalMb: number | null;
  /** Those that the vendor's tool says compute on it, pods' included. Left out while that is not known. */
  processes?: ChipProcess[];
  /** The first query for its codes since its word changed is under way. */
  awaitingCodes?: boolean;
}

/** `SubHealthy` is a last choice; `Degraded` keeps running work and takes no new work; `Unhealthy` has its work moved. */
export const chipHealthSchema = z.enum(['Healthy', 'SubHealthy', 'Degraded', 'Unhealthy']);
export type ChipHealth = z.infer<typeof chipHealthSchema>;

export const VISIBILITY_VARIABLES: Record<ChipFacts['vendor'], string> = {
  ascend: 'ASCEND_RT_VISIBLE_DEVICES',
  tpu: 'TPU_VISIBLE_CHIPS',
  nvidia: 'CUDA_VISIBLE_DEVICES',
};
