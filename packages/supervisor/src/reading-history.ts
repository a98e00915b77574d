import {
  chipKeyOf,
  type ChipReading,
  type ChipSeries,
  type Clock,
  HOUR_MS,
  limits,
  type ReadingPoint,
} from '@muster/model';

const KEPT_MS = HOUR_MS;
/** Keeps the answer for a host of very many chips within one frame. */
const POINTS_IN_ALL = 12_000;

interface Series extends Omit<ChipSeries, 'points'> {
  /** Each starts with its time, not its age. The last is replaced by each reading until another is due. */
  points: ReadingPoint[];
}

/** The last hour of each chip's measurements. They leave the host only when someone asks. */
export class ReadingHistory {
  readonly #clock: Clock;
  readonly #series = new Map<string, Series>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  record(chips: readonly ChipReading[]): void {
    const now = this.#clock.now();
    const apartMs = KEPT_MS / (Math.min(limits.readingPoints, POINTS_IN_ALL / chips.length) - 2);
    for (const reading of chips.slice(0, limits.chipsPerHost)) {
      const { vendor, card, chip, uuid, temperatureC, powerW, utilizationPercent, memoryUsedMb, memoryTotalMb } =
        reading;
      const key = chipKeyOf(reading);
      const series = this.#series.get(key) ?? { vendor, card, chip, uuid, points: [] };
      this.#series.set(key, series);
      const { points } = series;
      if ((points.at(-1)?.[0] ?? Infinity) - (points.at(-2)?.[0] ?? -Infinity) < apartMs) points.pop();
      points.push([now, temperatureC, powerW, utilizationPercent, memoryUsedMb, memoryTotalMb]);
    }
    for (const [key, { points }] of this.#series) {
      while (now - (points[0]?.[0] ?? now) > KEPT_MS) points.shift();
      if (points.length === 0) this.#series.delete(key);
    }
  }

  read({ history }: { history: boolean }): ChipSeries[] {
    const now = this.#clock.now();
    return [...this.#series.values()].slice(-limits.chipsPerHost).map(({ points, ...chip }) => ({
      ...chip,
      points: points
        .slice(history ? -limits.readingPoints : -1)
        .map(([at, ...measures]) => [Math.round((now - at) / 1000), ...measures]),
    }));
  }
}
