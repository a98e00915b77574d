// Running a command in a pod: the API's bodies, and what crosses an agent's connection.
import * as z from 'zod';
import { errorBodySchema } from './error.ts';
import { limits } from './limits.ts';
import { commandSchema, withinTemplateBytes } from './template.ts';
import { MIB } from './units.ts';

/** The first frame on the exec socket. */
export const execStartSchema = z.strictObject({
  command: commandSchema.check(withinTemplateBytes),
  timeoutSeconds: z.number().positive().max(limits.execSeconds).optional(),
});
export type ExecStart = z.infer<typeof execStartSchema>;

export const execRequestSchema = execStartSchema
  .extend({
    timeoutSeconds: z.number().positive().max(limits.waitSeconds).default(60),
    stdin: z.string().default(''),
    encoding: z.enum(['utf8', 'base64']).default('utf8').describe('Of `stdin`, `stdout` and `stderr`'),
  })
  .refine(({ stdin, encoding }) => encoding === 'utf8' || z.base64().safeParse(stdin).success, {
    path: ['stdin'],
    error: 'is not base64',
  });

export const execResultSchema = z.object({
  exitCode: z.int().nullable().describe('As a shell gives it. Null when the command was killed for its timeout'),
  timedOut: z.boolean(),
});
export type ExecResult = z.infer<typeof execResultSchema>;

export const execResponseSchema = execResultSchema.extend({
  stdout: z.string(),
  stderr: z.string(),
  truncated: z.boolean().describe(`Only the first ${limits.execOutputBytes / MIB} MiB of each are given`),
});

/** The first byte of each binary frame that the exec socket sends. */
export const EXEC_CHANNELS = { stdout: 1, stderr: 2 } as const;

const execId = z.int();

export const execOrderShape = {
  execId,
  podId: z.string(),
  command: z.array(z.string()),
  /** Whom the pod may name as its user; null for anyone. Only its host knows, as a pool's template may have changed. */
  users: z.array(z.string()).nullable(),
};
export const execEndShape = { execId, outcome: z.union([z.int(), errorBodySchema]) };

/** No bytes at all end the stream. */
export const execDataShape = { execId, stream: z.enum(['stdin', 'stdout', 'stderr']), base64: z.base64() };
/** Without an `execId`, says that data has arrived; with one, that its reader has taken it. */
export const execCreditShape = { execId: execId.optional(), bytes: z.int().min(0) };
