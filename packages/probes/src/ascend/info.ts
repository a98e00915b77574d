import { chipIdSchema, type ChipReading, limits, UNKNOWN_MODEL } from '@muster/model';
import { excerpt } from '../excerpt.ts';
import type { Field } from './columns.ts';
import { entriesOf, type Entry, type Values } from './entries.ts';
import { keyOf } from './npu-smi.ts';
import { parseProcesses, processesOn } from './processes.ts';
import { findTables, isAbsent } from './table.ts';
import { CELSIUS, measurementOf, MEGABYTES, PERCENT, WATTS } from './units.ts';

/** What `npu-smi info` alone says about a chip. */
export type ListedChip = Omit<ChipReading, 'vendor' | 'logicId' | 'networkUp' | 'simulated'>;

export interface Listing {
  /** In table order. One whose rows are damaged is `UNKNOWN`, or is left out if nothing says which chip it is. */
  chips: ListedChip[];
  /** By key, the logic ids that the table shows. */
  logicIds: Map<string, number>;
  /** By key, each chip's position in the table, counting those that are left out. */
  positions: Map<string, number>;
  /** How many are left out. */
  unplaced: number;
  hasProcessTable: boolean;
  /** An error under the last chip. */
  complaint: string | undefined;
}

export const LOST = 'UNKNOWN';
/** What the driver prints when its query has failed. */
export const NO_BUS_ID = '0000:00:00.0';

/** Throws unless the output of `npu-smi info` has a table that does not break off, with a chip that is not garbled. */
export function parseInfo(output: string): Listing {
  const tables = findTables(output);
  if (!tables?.blocks.length) throw new Error(`no chip rows in ${excerpt(output)}`);
  const { header, blocks, processLines, complaint } = tables;
  const has = (wanted: Field): boolean => header.flat(2).some(({ field }) => field === wanted);
  if (!has('card') || !has('health')) throw new Error(`the table has no ${has('card') ? 'Health' : 'NPU'} column`);
  const entries = blocks.flatMap((block) => entriesOf(header, block));
  if (entries.length > limits.chipsPerHost) throw new Error(`more than ${limits.chipsPerHost} chips are listed`);
  // That says more about a new layout than about the chips.
  if (entries.every(({ garbledRow }) => garbledRow !== undefined))
    throw new Error(`the table is garbled: ${excerpt(entries[0]?.garbledRow ?? '')} does not fit the header`);

  const processes = parseProcesses(processLines ?? []);
  const cards = cardsOf(entries, [...processes.keys()]);
  const byKey = new Map<string, { chip: ListedChip; entry: Entry; position: number }>();
  let previous: ListedChip | undefined;
  for (const [position, entry] of entries.entries()) {
    const card = cards[position] ?? null;
    if (card === null) continue;
    const shownId = idOf(entry.values.chip);
    // Chips are listed in order on their card.
    const id = has('chip') ? (shownId ?? (previous?.card === card ? (previous.chip ?? 0) + 1 : 0)) : null;
    const rival = byKey.get(keyOf({ card, chip: id }));
    if (rival && entry.damaged) continue;
    const sound =
      !entry.damaged && idOf(entry.values.card) === card && id === shownId && (rival?.entry.damaged ?? true);
    const running = processesOn(processes.get(card), id);
    previous = { card, chip: id, ...factsOf(entry.values, sound), ...(running && { processes: running }) };
    byKey.set(keyOf(previous), { chip: previous, entry, position });
  }

  const placed = [...byKey];
  // The 950 has no chip ids, and its NPU ID is the logic id.
  const shownIds = placed.map(([key, { chip, entry }]) => ({
    key,
    id: has('chip') ? idOf(entry.values.device) : chip.card,
  }));
  return {
    chips: placed.map(([, { chip }]) => chip),
    logicIds: new Map(shownIds.flatMap(({ key, id }) => (id === null ? [] : [[key, id]]))),
    positions: new Map(placed.map(([key, { position }]) => [key, position])),
    unplaced: cards.filter((card) => card === null).length,
    hasProcessTable: processLines !== null,
    complaint,
  };
}

/** Whether the driver has lost the chip, and so knows little else about it. */
export function isLost(chip: Pick<ListedChip, 'reportedHealth'>): boolean {
  return chip.reportedHealth.toUpperCase() === LOST;
}

/** An entry that shows no card gets that of its twin, or the only one that fits between its neighbours'. */
function cardsOf(entries: Entry[], namedCards: number[]): (number | null)[] {
  const shown = entries.map(({ values }) => idOf(values.card));
  const sharesCardWithNext = (at: number): boolean =>
    entries[at]?.endsCard === false && (idOf(entries[at + 1]?.values.chip) ?? 0) > 0;
  return entries.map(({ values }, at) => {
    // The driver sorts a card of -1 out of its place, so its neighbours say nothing.
    if (values.card && /\d/.test(values.card.text)) return shown[at] ?? null;
    const twin = (sharesCardWithNext(at - 1) ? shown[at - 1] : null) ?? (sharesCardWithNext(at) ? shown[at + 1] : null);
    if (typeof twin === 'number') return twin;
    const above = shown.slice(0, at).findLast((card) => card !== null) ?? -1;
    const below = shown.slice(at).find((card) => card !== null) ?? Infinity;
    const between = below - above === 2 ? [above + 1] : namedCards.filter((card) => card > above && card < below);
    return between.length === 1 ? (between[0] ?? null) : null;
  });
}

function factsOf(values: Values, sound: boolean): Omit<ListedChip, 'card' | 'chip'> {
  const hbm = usageOf(values.hbm);
  const [memoryUsedMb, memoryTotalMb] = hbm[1] || !values.memory ? hbm : usageOf(values.memory);
  const temperatureC = measurementOf(values.temperature, CELSIUS);
  const powerW = measurementOf(values.power, WATTS);
  const word = values.health?.text ?? LOST;
  // The driver prints the zeros that it began with for a chip without a heartbeat, and a health of zero is `OK`.
  const isBlank = word === 'OK' && memoryTotalMb === 0 && temperatureC === 0 && powerW === 0;
  const reportedHealth = sound && !isBlank ? word : LOST;
  const busId = textOf(values.busId);
  return {
    // The driver marks an id that it does not know with all ones.
    physicalId: chipIdSchema.safeParse(idOf(values.physicalId)).data ?? null,
    model: textOf(values.model) ?? UNKNOWN_MODEL,
    reportedHealth,
    busId: reportedHealth === LOST && busId === NO_BUS_ID ? null : busId,
    temperatureC,
    powerW,
    utilizationPercent: measurementOf(values.utilization, PERCENT),
    memoryUsedMb,
    memoryTotalMb,
  };
}

function usageOf(value: Values['memory']): [usedMb: number | null, totalMb: number | null] {
  if (!value) return [null, null];
  const [used = '', total = ''] = value.text.replaceAll(/N\/A/gi, 'NA').split('/');
  return [measurementOf({ ...value, text: used }, MEGABYTES), measurementOf({ ...value, text: total }, MEGABYTES)];
}

function idOf(value: Values['card']): number | null {
  return value && /^\d+$/.test(value.text) ? Number(value.text) : null;
}

function textOf(value: Values['model']): string | null {
  return value === undefined || isAbsent(value.text) ? null : value.text;
}
