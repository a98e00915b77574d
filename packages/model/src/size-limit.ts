import * as z from 'zod';
import { limits } from './limits.ts';

/** For what becomes a program's arguments or variables. */
export const withinTemplateBytes = z.refine(
  (value: unknown) => Buffer.byteLength(JSON.stringify(value)) <= limits.templateBytes,
  `is larger than the limit of ${limits.templateBytes / 1024} KiB`,
);
