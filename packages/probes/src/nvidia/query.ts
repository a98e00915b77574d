// What `nvidia-smi --query-gpu` prints: a row for each GPU, or a complaint in its place.
import { chipIdSchema, limits } from '@muster/model';
import { excerpt } from '../excerpt.ts';
import { BASIC_FIELDS, type Field } from './fields.ts';

/** A Jetson's has no prefix. */
export const UUID = /^(GPU-[\w-]{1,64}|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12})$/i;
const ADDRESS = String.raw`[\da-f]{4,8}:[\da-f]{2}:[\da-f]{2}\.\d`;
const BUS_ID = new RegExp(`^${ADDRESS}$`, 'i');
const BUS_ID_IN_TEXT = new RegExp(ADDRESS, 'i');
const COMPLAINT = /^Unable to determine the (device handle|PCI bus id)|^[^,[]*GPU (is lost|has fallen off the bus)/i;
const NAME_AT = 2;

/** What one line says of one GPU. Whatever it does not give soundly is left out. */
export interface Sighting {
  index?: number;
  uuid?: string;
  busId?: string;
  name?: string;
  cells: Partial<Record<Field, string>>;
  /** Why there are no cells. */
  trouble?: { isLost: boolean; text: string };
}

export function linesOf(output: string): string[] {
  return output
    .split('\n')
    .map((line) => line.trim())
    .filter(Boolean);
}

export function cellsOf(line: string): string[] {
  return line.split(',').map((cell) => cell.trim());
}

/** A cell such as `[N/A]` or `[Unknown Error]`, which stands in place of a value. */
export function isPhrase(cell: string): boolean {
  return /^(\[.*|N\/A|ERR!|Not Supported|Unknown Error|GPU is lost|GPU requires reset|)$/i.test(cell);
}

export function numberIn(cell = ''): number | null {
  return /^\d{1,15}(\.\d+)?$/.test(cell) ? Number(cell) : null;
}

/** Throws if the output stops inside a row, since the GPUs after it would look missing and have their work moved. */
export function parseRows(output: string, fields: readonly Field[]): Sighting[] {
  const last = output.slice(output.lastIndexOf('\n') + 1).trim();
  if (/^\d/.test(last) && cellsOf(last).length < fields.length) throw new Error(`${excerpt(last)} is cut short`);
  const rows = linesOf(output).flatMap((line) => (COMPLAINT.test(line) ? [] : rowOf(line, fields)));
  if (rows.length > limits.chipsPerHost) throw new Error(`${rows.length} GPUs are too many`);
  const uuids = rows.flatMap(({ uuid }) => uuid ?? []);
  if (new Set(uuids).size < uuids.length) throw new Error('a GPU is listed twice');
  return rows;
}

/** Drivers name the GPU as `GPU1: 0000:0A:00.0`, `GPU0000:0A:00.0` or `gpu 0000:0A:00.0`, or not at all. */
export function parseComplaints(output: string): Sighting[] {
  const lines = new Set(linesOf(output).filter((line) => COMPLAINT.test(line)));
  return [...lines].slice(0, limits.chipsPerHost).map((text) => ({
    index: indexIn(/GPU ?(\d{1,3})(:\s|:?$)/i.exec(text)?.[1]),
    busId: BUS_ID_IN_TEXT.exec(text)?.[0],
    cells: {},
    trouble: { isLost: !/permission|requires reset/i.test(text), text },
  }));
}

/** Nothing for a line that is no GPU's row, such as a warning. */
function rowOf(line: string, fields: readonly Field[]): Sighting[] {
  const all = cellsOf(line);
  const index = indexIn(all[0]);
  const uuid = all.find((cell) => UUID.test(cell));
  const busId = all.find((cell) => BUS_ID.test(cell));
  // A name may hold commas.
  const busAt = busId === undefined ? NAME_AT + 1 + Math.max(0, all.length - fields.length) : all.indexOf(busId);
  const name = all.slice(NAME_AT, busAt).join(', ');
  const values = [all[0], all[1], name, ...all.slice(busAt)];
  const basics = BASIC_FIELDS.filter((field) => fields.includes(field)).length;
  const hasIds = [all[1], all[busAt]].every((id = '') => id === uuid || id === busId || isPhrase(id));
  const isSound = values.length >= basics && busAt > NAME_AT && hasIds;
  if ((uuid ?? busId) === undefined && (index === undefined || !isSound)) return [];
  if (!isSound) {
    const trouble = { isLost: /GPU is lost/i.test(line), text: `nvidia-smi printed ${excerpt(line)}` };
    return [{ index, uuid, busId, cells: {}, trouble }];
  }
  const cells = Object.fromEntries(fields.slice(0, values.length).map((field, at) => [field, values[at]] as const));
  return [{ index, uuid, busId, name: isPhrase(name) ? undefined : name, cells }];
}

function indexIn(text = ''): number | undefined {
  return /^\d+$/.test(text) ? chipIdSchema.safeParse(Number(text)).data : undefined;
}
