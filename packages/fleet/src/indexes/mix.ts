import { type Demand, demandOf, type Template } from '@muster/model';
import type { HostRecord } from '../records/hosts.ts';
import type { Change } from '../records/tables.ts';

/** What one pod takes, wherever it may go. */
export interface Shape {
  readonly chipCount: number;
  readonly demand: Demand;
  /** In lower case; empty for any. */
  readonly chipModels: readonly string[];
}

export function shapeOf(template: Template): Shape {
  return {
    chipCount: Math.ceil(template.chips),
    demand: demandOf(template),
    chipModels: template.chipModels.map((model) => model.toLowerCase()),
  };
}

export function shapeKey({ chipCount, demand, chipModels }: Shape): string {
  return `${chipCount} ${demand.chipShare} ${demand.milliCpu} ${demand.memoryMiB} ${chipModels.join()}`;
}

/** What a host has when it is empty. */
export interface HostKind {
  readonly key: string;
  /** In lower case. */
  readonly models: readonly string[];
  readonly chips: number;
  readonly milliCpu: number;
  readonly memoryMiB: number;
}

export function kindOf({ chips, facts: { milliCpu, memoryMiB } }: HostRecord): HostKind {
  const models = [...new Set(chips.map(({ model }) => model))].map((model) => model.toLowerCase());
  const key = `${models.join()} ${chips.length} ${milliCpu} ${memoryMiB}`;
  return { key, models, chips: chips.length, milliCpu, memoryMiB };
}

/** What has been asked of the fleet, and what it has. */
export interface Mix {
  readonly pods: readonly (readonly [shape: Shape, amount: number])[];
  readonly chips: readonly (readonly [kind: HostKind, amount: number])[];
}

/** Whatever is worked out from a mix has to be worked out again for the next, so small changes are saved up. */
const DRIFT_ALLOWED = 0.25;

class Tally<T> {
  readonly #rows = new Map<string, { item: T; amount: number; published: number }>();
  #published = 0;
  /** How far the amounts are from those last published. A change that is undone leaves none. */
  #drift = 0;

  get hasDrifted(): boolean {
    return this.#drift > this.#published * DRIFT_ALLOWED;
  }

  add(key: string, item: T, amount: number): void {
    const row = this.#rows.get(key) ?? { item, amount: 0, published: 0 };
    this.#drift += Math.abs(row.amount + amount - row.published) - Math.abs(row.amount - row.published);
    row.amount += amount;
    if (row.amount === 0 && row.published === 0) this.#rows.delete(key);
    else this.#rows.set(key, row);
  }

  amounts(): [T, number][] {
    return [...this.#rows.values()].filter(({ amount }) => amount !== 0).map(({ item, amount }) => [item, amount]);
  }

  publish(): void {
    this.#published = this.#drift = 0;
    for (const [key, row] of this.#rows) {
      this.#published += row.published = row.amount;
      if (row.amount === 0) this.#rows.delete(key);
    }
  }
}

/** An index of the stored jobs, finished ones too, and of the pools. So a restart forgets nothing. */
export class MixIndex {
  readonly #pods = new Tally<Shape>();
  readonly #chips = new Tally<HostKind>();
  #published: Mix = { pods: [], chips: [] };
  /** The amounts as they are, kept from the first read until the next change. */
  #exact: Mix | undefined;

  /** The same object until the fleet has drifted from it. */
  current(): Mix {
    if (!this.#pods.hasDrifted && !this.#chips.hasDrifted) return this.#published;
    return (this.#exact ??= { pods: this.#pods.amounts(), chips: this.#chips.amounts() });
  }

  /** Only a commit moves the mix for good, so writes that are undone leave no trace in it. */
  settle(): void {
    const mix = this.current();
    if (mix === this.#published) return;
    this.#published = mix;
    this.#pods.publish();
    this.#chips.publish();
  }

  follow({ table, before, after }: Change): void {
    if (table === 'hosts' && (before?.chips !== after?.chips || before?.facts !== after?.facts)) {
      this.#countChips(before, -1);
      this.#countChips(after, 1);
    } else if (table === 'jobs' && before?.spec !== after?.spec) {
      if (before) this.#countPods(before.spec.template, -before.spec.replicas - before.spec.spares);
      if (after) this.#countPods(after.spec.template, after.spec.replicas + after.spec.spares);
    } else if (table === 'pools' && before?.spec !== after?.spec) {
      if (before) this.#countPods(before.spec.template, -before.spec.capacity.bufferMax);
      if (after) this.#countPods(after.spec.template, after.spec.capacity.bufferMax);
    }
  }

  #countChips(host: HostRecord | undefined, sign: 1 | -1): void {
    this.#exact = undefined;
    const kind = host && kindOf(host);
    if (kind) this.#chips.add(kind.key, kind, sign * kind.chips);
  }

  #countPods(template: Template, amount: number): void {
    this.#exact = undefined;
    const shape = shapeOf(template);
    this.#pods.add(shapeKey(shape), shape, amount);
  }
}
