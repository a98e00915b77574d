// What the process that loads the driver's library tells the agent: one JSON object per line.
import { chipIdSchema, faultCodeSchema } from '@muster/model';
import * as z from 'zod';

/** The watcher lists the chips this often, which also shows that the library still answers. */
export const DCMI_POLL_MS = 2000;

const dcmiChipSchema = z.object({
  card: z.int().min(0),
  /** Null on the 950. */
  chip: z.int().min(0).nullable(),
  /** Each of these is null when the driver would not say. */
  logicId: chipIdSchema.nullable().catch(null),
  physicalId: chipIdSchema.nullable().catch(null),
  health: z.number().nullable(),
});
export type DcmiChip = z.infer<typeof dcmiChipSchema>;

const dcmiFaultSchema = z.object({
  logicId: z.int(),
  kind: z.enum(['recovered', 'raised', 'once']),
  code: faultCodeSchema,
  severity: z.int().min(0).max(3).nullable().catch(null),
  text: z.string().max(256),
});
export type DcmiFault = z.infer<typeof dcmiFaultSchema>;

export const dcmiMessageSchema = z.discriminatedUnion('type', [
  // The first one says that the subscription stands.
  z.object({ type: z.literal('chips'), chips: z.array(dcmiChipSchema) }),
  z.object({ type: z.literal('fault'), fault: dcmiFaultSchema }),
  // The last words. `lasting` says that another try would end the same way.
  z.object({ type: z.literal('failed'), reason: z.string(), lasting: z.boolean() }),
]);
export type DcmiMessage = z.infer<typeof dcmiMessageSchema>;
