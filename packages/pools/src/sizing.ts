import { type Capacity, limitOf, type Pace } from '@muster/model';

export interface Census {
  /** Pods that are neither stopping nor about to. */
  readonly live: number;
  /** Of those, the ones that a claim holds, and the ones that are not ready. */
  readonly claimed: number;
  readonly unready: number;
  /** Every pod, since one that is stopping still has its chips. */
  readonly all: number;
  readonly shortfall: number;
}

/** A buffer anywhere within its range is left alone, and one outside is taken to the middle. That is what stops churn. */
export function sizePool(
  capacity: Capacity,
  pace: Pace,
  census: Census,
): { desired: number; create: number; remove: number } {
  const { bufferMin, bufferMax, poolMin, poolMax } = capacity;
  const { live, claimed, unready, all, shortfall } = census;
  // Pods already starting for a waiting claim are not buffer; counting them as such would order them twice.
  const buffer = Math.max(live - claimed - shortfall, 0);
  const target = buffer >= bufferMin && buffer <= bufferMax ? buffer : Math.floor((bufferMin + bufferMax) / 2);
  const desired = Math.max(claimed + shortfall + target, poolMin);
  return {
    desired,
    create: Math.max(0, Math.min(desired - live, poolMax - all, limitOf(pace, desired) - unready)),
    remove: Math.max(0, live - desired),
  };
}
