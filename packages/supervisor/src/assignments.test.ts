import type { Assignment, PodOrder } from '@muster/model';
import { expect, test } from 'vitest';
import type { RunStatus } from './pod-runner.ts';
import { JOB_UID, orderOf, TestBench } from './test-bench.ts';

const NEW_UID = 'e'.repeat(16);
const waiting: RunStatus = { state: 'waiting', exit: null };
const running: RunStatus = { state: 'running', exit: null };
const ended: RunStatus = { state: 'ended', exit: { cause: 'exited', code: 0, logTail: '' } };
const peersOn = (host: string, jobUid = NEW_UID) => [{ jobUid, peers: [{ rank: 0, host, address: host, port: 1 }] }];

function assignmentOf(id: string, { rank = 1, after = [] as string[] } = {}): Assignment {
  const owner = { kind: 'Job', name: 'other', uid: NEW_UID } as const;
  return { identity: { ...orderOf(id).identity, owner, rank }, env: {}, after };
}

/** `a` runs and `s` waits for an assignment. */
function withSpare(changes: Partial<PodOrder> = {}): Promise<TestBench> {
  return TestBench.connected([
    { order: orderOf('a'), status: running },
    { order: orderOf('s', { deferred: true, ...changes }), status: waiting },
  ]);
}

test('a pod takes only its first assignment, and has that identity in later hellos', async () => {
  const bench = await withSpare();
  bench.order({ assign: [assignmentOf('s'), assignmentOf('s', { rank: 2 })], peers: peersOn('h1') });
  await bench.reconnect();
  bench.order({ assign: [assignmentOf('s', { rank: 3 })] });
  expect(bench.calls).toEqual(['assign s rank 1 h1']);
  expect(bench.sent('hello')[0]?.pods[1]).toEqual(assignmentOf('s').identity);
});

test("a waiting successor is not given its job's peers", async () => {
  const { identity } = orderOf('s');
  const bench = await withSpare({ identity: { ...identity, owner: { ...identity.owner, kind: 'Spares' } } });
  bench.order({ peers: peersOn('h1', identity.owner.uid) });
  expect(bench.calls).toEqual(['peers a h1']);
});

test('an assignment for a pod that is unknown or not deferred is ignored', async () => {
  const bench = await withSpare();
  bench.order({ assign: [assignmentOf('a'), assignmentOf('x')] });
  bench.order({ start: [orderOf('x', { deferred: true })] });
  expect(bench.calls).toEqual(['start x']);
});

test('peers follow the new owner of an assigned pod', async () => {
  const bench = await withSpare();
  bench.order({ assign: [assignmentOf('s')] });
  bench.order({ peers: [...peersOn('old', JOB_UID), ...peersOn('new')] });
  expect(bench.calls).toEqual(['assign s rank 1', 'peers a old', 'peers s new']);
});

test('readiness is checked only once an assigned pod runs', async () => {
  const bench = await withSpare({ readiness: { tcp: {}, periodSeconds: 1, timeoutSeconds: 2 } });
  expect(bench.sent('pod').at(-1)).toMatchObject({ state: 'waiting', ready: false });
  bench.order({ assign: [assignmentOf('s')] });
  expect(bench.checks).toHaveLength(0);
  bench.changePod('s', running);
  expect(bench.checks).toHaveLength(1);
});

test('an assignment that inherits chips waits for their holder, and is then delivered with the latest peers', async () => {
  const bench = await withSpare();
  bench.order({ assign: [assignmentOf('s', { after: ['a'] })], peers: peersOn('h1') });
  bench.order({ peers: peersOn('h2') });
  expect(bench.calls).toEqual([]);
  bench.changePod('a', ended);
  expect(bench.calls).toEqual(['assign s rank 1 h2']);
});

test('a hello drops a waiting assignment, and gives the old identity', async () => {
  const bench = await withSpare();
  bench.order({ assign: [assignmentOf('s', { after: ['a'] })] });
  await bench.reconnect();
  bench.changePod('a', ended);
  expect(bench.sent('hello')[0]?.pods[1]).toEqual(orderOf('s').identity);
  expect(bench.calls).toEqual([]);
  bench.order({ assign: [assignmentOf('s', { after: ['a'] })] });
  expect(bench.calls).toEqual(['assign s rank 1']);
});

test('an assignment may come with its start or while that waits, and warm pods go first', async () => {
  const bench = await withSpare();
  const start = [orderOf('b', { deferred: true }), orderOf('c', { deferred: true, after: ['a'] })];
  bench.order({ start, assign: ['b', 'c', 's'].map((id) => assignmentOf(id)) });
  expect(bench.calls).toEqual(['assign s rank 1', 'start b', 'assign b rank 1']);
  bench.changePod('a', ended);
  expect(bench.calls.slice(3)).toEqual(['start c', 'assign c rank 1']);
});

test.each([
  ['assign', 'stop', 'end'],
  ['stop', 'assign', 'end'],
  ['assign', 'end', 'stop'],
  ['end', 'assign', 'stop'],
] as const)("after %s, %s and %s a pod is never woken, and its heir waits for the chips' holder", async (...steps) => {
  const bench = await withSpare();
  for (const step of steps) {
    if (step === 'assign') bench.order({ assign: [assignmentOf('s', { after: ['a'] })] });
    else if (step === 'stop') bench.order({ stop: [{ id: 's', signal: 'SIGTERM' }] });
    else bench.changePod('s', ended);
  }
  bench.order({ start: [orderOf('c', { after: ['a', 's'] })], forget: ['s'] });
  expect(bench.calls).not.toContain('start c');
  bench.changePod('a', ended);
  expect(bench.calls.filter((call) => /^(start|assign)/.test(call))).toEqual(['start c']);
});

test('a pod whose lease has run out is not woken', async () => {
  const bench = await withSpare({ stopOnDisconnect: true });
  bench.order({ assign: [assignmentOf('s', { after: ['a'] })] });
  bench.answering = false;
  await bench.clock.advance(8500);
  bench.changePod('a', ended);
  expect(bench.calls).not.toContain('assign s rank 1');
});
