import type { CancelTimer, Clock, LeaseOrders, VouchAnswer, VouchRequest } from '@muster/model';

/** For clocks that run at different rates, and for the freezing itself. */
const MARGIN = 1.25;

/** This host as a witness of others. It vouches for whoever it was told to, until it is told otherwise. */
export class Vouching {
  readonly #clock: Clock;
  /** By term: when the last lease that was given under it is surely over. */
  readonly #overAt = new Map<string, number>();
  /** An earlier agent may have vouched for any term until then, even if it left no orders. */
  readonly #startedAt: number;
  readonly #earlierLeaseMs: number;
  #orders: LeaseOrders | null;
  #cancelReleases: CancelTimer[] = [];

  constructor(clock: Clock, stored: LeaseOrders | null) {
    this.#clock = clock;
    this.#orders = stored;
    this.#startedAt = clock.now();
    this.#earlierLeaseMs = stored?.leaseMs ?? 0;
  }

  knows(key: string): boolean {
    return this.#orders?.vouchFor.some((each) => each.key === key) ?? false;
  }

  answer(key: string, { term, trial }: VouchRequest): VouchAnswer {
    const orders = this.#orders;
    if (!orders?.vouchFor.some((each) => each.key === key && each.term === term)) return { leaseMs: 0 };
    const overAt = this.#clock.now() + orders.leaseMs * MARGIN;
    if (!trial) this.#overAt.set(term, Math.max(overAt, this.#overAt.get(term) ?? 0));
    return { leaseMs: orders.leaseMs };
  }

  /** Returns the orders as taken. A restored coordinator may list a term that has been revoked since its backup. */
  follow(orders: LeaseOrders): LeaseOrders {
    const held = new Set(this.#orders?.vouchFor.map(({ term }) => term));
    const vouchFor = orders.vouchFor.filter(({ term, connected }) => connected || held.has(term));
    for (const [term, overAt] of this.#overAt) if (overAt < this.#clock.now()) this.#overAt.delete(term);
    return (this.#orders = { ...orders, vouchFor });
  }

  /** Calls back for each of these terms once no lease that was given under it can be left. */
  release(terms: readonly string[], onReleased: (term: string) => void): void {
    for (const cancel of this.#cancelReleases) cancel();
    const earlierOverAt = this.#startedAt + Math.max(this.#earlierLeaseMs, this.#orders?.leaseMs ?? 0) * MARGIN;
    this.#cancelReleases = terms.map((term) => {
      const overAt = Math.max(this.#overAt.get(term) ?? 0, earlierOverAt);
      return this.#clock.after(Math.max(overAt - this.#clock.now(), 0), () => onReleased(term));
    });
  }
}
