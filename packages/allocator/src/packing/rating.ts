import { ascending, type Room, type Shape } from '@muster/fleet';
import { sum, WHOLE_CHIP } from '@muster/model';
import { groupRank } from '../links.ts';
import { sizeOf, type Waste } from './waste.ts';

/** Enough to settle near-ties in favour of fuller hosts, which keeps whole hosts whole. */
const EMPTINESS_WEIGHT = 0.01;

/** How good some room is for one pod. In each part, lower is better. */
export interface Rating {
  readonly room: Room;
  readonly unusableChips: number;
  readonly groupRank: number;
  readonly cost: number;
  /** What is left of the chip that a share should go on. */
  readonly onShare: number;
}

export function bestFirst(a: Rating, b: Rating): number {
  return (
    Number(a.room.lastChoice) - Number(b.room.lastChoice) ||
    a.unusableChips - b.unusableChips ||
    a.groupRank - b.groupRank ||
    a.cost - b.cost ||
    // The better hosts are kept for requests not yet seen.
    a.room.milliCpu - b.room.milliCpu ||
    a.room.memoryMiB - b.room.memoryMiB ||
    Number(a.room.key > b.room.key) - Number(a.room.key < b.room.key)
  );
}

/** Undefined when the pod cannot fit. Whether it does is for `fit` to say, which knows the host. */
export function rate(waste: Waste, room: Room, shape: Shape): Rating | undefined {
  const { chipCount, demand, chipModels } = shape;
  const { shares, layout } = room;
  const milliCpu = room.milliCpu - demand.milliCpu;
  const memoryMiB = room.memoryMiB - demand.memoryMiB;
  if (milliCpu < 0 || memoryMiB < 0 || chipCount > shares.length) return undefined;
  if (chipCount > 0) {
    if ((shares.at(-chipCount) ?? 0) < demand.chipShare) return undefined;
    if (chipModels.length > 0 && !room.kind.models.some((model) => chipModels.includes(model))) return undefined;
  }

  let least = Infinity;
  let onShare = WHOLE_CHIP;
  if (chipCount === 0 || demand.chipShare === WHOLE_CHIP) {
    least = waste.of({ shares: shares.slice(0, shares.length - chipCount), milliCpu, memoryMiB });
  } else {
    for (const [index, share] of shares.entries()) {
      if (share < demand.chipShare || share === shares[index - 1]) continue;
      const after = waste.of({
        shares: shares.with(index, share - demand.chipShare).sort(ascending),
        milliCpu,
        memoryMiB,
      });
      if (after < least) [least, onShare] = [after, share];
    }
  }
  const cost = least - waste.of(room) + waste.priceOf(room.kind) * sizeOf(shape) + EMPTINESS_WEIGHT * sum(shares);
  return {
    room,
    unusableChips: layout.healthiestFirst && chipCount > 0 ? room.unusableChips : 0,
    groupRank: demand.chipShare === WHOLE_CHIP ? bestGroupRank(room, chipCount) : 0,
    // Rounding errors must not settle a tie.
    cost: Math.round(cost * 1e6),
    onShare,
  };
}

function bestGroupRank({ layout, freeByGroup }: Room, size: number): number {
  if (layout.groupsBySize?.[size] !== 1) return 0;
  // With no such group, `fit` will turn the host down.
  const ranks = freeByGroup.filter((free) => free >= size).map((free) => groupRank(layout, size, free));
  return Math.min(layout.groupSize, ...ranks);
}
