import { crc32 } from 'node:zlib';
import type { Store } from '@muster/engine';
import { type Change, type EventRecord, type Records, type Snapshot, TABLE_NAMES, type TableName } from '@muster/fleet';
import { messageOf, MusterError, quietly } from '@muster/model';
import Sqlite, { type Database } from 'better-sqlite3';
import { type BackedUpFiles, writeBackup } from './backup.ts';
import { withChecksum } from './checksums.ts';
import { ChipTable } from './chip-table.ts';
import { EventTable } from './event-table.ts';
import { pendingMigrations } from './migrations.ts';
import { UsageTable } from './usage-table.ts';

export class SqliteStore implements Store {
  readonly #db: Database;
  readonly #chips: ChipTable;
  readonly events: EventTable;
  readonly usage: UsageTable;
  readonly #commit: Store['commit'];

  constructor(file: string) {
    const db = (this.#db = open(file));
    this.#chips = new ChipTable(db);
    this.events = new EventTable(db);
    this.usage = new UsageTable(db);
    const setRevision = db.prepare('UPDATE revision SET number = ?, committedAt = ?, checksum = ?');
    const statements = new Map(
      TABLE_NAMES.map((table) => [
        table,
        {
          put: db.prepare(`INSERT INTO ${table} (id, record, checksum) VALUES (?, ?, ?)
             ON CONFLICT (id) DO UPDATE SET record = excluded.record, checksum = excluded.checksum`),
          remove: db.prepare(`DELETE FROM ${table} WHERE id = ?`),
        },
      ]),
    );
    this.#commit = db.transaction(
      (revision: number, changes: readonly Change[], events: readonly EventRecord[] = [], at: number = 0) => {
        setRevision.run(revision, at, crc32(`${revision} ${Math.trunc(at)}`));
        for (const event of events) this.events.append(event);
        for (const change of changes) {
          const { table, id } = change;
          const after = change.table === 'hosts' ? this.#chips.takeOut(change) : change.after;
          if (after) statements.get(table)?.put.run(id, ...withChecksum(after));
          else statements.get(table)?.remove.run(id);
        }
      },
    );
  }

  commit(...args: Parameters<Store['commit']>): void {
    this.#commit(...args);
  }

  load(): Snapshot {
    const latest = this.#db.prepare<[], object>('SELECT number AS revision, committedAt FROM revision').get();
    const unreadableClaimIds: string[] = [];
    const tables = TABLE_NAMES.map((table) => [
      table,
      // In the order created, which breaks ties in the queue.
      this.#db
        .prepare<[], [id: string, record: string]>(`SELECT id, record FROM ${table} ORDER BY rowid`)
        .raw()
        .all()
        .flatMap(([id, record]) => {
          const row = readRecord(table, id, record);
          if (row) return [row];
          // A damaged claim costs only its own pool, which the engine freezes.
          if (table !== 'claims')
            throw new MusterError('internal', `record ${id} in table ${table} of ${this.#db.name} is unreadable`);
          unreadableClaimIds.push(id);
          return [];
        }),
    ]);
    const snapshot = { ...latest, unreadableClaimIds, ...Object.fromEntries(tables) } as Snapshot;
    return { ...snapshot, hosts: snapshot.hosts.map((host) => this.#chips.putBack(host)) };
  }

  backUp(file: string, files: BackedUpFiles): Promise<void> {
    return writeBackup(this.#db, file, files);
  }

  close(): void {
    this.#db.close();
  }
}

function readRecord(table: TableName, id: string, json: string): Records[TableName] | undefined {
  return quietly(() => {
    const record = JSON.parse(json) as Records[TableName];
    return record.id === id && (table !== 'claims' || hasItsLists(record as Records['claims'])) ? record : undefined;
  });
}

function hasItsLists({ allocated, released, spec }: Records['claims']): boolean {
  return [allocated, released, spec.release].every((list) => Array.isArray(list));
}

function open(file: string): Database {
  let db: Database | undefined;
  try {
    // Commits block the coordinator, so waiting out someone else's lock would stall every heartbeat.
    db = new Sqlite(file, { timeout: 100 });
    const migrate = pendingMigrations(db);
    db.pragma('journal_mode = WAL');
    // Not remembered by the file: a reopened WAL database falls back to NORMAL, which a power cut can undo.
    db.pragma('synchronous = FULL');
    migrate();
    return db;
  } catch (cause) {
    db?.close();
    throw new MusterError('internal', `cannot open ${file}: ${messageOf(cause)}`, { cause });
  }
}
