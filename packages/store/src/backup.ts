// A backup is an SQLite database with two more tables, which hold the data folder's other files and its archives.
import { appendFileSync, createReadStream } from 'node:fs';
import { basename, join } from 'node:path';
import { messageOf, MIB, MusterError } from '@muster/model';
import Sqlite, { type Database } from 'better-sqlite3';
import { requireSound } from './checksums.ts';
import { pendingMigrations } from './migrations.ts';

/** Contents by path within the data folder. */
export type BackedUpFiles = Map<string, Buffer>;

/** Copies a few pages at a time, so that commits go on. The copy is of the moment when it ends. */
export async function writeBackup(db: Database, file: string, files: BackedUpFiles): Promise<void> {
  await db.backup(file);
  using(new Sqlite(file), (copy) => {
    copy.exec('PRAGMA journal_mode = DELETE; CREATE TABLE backup_files (path TEXT PRIMARY KEY, content BLOB) STRICT');
    const insert = copy.prepare('INSERT INTO backup_files VALUES (?, ?)');
    copy.transaction(() => files.forEach((content, path) => insert.run(path, content)))();
  });
}

/** In parts, since an archive may be larger than memory or a row should hold. */
export async function addArchives(backup: string, files: string[]): Promise<void> {
  const copy = new Sqlite(backup);
  try {
    copy.exec('PRAGMA synchronous = OFF; CREATE TABLE backup_archives (name TEXT, part BLOB) STRICT');
    const insert = copy.prepare('INSERT INTO backup_archives VALUES (?, ?)');
    for (const file of files) {
      for await (const part of createReadStream(file, { highWaterMark: MIB })) insert.run(basename(file), part);
    }
  } finally {
    copy.close();
  }
}

/** Writes a backup's archives into a folder that has none of them, and returns their names. */
export function extractArchives(backup: string, folder: string): string[] {
  return using(new Sqlite(backup, { readonly: true }), (db) => {
    if (!db.prepare("SELECT 1 FROM sqlite_schema WHERE name = 'backup_archives'").get()) return [];
    const names = new Set<string>();
    const parts = db.prepare<[], [string, Buffer]>('SELECT name, part FROM backup_archives ORDER BY rowid').raw();
    for (const [name, part] of parts.iterate()) {
      if (!/^[-\w.]+\.tar\.gz$/.test(name)) continue;
      names.add(name);
      appendFileSync(join(folder, name), part, { mode: 0o600, flush: true });
    }
    return [...names];
  });
}

/** Checks a backup, or a plain copy of the database, and gives the files in it. It is only read. */
export function readBackup(file: string): BackedUpFiles {
  try {
    return using(new Sqlite(file, { readonly: true }), (db) => {
      const has = (table: string): boolean => !!db.prepare('SELECT 1 FROM sqlite_schema WHERE name = ?').get(table);
      pendingMigrations(db);
      if (!has('revision')) throw new Error("it is not a backup of Muster's");
      requireSound(db, { withHistory: true });
      if (!has('backup_files')) return new Map<string, Buffer>();
      return new Map(db.prepare<[], [string, Buffer]>('SELECT path, content FROM backup_files').raw().all());
    });
  } catch (cause) {
    throw new MusterError('invalid', `cannot restore ${file}: ${messageOf(cause)}`, { cause });
  }
}

/** Writes the database of a backup to a new file, without the secrets that came with it. */
export async function extractDatabase(backup: string, file: string): Promise<void> {
  const source = new Sqlite(backup, { readonly: true });
  await source.backup(file).finally(() => source.close());
  using(new Sqlite(file), (db) =>
    db.exec(
      `DROP TABLE IF EXISTS backup_archives; PRAGMA secure_delete = ON; DROP TABLE IF EXISTS backup_files; VACUUM`,
    ),
  );
}

function using<T>(db: Database, use: (db: Database) => T): T {
  try {
    return use(db);
  } finally {
    db.close();
  }
}
