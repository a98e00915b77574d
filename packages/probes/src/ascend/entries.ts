// Fits the rows of the chips' table to its header. The driver leaves out any row or name that it cannot get.
import type { Column, Field } from './columns.ts';
import { type Block, cellsOf, type Header, isAbsent } from './table.ts';

/** Still as text, but of the right form. One that the table does not show is left out. */
export type Values = Partial<Record<Field, { text: string; unit: string }>>;

/** What the table has on one chip. */
export interface Entry {
  values: Values;
  /** It lacks a row or its name, or is garbled. */
  damaged: boolean;
  /** A row that has none of the forms that the driver prints. */
  garbledRow: string | undefined;
  endsCard: boolean;
}

interface Fit {
  row: string;
  /** Which line of the header it goes by. */
  line: number;
  values: Values;
  garbled: number;
  blank: number;
}

const ID = /^-?\d{1,10}$/;
const NUMBER = /^-?\d{1,20}(\.\d+)?$/;
const WORD = /^[\w-][\w ./+()-]{0,63}$/;
const USAGE = /^(-?\d{1,20}(\.\d+)?|N\/?A|-*)\/(\d{1,20}(\.\d+)?|N\/?A|-*)$/i;
const FORMS: Record<Field, RegExp> = {
  card: ID,
  chip: ID,
  physicalId: ID,
  device: ID,
  model: WORD,
  health: WORD,
  busId: /^\w+(:\w+)+\.\w+$/,
  power: NUMBER,
  temperature: NUMBER,
  utilization: NUMBER,
  memory: USAGE,
  hbm: USAGE,
};

export function entriesOf(header: Header, { rows, endsCard }: Block): Entry[] {
  const chips: Fit[][] = [];
  let fits: Fit[] = [];
  for (const row of rows) {
    const lastLine = fits.at(-1)?.line ?? -1;
    const fit = bestFit(header, row, (lastLine + 1) % header.length);
    if (lastLine < 0 || (fit.line <= lastLine && rows.length > header.length)) chips.push((fits = []));
    fits.push(fit);
  }
  return chips.map((each, index) => {
    const garbledRow = each.find(({ garbled }) => garbled > 0)?.row;
    // A garbled row is believed only where no other row speaks.
    const ordered = each.toSorted((a, b) => b.garbled - a.garbled);
    const values = ordered.reduce<Values>((all, fit) => ({ ...all, ...fit.values }), {});
    const lacksRow = header.some((_, line) => each[line]?.line !== line);
    const lacksWord = values.model?.text === '' || !values.health?.text;
    const damaged = garbledRow !== undefined || lacksRow || lacksWord;
    return { values, damaged, garbledRow, endsCard: endsCard && index === chips.length - 1 };
  });
}

function bestFit(header: Header, row: string, expectedLine: number): Fit {
  const flaws = ({ garbled, blank }: Fit): number => 2 * garbled + blank;
  const expected = fitOf(header, row, expectedLine);
  if (flaws(expected) === 0) return expected;
  return header
    .map((_, line) => fitOf(header, row, line))
    .reduce((best, fit) => (flaws(fit) < flaws(best) ? fit : best), expected);
}

function fitOf(header: Header, row: string, line: number): Fit {
  const cells = cellsOf(row);
  const headerCells = header[line] ?? [];
  if (cells.length !== headerCells.length) return { row, line, values: {}, garbled: Infinity, blank: 0 };
  const fit: Fit = { row, line, values: {}, garbled: 0, blank: 0 };
  for (const [index, columns] of headerCells.entries()) {
    const texts = textsOf(cells[index] ?? '', columns);
    if (texts === null) fit.garbled++;
    else if (texts.includes('')) fit.blank++;
    for (const [at, text] of texts?.entries() ?? []) {
      const { field, unit = '' } = columns[at] ?? {};
      if (!field) continue;
      if (isAbsent(text) || FORMS[field].test(text)) fit.values[field] ??= { text, unit };
      else fit.garbled++;
    }
  }
  return fit;
}

/** One for each column, and empty where the cell has none. Null when it cannot be told what the cell holds. */
function textsOf(cell: string, columns: Column[]): string[] | null {
  // `used / total` is one value, however it is padded.
  const joined = cell.replaceAll(/\s*\/\s*/g, '/');
  const words = joined.split(/\s+/).filter(Boolean);
  if (words.length === columns.length) return words;
  if (words.every(isAbsent)) return columns.map(() => words[0] ?? '');
  // A value may have one blank in it, as `Ascend 910B` has.
  const phrases = joined.split(/\s{2,}/);
  if (phrases.length === columns.length) return phrases;
  if (words.length > columns.length || !words.every((word) => isAbsent(word) || NUMBER.test(word) || USAGE.test(word)))
    return null;
  // Of too few numbers, only an id that leads its cell can be placed.
  return columns.map(({ field }, at) => (at === 0 && (field === 'card' || field === 'chip') ? (words[0] ?? '') : ''));
}
