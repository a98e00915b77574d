// The output of `npu-smi info -m`, and the ids that are worked out where it does not give them.
import { chipIdSchema, type ChipReading } from '@muster/model';
import type { Machine } from '../machine.ts';
import { findHccnTool } from './hccn.ts';
import { isLost, type ListedChip } from './info.ts';

export type Mapping = Pick<ChipReading, 'card' | 'chip' | 'logicId' | 'physicalId'>[];
type Place = Pick<ListedChip, 'card' | 'chip' | 'reportedHealth'>;

export function parseMapping(output: string): Mapping {
  // Headings and names have single blanks in them, so one blank parts cells only after an id or its heading.
  const rows = output.split('\n').map((line) => line.trim().split(/\s{2,}|\t|(?<=\bID|\b\d{1,10}|-) /));
  const header = rows.find((row) => row.some((heading) => /^(chip )?(logic(al)?|phy)[ -]id$/i.test(heading))) ?? [];
  const indexOf = (pattern: RegExp): number => header.findIndex((heading) => pattern.test(heading));
  const [cardAt, chipAt, physicalAt] = [indexOf(/^npu[ -]id$/i), indexOf(/^chip[ -]id$/i), indexOf(/phy[ -]id$/i)];
  const logicAt = indexOf(/logic(al)?[ -]id$/i);

  return rows.flatMap((row) => {
    // A row without a name is that of a failed query, and its ids are zeros.
    if (row.length !== header.length || row.some((cell) => /^mcu$/i.test(cell))) return [];
    // The 950 has no column for the logic id, which is its NPU ID.
    const [card, logicId] = [idOf(row[cardAt]), idOf(row[logicAt < 0 ? cardAt : logicAt])];
    const physicalId = chipIdSchema.safeParse(idOf(row[physicalAt])).data ?? null;
    return card === null || logicId === null ? [] : [{ card, chip: idOf(row[chipAt]), logicId, physicalId }];
  });
}

export function mappedAs(mapping: Mapping, listed: Pick<Place, 'card' | 'chip'>): Mapping[number] | undefined {
  const [match, rival] = mapping.filter(
    ({ card, chip }) => card === listed.card && (chip === listed.chip || chip === null || listed.chip === null),
  );
  return rival ? undefined : match;
}

/**
 * The logic id of each of `chips` by the first of `sources` that gives every working chip one of its own. A lost chip
 * must not cost the others their true ids, so it gets one that is left.
 */
export function logicIdsOf<C extends Place>(
  chips: C[],
  ...sources: ((chip: C) => number | undefined)[]
): number[] | null {
  const idBy = (source: (typeof sources)[number], chip: C): number | undefined =>
    chipIdSchema.safeParse(source(chip)).data;
  const working = chips.filter((chip) => !isLost(chip));
  const trusted = sources.find(
    (source) => new Set(working.flatMap((chip) => idBy(source, chip) ?? [])).size === working.length,
  );
  if (trusted === undefined) return null;
  const taken = new Set(working.map((chip) => trusted(chip)));
  return chips.map((chip) => {
    if (!isLost(chip)) return trusted(chip) ?? 0;
    let id = sources.map((source) => idBy(source, chip)).find((each) => each !== undefined && !taken.has(each)) ?? 0;
    while (taken.has(id)) id++;
    taken.add(id);
    return id;
  });
}

function idOf(cell = ''): number | null {
  return /^\d+$/.test(cell) ? Number(cell) : null;
}

/** The numbers of /dev/davinciN, ascending. */
export function deviceNodeIds(machine: Machine): number[] {
  return machine
    .names('/dev')
    .flatMap((name) => chipIdSchema.safeParse(Number(/^davinci(\d+)$/.exec(name)?.[1])).data ?? [])
    .sort((a, b) => a - b);
}

/** Physical ids by logic id, on a host with `count` chips, lost ones included. Empty when they cannot be worked out. */
export function inferPhysicalIds(
  chips: Pick<ChipReading, 'card' | 'logicId' | 'model'>[],
  count: number,
  machine: Machine,
): number[] {
  const nodes = deviceNodeIds(machine);
  // The driver counts its chips in the order of their nodes.
  if (nodes.length > 0 && nodes.length === count) return nodes;
  // On a server of 910 modules a card has its node's number, which still holds when another card has dropped.
  if (nodes.length > count && chips.every(({ card, model }) => /^910[A-Z]/.test(model) && nodes.includes(card))) {
    const ids: number[] = [];
    for (const { logicId, card } of chips) ids[logicId] = card;
    return ids;
  }
  if (nodes.length > 0) return [];
  // Only hccn_tool needs the id so badly that a plain host's agreeing numbers will do.
  const plain = chips.every(({ card, logicId }) => card === logicId);
  return plain && findHccnTool(machine) !== null ? Array.from({ length: count }, (_, id) => id) : [];
}
