import * as z from 'zod';
import { hostManifestMetadataSchema, nameSchema, text } from './common.ts';
import { manifestOf, resourceOf } from './envelope.ts';

const chipsSchema = z.int().min(0).max(1e9);

const quotaSpecSchema = z.strictObject({
  chips: chipsSchema.describe("What the namespace's jobs and pools can count on"),
  borrow: chipsSchema.optional().describe('How many idle chips it may use beyond that; any number by default'),
});
export type QuotaSpec = z.infer<typeof quotaSpecSchema>;

export const quotaManifestSchema = manifestOf(
  'Quota',
  hostManifestMetadataSchema.extend({ name: text(nameSchema).describe('The namespace that it is for') }),
  quotaSpecSchema,
);
export type QuotaManifest = z.infer<typeof quotaManifestSchema>;

export const quotaSchema = resourceOf('Quota', quotaSpecSchema, {
  used: z.number().describe('Chips that its jobs and pools hold. Spares do not count'),
  borrowed: z.number(),
});
export type Quota = z.infer<typeof quotaSchema>;
