// Finds the two tables in the output of `npu-smi info`.
import { stripVTControlCharacters } from 'node:util';
import { excerpt } from '../excerpt.ts';
import { type Column, columnsOf } from './columns.ts';

/** For each line of the header, for each cell between bars, its columns. A chip takes as many lines. */
export type Header = Column[][][];

/** The rows between two rules. */
export interface Block {
  rows: string[];
  /** The rule under it is the heavy one that parts cards. */
  endsCard: boolean;
}

export interface Tables {
  header: Header;
  blocks: Block[];
  /** The process table from its header on. Null if none begins, and then nothing shows that the chips' table is whole. */
  processLines: string[] | null;
  /** An error under the last chip. */
  complaint: string | undefined;
}

const RULE = /^\+[-=+]+\+$/;
const PROCESS_ROW = /^\|.*\b(process|pid\b)/i;
const COMPLAINT = /\b(ret|err) is\b|fail|error|\bfault|abort|killed/i;
/** No real line comes near this, and it bounds the work of every pattern here. */
const MAX_LINE_LENGTH = 1000;

export function isAbsent(text: string): boolean {
  return /^(NA|N\/A|-*)$/i.test(text);
}

/** Null if there is no table of chips. Throws on one that breaks off, because a chip that is left out has its work moved. */
export function findTables(output: string): Tables | null {
  const all = stripVTControlCharacters(output)
    .split('\n')
    .map((line) => line.slice(0, MAX_LINE_LENGTH).trim())
    .filter(Boolean);
  const headerStart = all.findIndex((line) => isRow(line) && namesKnownColumn(line) && !PROCESS_ROW.test(line));
  if (headerStart < 0) return null;

  const lines = all.slice(headerStart);
  const processStart = processStartIn(lines);
  const section = processStart < 0 ? lines : lines.slice(0, processStart);
  const rest = processStart < 0 ? restOf(section, output.endsWith('\n')) : [];
  // The process table shows that no chip is cut off, even if the rule above it is lost.
  const [head, ...blocks] = blocksOf(processStart < 0 ? section : [...section, '+=+']);
  return {
    header: head?.rows.map((line) => cellsOf(line).map(columnsOf)) ?? [],
    blocks,
    processLines: processStart < 0 ? null : lines.slice(processStart),
    complaint: rest.findLast((line) => COMPLAINT.test(line)),
  };
}

/** Leaves out other text, and rows that no rule closes. */
export function blocksOf(lines: string[]): Block[] {
  const blocks: Block[] = [];
  let rows: string[] = [];
  for (const line of lines) {
    if (isRow(line)) rows.push(line);
    else if (RULE.test(line) && rows.length > 0) {
      blocks.push({ rows, endsCard: line.includes('=') });
      rows = [];
    }
  }
  return blocks;
}

export function cellsOf(row: string): string[] {
  return row
    .split('|')
    .slice(1, -1)
    .map((cell) => cell.trim());
}

function isRow(line: string): boolean {
  return line.startsWith('|');
}

function namesKnownColumn(line: string): boolean {
  return cellsOf(line).some((cell) => columnsOf(cell).some(({ field }) => field !== null));
}

function processStartIn(lines: string[]): number {
  const named = lines.findIndex((line) => PROCESS_ROW.test(line));
  if (named >= 0) return named;
  // One that is cut before its headings still shows by its light rule, straight under the last card's heavy one.
  const last = lines.findLastIndex((line) => line.startsWith('+'));
  return lines[last]?.startsWith('+-') && lines[last - 1]?.startsWith('+=') ? last : -1;
}

/** The text under the last rule. */
function restOf(lines: string[], endsInNewline: boolean): string[] {
  const end = lines.findLastIndex((line) => RULE.test(line)) + 1;
  const stump = lines.slice(end).findLast((line) => /^[|+]/.test(line));
  if (stump !== undefined) throw new Error(`the table breaks off at ${excerpt(stump)}`);
  // A rule that was cut at one of its junctions still looks like a rule.
  const shapes = lines.slice(0, end).map((line) => line.replaceAll('=', '-'));
  const lastRule = shapes.at(-1) ?? '';
  if (!endsInNewline && shapes.some((shape) => shape !== lastRule && shape.startsWith(lastRule))) {
    throw new Error('the table breaks off in a rule');
  }
  return lines.slice(end);
}
