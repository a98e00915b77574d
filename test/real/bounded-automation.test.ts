import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { replaceFile, until } from '../support/cluster.mjs';
import { onHost, startFleet } from '../support/fixture.ts';

const HOSTS = ['a', 'b', 'c', 'd'];

it('keeps work in place when a check fails everywhere, through a restart, until the breaker is reset', async () => {
  const { cluster, ledger } = await startFleet();
  const [folder, status] = [join(cluster.dir, 'checks'), join(cluster.dir, 'status')];
  mkdirSync(folder);
  writeFileSync(join(folder, 'nfs'), `#!/bin/sh\necho 'not mounted'\nexit "$(cat ${status})"\n`, { mode: 0o755 });
  replaceFile(status, '0');
  // Only the first host would notice by itself while this test lasts.
  const argsOf = (host: string) => ['--check-dir', folder, '--check-interval', host === 'a' ? '100ms' : '1h'];
  await Promise.all(HOSTS.map((host) => cluster.addHost(host, { args: ['--simulate', '910b:8', ...argsOf(host)] })));
  for (const host of HOSTS) await ledger.run(host, { chips: 8, recovery: { restart: 'never' }, ...onHost(host) });

  replaceFile(status, '100');
  const reason = 'check nfs condemned 4 hosts at once';
  await expect.poll(() => cluster.api('GET', 'breaker'), { timeout: 30_000 }).toMatchObject({ open: true, reason });
  await cluster.kill(cluster.coordinator);
  await cluster.startCoordinator();
  for (const host of HOSTS) await cluster.reaches('hosts', host, { state: 'Ready' });

  const [shown, breaker, events] = await Promise.all(
    [['status'], ['breaker'], ['events', '--type', 'BreakerOpened']].map((args) => cluster.muster(args)),
  );
  expect(shown).toMatchObject({ code: 1, stdout: expect.stringContaining(reason) });
  expect(shown?.stdout).toContain('fails its nfs check: not mounted');
  expect(breaker?.stdout).toContain(reason);
  expect(events?.stdout).toContain('check nfs condemned');
  expect((await cluster.request('GET', '/metrics')).body).toContain('muster_breaker_open 1');
  for (const host of HOSTS) expect(ledger.alive(host)).toHaveLength(1);

  expect((await cluster.muster(['breaker', 'reset'])).stdout).toContain('breaker closed');
  await until('the pods to end', () => HOSTS.every((host) => ledger.alive(host).length === 0));
});

it('stops a job that breaks each chip that it gets at its third host, and releases them by code', async () => {
  const { cluster, ledger } = await startFleet(HOSTS);
  const faults = `${cluster.dir}/$MUSTER_HOST/simulated-faults.json`;
  const script = `echo '{"0": "event XID119"}' >"${faults}.new"; mv "${faults}.new" "${faults}"; exit 1`;
  await cluster.apply(ledger.job('bad', { chips: 8, script, recovery: { retries: 0 } }));

  await cluster.jobReaches('bad', { phase: 'Failed', reason: /fault XID119 followed the job from \w to \w, \w/ });
  const broken = ledger.starts('bad').map(({ host }) => host);
  expect(broken).toHaveLength(3);
  expect(await cluster.api('GET', 'breaker')).toMatchObject({ open: false });

  const [first, ...others] = broken.toSorted();
  const byLabel = await cluster.muster(['fault', 'release', '-l', `muster.dev/host=${first}`]);
  expect(byLabel.stdout).toBe(`host/${first} released\n`);
  const byCode = await cluster.muster(['fault', 'release', '--code', 'XID119', '-o', 'json']);
  expect(JSON.parse(byCode.stdout)).toEqual({ hosts: others });
  for (const host of HOSTS) await cluster.reaches('hosts', host, { health: 'Healthy' });
  expect(await cluster.muster(['fault', 'release'])).toMatchObject({
    stderr: expect.stringContaining('needs either hosts, a selector or all'),
  });
});
