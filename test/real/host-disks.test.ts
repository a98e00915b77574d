import { expect, it } from 'vitest';
import { job } from '../support/cluster.mjs';
import { onHost } from '../support/fixture.ts';
import { startNetwork } from '../support/network-fixture.ts';

it('takes back the disk that a failed job filled, keeps its log, and runs the next job', async (context) => {
  const { network } = await startNetwork(context, ['a']);
  await network.crash('a');
  await network.startAgent('a', ['--check-disk', '/var/lib/a/data', '--check-interval', '1h']);
  const script = 'echo filling; sleep 1; cat /dev/zero >big';
  await network.apply(job('greedy', { script, recovery: { retries: 1 } }));
  const { pods } = await network.jobReaches('greedy', { phase: 'Failed', attempt: 2 });
  await network.apply(job('next', { script: 'head -c 16M /dev/zero >fits', recovery: { retries: 0 } }));
  await network.jobReaches('next', { phase: 'Succeeded' });
  expect(await network.podLog(pods[0].name)).toContain('filling');
});

it('spends no retry on a start that fails on a full disk, and does not hurry back to it', async (context) => {
  const { network } = await startNetwork(context, ['a']);
  await network.fillDisk('a');
  await network.apply(job('train', { recovery: { retries: 0 }, ...onHost('a') }));
  await network.jobReaches('train', { phase: 'Recovering', attempt: 1, reason: /failing to start pods/ });
  expect((await network.muster(['status'])).stdout).toMatch(/could not start a pod: .*no space left/);
  await network.freeDisk('a');
  await network.jobReaches('train', { phase: 'Running' });
});
