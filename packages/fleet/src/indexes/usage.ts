import type { PodRecord } from '../records/pods.ts';

/** What the pods on one host take up. */
export class Usage {
  pods = 0;
  milliCpu = 0;
  memoryMiB = 0;
  /** Thousandths by chip id. A pod and the successor waiting for its chips both count, so this can pass a whole. */
  #chipShares: number[] = [];
  /** Replaced and never edited, so that copies can share it. */
  others: Readonly<Record<string, number>> = {};

  chipShare(chipId: number): number {
    return this.#chipShares[chipId] ?? 0;
  }

  add({ chips, demand }: Pick<PodRecord, 'chips' | 'demand'>, sign: 1 | -1): void {
    this.pods += sign;
    this.milliCpu += sign * demand.milliCpu;
    this.memoryMiB += sign * demand.memoryMiB;
    for (const [resource, amount] of demand.others ? Object.entries(demand.others) : [])
      this.others = { ...this.others, [resource]: (this.others[resource] ?? 0) + sign * amount };
    for (const id of chips) this.#chipShares[id] = this.chipShare(id) + sign * demand.chipShare;
  }

  copy(): Usage {
    const copy = Object.assign(new Usage(), this);
    copy.#chipShares = this.#chipShares.slice();
    return copy;
  }
}

export type UsageView = Readonly<Omit<Usage, 'add'>>;
