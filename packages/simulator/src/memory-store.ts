import type { Store } from '@muster/engine';
import { type Change, Fleet, type FleetView, put, remove, type Snapshot, TABLE_NAMES } from '@muster/fleet';

/** A store that outlives any engine. Rows pass through JSON both ways, as they do with a database. */
export class MemoryStore implements Store {
  /** While set, every commit throws and changes nothing. */
  failing = false;
  refusals = 0;
  readonly #sources = new WeakMap<object, object>();
  readonly #fleet = new Fleet();
  readonly #onCommit: ((changes: Change[]) => void) | undefined;
  #revision = 0;

  constructor(onCommit?: (changes: Change[]) => void) {
    this.#onCommit = onCommit;
  }

  /** What is durable. It shares no object with an engine. */
  get fleet(): FleetView {
    return this.#fleet;
  }

  get revision(): number {
    return this.#revision;
  }

  /** The object that a stored row was copied from. */
  sourceOf(row: object): object | undefined {
    return this.#sources.get(row);
  }

  load(): Snapshot {
    const tables = TABLE_NAMES.map((table) => [table, [...this.#fleet[table].values()]]);
    return throughJson({ revision: this.#revision, ...Object.fromEntries(tables) } as Snapshot);
  }

  commit(revision: number, changes: readonly Change[]): void {
    if (this.failing) {
      this.refusals++;
      throw new Error('the simulated disk is full');
    }
    const stored = changes.map(({ table, id, after }) => {
      if (!after) return this.#fleet.apply(remove(table, id));
      const row = throughJson(after);
      this.#sources.set(row, after);
      return this.#fleet.apply(put(table, row));
    });
    this.#fleet.settle();
    this.#revision = revision;
    this.#onCommit?.(stored);
  }
}

function throughJson<T>(value: T): T {
  return JSON.parse(JSON.stringify(value)) as T;
}
