// The fields that every kind has around its own.
import * as z from 'zod';
import { API_VERSION, metadataSchema } from './common.ts';

type Envelope<Kind extends string, Metadata> = {
  apiVersion: z.ZodLiteral<typeof API_VERSION>;
  kind: z.ZodLiteral<Kind>;
  metadata: Metadata;
};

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

/** For the usual kind, which has a spec and a status. */
export function manifestOf<Kind extends string, Metadata extends z.ZodType, Spec extends z.ZodType>(
  kind: Kind,
  metadata: Metadata,
  spec: Spec,
): z.ZodObject<Envelope<Kind, Metadata> & { spec: Spec; status: typeof ignoredStatusSchema }, z.core.$strict> {
  return z.strictObject({ ...manifestShape(kind, metadata), spec, status: ignoredStatusSchema });
}

export function resourceOf<Kind extends string, Spec extends z.ZodType, Status extends z.ZodRawShape>(
  kind: Kind,
  spec: Spec,
  status: Status,
): z.ZodObject<Envelope<Kind, typeof metadataSchema> & { spec: Spec; status: z.ZodObject<z.util.Writeable<Status>> }> {
  return z.object({ ...resourceShape(kind), spec, status: z.object(status) });
}
