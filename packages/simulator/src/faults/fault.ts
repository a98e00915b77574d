import type { Machine } from '../world/machine.ts';
import type { World } from '../world/world.ts';

/** Ends a fault. It returns false if the fault met nothing, such as a cut that blocked no packet, and so does not count. */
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

/** For a fault that is over as soon as it has happened, if it did. */
export function instant(happened: boolean): Mend | null {
  return happened ? () => true : null;
}

/** Has a fault come and go several times within `forMs`. It counts as one. */
export function flap({ clock, dice }: World, forMs: number, begin: () => Mend | null): Mend {
  const longestPhaseMs = Math.ceil(forMs / dice.between(2, 6));
  let end: Mend | null = null;
  let tookEffect = false;
  let cancel = clock.after(0, toggle);

  function toggle(): void {
    if (end && end() !== false) tookEffect = true;
    end = end ? null : begin();
    cancel = clock.after(dice.between(1, longestPhaseMs), toggle);
  }

  return () => {
    cancel();
    return (end !== null && end() !== false) || tookEffect;
  };
}

/** What is wrong with a service just now. A fault counts only if some call met it. */
export class ServiceFaults<Name extends string> {
  readonly #wasMet = new Map<Name, boolean>();

  /** Null if it has that one already. */
  begin(name: Name): Mend | null {
    if (this.#wasMet.has(name)) return null;
    this.#wasMet.set(name, false);
    return () => {
      const wasMet = this.#wasMet.get(name);
      this.#wasMet.delete(name);
      return wasMet;
    };
  }

  has(name: Name): boolean {
    return this.#wasMet.has(name);
  }

  /** Like `has`, for a call that is thereby affected. */
  meet(name: Name): boolean {
    if (this.has(name)) this.#wasMet.set(name, true);
    return this.has(name);
  }
}
