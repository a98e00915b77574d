// The `key : value` answers of `npu-smi info -t TYPE`.
import { type ChipCode, type ChipFacts, faultCodeSchema, sum } from '@muster/model';
import { excerpt } from '../excerpt.ts';
import { driverErrorIn } from './driver-error.ts';
import { isAbsent } from './table.ts';

/** What the vendor's plugin raises when a chip is "not ready" for a health query. */
const DROPPED_CARD = '40F84E00';
const UNKNOWN_ID = 0xffff_ffff;

/** In order, with keys in lower case. A line that continues a value has an empty key. */
export function fieldsOf(output: string): [key: string, value: string][] {
  return output.split('\n').flatMap((line) => {
    const colon = line.indexOf(':');
    return colon < 0 ? [] : [[line.slice(0, colon).trim().toLowerCase(), line.slice(colon + 1).trim()]];
  });
}

export interface ChipHealthDetail {
  /** Null when the chip could not say. */
  word: string | null;
  codes: ChipCode[];
}

/** Reads `-t health`. */
export function parseHealth(output: string): ChipHealthDetail {
  if (/\bret is -8012\b/.test(output)) {
    return { word: null, codes: [{ code: DROPPED_CARD, severity: null, text: 'the card has dropped' }] };
  }
  const fields = fieldsOf(output);
  const [word] = valuesOf(fields, 'health status');
  const words = valuesOf(fields, 'error code').flatMap((line) => line.split(/[\s,]+/));
  const codes = faultCodeSchema.array().safeParse(words.filter((each) => !isAbsent(each))).data;
  if (!word || words.length === 0 || !codes) throw new Error(driverErrorIn(output) ?? `no codes in ${excerpt(output)}`);
  const texts = valuesOf(fields, 'error information');
  return {
    word,
    codes: codes.map((code, index) => ({
      code,
      severity: null,
      // Only their order ties descriptions to codes.
      ...(texts.length === codes.length && { text: texts[index]?.slice(0, 256) }),
    })),
  };
}

/** Reads `-t ecc`: the counts since the last reset, DDR and HBM together, by chip id. */
export function parseEcc(output: string): Map<number, NonNullable<ChipFacts['ecc']>> {
  const byChip = new Map<number, NonNullable<ChipFacts['ecc']>>();
  let counts: [string, string][] = [];
  const total = (pattern: RegExp): number =>
    sum(counts.filter(([key]) => pattern.test(key)).map(([, value]) => Number(value)));
  for (const [key, value] of fieldsOf(output).filter(([, digits]) => /^\d{1,15}$/.test(digits))) {
    if (key.includes(' bit ')) counts.push([key, value]);
    if (key !== 'chip id' || counts.length === 0) continue;
    byChip.set(Number(value), {
      singleBit: total(/single bit error count/),
      doubleBit: total(/double bit error count/),
      isolatedPages: total(/isolated pages count/),
    });
    counts = [];
  }
  return byChip;
}

/** Reads `-t spod-info`; null for a chip that is in no super-pod. */
export function parseSuperPod(output: string): NonNullable<ChipFacts['superPod']> | null {
  const fields = new Map(fieldsOf(output));
  const [id = NaN, deviceId = NaN] = ['super pod id', 'sdid'].map((key) => Number(fields.get(key) || NaN));
  return [id, deviceId].every((each) => Number.isInteger(each) && each >= 0 && each < UNKNOWN_ID)
    ? { id, deviceId }
    : null;
}

/** A key's value, and those of the lines that continue it. */
function valuesOf(fields: [string, string][], wanted: string): string[] {
  const start = fields.findIndex(([key]) => key === wanted);
  if (start < 0) return [];
  const end = fields.findIndex(([key], index) => index > start && key !== '');
  return fields.slice(start, end < 0 ? undefined : end).map(([, value]) => value);
}
