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
  // The 950's manual shows the shorter key.
  const [word] = [...valuesOf(fields, 'health status'), ...valuesOf(fields, 'health')];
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
  const keep = (chip: number, counts: [string, string][]): void => {
    const total = (pattern: RegExp): number =>
      sum(counts.filter(([key]) => pattern.test(key)).map(([, value]) => Number(value)));
    if (counts.length === 0) return;
    byChip.set(chip, {
      singleBit: total(/single bit error count/),
      doubleBit: total(/double bit error count/),
      isolatedPages: total(/bit isolated pages count/),
    });
  };
  // A chip's id is under its counts, but above them on the 310 and 310B, and the 950 prints none.
  const hasIds = /chip id/i.test(output);
  for (const paragraph of output.split(/\n[ \t\r]*\n/)) {
    const counts: [string, string][] = [];
    let idAbove = hasIds ? undefined : 0;
    for (const [key, value] of fieldsOf(paragraph).filter(([, digits]) => /^\d{1,15}$/.test(digits))) {
      if (key.includes(' bit ')) counts.push([key, value]);
      if (key !== 'chip id') continue;
      const isAbove = idAbove !== undefined || counts.length === 0;
      keep(idAbove ?? Number(value), counts.splice(0));
      if (isAbove) idAbove = Number(value);
    }
    if (idAbove !== undefined) keep(idAbove, counts);
  }
  return byChip;
}

/** Reads `-t spod-info`; null for a chip that is in no super-pod. */
export function parseSuperPod(output: string): NonNullable<ChipFacts['superPod']> | null {
  const fields = new Map(fieldsOf(output));
  const [id = NaN, deviceId = NaN] = ['super pod id', 'sdid'].map((key) => Number(fields.get(key) || NaN));
  return isKnownId(id) && isKnownId(deviceId) ? { id, deviceId } : null;
}

export function isKnownId(id: number): boolean {
  return Number.isInteger(id) && id >= 0 && id < UNKNOWN_ID;
}

/** A key's value, and those of the lines that continue it. */
function valuesOf(fields: [string, string][], wanted: string): string[] {
  const start = fields.findIndex(([key]) => key === wanted);
  if (start < 0) return [];
  const end = fields.findIndex(([key], index) => index > start && key !== '');
  return fields.slice(start, end < 0 ? undefined : end).map(([, value]) => value);
}
