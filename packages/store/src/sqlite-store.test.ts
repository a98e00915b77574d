import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import Sqlite from 'better-sqlite3';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { lockFolder, SqliteStore } from './index.ts';
import { MIGRATIONS, pendingMigrations } from './migrations.ts';

function scratch() {
  const folder = mkdtempSync(join(tmpdir(), 'muster-store-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return { folder, file: join(folder, 'muster.db') };
}

const write = (id, fields) => ({ table: 'jobs', id, after: { id, ...fields } });

describe('the SQLite store', () => {
  it('gives back what was committed, in the order created', () => {
    const { file } = scratch();
    const store = new SqliteStore(file);
    store.commit(1, [write('z'), write('gone'), write("a'); --")]);
    store.commit(2, [write('z', { reason: 'é\n' }), { table: 'jobs', id: 'gone' }]);
    store.close();
    expect(new SqliteStore(file).load()).toMatchObject({
      revision: 2,
      jobs: [{ id: 'z', reason: 'é\n' }, { id: "a'); --" }],
      pods: [],
    });
  });

  it('keeps nothing of a commit that fails part way', () => {
    const store = new SqliteStore(scratch().file);
    expect(() => store.commit(1, [write('first'), write('second', { unstorable: 1n })])).toThrow('BigInt');
    expect(store.load()).toMatchObject({ revision: 0, jobs: [] });
  });

  it('syncs every commit of its write-ahead log, on a reopened file too', () => {
    const { file } = scratch();
    new SqliteStore(file).close();
    const prepare = vi.spyOn(Sqlite.prototype, 'prepare');
    onTestFinished(() => prepare.mockRestore());
    new SqliteStore(file).load();
    const [db] = prepare.mock.contexts;
    expect([...db.pragma('journal_mode'), ...db.pragma('synchronous')]).toEqual([
      { journal_mode: 'wal' },
      { synchronous: 2 },
    ]);
  });

  it('refuses a database from a newer release, untouched', () => {
    const { file } = scratch();
    new Sqlite(file).exec('PRAGMA user_version = 99').close();
    const before = readFileSync(file);
    expect(() => new SqliteStore(file)).toThrow('schema version 99, from a newer Muster');
    expect(readFileSync(file)).toEqual(before);
  });

  it('names a file that is no database, and a record that is unreadable', () => {
    const { folder, file } = scratch();
    writeFileSync(join(folder, 'notes.txt'), 'not a database, but long enough to have a header');
    expect(() => new SqliteStore(join(folder, 'notes.txt'))).toThrow('notes.txt: file is not a database');
    new SqliteStore(file).close();
    new Sqlite(file).exec("INSERT INTO pods (id, record) VALUES ('p1', '{')").close();
    expect(() => new SqliteStore(file).load()).toThrow('record p1 in table pods');
  });

  it('sets aside a claim that is cut short or lacks a list, and loads the others', () => {
    const { file } = scratch();
    const claim = (id, allocated) => ({
      table: 'claims',
      id,
      after: { id, allocated, released: [], spec: { release: [] } },
    });
    const store = new SqliteStore(file);
    store.commit(1, [claim('good', ['p1']), claim('listless', null)]);
    new Sqlite(file).exec("INSERT INTO claims (id, record) VALUES ('short', '{')").close();
    expect(store.load()).toMatchObject({ claims: [{ id: 'good' }], unreadableClaimIds: ['listless', 'short'] });
  });
});

describe('migrations', () => {
  it('keep the chips of a database that has them inside its hosts', () => {
    const { file } = scratch();
    const host = { id: 'a', createdAt: 1798277514037.6255, chips: [{ id: 0, reason: 'é "x"', latch: null }] };
    const db = new Sqlite(file);
    pendingMigrations(db, MIGRATIONS.slice(0, 1))();
    db.prepare('INSERT INTO hosts VALUES (?, ?)').run(host.id, JSON.stringify(host));
    db.close();
    expect(new SqliteStore(file).load().hosts).toEqual([host]);
  });

  it('give the jobs and instance sets of schema 2 the settings that they lack, and change nothing else', () => {
    const { file } = scratch();
    const job = { id: 'j', createdAt: 1798277514037.6255, spec: { replicas: 2, recovery: { retries: 5 } } };
    const foreign = { ...job, id: 'f', foreign: { seen: true } };
    const db = new Sqlite(file);
    pendingMigrations(db, MIGRATIONS.slice(0, 2))();
    for (const row of [job, foreign]) db.prepare('INSERT INTO jobs VALUES (?, ?)').run(row.id, JSON.stringify(row));
    db.prepare('INSERT INTO instanceSets VALUES (?, ?)').run(job.id, JSON.stringify(job));
    db.close();
    const migrated = (row, resetAfterSeconds) => ({
      ...row,
      spec: {
        replicas: 2,
        completion: 'all',
        recovery: { retries: 5, signal: 'SIGTERM', failOn: [], resetAfterSeconds },
      },
    });
    const { jobs, instanceSets } = new SqliteStore(file).load();
    const roles = [{ name: 'main', size: 2 }];
    expect(jobs).toEqual([migrated({ ...job, roles }, 1800), migrated({ ...foreign, roles }, 0)]);
    expect(instanceSets).toEqual([migrated(job, 1800)]);
  });

  it.each([
    ['was not edited', { retries: 3, retriesLeft: 1, incidentCount: 5 }, 1],
    ['awaits a verdict', { retries: 0, retriesLeft: -1, incidentCount: 1 }, -1],
    ['was raised', { retries: 20, retriesLeft: 2, incidentCount: 1 }, 19],
    ['was lowered', { retries: 1, retriesLeft: 3, incidentCount: 0 }, 1],
  ])('square what is left with a `retries` of schema 2 that %s', (_, { retries, ...counts }, retriesLeft) => {
    const { file } = scratch();
    const db = new Sqlite(file);
    pendingMigrations(db, MIGRATIONS.slice(0, 2))();
    const job = { id: 'j', phase: 'Running', spec: { recovery: { retries } }, ...counts };
    db.prepare('INSERT INTO jobs VALUES (?, ?)').run(job.id, JSON.stringify(job));
    db.close();
    expect(new SqliteStore(file).load().jobs).toMatchObject([{ retriesLeft }]);
  });

  it('run in order from where the database is, all or none', () => {
    const db = new Sqlite(':memory:');
    const steps = ['CREATE TABLE t (n)', 'INSERT INTO t VALUES (1)'];
    pendingMigrations(db, steps.slice(0, 1))();
    expect(pendingMigrations(db, [...steps, 'nonsense'])).toThrow('syntax error');
    pendingMigrations(db, steps)();
    pendingMigrations(db, steps)();
    expect([db.prepare('SELECT n FROM t').all(), db.pragma('user_version')]).toEqual([
      [{ n: 1 }],
      [{ user_version: 2 }],
    ]);
  });
});

describe('the folder lock', () => {
  it('admits one holder at a time', () => {
    const { folder } = scratch();
    const unlock = lockFolder(folder);
    expect(() => lockFolder(folder)).toThrow(`another coordinator is already using ${folder}`);
    unlock();
    lockFolder(folder)();
  });
});
