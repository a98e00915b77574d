import type { HostCondition } from '@muster/model';
import { expect, test } from 'vitest';
import { chipOf, orderOf, TestBench } from './test-bench.ts';

/** A check whose runs the test ends. */
function manualCheck(name: string) {
  const runs: { signal: AbortSignal; resolve(conditions: HostCondition[]): void; reject(error: Error): void }[] = [];
  const run = (signal: AbortSignal) =>
    new Promise<HostCondition[]>((resolve, reject) => runs.push({ signal, resolve, reject }));
  return { name, run, runs };
}

const severities = (bench: TestBench) =>
  bench.sent('conditions').map(({ conditions }) => conditions.map(({ severity }) => severity));

test('nothing is said until every check has run once, and then only changes are', async () => {
  const [disk, fabric] = [manualCheck('disk'), manualCheck('fabric')];
  const bench = await TestBench.connected([], [disk, fabric]);
  disk.runs[0]?.resolve([]);
  await bench.clock.advance(0);
  expect([bench.sent('hello')[0]?.conditions, severities(bench)]).toEqual([undefined, []]);

  fabric.runs[0]?.resolve([{ name: 'fabric', severity: 'Failed', message: 'x'.repeat(5000) }]);
  await bench.clock.advance(10_000);
  disk.runs[1]?.resolve([]);
  await bench.clock.advance(0);
  expect(severities(bench)).toEqual([['Failed']]);
  await bench.reconnect();
  expect(bench.sent('hello')[0]?.conditions).toMatchObject([{ message: 'x'.repeat(512) }]);
});

test('a hung check is never doubled and holds up no other, and its third missed round stops new work', async () => {
  const [disk, other] = [manualCheck('disk'), { name: 'other', runs: 0, run: async () => (other.runs++, []) }];
  const bench = await TestBench.connected([], [disk, other]);
  disk.runs[0]?.resolve([]);
  await bench.clock.advance(29_000);
  expect([disk.runs.length, disk.runs[1]?.signal.aborted, other.runs, severities(bench)]).toEqual([2, true, 3, [[]]]);
  await bench.clock.advance(1000);
  disk.runs[1]?.resolve([{ name: 'disk', severity: 'Failed', message: 'too late' }]);
  await bench.clock.advance(10_000);
  disk.runs[2]?.resolve([]);
  await bench.clock.advance(0);
  expect(severities(bench)).toEqual([[], ['Degraded'], []]);
  expect(bench.sent('conditions')[1]?.conditions).toMatchObject([{ blameless: true }]);
});

test('a check that has never worked is noted at once, and its condition goes with it', async () => {
  const checks = [manualCheck('typo')];
  const bench = await TestBench.connected([], checks);
  checks.pop()?.runs[0]?.reject(new Error('not found'));
  await bench.clock.advance(10_000);
  expect(severities(bench)).toEqual([['Note'], []]);
});

test('a question about a crash is answered only after the checks have run again or are overdue', async () => {
  const [disk, fabric] = [manualCheck('disk'), manualCheck('fabric')];
  const bench = await TestBench.connected([], [disk, fabric]);
  for (const { runs } of [disk, fabric]) runs[0]?.resolve([]);
  await bench.clock.advance(0);
  bench.tell({ v: 1, type: 'probe', askedAt: 42 });
  disk.runs[1]?.resolve([{ name: 'disk', severity: 'Degraded', message: 'read-only' }]);
  for (let round = 0; round < 2; round++) {
    await bench.clock.advance(2000);
    await bench.finishReading([chipOf('OK')]);
  }
  expect([severities(bench), bench.sent('chips')]).toEqual([[[], ['Degraded']], []]);
  await bench.clock.advance(1000);
  await bench.finishReading([chipOf('OK')]);
  expect(bench.sent('chips')).toMatchObject([{ askedAt: 42 }]);
});

test('a released condition is forgotten by its check, and the coordinator hears so at once', async () => {
  let conditions: HostCondition[] = [{ name: 'port', severity: 'Degraded', message: 'down', releaseId: 'port@1' }];
  const release = (id: string) => void (conditions = conditions.filter(({ releaseId }) => releaseId !== id));
  const bench = await TestBench.connected([], [{ name: 'ports', run: async () => conditions, release }]);
  expect(bench.sent('hello')[0]?.conditions).toHaveLength(1);
  bench.tell({ v: 1, type: 'releaseConditions', releaseIds: ['port@0', 'port@1'] });
  await bench.clock.advance(0);
  expect(severities(bench).at(-1)).toEqual([]);
});

test('a fault that is there to be seen is reported before the crash that it caused', async () => {
  let conditions: HostCondition[] = [];
  const bench = await TestBench.connected([], [{ name: 'kernel', run: async () => [], peek: () => conditions }]);
  bench.order({ start: [orderOf('a')] });
  conditions = [{ name: 'kernel/nvswitch-fatal', severity: 'Degraded', message: 'SXid' }];
  bench.changePod('a', { state: 'ended', exit: { cause: 'exited', code: 1, logTail: '' } });
  expect(bench.link.sent.slice(-2)).toMatchObject([{ conditions }, { type: 'pod', state: 'ended' }]);
});
