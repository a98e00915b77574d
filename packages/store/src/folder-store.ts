import { statSync } from 'node:fs';
import { join } from 'node:path';
import type { Store } from '@muster/engine';
import { messageOf, MusterError } from '@muster/model';
import Sqlite from 'better-sqlite3';
import { requireSound } from './checksums.ts';
import { pendingMigrations } from './migrations.ts';
import { readRevisionFile, REVISION_FILE, RevisionFile } from './revision-file.ts';
import { SqliteStore } from './sqlite-store.ts';

export const DATABASE = 'muster.db';
const LOG = `${DATABASE}-wal`;
export const DATABASE_FILES = [DATABASE, LOG, `${DATABASE}-shm`, REVISION_FILE];

/** The database of a data folder, which is used only while it has all that was committed to it. */
export class FolderStore extends SqliteStore {
  readonly #folder: string;
  readonly #revisionFile: RevisionFile;
  readonly #inodes: Map<string, number | undefined>;
  #sizeBytes = 0;
  #loss: string | undefined;

  /** `wasUsed`: other files show that a coordinator has run in the folder. A refusal leaves the database as it is. */
  constructor(folder: string, { wasUsed }: { wasUsed: boolean }) {
    requireWhole(folder, wasUsed);
    super(join(folder, DATABASE));
    this.#folder = folder;
    this.#revisionFile = new RevisionFile(join(folder, REVISION_FILE));
    this.#inodes = new Map([DATABASE, LOG].map((name) => [name, statOf(folder, name)?.ino]));
  }

  override commit(...args: Parameters<Store['commit']>): void {
    const loss = this.loss();
    if (loss !== undefined) throw new Error(loss);
    super.commit(...args);
    this.#revisionFile.note(args[0]);
  }

  /** Why a restart would not find what is written from now on. SQLite goes on writing to a file that has no name. */
  loss(): string | undefined {
    if (this.#loss !== undefined) return this.#loss;
    for (const [name, inode] of this.#inodes) {
      const { ino, size = 0 } = statOf(this.#folder, name) ?? {};
      // The log is emptied by tools that copy it, but the database never shrinks.
      const isCut = name === DATABASE && size < this.#sizeBytes;
      if (name === DATABASE) this.#sizeBytes = size;
      if (ino === inode && !isCut) continue;
      const what = `${join(this.#folder, name)} was ${ino === inode ? 'cut short' : 'deleted or replaced'}`;
      this.#loss ??= `${what}; before the coordinator stops, run "muster backup FILE", and then restore that`;
    }
    return this.#loss;
  }

  override close(): void {
    super.close();
    this.#revisionFile.close();
  }
}

function requireWhole(folder: string, wasUsed: boolean): void {
  const file = join(folder, DATABASE);
  const restore = (backup: string): string => `"muster restore ${backup} --data-dir ${folder} --force"`;
  const refusal = (why: string, otherwise: string, cause?: unknown): MusterError =>
    new MusterError('conflict', `cannot use ${file}: ${why}. Run ${restore('BACKUP')}, or ${otherwise}`, { cause });
  const startAfresh = 'name an empty folder to start a new fleet';
  const committed = readRevisionFile(join(folder, REVISION_FILE));
  const isNew = !wasUsed && committed === 0;

  // Before SQLite looks, as it deletes the log of an empty database.
  const stat = statOf(folder, DATABASE);
  if (!stat?.size) {
    if (isNew && !statOf(folder, LOG)?.size) return;
    throw refusal(`it is ${stat ? 'empty' : 'missing'}, though a coordinator has run in this folder`, startAfresh);
  }
  let revision: number | undefined;
  try {
    revision = soundRevisionOf(file);
  } catch (cause) {
    // Trouble with the disk or with permissions is no reason to restore, and nor is a newer schema.
    const isDamage = cause instanceof Sqlite.SqliteError ? /CORRUPT|NOTADB|ERROR/.test(cause.code) : true;
    if (isDamage && !(cause instanceof MusterError)) throw refusal(messageOf(cause), startAfresh, cause);
    throw new MusterError('internal', `cannot open ${file}: ${messageOf(cause)}`, { cause });
  }
  if (revision === undefined && !isNew)
    throw refusal('it has no tables, though a coordinator has run in this folder', startAfresh);
  if (revision !== undefined && revision < committed) {
    const why = `it ends at revision ${revision}, but ${committed} was committed, so it or its log is damaged or an older copy`;
    throw refusal(why, `${restore(file)} to go on from what is left`);
  }
}

/** Opened only to read, or closing it would fold the readable part of the log into it and delete the rest. */
function soundRevisionOf(file: string): number | undefined {
  const db = new Sqlite(file, { readonly: true });
  try {
    pendingMigrations(db);
    requireSound(db);
    if (db.pragma('user_version', { simple: true }) === 0) return undefined;
    return db.prepare<[], number>('SELECT number FROM revision').pluck().get();
  } finally {
    db.close();
  }
}

function statOf(folder: string, name: string): { ino: number; size: number } | undefined {
  return statSync(join(folder, name), { throwIfNoEntry: false });
}
