import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import Sqlite from 'better-sqlite3';
import { expect, it, onTestFinished } from 'vitest';
import { MIGRATIONS, pendingMigrations } from './migrations.ts';
import { SqliteStore } from './sqlite-store.ts';

function migrated(tables) {
  const folder = mkdtempSync(join(tmpdir(), 'muster-schema-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const db = new Sqlite(join(folder, 'muster.db'));
  pendingMigrations(db, MIGRATIONS.slice(0, 2))();
  for (const [table, rows] of Object.entries(tables))
    for (const row of rows) db.prepare(`INSERT INTO ${table} VALUES (?, ?)`).run(row.id, JSON.stringify(row));
  db.exec("INSERT INTO chips SELECT id, '[]' FROM hosts");
  db.close();
  const store = new SqliteStore(join(folder, 'muster.db'));
  onTestFinished(() => store.close());
  return store.load();
}

const AT = 1798277514037.6255;
const COMMON = { id: 'p', host: 'plain', createdAt: AT, stop: null };
const UNUSED = {
  doomed: null,
  writtenOff: false,
  stray: false,
  warmAt: null,
  stalledSince: null,
  deferred: false,
  revision: '',
  holder: null,
  evicted: null,
  restartBy: null,
  succeeds: null,
};
const HOSTS = [
  { id: 'plain', facts: {} },
  { id: 'node', facts: { kubernetesNode: 'node' }, nodeWord: { name: 'node' } },
];
const FOREIGN = {
  node: 'n',
  rankIndex: '0',
  master: true,
  listed: true,
  left: false,
  removal: null,
  crashCode: null,
  marked: 'Separate',
  hasStandIn: false,
};
const GRANT = { claimId: 'c', since: AT, orphaned: false };
const SUCCEEDS = { podId: 'q', chips: [0] };
const RANK = { kind: 'rank', role: 'main', deferred: false };

it.each([
  [
    'a rank',
    'Job',
    { warmAt: AT, stalledSince: AT, doomed: 'it was deleted' },
    { ...RANK, stalledSince: AT, mustReplace: 'it was deleted' },
  ],
  ['a rank that is yet to reach its node', 'Job', { host: 'node' }, { ...RANK, host: 'node', runtime: 'kubernetes' }],
  ['a rank of a removed host', 'Job', { writtenOff: true, writtenOffAt: AT }, { ...RANK, hostRemovedAt: AT }],
  [
    'a foreign pod',
    'Job',
    { foreign: FOREIGN, kubernetes: {} },
    { kind: 'foreign', role: 'main', runtime: 'kubernetes', kubernetes: {}, ...FOREIGN },
  ],
  ['a spare', 'Spares', { deferred: true, warmAt: AT, revision: 'r' }, { kind: 'spare', warmAt: AT }],
  ['a successor', 'Spares', { deferred: true, succeeds: SUCCEEDS }, { kind: 'successor', succeeds: SUCCEEDS }],
  [
    'a claimed pod',
    'Pool',
    { holder: GRANT, revision: 'r', evicted: 'why' },
    { kind: 'pool', grant: GRANT, revision: 'r', evicted: 'why', deferred: false, restartBy: null },
  ],
  ['an idle pod', 'Pool', {}, { kind: 'pool', grant: null, revision: '', deferred: false, restartBy: null }],
  ['a repair on a node', 'Host', { host: 'node' }, { kind: 'task', host: 'node' }],
  ['an unknown pod', 'Job', { stray: true }, { kind: 'unknown' }],
])('gives %s its kind, its runtime and only its own fields', (_, kind, before, after) => {
  const owner = { kind, uid: 'o' };
  const jobs = [{ id: 'o', spec: { replicas: 1, recovery: {} } }];
  const { pods } = migrated({ hosts: HOSTS, jobs, pods: [{ ...COMMON, ...UNUSED, owner, ...before }] });
  expect(pods).toEqual([{ ...COMMON, owner, runtime: 'process', mustReplace: null, ...after }]);
});

it("gives a job's spares to the job, and keeps users' pools", () => {
  const launch = { unplaced: 1, starved: true, reason: 'waiting for "room"', failure: { streak: 2, retryAt: AT } };
  const { jobs, pools, pods } = migrated({
    jobs: [{ id: 'j', spec: { replicas: 3, recovery: {} }, heldUntil: AT }],
    pools: [
      { id: 'own', jobId: 'j', ...launch },
      { id: 'users', jobId: null },
    ],
    pods: [{ ...COMMON, ...UNUSED, owner: { kind: 'Spares', uid: 'own' } }],
  });
  expect(jobs).toMatchObject([{ roles: [{ name: 'main', size: 3 }], spareLaunch: launch, yieldsUntil: AT }]);
  expect([pools, pods[0].owner]).toEqual([[{ id: 'users' }], { kind: 'Spares', uid: 'j' }]);
});

it('stops the spares of a job that had just gone', () => {
  const { pods } = migrated({
    pools: [{ id: 'own', jobId: 'gone' }],
    pods: [{ ...COMMON, ...UNUSED, createdAt: AT, stop: null, owner: { kind: 'Spares', uid: 'own' } }],
  });
  expect(pods[0].stop).toEqual({ reason: 'its job is gone', interrupted: true, graceMs: 0, since: AT, killedAt: AT });
});

it('carries over what hosts and incidents knew, and drops the incidents of jobs that are gone', () => {
  const { hosts, incidents } = migrated({
    hosts: HOSTS,
    jobs: [{ id: 'j', spec: { recovery: {} } }],
    incidents: [
      { id: 'i', jobId: 'j', witnesses: [{ podId: 'p' }] },
      { id: 'left', jobId: 'gone', witnesses: [] },
    ],
  });
  expect(hosts.map(({ nodeStatus }) => nodeStatus)).toEqual([undefined, { name: 'node' }]);
  expect(incidents).toEqual([{ id: 'i', jobId: 'j', involved: [{ podId: 'p' }] }]);
});
