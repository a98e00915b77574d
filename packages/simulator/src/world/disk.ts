import type { Store } from '@muster/engine';
import type { Change } from '@muster/fleet';
import { SqliteStore } from '@muster/store';
import type { MemoryStore } from '../memory-store.ts';

/** A change that throws once SQLite has taken those before it, so that a real transaction must be rolled back. */
const UNWRITABLE = {
  get table(): never {
    throw new Error('the simulated disk is full');
  },
} as unknown as Change;

/** The real SQLite store, in memory. A restart reads only SQLite; the checkers read the copy and compare. */
export function openDisk(copy: MemoryStore): Store & { close(): void } {
  const sqlite = new SqliteStore(':memory:');
  return {
    load: () => sqlite.load(),
    close: () => sqlite.close(),
    commit(revision, changes, events, at) {
      try {
        sqlite.commit(revision, copy.failing ? [...changes, UNWRITABLE] : changes, events, at);
      } catch (error) {
        // A failing copy refuses it too, and counts that.
        if (!copy.failing) throw error;
      }
      copy.commit(revision, changes, events, at);
    },
  };
}
