// A real agent and coordinator on a made-up kernel log and sysfs.
import { delimiter } from 'node:path';
import { expect, it } from 'vitest';
import { GpuHost } from '../../packages/probes/src/nvidia/test-gpus.ts';
import { job, until } from '../support/cluster.mjs';
import { startFleet } from '../support/fixture.ts';

const PORT_STATE = 'sys/class/infiniband/mlx5_0/ports/1/state';

async function start(...args: string[]) {
  const host = new GpuHost();
  host.show({ 'pci.bus_id': '00000000:1B:00.0' }, { 'pci.bus_id': '00000000:2B:00.0' });
  host.link('sys/bus/pci/devices/0000:1b:00.0', '../../../devices/pci0000:1a/0000:1a:02.0/0000:1b:00.0');
  host.write(PORT_STATE, '4: ACTIVE');
  const { cluster } = await startFleet();
  const env = { PATH: host.path('bin') + delimiter + process.env.PATH };
  await cluster.addHost('a', { args: ['--host-root', host.root, '--vendor', 'nvidia', ...args], env });
  const degradedBy = async () =>
    (await cluster.get('hosts', 'a')).status.conditions.flatMap(({ name, severity }) =>
      severity === 'Degraded' ? name : [],
    );
  return { host, cluster, degradedBy };
}

const train = (name: string, script = 'exec sleep 600') => job(name, { chips: 1, recovery: { mode: 'force' }, script });

it('moves a job off the GPU beneath a failed PCIe port, and stops new work for a dead adapter until a release', async () => {
  const { host, cluster, degradedBy } = await start('--check-interval', '1h');
  await cluster.apply(train('train'));
  expect((await cluster.jobReaches('train', { phase: 'Running', attempt: 1 })).pods[0].chips).toEqual([0]);
  host.kernelSays('pcieport 0000:1a:02.0: DPC: containment event, status:0x1f01 source:0x0000');
  const moved = await cluster.jobReaches('train', { phase: 'Running', attempt: 2, retriesLeft: 3 });
  expect(moved.pods[0].chips).toEqual([1]);

  host.kernelSays('mlx5_core 0000:4b:00.0: poll_health:971:(pid 0): Fatal error 1 detected');
  await until('the condition', async () => (await degradedBy()).join() === 'kernel/adapter-failed');
  await cluster.apply(train('next'));
  await cluster.muster(['fault', 'release', 'a']);
  await cluster.jobReaches('next', { phase: 'Running' });
  expect(await degradedBy()).toEqual([]);
});

it('excuses the crash that follows a lost port, and takes the job back once an operator has given the port up', async () => {
  const { host, cluster, degradedBy } = await start('--check-interval', '1h');
  const crashOnce = `[ $MUSTER_ATTEMPT = 1 ] || exec sleep 600; until grep -q DOWN ${host.path(PORT_STATE)}; do sleep 0.05; done; exit 1`;
  await cluster.apply(train('train', crashOnce));
  await cluster.jobReaches('train', { phase: 'Running', attempt: 1 });
  host.write(PORT_STATE, '1: DOWN');
  await until('the condition', async () => (await degradedBy()).join() === 'rdma/mlx5_0:1');
  await cluster.muster(['fault', 'release', 'a']);
  await cluster.jobReaches('train', { phase: 'Running', attempt: 2, retriesLeft: 3 });
  expect(await degradedBy()).toEqual([]);
});

it('shows a GPU that only PCI lists, and a host that takes no work, where an operator looks first', async () => {
  const { host, cluster, degradedBy } = await start('--check-interval', '100ms');
  host.pciDevice('0000:9a:00.0', { vendor: '0x10de', class: '0x030200' });
  await until('the note', async () => /lacks a chip.*0000:9a:00.0/.test((await cluster.muster(['status'])).stdout));
  expect((await cluster.get('hosts', 'a')).status.schedulable).toBe(true);
  host.write(PORT_STATE, '1: DOWN');
  await until('the condition', async () => (await degradedBy()).length > 0);
  expect((await cluster.muster(['get', 'hosts'])).stdout).toMatch(/Ready +Degraded/);
});
