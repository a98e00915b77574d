import type { Change, ChipRecord, HostRecord } from '@muster/fleet';
import { MusterError, parseJson } from '@muster/model';
import type { Database, Statement } from 'better-sqlite3';
import { withChecksum } from './checksums.ts';

/** Chips are most of a host's record and seldom change. Kept apart, they are not rewritten each time it connects. */
export class ChipTable {
  readonly #file: string;
  readonly #get: Statement<[string], string>;
  readonly #put: Statement<[string, string, number]>;
  readonly #remove: Statement<[string]>;

  constructor(db: Database) {
    this.#file = db.name;
    this.#get = db.prepare<[string], string>('SELECT list FROM chips WHERE host = ?').pluck();
    this.#put = db.prepare(
      'INSERT INTO chips VALUES (?, ?, ?) ON CONFLICT (host) DO UPDATE SET list = excluded.list, checksum = excluded.checksum',
    );
    this.#remove = db.prepare('DELETE FROM chips WHERE host = ?');
  }

  /** Stores the host's chips, and returns the rest of it. */
  takeOut({ id, before, after }: Extract<Change, { table: 'hosts' }>): HostRecord | undefined {
    if (!after) this.#remove.run(id);
    else if (after.chips !== before?.chips) this.#put.run(id, ...withChecksum(after.chips));
    return after && { ...after, chips: [] };
  }

  putBack(host: HostRecord): HostRecord {
    const chips = parseJson(this.#get.get(host.id) ?? '');
    if (Array.isArray(chips)) return { ...host, chips: chips as ChipRecord[] };
    throw new MusterError('internal', `record ${host.id} in table chips of ${this.#file} is unreadable`);
  }
}
