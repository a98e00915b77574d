// An installed agent's host is powered off in order, under a trainer that saves and exits 0 on SIGTERM.
import { copyFileSync, existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { SystemdHost } from '../beds/systemd-host.mjs';
import { Cluster, job, ROOT, until } from '../support/cluster.mjs';

// It outlasts the lease that a stopped agent would leave.
const SAVE = 'for _ in $(seq 100); do sleep 0.1; done; exit 0';

test('the job goes on when the host is back, at no cost in retries', async () => {
  const [host, cluster] = await Promise.all([SystemdHost.start(), Cluster.start()]);
  onTestFinished(() => cluster.stop().then(() => host.stop()));
  await host.box.expose(new URL(cluster.url).port);
  copyFileSync(join(ROOT, 'dist/bin/muster-agent'), join(host.sharedDir, 'muster-agent'));
  await host.sh(
    `/mnt/muster-agent install --coordinator ${cluster.url} --join-token-file - --simulate 910b:8 --data-dir /mnt/agent`,
    { input: cluster.read('coordinator/join.token') },
  );
  await cluster.apply(job('train', { script: `trap '${SAVE}' TERM; echo up; while :; do sleep 0.1; done` }));
  const [{ name }] = (await cluster.jobReaches('train', { phase: 'Running' })).pods;
  await until('its output', () => cluster.podLog(name));

  await cluster.kill(cluster.coordinator);
  await host.run('systemctl poweroff');
  await until('the host to be off', async () => (await host.box.sh('pgrep -x systemd || true')) === '');
  const dataDir = join(host.sharedDir, 'agent');
  const [folder] = readdirSync(join(dataDir, 'pods'));
  expect(['exit.0', 'shutdown'].map((fact) => existsSync(join(dataDir, 'pods', folder, fact)))).toEqual([true, true]);

  await cluster.startCoordinator();
  await cluster.addHost('bed', { dataDir });
  expect(await cluster.jobReaches('train', { phase: 'Running', attempt: 2 })).toMatchObject({ retriesLeft: 3 });
});
