import { expect, it, vi } from 'vitest';
import { sweepOldRecords } from './retention.ts';
import { job, Rig } from '../../../test/support/rigs/rig.mjs';

const HOUR_MS = 3_600_000;

async function sweep(rig: Rig, keepRecords: number) {
  void sweepOldRecords(rig.plane.engine, HOUR_MS, keepRecords);
  await rig.pass();
}

it('forgets the oldest finished jobs early when there are too many records, but none within a minute', async () => {
  const rig = await Rig.start(['a']);
  const names = () => rig.list('Job').map(({ metadata }) => metadata.name);
  await rig.apply(...['first', 'last', 'runs', 'second'].map((name) => job(name, { chips: 1 })));
  for (const name of ['first', 'second', 'last']) {
    await rig.exit(name, 0, 0);
    await sweep(rig, 1);
  }
  expect(names()).toHaveLength(4);

  await rig.pass(60_000);
  await sweep(rig, 4);
  expect(names()).toEqual(['last', 'runs', 'second']);
  await sweep(rig, 1);
  expect(names()).toEqual(['last', 'runs']);
  expect(rig.list('Pod')).toHaveLength(2);
});

it('forgets a backlog in several commits of one sweep', async () => {
  const rig = await Rig.start(['a', 'b']);
  await rig.apply(...Array.from({ length: 600 }, (_, at) => job(`job-${at}`, { chips: 0 })));
  for (const agent of Object.values(rig.agents)) for (const id of agent.pods.keys()) agent.end(id, 0);
  await rig.pass();
  await sweep(rig, Infinity);
  vi.setSystemTime(Date.now() + HOUR_MS);
  const from = rig.store.commits.length;
  await sweep(rig, Infinity);
  expect([...rig.list('Job'), ...rig.list('Pod')]).toEqual([]);
  const jobsByCommit = rig.store.commits.slice(from).map((changes) => changes.filter(({ table }) => table === 'jobs'));
  expect(Math.max(...jobsByCommit.map(({ length }) => length))).toBeLessThan(600);
});

it('forgets in the end the pod that a running job had on a deleted host', async () => {
  const rig = await Rig.start(['a']);
  await rig.submit('train');
  await rig.addHost('b');
  await rig.delete('Host', 'a');
  await rig.pass(10_000);
  const hosts = () => rig.list('Pod').map(({ status }) => status.host);
  await sweep(rig, Infinity);
  expect(hosts()).toContain('a');
  vi.setSystemTime(Date.now() + HOUR_MS);
  await sweep(rig, Infinity);
  expect(hosts()).toEqual(['b']);
  expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 2 });
});
