import { expect, test } from 'vitest';
import type { RunStatus } from './pod-runner.ts';
import { JOB_UID, orderOf, TestBench } from './test-bench.ts';

const running: RunStatus = { state: 'running', exit: null };
const ended = (code: number): RunStatus => ({ state: 'ended', exit: { cause: 'exited', code, logTail: '' } });
const vanished = { state: 'ended', ready: false, exit: { cause: 'vanished', code: null, logTail: '' } };
const peersOn = (host: string) => [{ jobUid: JOB_UID, peers: [{ rank: 0, host, address: host, port: 1 }] }];
const withRunningPod = () => TestBench.connected([{ order: orderOf('a'), status: running }]);

test('a pod starts once however often it is ordered, and is ready when its command runs', async () => {
  const bench = await TestBench.connected();
  bench.order({ start: [orderOf('a')], peers: peersOn('h1') });
  bench.order({ start: [orderOf('a')] });
  bench.changePod('a', running);
  expect(bench.calls).toEqual(['start a h1']);
  expect(bench.sent('pod')).toMatchObject([
    { state: 'starting', ready: false },
    { state: 'running', ready: true },
  ]);
});

test('an exit is reported on every connection until it is forgotten, and the pod never runs again', async () => {
  const bench = await withRunningPod();
  bench.order({ forget: ['a'] });
  expect(bench.calls).toEqual([]);
  bench.changePod('a', ended(0));
  await bench.reconnect();
  expect(bench.link.sent.slice(0, 2)).toMatchObject([{ pods: [{ id: 'a' }] }, { id: 'a', ...ended(0) }]);

  bench.order({ forget: ['a'] });
  await bench.reconnect();
  bench.order({ start: [orderOf('a')] });
  expect(bench.sent('hello')[0]?.pods).toEqual([]);
  expect(bench.sent('pod')).toMatchObject([vanished]);
  expect(bench.calls).toEqual(['forget a']);
});

test('a pod that inherits chips waits unreported for their holder, then starts with the latest peers', async () => {
  const bench = await withRunningPod();
  const start = [orderOf('b', { after: ['a', 'unknown'] })];
  bench.order({ stop: [{ id: 'a', signal: 'SIGKILL' }], peers: peersOn('h1'), start });
  bench.order({ peers: peersOn('h2') });
  bench.changePod('a', { ...ended(137), state: 'running' });
  expect(bench.calls).toEqual(['SIGKILL a', 'peers a h1', 'peers a h2']);
  expect(bench.sent('pod').map(({ id }) => id)).not.toContain('b');
  bench.changePod('a', ended(137));
  expect(bench.calls.at(-1)).toBe('start b h2');
});

test('a waiting pod that a hello left out starts only if it is ordered again', async () => {
  const bench = await withRunningPod();
  bench.order({ start: [orderOf('b', { after: ['a'] }), orderOf('c', { after: ['a'] })] });
  await bench.reconnect();
  expect(bench.sent('hello')[0]?.pods).toMatchObject([{ id: 'a' }]);
  bench.order({ start: [orderOf('c', { after: ['a'] })] });
  bench.changePod('a', ended(0));
  expect(bench.calls).toEqual(['start c']);
});

test('a pod that is stopped while unknown or waiting never starts, and delays no pod that comes after it', async () => {
  const bench = await withRunningPod();
  bench.order({ start: [orderOf('b', { after: ['a'] })] });
  const stop = ['b', 'x'].map((id) => ({ id, signal: 'SIGTERM' as const }));
  bench.order({ stop, start: [orderOf('x'), orderOf('c', { after: ['b'] })] });
  expect(bench.sent('pod').slice(1, 3)).toMatchObject([
    { id: 'b', ...vanished },
    { id: 'x', ...vanished },
  ]);
  expect(bench.calls).toEqual(['start c']);
});

test('a pod that stops on a disconnect starts only under a lease, which is renewed only while it lives', async () => {
  const bench = await withRunningPod();
  bench.order({ start: [orderOf('b', { after: ['a'], stopOnDisconnect: true })] });
  bench.answering = false;
  await bench.clock.advance(8500);
  bench.changePod('a', ended(0));
  expect(bench.calls).toEqual([]);

  bench.answering = true;
  bench.welcome();
  bench.order({ start: [orderOf('b', { stopOnDisconnect: true })] });
  bench.changePod('b', ended(0));
  await bench.clock.advance(3000);
  expect(bench.calls).toEqual(['lease until 16500', 'start b']);
});

test.each([
  [0, 1],
  [1, 2],
])('exit code %i leaves the count of readings at %i', async (code, readings) => {
  const bench = await withRunningPod();
  bench.changePod('a', ended(code));
  expect(bench.readings).toHaveLength(readings);
});

test('readiness follows its check both ways, from the end of setup until the exit', async () => {
  const bench = await TestBench.connected();
  bench.order({ start: [orderOf('a', { readiness: { tcp: {}, periodSeconds: 1, timeoutSeconds: 2 } })] });
  expect(bench.checks).toHaveLength(0);
  bench.changePod('a', running);
  for (const ready of [false, true, true]) {
    bench.checks.at(-1)!.done(ready);
    await bench.clock.advance(1000);
  }
  await bench.clock.advance(2000);
  expect(bench.checks[3]?.abandoned).toBe(true);
  bench.checks[3]!.done(true);
  bench.changePod('a', ended(0));
  await bench.clock.advance(5000);
  expect(bench.sent('pod').map(({ state, ready }) => `${state} ${ready}`)).toEqual([
    'starting false',
    'running false',
    'running true',
    'running false',
    'ended false',
  ]);
  expect(bench.checks.map(({ abandoned }) => abandoned)).toEqual([true, true, true, true, true]);
});

test('a log has ended only at its end and once its pod has', async () => {
  const bench = await withRunningPod();
  const read = (podId: string, offset: number) => {
    bench.tell({ v: 1, type: 'readLog', requestId: 1, podId, offset });
    return bench.sent('log').at(-1)?.chunk;
  };
  bench.order({ start: [orderOf('b', { after: ['a'] })] });
  expect(read('b', 0)).toEqual({ base64: '', offset: 0, ended: false });
  expect(read('a', 5)).toEqual({ base64: btoa('hi'), offset: 5, ended: false });
  bench.changePod('a', ended(0));
  bench.order({ forget: ['a'] });
  expect([read('a', 0)?.ended, read('a', 5)?.ended, read('gone', 0)]).toEqual([false, true, null]);
});

test('an exit with code 0 is called unasked only if no stop can have come before it', async () => {
  const bench = await withRunningPod();
  bench.order({ start: [orderOf('early'), orderOf('obedient')] });
  bench.changePod('early', { ...ended(0), state: 'running' });
  bench.order({ stop: ['early', 'obedient'].map((id) => ({ id, signal: 'SIGTERM' })) });
  for (const id of ['a', 'early', 'obedient']) bench.changePod(id, ended(0));
  const ends = bench.sent('pod').filter(({ state }) => state === 'ended');
  expect(ends.map(({ id, unasked }) => [id, unasked])).toEqual([
    ['a', undefined],
    ['early', true],
    ['obedient', undefined],
  ]);
});
