import {
  ascending,
  type CapacityView,
  type ChipModel,
  type FleetView,
  insertionPoint,
  type Mix,
  type Room,
  type Shape,
  shapeKey,
} from '@muster/fleet';
import { sum, WHOLE_CHIP } from '@muster/model';
import { groupRank } from '../links.ts';
import { sizeOf, Waste } from './waste.ts';

const RANKINGS_KEPT = 512;
/** Enough to settle near-ties in favour of fuller hosts, which keeps whole hosts whole. */
const EMPTINESS_WEIGHT = 0.01;

/** How good some room is for one pod. In each part, lower is better. */
interface Rating {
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

interface Ranked {
  readonly rating: Rating;
  readonly hosts: readonly string[];
}

/** The best is last, where the list changes most. */
interface Ranking {
  ranked: Ranked[];
  readonly formed: number;
}

const packers = new WeakMap<Mix, Packer>();

/**
 * Orders hosts for a pod. What it remembers changes no answer: each room is rated once for each shape, so a
 * placement costs as much as the rooms that have appeared since that shape was last placed.
 */
export class Packer {
  readonly #capacity: CapacityView;
  readonly #waste: Waste;
  /** The least recently used is first. */
  readonly #rankings = new Map<string, Ranking>();

  private constructor(capacity: CapacityView, mix: Mix) {
    this.#capacity = capacity;
    this.#waste = new Waste(mix);
  }

  static of(fleet: FleetView): Packer {
    const mix = fleet.mix.current();
    let packer = packers.get(mix);
    if (!packer) packers.set(mix, (packer = new Packer(fleet.capacity, mix)));
    return packer;
  }

  /** Undefined when the pod cannot fit. Whether it does is for `fit` to say, which knows the host. */
  rate(room: Room, shape: Shape): Rating | undefined {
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
      least = this.#waste.of({ shares: shares.slice(0, shares.length - chipCount), milliCpu, memoryMiB });
    } else {
      for (const [index, share] of shares.entries()) {
        if (share < demand.chipShare || share === shares[index - 1]) continue;
        const after = this.#waste.of({
          shares: shares.with(index, share - demand.chipShare).sort(ascending),
          milliCpu,
          memoryMiB,
        });
        if (after < least) [least, onShare] = [after, share];
      }
    }
    const cost =
      least - this.#waste.of(room) + this.#waste.priceOf(room.kind) * sizeOf(shape) + EMPTINESS_WEIGHT * sum(shares);
    return {
      room,
      unusableChips: layout.healthiestFirst && chipCount > 0 ? room.unusableChips : 0,
      groupRank: demand.chipShare === WHOLE_CHIP ? bestGroupRank(room, chipCount) : 0,
      // Rounding errors must not settle a tie.
      cost: Math.round(cost * 1e6),
      onShare,
    };
  }

  /** Every schedulable host on which the pod may fit, best first. Valid until the next write. */
  *hostsFor(shape: Shape): Iterable<string> {
    const ranked = this.#rank(shape);
    for (let index = ranked.length - 1; index >= 0; index--) yield* ranked[index]?.hosts ?? [];
  }

  /** By the best room that each has for the pod. Those that have none come last. */
  bestModelsFirst(models: readonly ChipModel[], shape: Shape): ChipModel[] {
    const rated = models.map((each) => {
      const ranked = this.#rank({ ...shape, chipModels: [each.model.toLowerCase()] });
      return { each, best: ranked.findLast(({ hosts }) => hosts.length > 0)?.rating };
    });
    return rated
      .sort((a, b) => (a.best && b.best ? bestFirst(a.best, b.best) : Number(!a.best) - Number(!b.best)))
      .map(({ each }) => each);
  }

  #rank(shape: Shape): Ranked[] {
    const { peersByRoom, formed } = this.#capacity;
    const key = shapeKey(shape);
    const known = this.#rankings.get(key);
    const news = known && this.#capacity.formedSince(known.formed);
    const rated: Ranked[] = [];
    for (const { room, hosts } of news ?? peersByRoom.values()) {
      const rating = hosts.length > 0 && this.rate(room, shape);
      if (rating) rated.push({ rating, hosts });
    }

    let ranked: Ranked[];
    if (known && news) {
      ranked = known.ranked;
      if (ranked.length > 2 * peersByRoom.size) ranked = ranked.filter(({ hosts }) => hosts.length > 0);
      while (ranked.at(-1)?.hosts.length === 0) ranked.pop();
      for (const entry of rated) {
        const at = insertionPoint(ranked, ({ rating }) => bestFirst(rating, entry.rating) > 0);
        ranked.splice(at, 0, entry);
      }
    } else {
      ranked = rated.sort((a, b) => bestFirst(b.rating, a.rating));
    }

    this.#rankings.delete(key);
    this.#rankings.set(key, { ranked, formed });
    const [oldest = ''] = this.#rankings.keys();
    if (this.#rankings.size > RANKINGS_KEPT) this.#rankings.delete(oldest);
    return ranked;
  }
}

function bestGroupRank({ layout, freeByGroup }: Room, size: number): number {
  if (layout.groupsBySize?.[size] !== 1) return 0;
  // With no such group, `fit` will turn the host down.
  const ranks = freeByGroup.filter((free) => free >= size).map((free) => groupRank(layout, size, free));
  return Math.min(layout.groupSize, ...ranks);
}
