import { readFileSync, statSync } from 'node:fs';
import { codeOf, faultCodeSchema, limits, messageOf } from '@muster/model';

const codesSchema = faultCodeSchema.array().max(limits.codesPerChip);

export interface SimulatedFault {
  word: string;
  missing: boolean;
  linkDown: boolean;
  codes: string[];
  /** Codes of faults that happen once, each time that the file is written. */
  events: string[];
}

export interface SimulatedFaults {
  byChip: Map<number, SimulatedFault>;
  /** Differs for each writing of the file. */
  version: string;
}

export function readFaults(path: string, count: number): SimulatedFaults {
  try {
    for (;;) {
      const version = versionOf(path);
      const text = readFileSync(path, 'utf8');
      // Or the new file's events would be reported under the old version too.
      if (version === versionOf(path)) return { byChip: parseFaults(text, count), version };
    }
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return { byChip: new Map(), version: '' };
    throw new Error(`cannot read the simulated faults in ${path}: ${messageOf(error)}`, { cause: error });
  }
}

function versionOf(path: string): string {
  const { ino, mtimeMs } = statSync(path);
  return `${ino}-${mtimeMs}`;
}

function parseFaults(text: string, count: number): Map<number, SimulatedFault> {
  // `trim` also drops the byte-order mark of a Windows editor.
  const content: unknown = JSON.parse(text.trim());
  if (typeof content !== 'object' || content === null || Array.isArray(content)) {
    throw new Error('it must be an object, such as {"0": "Critical"}');
  }
  return new Map(
    Object.entries(content).map(([index, words]: [string, unknown]) => {
      if (!/^\d+$/.test(index) || Number(index) >= count) {
        throw new Error(`${JSON.stringify(index)} is not a chip from 0 to ${count - 1}`);
      }
      const fault = typeof words === 'string' ? faultOf(words) : null;
      if (fault === null) {
        throw new Error(
          `chip ${index} needs a health word, "missing", "link-down" or "event", and then any fault codes`,
        );
      }
      return [Number(index), fault];
    }),
  );
}

function faultOf(words: string): SimulatedFault | null {
  const [first = '', ...rest] = words.trim().split(/\s+/);
  const codes = codesSchema.safeParse(rest).data;
  if (!/^[\w-]{1,64}$/.test(first) || codes === undefined) return null;
  return {
    word: first === 'link-down' || first === 'event' ? 'OK' : first,
    missing: first === 'missing',
    linkDown: first === 'link-down',
    codes: first === 'event' ? [] : codes,
    events: first === 'event' ? codes : [],
  };
}
