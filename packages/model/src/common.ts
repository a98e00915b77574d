import * as z from 'zod';
import { limits } from './limits.ts';
import { stoppingItsList } from './problems.ts';

export const API_VERSION = 'muster.dev/v1';
export const DEFAULT_NAMESPACE = 'default';

/** Text that people write without quotes, so a number or a boolean reads as its spelling. */
export function text<T extends z.ZodType<string, string>>(schema: T): z.ZodType<string, string | number | boolean> {
  return z
    .union([z.string(), z.number(), z.boolean()], {
      error: ({ input }) => (input === undefined ? undefined : 'must be text; write "" for none'),
    })
    .transform(String)
    .pipe(stoppingItsList(schema));
}

export const nameSchema = z
  .string()
  .regex(
    /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/,
    'must be 1 to 63 lower-case letters, digits or "-", starting and ending with a letter or digit',
  );

export const hostNameSchema = z
  .string()
  .regex(
    /^[A-Za-z0-9][-\w.]{0,252}$/,
    'must be 1 to 253 letters, digits, "-", "_" or ".", starting with a letter or digit',
  );

export const labelNameSchema = z
  .string()
  .regex(/^[A-Za-z0-9][-\w./]{0,252}$/, 'a label name has only letters, digits, "-", "_", "." and "/"');

export const labelsSchema = z
  .record(labelNameSchema, text(z.string().max(256)))
  .refine((labels) => Object.keys(labels).length <= limits.labels, `at most ${limits.labels} labels are allowed`);
export type Labels = z.infer<typeof labelsSchema>;

/** A random identifier. Agents use it as a folder name. */
export const idSchema = z.string().regex(/^[0-9a-f]{16}$/);

export const timeSchema = z.iso.datetime();

export const chipIdSchema = z.int().min(0).max(65_535);

/** What the coordinator adds to a resource. Accepted and ignored in a manifest, so that `get` output applies. */
const assignedMetadata = { uid: z.string().optional(), createdAt: z.string().optional() };

export const manifestMetadataSchema = z.strictObject({
  name: text(nameSchema),
  namespace: text(nameSchema).default(DEFAULT_NAMESPACE),
  labels: labelsSchema.default({}),
  ...assignedMetadata,
});

export const hostManifestMetadataSchema = z.strictObject({
  name: text(hostNameSchema),
  labels: labelsSchema.default({}),
  ...assignedMetadata,
});

export const metadataSchema = z.object({
  name: z.string(),
  /** Absent on a host, which belongs to the whole fleet. */
  namespace: z.string().optional(),
  labels: z.record(z.string(), z.string()),
  uid: z.string(),
  createdAt: timeSchema,
});

/** The model of a chip that has failed before its agent could learn its name. */
export const UNKNOWN_MODEL = 'unknown';
