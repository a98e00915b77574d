// A real agent and coordinator on a stand-in nvidia-smi.
import { delimiter } from 'node:path';
import { expect, it } from 'vitest';
import { GpuHost } from '../../packages/probes/src/nvidia/test-gpus.ts';
import { job, until } from '../support/cluster.mjs';
import { startFleet } from '../support/fixture.ts';

async function start(...gpus: Parameters<GpuHost['show']>) {
  const host = new GpuHost();
  host.show(...gpus);
  const { cluster } = await startFleet();
  const env = { PATH: host.path('bin') + delimiter + process.env.PATH };
  const join = () => cluster.addHost('a', { args: ['--host-root', host.root, '--vendor', 'nvidia'], env });
  const chips = async () => (await cluster.get('hosts', 'a')).status.chips;
  return { host, cluster, join, chips };
}

const train = job('train', { chips: 1, recovery: { mode: 'force' }, script: 'exec sleep 600' });

it('gives a waiting job no bad GPU, and moves it for free when an older driver loses the one that it has', async () => {
  const { host, cluster, join, chips } = await start(
    { gpu_recovery_action: 'Reset' },
    { 'mig.mode.current': 'Enabled' },
    {},
  );
  await cluster.apply(train);
  await join();
  expect((await cluster.jobReaches('train', { phase: 'Running', attempt: 1 })).pods[0].chips).toEqual([2]);

  host.behave({ status: 255, stops: true });
  host.show(
    { gpu_recovery_action: 'Reset' },
    {},
    'Unable to determine the device handle for GPU0000:3B:00.0: Unknown Error',
  );
  const moved = await cluster.jobReaches('train', { phase: 'Running', attempt: 2, retriesLeft: 3 });
  expect(moved.pods[0].chips).toEqual([1]);
  expect((await chips()).map(({ level }) => level)).toEqual(['RestartNPU', 'NotHandleFault', 'SeparateNPU']);
});

it('repairs a GPU whose recovery action is a reset', async () => {
  const { host, cluster, join, chips } = await start({ gpu_recovery_action: 'Reset' });
  const repair = { command: ['sed', '-i', 's/Reset/None/', host.path('gpus')] };
  await cluster.apply({
    apiVersion: 'muster.dev/v1',
    kind: 'HealthPolicy',
    metadata: { name: 'default' },
    spec: { repair },
  });
  await join();
  await until('the repair', async () => (await chips())[0]?.health === 'Healthy');
  expect((await chips())[0].faults).toMatchObject([{ code: 'GPU_NEEDS_RESET' }]);
});
