// Which chips of a host a pod may have together, read from its layout.
import type { ChipRecord, Layout, Wiring } from '@muster/fleet';
import { groupBy } from '@muster/model';

export function allowsSize({ groupsBySize, gangSizes }: Layout, size: number, inGang: boolean): boolean {
  if (inGang && gangSizes) return gangSizes.includes(size);
  return !groupsBySize || size in groupsBySize;
}

/** Lower is better, for a group with `free` chips from which `size` are wanted. */
export function groupRank({ preferredFree }: Layout, size: number, free: number): number {
  return preferredFree?.[size]?.indexOf(free) ?? free - size;
}

/** The ids of `size` of the `free` chips that are linked as the layout demands, if there are any. */
export function linkedChips(
  { layout, positionOf }: Wiring,
  free: readonly ChipRecord[],
  size: number,
  inGang: boolean,
): number[] | undefined {
  const span = layout.groupsBySize?.[size];
  if (span === undefined) return free.slice(0, size).map(({ id }) => id);

  const inOrder = free.toSorted((a, b) => positionOf(a) - positionOf(b));
  let groups = [...groupBy(inOrder, (chip) => Math.floor(positionOf(chip) / layout.groupSize)).values()];
  if (layout.mirrored && span > 1 && !inGang) {
    const offsetOf = (chip: ChipRecord): number => positionOf(chip) % layout.groupSize;
    const isMirrored = (chip: ChipRecord): boolean =>
      free.filter((other) => offsetOf(other) === offsetOf(chip)).length >= span;
    groups = groups.map((chips) => chips.filter(isMirrored));
  }
  const each = size / span;
  const chosen = groups
    .filter(({ length }) => length >= each)
    .sort((a, b) => groupRank(layout, each, a.length) - groupRank(layout, each, b.length))
    .slice(0, span);
  if (chosen.length < span) return undefined;
  return chosen.flatMap((chips) => chips.slice(0, each).map(({ id }) => id)).sort((a, b) => a - b);
}
