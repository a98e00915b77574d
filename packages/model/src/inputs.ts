// What a pod is given that is kept apart from its template: an uploaded folder, and secrets.
import * as z from 'zod';
import { nameSchema, timeSchema } from './common.ts';
import { limits } from './limits.ts';

export const uploadHashSchema = z
  .string()
  .regex(/^[0-9a-f]{64}$/, 'must be the SHA-256 of an upload, as "muster upload FOLDER" prints it');

export const uploadParamsSchema = z.object({ namespace: nameSchema, hash: uploadHashSchema });
/** An upload belongs to one namespace. Another that has the same files sends its own. */
export type UploadName = z.infer<typeof uploadParamsSchema>;

export const uploadSchema = z.object({
  complete: z.boolean(),
  sizeBytes: z.int().describe('How much has arrived, which is where the next part starts'),
});
export type Upload = z.infer<typeof uploadSchema>;

export const listedUploadSchema = uploadSchema.extend({
  hash: z.string(),
  wantedAt: timeSchema.describe('When it was last sent, asked for or in use'),
  usedBy: z.array(z.string()).describe('The unfinished jobs, the instance sets and the pools that name it'),
});
export type ListedUpload = z.infer<typeof listedUploadSchema>;

export const uploadListSchema = z.object({
  items: z.array(listedUploadSchema),
  usedBytes: z.int().describe('What counts against the quota, in which an upload is 1 MiB at least'),
  quotaBytes: z.int(),
});
export type UploadList = z.infer<typeof uploadListSchema>;

/** The name of its file, on the coordinator and on hosts. */
export function archiveNameOf({ namespace, hash }: UploadName): string {
  return `${namespace}.${hash}.tar.gz`;
}

export const secretValueSchema = z
  .string()
  .min(1, 'must not be empty')
  .refine((value) => !value.includes('\0'), 'must not contain a NUL character')
  .refine(
    (value) => Buffer.byteLength(value) <= limits.secretBytes,
    `is larger than the limit of ${limits.secretBytes / 1024} KiB`,
  );

export const secretSchema = z.object({
  namespace: z.string(),
  name: z.string(),
  updatedAt: timeSchema,
  usedBy: z.array(z.string()).describe('The unfinished jobs and the pools that name it, such as job/train'),
  readable: z.boolean().describe('False when it was encrypted with a key that the coordinator no longer has'),
});
export type Secret = z.infer<typeof secretSchema>;
