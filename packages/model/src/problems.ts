import type * as z from 'zod';
import { type ErrorCode, MusterError, type Problem } from './error.ts';

type Checked<T> = { ok: true; value: T } | { ok: false; problems: Problem[] };

/** Each value may have several problems, so naming all those of a larger input could take seconds and gigabytes. */
const VALUES_CHECKED_IN_FULL = 10_000;
const EVERY_PROBLEM = { error: plainMessage };
/** What zod's own `validate` passes: a list or an object stops at its first part of the wrong shape. */
const FIRST_PROBLEMS = {
  error: plainMessage,
  abortEarly: true,
  // Otherwise zod adds it to a copy, which takes longer than checking a heartbeat does.
  async: false,
};

/**
 * Parses outside data, naming every problem, or the first ones of a very large input. Each unknown key is a problem of
 * its own, at that key.
 */
export function check<T>(schema: z.ZodType<T>, input: unknown): Checked<T> {
  const result = schema.safeParse(input, FIRST_PROBLEMS);
  if (result.success) return { ok: true, value: result.data };
  const { error = result.error } = isSmall(input) ? schema.safeParse(input, EVERY_PROBLEM) : result;
  return { ok: false, problems: error.issues.flatMap(problemsOf) };
}

/** For the items of a list that may be long. The first pass then stops at any problem, such as a wrong spelling. */
export function stoppingItsList<T extends z.ZodType>(item: T): T {
  return item.check((payload) => {
    if (payload.issues.length > 0) payload.aborted = true;
  });
}

function isSmall(input: unknown): boolean {
  const values = [input];
  for (const value of values) {
    if (typeof value !== 'object' || value === null) continue;
    for (const part of Array.isArray(value) ? value : Object.values(value))
      if (values.push(part) > VALUES_CHECKED_IN_FULL) return false;
  }
  return true;
}

/** Like `check`, but throws one error that lists the problems. */
export function parse<T>(schema: z.ZodType<T>, input: unknown): T {
  const result = check(schema, input);
  if (result.ok) return result.value;
  throw problemError('invalid', result.problems);
}

const PROBLEMS_LISTED = 200;

export function problemError(code: ErrorCode, all: Problem[]): MusterError {
  const problems = all.slice(0, PROBLEMS_LISTED);
  const lines = problems.map(({ path, message }) => (path.length > 0 ? `${formatPath(path)}: ${message}` : message));
  if (all.length > problems.length) lines.push(`and ${all.length - problems.length} more`);
  return new MusterError(code, lines.join('; '), { problems });
}

/** Throws if any of a request's `items` has a problem, given each one's with paths within it. */
export function refuseItems(code: ErrorCode, byItem: Problem[][]): void {
  const all = byItem.flatMap((problems, index) =>
    problems.map(({ path, message }) => ({ path: ['items', index, ...path], message })),
  );
  if (all.length > 0) throw problemError(code, all);
}

/** For example `spec.template.command[0]`. */
export function formatPath(path: Problem['path']): string {
  return path.map((part, at) => (typeof part === 'number' ? `[${part}]` : at === 0 ? part : `.${part}`)).join('');
}

function plainMessage(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.input === undefined) return 'is required';
  if (issue.code !== 'unrecognized_keys') return undefined;
  const { shape } = (issue.inst as z.ZodObject).def;
  return `unknown field; the fields here are ${Object.keys(shape).join(', ')}`;
}

function problemsOf(issue: z.core.$ZodIssue): Problem[] {
  const path = issue.path.map((part) => (typeof part === 'number' ? part : String(part)));
  if (issue.code === 'unrecognized_keys') {
    return issue.keys.map((key) => ({ path: [...path, key], message: issue.message }));
  }
  if (issue.code === 'invalid_key') return issue.issues.map(({ message }) => ({ path, message }));
  return [{ path, message: issue.message }];
}
