import { type EventRecord, timeOf } from '@muster/fleet';
import type { EventQuery, FleetEvent } from '@muster/model';
import type { Database, Statement } from 'better-sqlite3';

type Row = Omit<FleetEvent, 'at' | 'namespace' | 'warning' | 'actor' | 'detail'> & {
  detail: string | null;
  actor: string | null;
  at: number;
  namespace: string | null;
  warning: number;
};

export interface EventFilter extends EventQuery {
  /** The audit log instead of the other events. */
  audit?: boolean;
  actor?: string | undefined;
  /** Only these namespaces, and what is in none. Empty for no limit. */
  within?: readonly string[];
  /** With `within`: the only slices. */
  slices?: readonly string[];
}

const CONDITIONS = {
  kind: 'kind = @kind',
  namespace: 'namespace = @namespace',
  name: 'name = @name',
  type: "instr(',' || @type || ',', ',' || type || ',')",
  warnings: 'warning',
  before: 'number < @before',
  actor: 'actor = @actor',
  // Those two types name work of any namespace, also when they are only withheld.
  within: `(namespace IN (SELECT value FROM json_each(@within))
    OR namespace IS NULL AND type NOT IN ('Preempting', 'SliceRequested') AND (kind, type) <> ('Fleet', 'Withheld')
      AND (kind <> 'Slice' OR name IN (SELECT value FROM json_each(@slices))))`,
} satisfies Record<Exclude<keyof EventFilter, 'limit' | 'audit' | 'details' | 'slices'>, string>;

/** An event for a reader, which is offered again, also after a restart, until it is `done`. */
export interface Delivery {
  number: number;
  at: number;
  message: string;
  detail: string;
  done(): void;
}

/** History, which unlike the fleet is read from the database when it is asked for. */
export class EventTable {
  readonly #db: Database;
  readonly #insert: Statement;

  constructor(db: Database) {
    this.#db = db;
    this.#insert = db.prepare(
      'INSERT INTO events (at, kind, namespace, name, type, warning, message, actor, detail) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)',
    );
  }

  append({ at, kind, namespace, name, type, warning, message, actor, detail }: EventRecord): void {
    this.#insert.run(Math.round(at), kind, namespace, name, type, Number(warning), message, actor, detail);
  }

  /**
   * Returns how to get the reader's next event of a type that has a detail, or the next with a number above `after`.
   * A new reader starts from now.
   */
  follow(reader: string, type: string): (after?: number) => Delivery | undefined {
    const db = this.#db;
    if (!db.prepare('SELECT 1 FROM readers WHERE name = ?').get(reader)) {
      db.prepare('INSERT INTO readers SELECT ?, coalesce(max(number), 0) FROM events').run(reader);
    }
    const next = db.prepare<[string, number, string], Omit<Delivery, 'done'>>(
      `SELECT number, at, message, detail FROM events
       WHERE detail IS NOT NULL AND type = ? AND number > max(?, (SELECT number FROM readers WHERE name = ?))
       ORDER BY number LIMIT 1`,
    );
    const advance = db.prepare('UPDATE readers SET number = ? WHERE name = ?');
    return (after = 0) => {
      const event = next.get(type, after, reader);
      return event && { ...event, done: () => void advance.run(event.number, reader) };
    };
  }

  /** Deletes up to `limit` from before a time, and returns how many. The newest stays, so no number is used twice. */
  trim({ audit, before, limit }: { audit: boolean; before: number; limit: number }): number {
    return this.#db
      .prepare(
        `DELETE FROM events WHERE number IN (
           SELECT number FROM events WHERE (actor IS NOT NULL) = ? AND at < ? LIMIT ?
         ) AND number < (SELECT max(number) FROM events)`,
      )
      .run(Number(audit), before, limit).changes;
  }

  /** Newest first. */
  read({ audit = false, details = false, within = [], slices = [], ...rest }: EventFilter): FleetEvent[] {
    const query = {
      ...rest,
      slices: JSON.stringify(slices),
      within: within.length > 0 ? JSON.stringify(within) : undefined,
    };
    const where = Object.entries(CONDITIONS)
      .filter(([field]) => (query[field as keyof typeof query] ?? false) !== false)
      .map(([, condition]) => condition);
    return this.#db
      .prepare<typeof query, Row>(
        `SELECT number, at, kind, namespace, name, type, warning, message, actor, detail FROM events WHERE ${[audit ? 'actor IS NOT NULL' : 'actor IS NULL', ...where].join(' AND ')} ORDER BY number DESC LIMIT @limit`,
      )
      .all(query)
      .map((row) => ({
        ...row,
        at: timeOf(row.at),
        namespace: row.namespace ?? undefined,
        actor: row.actor ?? undefined,
        detail: (details ? row.detail : null) ?? undefined,
        warning: row.warning === 1,
      }));
  }
}
