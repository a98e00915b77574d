import {
  type CapacityView,
  type ChipModel,
  type FleetView,
  insertionPoint,
  type Mix,
  type Room,
  type Shape,
  shapeKey,
} from '@muster/fleet';
import { bestFirst, rate, type Rating } from './rating.ts';
import { Waste } from './waste.ts';

const RANKINGS_KEPT = 512;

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

  rate(room: Room, shape: Shape): Rating | undefined {
    return rate(this.#waste, room, shape);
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
