import { WHOLE_CHIP } from '@muster/model';
import { type Layout, wiringOf } from '../layouts.ts';
import { isOffered } from '../records/chips.ts';
import { type HostRecord, isLastChoice } from '../records/hosts.ts';
import { type HostKind, kindOf } from './mix.ts';
import type { UsageView } from './usage.ts';

/** What is left on a host. Hosts with equal room are equally good for any pod that both may run. */
export interface Room {
  readonly key: string;
  readonly layout: Layout;
  readonly kind: HostKind;
  /** The host takes work only when no other has room. */
  readonly lastChoice: boolean;
  readonly unusableChips: number;
  /** Thousandths left of each usable chip that has any, least first. */
  readonly shares: readonly number[];
  /** Untouched chips in each linked group, least first; empty when the layout has no groups. */
  readonly freeByGroup: readonly number[];
  readonly milliCpu: number;
  readonly memoryMiB: number;
}

export const ascending = (a: number, b: number): number => a - b;

export function roomOf(host: HostRecord, usage: UsageView): Room {
  const { layout, positionOf } = wiringOf(host);
  const kind = kindOf(host);
  const shares: number[] = [];
  const groups = new Map<number, number>();
  let unusableChips = 0;
  for (const chip of host.chips) {
    if (!isOffered(chip)) {
      unusableChips++;
      continue;
    }
    const left = WHOLE_CHIP - usage.chipShare(chip.id);
    if (left > 0) shares.push(left);
    if (left < WHOLE_CHIP || !layout.groupsBySize) continue;
    const group = Math.floor(positionOf(chip) / layout.groupSize);
    groups.set(group, (groups.get(group) ?? 0) + 1);
  }
  shares.sort(ascending);
  const freeByGroup = [...groups.values()].sort(ascending);
  const lastChoice = isLastChoice(host);
  const milliCpu = Math.max(host.facts.milliCpu - usage.milliCpu, 0);
  const memoryMiB = Math.max(host.facts.memoryMiB - usage.memoryMiB, 0);
  const key = [layout.name, kind.key, lastChoice, unusableChips, shares, freeByGroup, milliCpu, memoryMiB].join('|');
  return { key, layout, kind, lastChoice, unusableChips, shares, freeByGroup, milliCpu, memoryMiB };
}
