import { expect, test } from 'vitest';
import { chipOf, orderOf, TestBench } from './test-bench.ts';

test('the first hello carries the first reading and the local address', async () => {
  const bench = new TestBench();
  expect(bench.dials).toHaveLength(0);
  await bench.finishReading([chipOf('OK')]);
  bench.welcome();
  expect(bench.link.sent).toMatchObject([
    { type: 'hello', host: { address: '10.0.0.7' }, chips: { chips: [{ reportedHealth: 'OK' }] } },
    { type: 'heartbeat' },
  ]);
});

test('an engine that comes to work is reported at once, and in the next hello', async () => {
  const bench = await TestBench.connected();
  const containers = { engine: 'docker' as const, version: '24.0.7', allowedMounts: [] };
  bench.supervisor.setContainers(containers);
  expect(bench.sent('containers')).toMatchObject([{ containers }]);
  await bench.reconnect();
  expect(bench.sent('hello')).toMatchObject([{ host: { containers } }]);
});

test('a probe that never answers delays neither the hello for long nor any heartbeat', async () => {
  const bench = new TestBench();
  await bench.clock.advance(500);
  bench.welcome();
  await bench.clock.advance(3000);
  expect(bench.sent('hello')[0]?.chips).toEqual({ chips: null, error: null, askedAt: null });
  expect(bench.sent('heartbeat').map(({ sentAt }) => sentAt)).toEqual([500, 1500, 2500, 3500]);
});

test('retries back off to a cap, log a repeated failure once, and start afresh after a welcome', async () => {
  const bench = await TestBench.connected();
  const delays = [75, 150, 300, 600, 1200, 1500, 1500];
  for (const delay of delays) {
    bench.link.events.closed('refused');
    await bench.clock.advance(delay);
  }
  expect(bench.dials.slice(1).map(({ atMs }, at) => atMs - bench.dials[at]!.atMs)).toEqual(delays);
  expect(bench.warnings).toEqual([{ reason: 'refused' }]);

  bench.welcome();
  bench.link.events.closed('refused');
  await bench.clock.advance(75);
  expect(bench.link.atMs).toBe(bench.clock.now());
  expect(bench.warnings).toHaveLength(2);
});

test.each([false, true])('a handshake that hangs is dropped and redialled (opened: %s)', async (opened) => {
  const bench = new TestBench();
  await bench.finishReading([]);
  if (opened) bench.link.events.opened('10.0.0.7');
  await bench.clock.advance(5100);
  expect(bench.dials.map(({ closed }) => closed)).toEqual([true, false]);
});

test('a silent connection is redialled inside the lease, and what it says later is ignored', async () => {
  const bench = await TestBench.connected();
  await bench.clock.advance(30_000);
  expect(bench.dials).toHaveLength(1);
  const old = bench.link;
  bench.answering = false;
  await bench.clock.advance(8100);
  expect(bench.dials.map(({ closed }) => closed)).toEqual([true, false]);

  old.events.received({ v: 1, type: 'orders', stop: [], peers: [], start: [orderOf('a')], forget: [] });
  old.events.closed('late');
  expect(bench.calls).toEqual([]);
  expect(bench.link.closed).toBe(false);
});

test('asks for an answer to one heartbeat in four, and to every one while a pod needs the lease', async () => {
  const bench = await TestBench.connected();
  const asks = () => bench.sent('heartbeat').map(({ quiet }) => !quiet);
  await bench.clock.advance(7000);
  expect(asks()).toEqual([false, false, false, true, false, false, false, true]);
  const start = [orderOf('a', { stopOnDisconnect: true })];
  bench.tell({ v: 1, type: 'orders', stop: [], peers: [], start, assign: [], forget: [] });
  await bench.clock.advance(3000);
  expect(asks().slice(8)).toEqual([true, true, true]);
});

test.each([
  { isDown: true, stopOnDisconnect: false, waitMs: 5000 },
  { isDown: true, stopOnDisconnect: true, waitMs: 75 },
  { isDown: false, stopOnDisconnect: false, waitMs: 75 },
])('a large fleet returns gradually only to a coordinator that is down: %o', async ({ isDown, waitMs, ...order }) => {
  const bench = await TestBench.connected([{ order: orderOf('a', order), status: { state: 'running', exit: null } }]);
  bench.tell({ v: 1, type: 'welcome', heartbeatMs: 1000, leaseMs: 8000, spreadMs: 10_000 });
  const closedAt = bench.clock.now();
  bench.link.events.closed('refused', isDown);
  await bench.clock.advance(waitMs);
  expect(bench.dials[1]?.atMs).toBe(closedAt + waitMs);
});

test('malformed packed peers end the connection', async () => {
  const bench = await TestBench.connected();
  bench.tell({ v: 1, type: 'peers', packed: 'bm90IGJyb3RsaQ==' });
  expect(bench.link.closed).toBe(true);
  expect(bench.warnings).toEqual([{ reason: expect.stringContaining('malformed peers') }]);
});

test('the lease runs from when the hello or the acknowledged heartbeat was sent', async () => {
  const order = orderOf('a', { stopOnDisconnect: true });
  const bench = new TestBench([{ order, status: { state: 'running', exit: null } }]);
  bench.answering = false;
  await bench.finishReading([]);
  bench.link.events.opened('10.0.0.7');
  await bench.clock.advance(700);
  expect(bench.calls).toEqual([]);
  bench.tell({ v: 1, type: 'welcome', heartbeatMs: 1000, leaseMs: 8000 });
  await bench.clock.advance(2500);
  bench.tell({ v: 1, type: 'ack', sentAt: 1700 });
  expect(bench.calls).toEqual(['lease until 8000', 'lease until 9700']);
});

test('stopping leaves no timer and ends no pod', async () => {
  const readiness = { tcp: {}, periodSeconds: 1, timeoutSeconds: 2 };
  const bench = await TestBench.connected([
    { order: orderOf('a', { readiness }), status: { state: 'running', exit: null } },
  ]);
  bench.hintAtChange();
  bench.supervisor.stop();
  await bench.finishReading([]);
  expect(bench.clock.pending).toBe(0);
  expect(bench.link.closed).toBe(true);
  expect(bench.calls).toEqual([]);
});
