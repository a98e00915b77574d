import { writeFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { job, until } from '../support/cluster.mjs';
import { startFleet } from '../support/fixture.ts';

it('forgets finished jobs, their pods and incidents, old events and expired tokens, and nothing else', async () => {
  const { cluster } = await startFleet([], ['--keep-history', '1s']);
  writeFileSync(`${cluster.dir}/agent.yaml`, 'simulate: 910b:2\nlabel: { rack: r1 }\n');
  await cluster.addHost('a', { args: [], env: { MUSTER_CONFIG: `${cluster.dir}/agent.yaml` } });
  await cluster.api('POST', 'tokens', { name: 'brief', role: 'viewer', ttlSeconds: 0.1 });
  await cluster.apply(
    job('fails', { script: 'exit 1', recovery: { retries: 0 } }),
    job('succeeds', { script: 'true' }),
    job('runs', { chips: 2, hostSelector: { rack: 'r1' } }),
  );

  await until('the finished jobs to go', async () => (await cluster.list('jobs')).length === 1);
  await until('all but the newest event to go', async () => (await cluster.list('events')).length <= 1);
  await cluster.jobReaches('runs', { phase: 'Running' });
  expect((await cluster.list('pods')).map(({ spec }) => spec.owner.name)).toEqual(['runs']);
  expect(await cluster.list('incidents')).toEqual([]);
  expect((await cluster.list('tokens')).map(({ name }) => name)).toEqual(['admin.token', 'join.token']);
  expect((await cluster.list('audit')).map(({ name }) => name)).toContain('fails');

  const again = job('succeeds', { script: 'true' });
  await expect(cluster.apply(again)).rejects.toThrow('has finished and been forgotten');
  await expect(cluster.api('PUT', 'namespaces/default/jobs/succeeds', again)).rejects.toThrow('been forgotten');
  await cluster.api('POST', 'apply?again=true', [again]);
  await cluster.delete('jobs', 'runs');
  await cluster.apply(job('runs'));
});
