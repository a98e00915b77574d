import type { Store } from '@muster/engine';
import type { Change, EventRecord, Snapshot } from '@muster/fleet';
import { SqliteStore } from '@muster/store';
import type { MemoryStore } from '../memory-store.ts';

/** A change that throws once SQLite has taken those before it, so that a real transaction must be rolled back. */
const UNWRITABLE = {
  get table(): never {
    throw new Error('the simulated disk is full');
  },
} as unknown as Change;

/** The real SQLite store, in memory. A restart reads only SQLite; the checkers read the copy and compare. */
export class Disk implements Store {
  readonly #sqlite = new SqliteStore(':memory:');
  readonly #copy: MemoryStore;

  constructor(copy: MemoryStore) {
    this.#copy = copy;
  }

  load(): Snapshot {
    return this.#sqlite.load();
  }

  commit(revision: number, changes: readonly Change[], events: readonly EventRecord[]): void {
    if (!this.#copy.failing) this.#sqlite.commit(revision, changes, events);
    else {
      try {
        this.#sqlite.commit(revision, [...changes, UNWRITABLE], events);
      } catch {
        // The copy refuses it too, and counts that.
      }
    }
    this.#copy.commit(revision, changes);
  }

  close(): void {
    this.#sqlite.close();
  }
}
