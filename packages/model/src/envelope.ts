// The fields that every kind has around its own.
import * as z from 'zod';
import { API_VERSION, metadataSchema } from './common.ts';

interface Envelope<Kind extends string, Metadata> {
  apiVersion: z.ZodLiteral<typeof API_VERSION>;
  kind: z.ZodLiteral<Kind>;
  metadata: Metadata;
}

export function manifestShape<Kind extends string, Metadata extends z.ZodType>(
  kind: Kind,
  metadata: Metadata,
): Envelope<Kind, Metadata> {
  return { apiVersion: z.literal(API_VERSION), kind: z.literal(kind), metadata };
}

export function resourceShape<Kind extends string>(kind: Kind): Envelope<Kind, typeof metadataSchema> {
  return manifestShape(kind, metadataSchema);
}

/** Accepted in a manifest, so that `get` output applies. */
export const ignoredStatusSchema = z.unknown().optional();
