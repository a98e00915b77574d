import * as z from 'zod';
import { limits } from './limits.ts';
import { parseDurationMs } from './quantity.ts';
import { type Kind, kinds, resourceSchema } from './resource.ts';

export const API_ROOT = '/api/v1';
export const WATCH_PATH = `${API_ROOT}/watch`;
export const EXEC_PATH = `${API_ROOT}/exec`;
export const BACKUP_PATH = `${API_ROOT}/backup`;
export const AGENT_PATH = `${API_ROOT}/agent`;
export const AGENT_UPLOADS_PATH = `${AGENT_PATH}/uploads`;

/** The collection of a kind. Without a namespace, a namespaced kind is listed across all of them. */
export function collectionPath(kind: Kind, namespace?: string): string {
  const { plural, namespaced } = kinds[kind];
  return namespaced && namespace !== undefined
    ? `${API_ROOT}/namespaces/${namespace}/${plural}`
    : `${API_ROOT}/${plural}`;
}

export const listQuerySchema = z.strictObject({
  job: z.string().optional().describe('Only the pods or incidents of this job'),
  pool: z.string().optional().describe('Only the pods or claims of this pool'),
  host: z.string().optional().describe('Only the pods that hold room on this host'),
});
export type ListQuery = z.infer<typeof listQuerySchema>;

/** For getting or putting a claim. */
export const waitQuerySchema = z.strictObject({
  wait: z
    .string()
    .refine(
      (wait) => parseDurationMs(wait) <= limits.waitSeconds * 1000,
      `must be a time of up to ${limits.waitSeconds} s, such as 30s`,
    )
    .optional()
    .describe('Answer when the claim is no longer `Pending`, or after this long'),
});
export const applyQuerySchema = z.strictObject({ dryRun: z.stringbool().default(false) });
export const manifestQuerySchema = applyQuerySchema.extend({
  again: z.stringbool().default(false).describe('Run a job again that has finished and been forgotten'),
});

export const appliedSchema = z.object({
  outcome: z.enum(['created', 'configured', 'unchanged']),
  resource: resourceSchema,
  warnings: z.array(z.string()),
});
export type Applied = z.infer<typeof appliedSchema>;
