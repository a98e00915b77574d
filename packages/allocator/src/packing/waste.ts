import type { HostKind, Mix, Room, Shape } from '@muster/fleet';
import { sum, WHOLE_CHIP } from '@muster/model';

/** Bounds the cost of a score. The rest would weigh next to nothing. */
const SHAPES_WEIGHED = 128;
/** A fragment may yet suit a smaller pod, but a chip without CPU or memory beside it suits none. */
const STRANDED_WEIGHT = 2;
/** Pods without chips need CPU and memory too, but get part of it where there is more than the chips can use. */
const CHIPLESS_WEIGHT = 0.5;
/** Taking a chip that another pod cannot do without turns that whole pod away, which is worse than any fragment. */
const SCARCITY_WEIGHT = 4;

type Leftover = Pick<Room, 'shares' | 'milliCpu' | 'memoryMiB'>;

interface Weighted {
  readonly chipCount: number;
  readonly chipShare: number;
  readonly milliCpu: number;
  weight: number;
}

/** The thousandths of a chip that a pod takes in all. */
export function sizeOf({ chipCount, demand }: Shape): number {
  return chipCount * demand.chipShare;
}

/** Judges what is left on a host by how well it would serve more requests like those seen. In thousandths of a chip. */
export class Waste {
  /** Smallest share first. The weights add up to 1. */
  readonly #shapes: readonly Weighted[];
  /** How much chip the requests take with each unit of CPU, and of memory. */
  readonly #chipPerCpu: number;
  readonly #chipPerMemory: number;
  readonly #pressureByKind: ReadonlyMap<string, number>;

  constructor(mix: Mix) {
    const total = (measure: (shape: Shape) => number): number =>
      sum(mix.pods.map(([shape, amount]) => measure(shape) * amount * (shape.chipCount > 0 ? 1 : CHIPLESS_WEIGHT)));
    this.#shapes = weighShapes(mix);
    this.#chipPerCpu = total(sizeOf) / total(({ demand }) => demand.milliCpu);
    this.#chipPerMemory = total(sizeOf) / total(({ demand }) => demand.memoryMiB);
    this.#pressureByKind = pressureByKind(mix, total(sizeOf));
  }

  /** The free chips that the next request could not use, on average, and those that lack CPU or memory to go with them. */
  of({ shares, milliCpu, memoryMiB }: Leftover): number {
    const free = sum(shares);
    if (free === 0) return 0;
    let usable = 0;
    let fragments = 0;
    let inFragments = 0;
    for (const shape of this.#shapes) {
      while (fragments < shares.length && (shares[fragments] as number) < shape.chipShare) {
        inFragments += shares[fragments++] as number;
      }
      if (shape.milliCpu <= milliCpu && shape.chipCount <= shares.length - fragments) {
        usable += shape.weight * (free - inFragments);
      }
    }
    const fed = Math.min(free, feeds(milliCpu, this.#chipPerCpu), feeds(memoryMiB, this.#chipPerMemory));
    return free - usable + STRANDED_WEIGHT * (free - fed);
  }

  /** What it costs the pods that need such a host to take one thousandth of a chip there. */
  priceOf({ key }: HostKind): number {
    return SCARCITY_WEIGHT * (this.#pressureByKind.get(key) ?? 0);
  }
}

/** A resource that nobody asks for holds nothing back. */
function feeds(amount: number, chipPerUnit: number): number {
  return Number.isFinite(chipPerUnit) ? amount * chipPerUnit : Infinity;
}

/** By the chips that they take, since it is chips that must not go unused. */
function weighShapes({ pods }: Mix): Weighted[] {
  const merged = new Map<string, Weighted>();
  for (const [shape, amount] of pods) {
    const { chipCount, demand } = shape;
    if (chipCount === 0) continue;
    const key = `${chipCount} ${demand.chipShare} ${demand.milliCpu}`;
    const entry = merged.get(key) ?? { chipCount, chipShare: demand.chipShare, milliCpu: demand.milliCpu, weight: 0 };
    entry.weight += sizeOf(shape) * amount;
    merged.set(key, entry);
  }
  if (merged.size === 0) return [{ chipCount: 1, chipShare: WHOLE_CHIP, milliCpu: 0, weight: 1 }];
  const kept = [...merged.values()].sort((a, b) => b.weight - a.weight).slice(0, SHAPES_WEIGHED);
  const total = sum(kept.map(({ weight }) => weight));
  for (const shape of kept) shape.weight /= total;
  return kept.sort((a, b) => a.chipShare - b.chipShare);
}

/**
 * The part of each kind of host that the pods which need it would take, were the fleet full of this mix.
 * A pod counts for less the more of the fleet it could use instead.
 */
function pressureByKind({ pods, chips }: Mix, demanded: number): Map<string, number> {
  const supply = (kinds: Mix['chips']): number => sum(kinds.map(([, amount]) => amount));
  const all = supply(chips);
  const pressures = new Map<string, number>();
  for (const [shape, amount] of pods) {
    const able = shape.chipCount > 0 ? chips.filter(([kind]) => couldHold(kind, shape)) : [];
    const pressure = ((sizeOf(shape) * amount) / demanded) * (all / supply(able) - 1);
    for (const [{ key }] of able) pressures.set(key, (pressures.get(key) ?? 0) + pressure);
  }
  return pressures;
}

function couldHold(
  { models, chips, milliCpu, memoryMiB }: HostKind,
  { chipCount, demand, chipModels }: Shape,
): boolean {
  const isOfModel = chipModels.length === 0 || models.some((model) => chipModels.includes(model));
  return isOfModel && chipCount <= chips && demand.milliCpu <= milliCpu && demand.memoryMiB <= memoryMiB;
}
