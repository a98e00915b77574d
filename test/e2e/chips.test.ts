// Who holds a chip, and when it is offered again. The fixture checks the ledger for over-commitment after each test.
import { expect, it } from 'vitest';
import { isAlive, until } from '../support/cluster.mjs';
import { addRemoteHost, onHost, SHORT_CLOCKS, startFleet } from '../support/fixture.ts';

it('runs a crowd of jobs through two hosts without over-committing a chip', async () => {
  const { cluster, ledger } = await startFleet(['a', 'b']);
  const sizes = [8, 0.5, 3, 0.75, 5, 0.25, 1, 6];
  const jobs = [...sizes, ...sizes].map((chips, at) =>
    ledger.job(`job-${at}`, { chips, replicas: 2, script: 'sleep 0.2' }),
  );
  await Promise.all(jobs.map((manifest) => cluster.apply(manifest)));

  for (const { metadata } of jobs) await cluster.jobReaches(metadata.name, { phase: 'Succeeded', attempt: 1 });
  expect(ledger.starts()).toHaveLength(2 * jobs.length);
  expect(ledger.violations()).toEqual([]);
});

it('lets shares fill one chip and no more', async () => {
  const { cluster, ledger } = await startFleet();
  await cluster.addHost('a', { args: ['--simulate', '910b:1'] });
  const [large] = await ledger.run('large', { chips: 0.75 });
  const [small] = await ledger.run('small', { chips: 0.25 });
  expect(small).toMatchObject({ chips: large.chips, beside: [large.pid] });

  await cluster.apply(ledger.job('tiny', { chips: 0.001 }));
  await cluster.jobReaches('tiny', { phase: 'Pending', reason: /short of free chips/ });
});

it("offers a deleted job's chips only once its pod has ended", async () => {
  const { cluster, ledger } = await startFleet(['a']);
  const onTerm = `echo term >"${cluster.dir}/signals"; ${cluster.gate('leave')}; exit`;
  const [holder] = await ledger.run('holder', { chips: 8, onTerm, script: 'sleep 600 & wait' });
  await cluster.apply(ledger.job('next', { chips: 8 }));

  await cluster.delete('jobs', 'holder');
  await until('SIGTERM to arrive', () => cluster.read('signals'));
  expect((await cluster.get('jobs', 'next')).status).toMatchObject({ phase: 'Pending', pods: [] });
  expect(ledger.alive()).toEqual([holder]);

  cluster.open('leave');
  expect(await ledger.running('next', 1)).toMatchObject([{ chips: holder.chips, beside: [] }]);
});

it('kills a pod that ignores SIGTERM when its grace runs out, and restarts the job only then', async () => {
  const { cluster, ledger } = await startFleet(['a']);
  await ledger.run('stubborn', { chips: 4, onTerm: '', recovery: { graceSeconds: 1.5 } });

  const faultAt = performance.now();
  cluster.setChips('a', { 0: 'Critical' });
  expect(await ledger.running('stubborn', 2)).toMatchObject([{ chips: [1, 2, 3, 4], beside: [] }]);
  expect(performance.now() - faultAt).toBeGreaterThanOrEqual(1500);
  const { status } = await cluster.get('incidents', 'stubborn-1');
  expect(status.faults).toMatchObject([{ reason: 'CardUnhealthy', exitCode: 137 }]);
  expect(JSON.stringify(status.timeline)).toContain('grace ran out');
});

it('hands a forced job its own chips ahead of a waiting job, once their holder is dead', async () => {
  const { cluster, ledger } = await startFleet(['a'], ['--no-preemption']);
  const onTerm = `echo term >"${cluster.dir}/signals"`;
  await ledger.run('forced', {
    chips: 7,
    onTerm,
    script: 'sleep 600 & wait',
    recovery: { mode: 'force', onDisconnect: 'keep' },
  });
  await cluster.apply(ledger.job('waiting', { chips: 7, priority: 10 }));

  // With the agent frozen, the next attempt is placed while the first certainly still runs.
  cluster.freeze('a');
  await cluster.api('POST', 'hosts/a/faults', { chip: 0, code: '80E01801' });
  await cluster.jobReaches('forced', { attempt: 2 });
  expect(ledger.alive()).toMatchObject([{ job: 'forced', attempt: 1 }]);
  cluster.thaw('a');

  expect(await ledger.running('forced', 2)).toMatchObject([{ chips: [1, 2, 3, 4, 5, 6, 7], beside: [] }]);
  expect(cluster.read('signals')).toBe('');
  expect(ledger.starts('waiting')).toEqual([]);
});

/** A job has moved from the cut-off host `far` to `near`, and its first pod still runs. */
async function abandonPod() {
  const { cluster, ledger } = await startFleet([], SHORT_CLOCKS);
  const link = await addRemoteHost(cluster, 'far');
  const [abandoned] = await ledger.run('train', { chips: 8 });
  await cluster.addHost('near');
  link.cut();
  const [replacement] = await ledger.running('train', 2);
  return { cluster, ledger, link, abandoned, replacement };
}

it("holds an abandoned pod's chips until its host returns and ends it", async () => {
  const { cluster, ledger, link, abandoned, replacement } = await abandonPod();
  await cluster.apply(ledger.job('next', { chips: 8, ...onHost('far') }));
  const pod = (await cluster.list('pods')).find(({ status }) => status.host === 'far');
  expect(pod.status.phase).toBe('Abandoned');
  const { status: host } = await cluster.get('hosts', 'far');
  expect(host.chips).toMatchObject(Array(8).fill({ allocated: 1, pods: [`default/${pod.metadata.name}`] }));
  expect(isAlive(abandoned.pid)).toBe(true);

  link.heal();
  expect(await ledger.running('next', 1)).toMatchObject([{ host: 'far', beside: [replacement.pid] }]);
  expect(await ledger.running('train', 2)).toEqual([replacement]);
});

it("lets go of an abandoned pod's chips when its host is removed", async () => {
  const { cluster, ledger, abandoned } = await abandonPod();
  await cluster.killHost('far');
  await cluster.delete('hosts', 'far');
  expect((await cluster.list('pods')).map(({ status }) => status.phase)).not.toContain('Abandoned');

  await cluster.addHost('far', { url: cluster.url, dataDir: `${cluster.dir}/far-reinstalled` });
  expect(await ledger.run('next', { chips: 8 })).toMatchObject([{ host: 'far', chips: abandoned.chips }]);
});
