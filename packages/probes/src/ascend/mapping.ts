import { chipIdSchema, type ChipReading } from '@muster/model';
import type { Machine } from '../machine.ts';
import { findHccnTool } from './hccn.ts';
import { isLost, type ListedChip } from './info.ts';

/** The logic id of each of `chips` in the output of `npu-smi info -m`; null unless it maps them one to one. */
export function logicIdsOf(
  chips: Pick<ListedChip, 'card' | 'chip' | 'reportedHealth'>[],
  output: string,
): number[] | null {
  const mapping = parseMapping(output);
  let unusedId = mapping.reduce((highest, { logicId }) => Math.max(highest, logicId), -1) + 1;
  const ids: number[] = [];
  for (const listed of chips) {
    const [match, rival] = mapping.filter(
      ({ card, chip }) => card === listed.card && (chip === listed.chip || chip === null || listed.chip === null),
    );
    if (rival || (!match && !isLost(listed))) return null;
    // The driver counts only usable chips, and one lost chip must not cost the others their true ids.
    ids.push(match ? match.logicId : unusedId++);
  }
  return new Set(ids).size === ids.length && ids.every((id) => chipIdSchema.safeParse(id).success) ? ids : null;
}

function parseMapping(output: string): Pick<ChipReading, 'card' | 'chip' | 'logicId'>[] {
  // Headings and names have single blanks in them, so one blank parts cells only after an id or its heading.
  const rows = output.split('\n').map((line) => line.trim().split(/\s{2,}|\t|(?<=\bID|\b\d{1,10}|-) /));
  const isLogicHeading = (heading: string): boolean => /^(chip )?logic(al)?[ -]id$/i.test(heading);
  const header = rows.find((row) => row.some(isLogicHeading)) ?? [];
  const cardIndex = header.findIndex((heading) => /^npu[ -]id$/i.test(heading));
  const chipIndex = header.findIndex((heading) => /^chip[ -]id$/i.test(heading));
  const logicIndex = header.findIndex(isLogicHeading);

  return rows.flatMap((row) => {
    if (row.length !== header.length || row.some((cell) => /^mcu$/i.test(cell))) return [];
    const [card, logicId] = [idOf(row[cardIndex]), idOf(row[logicIndex])];
    return card === null || logicId === null ? [] : [{ card, chip: idOf(row[chipIndex]), logicId }];
  });
}

function idOf(cell = ''): number | null {
  return /^\d+$/.test(cell) ? Number(cell) : null;
}

/** The numbers of /dev/davinciN, ascending. */
function deviceNodeIds(machine: Machine): number[] {
  return machine
    .names('/dev')
    .flatMap((name) => chipIdSchema.safeParse(Number(/^davinci(\d+)$/.exec(name)?.[1])).data ?? [])
    .sort((a, b) => a - b);
}

/** Physical ids by logic id, for tables that show none. Empty when they cannot be worked out. */
export function inferPhysicalIds(chips: Pick<ChipReading, 'card' | 'logicId'>[], machine: Machine): number[] {
  const nodes = deviceNodeIds(machine);
  // The driver counts its chips in the order of their nodes.
  if (nodes.length > 0) return nodes.length === chips.length ? nodes : [];
  // Only hccn_tool needs the id so badly that a plain host's agreeing numbers will do.
  const plain = chips.every(({ card, logicId }, position) => card === position && logicId === position);
  return plain && findHccnTool(machine) !== null ? chips.map(({ card }) => card) : [];
}
