import type { Mend } from '../faults.ts';

/** What is wrong with a service just now. An ailment counts as a fault only if some call met it. */
export class Ailments<Name extends string> {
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
