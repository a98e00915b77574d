import * as z from 'zod';

export const problemSchema = z.object({
  path: z.array(z.union([z.string(), z.number()])),
  message: z.string(),
});
/** One thing wrong with an input, and the field where it is. */
export type Problem = z.infer<typeof problemSchema>;

export const errorStatuses = {
  invalid: 400,
  unauthorized: 401,
  forbidden: 403,
  notFound: 404,
  conflict: 409,
  tooLarge: 413,
  internal: 500,
  unavailable: 503,
} as const;
export type ErrorCode = keyof typeof errorStatuses;

export const errorBodySchema = z.object({
  code: z.enum(Object.keys(errorStatuses) as ErrorCode[]),
  message: z.string(),
  problems: z.array(problemSchema).default([]),
});

/** An error whose message is meant for the user. */
export class MusterError extends Error {
  readonly code: ErrorCode;
  readonly problems: Problem[];

  constructor(code: ErrorCode, message: string, options: { problems?: Problem[]; cause?: unknown } = {}) {
    super(message, { cause: options.cause });
    this.name = 'MusterError';
    this.code = code;
    this.problems = options.problems ?? [];
  }
}
