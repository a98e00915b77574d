import type { Store } from '@muster/engine';
import { type Change, Fleet, put, remove, type Snapshot, TABLE_NAMES } from '@muster/fleet';

/** A store that outlives any engine. Rows pass through JSON both ways, as they do with a database. */
export class MemoryStore implements Store {
  /** While set, every commit throws and changes nothing. */
  failing = false;
  refusals = 0;
  revision = 0;
  /** By each stored row, the object that it was copied from. */
  readonly sources = new WeakMap<object, object>();
  /** What is durable. It shares no object with an engine. */
  readonly fleet = new Fleet();
  onCommit: ((changes: Change[]) => void) | undefined;
  #committedAt = 0;

  load(): Snapshot {
    const tables = TABLE_NAMES.map((table) => [table, [...this.fleet[table].values()]]);
    const stamp = { revision: this.revision, committedAt: this.#committedAt };
    return throughJson({ ...stamp, ...Object.fromEntries(tables) } as Snapshot);
  }

  commit(revision: number, changes: readonly Change[], _events: unknown, at: number): void {
    if (this.failing) {
      this.refusals++;
      throw new Error('the simulated disk is full');
    }
    const stored = changes.map(({ table, id, after }) => {
      if (!after) return this.fleet.apply(remove(table, id));
      const row = throughJson(after);
      this.sources.set(row, after);
      return this.fleet.apply(put(table, row));
    });
    this.fleet.settle();
    this.revision = revision;
    this.#committedAt = at;
    this.onCommit?.(stored);
  }
}

function throughJson<T>(value: T): T {
  return JSON.parse(JSON.stringify(value)) as T;
}
