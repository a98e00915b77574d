import type { Account } from '@muster/engine';
import { HOUR_MS } from '@muster/model';
import type { Database } from 'better-sqlite3';

type Amount = Account & { chipMs: number };

/** Chip time by the hour. */
export class UsageTable {
  readonly #db: Database;

  constructor(db: Database) {
    this.#db = db;
  }

  add(at: number, amounts: readonly Amount[]): void {
    const upsert = this.#db.prepare(
      `INSERT INTO usage VALUES (@hour, @namespace, @use, @cause, @chipMs)
       ON CONFLICT DO UPDATE SET chipMs = chipMs + excluded.chipMs`,
    );
    const hour = Math.floor(at / HOUR_MS);
    if (amounts.length > 0) this.#db.transaction(() => amounts.forEach((amount) => upsert.run({ ...amount, hour })))();
  }

  /** From the start of the hour in which `since` falls. */
  sum(since: number): Amount[] {
    return this.#db
      .prepare<[number], Amount>(
        'SELECT namespace, use, cause, sum(chipMs) AS chipMs FROM usage WHERE hour >= ? GROUP BY 1, 2, 3 ORDER BY 1, 2, 3',
      )
      .all(Math.floor(since / HOUR_MS));
  }

  trim(before: number): void {
    this.#db.prepare('DELETE FROM usage WHERE hour < ?').run(Math.floor(before / HOUR_MS));
  }
}
