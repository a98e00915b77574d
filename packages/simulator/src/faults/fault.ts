import type { Machine } from '../world/machine.ts';
import type { World } from '../world/world.ts';

/** Ends a fault. It returns false if the fault met nothing, such as a cut that held no packet, and so does not count. */
export type Mend = () => boolean | void;

export interface Fault {
  readonly name: string;
  readonly weight: number;
  /** What it strikes; by default the host. */
  readonly reach?: 'chip' | 'host' | 'fleet';
  /** Whether it takes a machine or the coordinator away, which is slow to recover from however brief it is. */
  readonly isOutage?: boolean;
  /** The least and the most time until it is mended. */
  readonly lastsMs: readonly [number, number];
  /** The same when faults come thick and fast; by default up to a second. */
  readonly briefMs?: readonly [number, number];
  /** Null when it cannot happen just now. `machine` and `chip` are random ones, more often busy ones. */
  inject(world: World, machine: Machine, forMs: number, chip: number): Mend | null;
}

export function all(mends: Mend[]): Mend {
  return () => mends.map((mend) => mend()).some((tookEffect) => tookEffect !== false);
}

/** Has a fault come and go several times within `forMs`. It counts as one. */
export function flap({ clock, dice }: World, forMs: number, begin: () => Mend | null): Mend {
  const longestPhaseMs = Math.ceil(forMs / dice.between(2, 6));
  let end: Mend | null = null;
  let tookEffect = false;

  function endPhase(): void {
    if (end && end() !== false) tookEffect = true;
    end = null;
  }

  function toggle(): void {
    if (end) endPhase();
    else end = begin();
    cancel = clock.after(dice.between(1, longestPhaseMs), toggle);
  }

  let cancel = clock.after(0, toggle);
  return () => {
    cancel();
    endPhase();
    return tookEffect;
  };
}
