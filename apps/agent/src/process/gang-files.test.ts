import { mkdirSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { assignmentOf, orderOf, TestHost } from './test-host.ts';

const FOLLOW_TABLE = 'while :; do cat "$MUSTER_RANK_TABLE"; sleep 0.02; done';
const look = (host: TestHost, id: string) => new Promise((done) => host.runner.lookAtProgress(id, done));

test('the rank table is there from the start, and is rewritten when a rank moves', async () => {
  const host = new TestHost();
  const order = orderOf(FOLLOW_TABLE);
  const { id } = order.identity;
  host.runner.start(order, [], 'first table');
  await host.printed(id, 'first table');
  host.runner.setPeers(id, [], 'second table');
  host.runner.setPeers(id, []);
  await host.printed(id, 'second tablesecond table');
  expect(host.log(id)).toMatch(/^(first table)+(second table)+$/);
});

test.each([
  ['a spare', FOLLOW_TABLE, {}],
  ['a spare with setup', FOLLOW_TABLE, { setup: 'cd /' }],
  [
    'a preloaded pod',
    `cat "$(sed 's/.*MUSTER_RANK_TABLE":"\\([^"]*\\).*/\\1/' "$MUSTER_ASSIGNMENT")"`,
    { preload: true },
  ],
])('%s gets the rank table with its assignment', async (_what, script, kind) => {
  const host = new TestHost();
  const id = host.start(script, { deferred: true, ...kind });
  await host.reaches(id, 'waiting');
  host.runner.assign(assignmentOf(id, {}), [], 'the table');
  await host.printed(id, 'the table');
  expect(host.log(id)).toMatch(/^(the table)+$/);
});

test.each([
  ['a job that does not ask', {}, 'table', 'unset'],
  ['a job that asks', { rankTable: true }, 'table', 'table'],
  ['a spare of a job that asks', { rankTable: true, deferred: true }, 'table', 'table'],
  ['a job that asks, and has no table', { rankTable: true }, undefined, 'unset'],
  ['a job that names its own', { rankTable: true, env: { RANK_TABLE_FILE: '/dev/null' } }, 'table', ''],
])('RANK_TABLE_FILE for %s', async (_what, changes, table, expected) => {
  const host = new TestHost();
  const order = orderOf('if [ "$RANK_TABLE_FILE" ]; then cat "$RANK_TABLE_FILE"; else printf unset; fi', changes);
  const { id } = order.identity;
  host.runner.start(order, [], order.deferred ? undefined : table);
  host.runner.assign(assignmentOf(id, {}), [], table);
  await host.exit(id);
  expect(host.log(id)).toBe(expected);
});

test('a pod is told its progress file', async () => {
  const host = new TestHost();
  const id = host.start('touch "$MUSTER_PROGRESS_FILE"; echo done; exec sleep 60', { progress: { timeoutSeconds: 1 } });
  await host.printed(id, 'done');
  expect(await look(host, id)).toMatchObject({ changedSinceStart: true });
});

test("a named progress file is within the working folder, and an earlier pod's is known as such", async () => {
  const host = new TestHost();
  const workingDir = join(host.dataDir, 'run');
  mkdirSync(workingDir);
  const id = host.start('exec sleep 60', { workingDir, progress: { file: 'step', timeoutSeconds: 1 } });
  expect(await look(host, id)).toBeNull();
  writeFileSync(join(workingDir, 'step'), '7');
  utimesSync(join(workingDir, 'step'), 1000, 1000);
  expect(await look(host, id)).toMatchObject({ changedSinceStart: false });
});
