import * as z from 'zod';
import { podSchema } from './pod.ts';

/** What Muster leaves alone after a restore, because the backup may be wrong about it. */
export const heldSchema = z.object({
  kind: z.string(),
  namespace: z.string().optional(),
  name: z.string(),
  reason: z.string(),
});
export type Held = z.infer<typeof heldSchema>;

export const restoreStatusSchema = z.object({
  held: z.array(heldSchema),
  strays: z.array(podSchema).describe('Pods that the database did not know'),
});

export const adoptRequestSchema = z.union([
  z.strictObject({ all: z.literal(true) }),
  z.strictObject({ kind: z.string(), namespace: z.string().optional(), name: z.string() }),
]);
export type AdoptRequest = z.infer<typeof adoptRequestSchema>;

export const adoptionSchema = z.object({ adopted: z.array(heldSchema), refused: z.array(heldSchema) });
export type Adoption = z.infer<typeof adoptionSchema>;

/** Names of what came from a backup, and may have been revoked or deleted since. */
export const unconfirmedSchema = z.strictObject({
  tokens: z.array(z.string()).default([]),
  hosts: z.array(z.string()).default([]),
  clock: z.boolean().default(false).describe("A jump of the coordinator's clock"),
});
export type Unconfirmed = z.infer<typeof unconfirmedSchema>;
