// The PyTorch example, unmodified. MUSTER_TEST_PYTHON names an interpreter that has PyTorch.
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { type Cluster, ROOT, signal, until } from '../support/cluster.mjs';
import { startFleet } from '../support/fixture.ts';

const python = process.env.MUSTER_TEST_PYTHON;
const STEPS = 40;
/** Importing PyTorch on a busy machine is slow. */
const PATIENCE_MS = 90_000;

function training(cluster: Cluster, name: string, { launcher = '', stepSeconds = 0 } = {}) {
  return {
    replicas: 2,
    chips: 1,
    script: `exec "${python}" ${launcher} train.py`,
    workingDir: join(ROOT, 'examples/pytorch'),
    env: { STEPS, STEP_SECONDS: stepSeconds, CHECKPOINT_DIR: join(cluster.dir, name), GLOO_SOCKET_IFNAME: 'lo' },
  };
}

/** Waits for the job to succeed, and returns what each rank of its last attempt printed. */
async function finish(cluster: Cluster, name: string) {
  const status = await cluster.jobReaches(name, { phase: 'Succeeded' }, PATIENCE_MS);
  const logs: string[] = await Promise.all(status.pods.map((pod) => cluster.podLog(pod.name)));
  return { ...status, logs, checksums: logs.map((log) => /finished at step \d+ checksum (\w+)/.exec(log)?.[1]) };
}

it.skipIf(!python)(
  'resumes training from its checkpoint after losing a rank, and ends with the same weights',
  { timeout: 3 * PATIENCE_MS },
  async () => {
    const { cluster, ledger } = await startFleet();
    await Promise.all(['a', 'b', 'c'].map((host) => cluster.addHost(host, { args: ['--simulate', '910b:1'] })));
    await cluster.apply(ledger.job('steady', training(cluster, 'steady')));
    const steady = await finish(cluster, 'steady');
    expect(steady).toMatchObject({ attempt: 1, checksums: [expect.any(String), steady.checksums[0]] });

    const [, victim] = await ledger.run('shaken', training(cluster, 'shaken', { stepSeconds: 0.1 }));
    const { pods } = (await cluster.get('jobs', 'shaken')).status;
    await until('a checkpoint', async () => (await cluster.podLog(pods[0].name)).includes('step 6 '), PATIENCE_MS);
    // A dying chip takes its process with it.
    signal(victim.pid, 'SIGKILL');
    cluster.setChips(victim.host, { 0: 'Critical' });

    const shaken = await finish(cluster, 'shaken');
    expect(shaken).toMatchObject({ retriesLeft: 3, checksums: steady.checksums });
    expect(shaken.pods.map(({ host }) => host)).not.toContain(victim.host);
    for (const log of shaken.logs) {
      expect(log).toMatch(/resumed from step [1-3]?[05]\n/);
      expect(log).not.toContain('step 1 loss');
    }
  },
);

it.skipIf(!python)('gives a bare torchrun what it needs to span two hosts', async () => {
  const { cluster, ledger } = await startFleet();
  await Promise.all(['a', 'b'].map((host) => cluster.addHost(host, { args: ['--simulate', '910b:1'] })));
  await cluster.apply(ledger.job('torchrun', training(cluster, 'torchrun', { launcher: '-m torch.distributed.run' })));

  const { attempt, logs, checksums } = await finish(cluster, 'torchrun');
  expect(attempt).toBe(1);
  expect(logs).toEqual([0, 1].map((rank) => expect.stringContaining(`rank ${rank} finished at step ${STEPS}`)));
  expect(checksums[1]).toBe(checksums[0]);
});
