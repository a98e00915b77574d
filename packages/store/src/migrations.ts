import { MusterError } from '@muster/model';
import type { Database } from 'better-sqlite3';
import { renewChecksums } from './checksums.ts';
import { SCHEMA_4 } from './schema-4.ts';

/**
 * A database at version N has had the first N of these. Never edit one that has been released; add another.
 * Each record is one JSON document, because all reading is done from memory.
 */
export const MIGRATIONS: readonly string[] = [
  `CREATE TABLE revision (number INTEGER NOT NULL) STRICT;
   INSERT INTO revision VALUES (0);
   CREATE TABLE hosts (id TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT;
   CREATE TABLE jobs (id TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT;
   CREATE TABLE pods (id TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT;
   CREATE TABLE incidents (id TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT;
   CREATE TABLE pools (id TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT;
   CREATE TABLE claims (id TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT;
   CREATE TABLE quotas (id TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT;
   CREATE TABLE scaleGroups (id TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT;
   CREATE TABLE slices (id TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT;
   CREATE TABLE instanceSets (id TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT;
   CREATE TABLE loans (id TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT;
   CREATE TABLE tokens (id TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT;
   CREATE TABLE secrets (id TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT;
   CREATE TABLE policies (id TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT;
   CREATE TABLE pauses (id TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT;
   CREATE TABLE restoreHolds (id TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT;
   CREATE TABLE events (
     number INTEGER PRIMARY KEY, at INTEGER NOT NULL, kind TEXT NOT NULL, namespace TEXT, name TEXT NOT NULL,
     type TEXT NOT NULL, warning INTEGER NOT NULL, message TEXT NOT NULL, actor TEXT, detail TEXT
   ) STRICT;
   CREATE INDEX events_with_detail ON events (type) WHERE detail IS NOT NULL;
   CREATE TABLE readers (name TEXT PRIMARY KEY, number INTEGER NOT NULL) STRICT;
   CREATE TABLE usage (
     hour INTEGER, namespace TEXT, use TEXT, cause TEXT, chipMs REAL NOT NULL, PRIMARY KEY (hour, namespace, use, cause)
   ) STRICT, WITHOUT ROWID;
   CREATE INDEX events_by_age ON events (actor IS NOT NULL, at);
   CREATE INDEX events_by_name ON events (name);`,
  `CREATE TABLE chips (host TEXT PRIMARY KEY, list TEXT NOT NULL) STRICT;
   INSERT INTO chips SELECT id, record -> 'chips' FROM hosts;
   UPDATE hosts SET record = json_set(record, '$.chips', json_array());`,
  ['jobs', 'instanceSets']
    .map(
      (table) => `UPDATE ${table} SET record = json_insert(
        record, '$.spec.completion', 'all', '$.spec.recovery.signal', 'SIGTERM', '$.spec.recovery.failOn', json_array(),
        '$.spec.recovery.resetAfterSeconds', iif(record -> 'foreign' IS NULL, 1800, 0));`,
    )
    // Schema 2 left the budget as it was when `retries` was edited. An incident costs one retry at most.
    .concat(
      `UPDATE jobs SET record = json_replace(record, '$.retriesLeft', min(record ->> '$.spec.recovery.retries',
         max(record ->> 'retriesLeft', (record ->> '$.spec.recovery.retries') - (record ->> 'incidentCount'))))
       WHERE record -> 'foreign' IS NULL AND record ->> 'phase' NOT IN ('Succeeded', 'Failed');`,
    )
    .join('\n'),
  SCHEMA_4,
  `CREATE TABLE lineages (id TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT;
   CREATE TABLE calendars (id TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT;` +
    `revision chips hosts jobs pods incidents pools claims quotas scaleGroups slices instanceSets loans tokens secrets
     policies pauses restoreHolds lineages calendars`
      .split(/\s+/)
      .map((table) => `ALTER TABLE ${table} ADD COLUMN checksum INTEGER;`)
      .join(''),
];

/** Throws before anything is written if the database comes from a newer release. */
export function pendingMigrations(db: Database, migrations = MIGRATIONS): () => void {
  const version = Number(db.pragma('user_version', { simple: true }));
  if (version > migrations.length) {
    throw new MusterError(
      'conflict',
      `it has schema version ${version}, from a newer Muster; this one knows up to ${migrations.length}`,
    );
  }
  return db.transaction(() => {
    for (const [index, sql] of migrations.entries()) {
      if (index < version) continue;
      db.exec(sql);
      db.pragma(`user_version = ${index + 1}`);
    }
    if (version < migrations.length) renewChecksums(db);
  });
}
