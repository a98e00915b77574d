// The process table of `npu-smi info`.
import type { ChipProcess } from '@muster/model';
import { blocksOf, cellsOf } from './table.ts';
import { measurementOf, MEGABYTES } from './units.ts';

export interface CardProcesses {
  processes: (ChipProcess & { chip: number | null })[];
  /** No damaged row may hide another. */
  complete: boolean;
}

const IDLE = /^\| *No running process(?:es)? found in NPU +(\d{1,10}) *\|$/i;
const PLACE = /^(\d{1,10})(?: +(\d{1,10}))?$/;

/** By card, for those that the table names. */
export function parseProcesses(lines: string[]): Map<number, CardProcesses> {
  const [head, ...blocks] = blocksOf(lines);
  const headings = cellsOf(head?.rows[0] ?? '').map((cell) => cell.toLowerCase());
  // Newer drivers add the pid in the container, under a longer heading.
  const pidAt = headings.findIndex((heading) => /^(process[ -]?id|pid)$/.test(heading));
  const nameAt = headings.findIndex((heading) => heading.endsWith('name'));
  const memoryAt = headings.findIndex((heading) => heading.includes('memory'));
  const unit = headings[memoryAt]?.split(/[()]/)[1] ?? '';

  const byCard = new Map<number, CardProcesses>();
  for (const { rows } of blocks) {
    const named = new Set<CardProcesses>();
    let damaged = false;
    for (const row of rows) {
      const cells = cellsOf(row);
      // A name may have bars in it.
      const extra = cells.length - headings.length;
      if (nameAt >= 0 && extra > 0) cells.splice(nameAt, extra + 1, cells.slice(nameAt, nameAt + extra + 1).join('|'));
      const isProcess = extra >= 0 && /^[1-9]\d{0,9}$/.test(cells[pidAt] ?? '');
      const [, card, chip] = (isProcess ? PLACE.exec(cells.slice(0, pidAt).join(' ')) : IDLE.exec(row)) ?? [];
      damaged ||= card === undefined;
      if (card === undefined) continue;
      const onCard = byCard.get(Number(card)) ?? { processes: [], complete: true };
      byCard.set(Number(card), onCard);
      named.add(onCard);
      if (!isProcess) continue;
      onCard.processes.push({
        chip: chip === undefined ? null : Number(chip),
        pid: Number(cells[pidAt]),
        name: cells[nameAt]?.slice(0, 64) ?? '',
        memoryMb: measurementOf({ text: cells[memoryAt] ?? '', unit }, MEGABYTES),
      });
    }
    if (damaged) for (const onCard of named) onCard.complete = false;
  }
  return byCard;
}

/** Undefined where the table does not say. */
export function processesOn(onCard: CardProcesses | undefined, position: number | null): ChipProcess[] | undefined {
  const own = onCard?.processes.filter(({ chip }) => chip === null || position === null || chip === position) ?? [];
  return own.length > 0 || onCard?.complete ? own.map(({ chip: _chip, ...process }) => process) : undefined;
}
