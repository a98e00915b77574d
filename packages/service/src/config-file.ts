import { readFileSync } from 'node:fs';
import { MusterError } from '@muster/model';
import * as z from 'zod';
import { orInvalid } from './or-invalid.ts';

/** What would follow a flag on the command line, once for each time that it is given. */
const wordsSchema = z.union([
  z.string().transform((word) => (word === '' ? [] : [word])),
  z.array(z.string()),
  z.record(z.string(), z.string()).transform((pairs) => Object.entries(pairs).map((pair) => pair.join('='))),
]);

/** The settings in a YAML or JSON file, by the names of their flags. */
export async function readConfigFile(file: string): Promise<Map<string, string[]>> {
  const { parse } = await import('yaml');
  const content = orInvalid<unknown>(`cannot read the config file ${file}`, () =>
    // Everything stays text, so that the flag's own parser reads it as typed.
    parse(readFileSync(file, 'utf8'), { schema: 'failsafe' }),
  );
  const { data, error } = z.record(z.string(), wordsSchema).safeParse(content || {});
  if (data) return new Map(Object.entries(data));
  const [name] = error.issues[0]?.path ?? [];
  throw new MusterError(
    'invalid',
    name === undefined
      ? `${file} must map the names of flags to values, such as "data-dir: /var/lib/muster"`
      : `${file}: ${String(name)} must be a value, a list of values or a mapping of names to values`,
  );
}
