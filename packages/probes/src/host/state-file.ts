import { renameSync, writeFileSync } from 'node:fs';
import { type Logger, messageOf, parseJson } from '@muster/model';
import type * as z from 'zod';
import { textOf } from '../files.ts';

/** What a check remembered before the agent restarted. A damaged file counts as none. */
export function loadState<T>(file: string | undefined, schema: z.ZodType<T>): T | undefined {
  return file === undefined ? undefined : schema.safeParse(parseJson(textOf(file))).data;
}

/** A failure is only logged, since a check must go on when it is the disk that has failed. */
export function saveState(file: string, state: unknown, logger: Logger): void {
  try {
    writeFileSync(`${file}.partial`, JSON.stringify(state));
    renameSync(`${file}.partial`, file);
  } catch (error) {
    logger.warn({ file, reason: messageOf(error) }, 'a host check cannot store what it has seen');
  }
}
