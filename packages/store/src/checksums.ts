// SQLite checks the shape of its pages and not what is in them, so each record is stored with a checksum.
import { crc32 } from 'node:zlib';
import { TABLE_NAMES } from '@muster/fleet';
import type { Database } from 'better-sqlite3';

/** By table, what its checksum is of. */
const CONTENTS = new Map<string, string>([
  ...TABLE_NAMES.map((table) => [table, 'record'] as const),
  ['chips', 'list'],
  ['revision', "number || ' ' || CAST(committedAt AS INTEGER)"],
]);

export function withChecksum(record: object): [json: string, checksum: number] {
  const json = JSON.stringify(record);
  return [json, crc32(json)];
}

/** Lets statements call `crc32`. */
function addCrc32(db: Database): void {
  db.function('crc32', { deterministic: true }, (text: string) => crc32(text));
}

/** For after a migration, which may have rewritten any record. */
export function renewChecksums(db: Database): void {
  addCrc32(db);
  for (const [table, content] of checksummed(db)) db.exec(`UPDATE ${table} SET checksum = crc32(${content})`);
}

/** Throws at the first damage that it finds. It only reads. */
export function requireSound(db: Database, { withHistory = false } = {}): void {
  addCrc32(db);
  const tables = checksummed(db);
  // History may be far larger than the rest, so a start does not compare its indexes with it.
  const checks = withHistory
    ? ['integrity_check(1)']
    : ['quick_check(1)', ...tables.map(([table]) => `integrity_check(${table})`)];
  for (const check of checks) {
    const verdict = String(db.pragma(check, { simple: true }));
    if (verdict !== 'ok') throw new Error(`it is damaged: ${verdict.replaceAll('\n', ' ')}`);
  }
  for (const [table, content] of tables) {
    if (db.prepare(`SELECT 1 FROM ${table} WHERE checksum != crc32(${content})`).get())
      throw new Error(`it is damaged: a record in table ${table} does not match its checksum`);
  }
}

/** An older schema has none. */
function checksummed(db: Database): [table: string, content: string][] {
  const hasChecksum = db.prepare("SELECT 1 FROM pragma_table_info(?) WHERE name = 'checksum'");
  return [...CONTENTS].filter(([table]) => hasChecksum.get(table));
}
