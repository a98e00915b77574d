import { describe, expect, it } from 'vitest';
import { manifest } from '../../support/rigs/rig.mjs';
import { job, until } from '../../support/cluster.mjs';
import { startFleet } from '../../support/fixture.ts';
import { hostsConfig, startPool } from '../../support/rigs/manual-rig.mjs';

const PAIR = { acceleratorVariant: 'a2-pair', numVms: 2, manual: { chipsPerHost: 8 } };
const GANG = { replicas: 2, slice: 'a2-pair' };
const group = (spec = {}) =>
  manifest('ScaleGroup', 'pairs', { provider: 'manual', maxSlices: 2, template: PAIR, ...spec });
const slicesOf = (rig) => rig.list('Slice').map(({ status }) => status.workers.map(({ host }) => host).join());

describe('the pool', () => {
  it('lends two hosts of three, and has all three again after a termination, which can be repeated', async () => {
    const { provider, freeHosts } = await startPool(3);
    const slice = await provider.createSlice(hostsConfig({ numVms: 2 }));
    expect(freeHosts()).toBe(1);
    await slice.terminate();
    expect([(await slice.describe()).state, freeHosts()]).toEqual(['DELETING', 3]);
    await provider.createSlice(hostsConfig({ numVms: 2 }));
    await slice.terminate();
    expect(freeHosts()).toBe(1);
  });

  it('takes no host when it has too few', async () => {
    const { provider, freeHosts } = await startPool(1);
    await expect(provider.createSlice(hostsConfig({ numVms: 3 }))).rejects.toThrow('Need 3 hosts but only 1 available');
    expect(freeHosts()).toBe(1);
  });

  it('lends a named host once', async () => {
    const { provider } = await startPool(5);
    await provider.createSlice(hostsConfig({ manual: { hosts: ['10.0.0.1'] } }, { id: 'ctrl-1' }));
    const naming = (...hosts: string[]) => provider.createSlice(hostsConfig({ manual: { hosts } }));
    await expect(naming('10.0.0.1')).rejects.toThrow('already allocated');
    await expect(naming('npu2', 'npu1')).rejects.toThrow('host npu1 is already allocated to ctrl-1');
    await expect(naming('npu2', '10.0.0.2')).rejects.toThrow('named twice');
    await expect(naming('npu9')).rejects.toThrow('host npu9 is not in the pool');
    const unnamed = await provider.createSlice(hostsConfig({}));
    expect((await unnamed.describe()).workers).toMatchObject([{ internalAddress: '10.0.0.2' }]);
    expect((await (await naming('npu5', 'npu3')).describe()).workers.map(({ id }) => id)).toEqual(['npu5', 'npu3']);
  });

  it('gives a named host to the next slice once it is back', async () => {
    const { provider, freeHosts } = await startPool(1);
    const slice = await provider.createSlice(hostsConfig({}));
    expect(freeHosts()).toBe(0);
    await slice.terminate();
    expect(freeHosts()).toBe(1);
    const next = await provider.createSlice(hostsConfig({ manual: { hosts: ['10.0.0.1'] } }));
    expect((await next.describe()).workers).toMatchObject([{ internalAddress: '10.0.0.1' }]);
  });
});

describe('a scale group', () => {
  it('lends a slice to a job that waits, and gives the hosts back once they are idle', async () => {
    const rig = await startPool(3);
    await rig.submit('train', GANG);
    await rig.submit('loose', { hostSelector: { 'muster.dev/host': 'npu3' } });
    await rig.apply(group());
    await rig.pass(500);
    expect([rig.job('train').phase, rig.hostsOf('train')]).toEqual(['Running', ['npu1', 'npu2']]);
    expect(rig.job('loose').phase).toBe('Pending');
    expect(rig.host('npu3').schedulable).toBe(false);

    await rig.delete('Job', 'train');
    await rig.pass(601_000);
    expect([slicesOf(rig), rig.freeHosts()]).toEqual([[], 3]);
    expect(rig.host('npu1').labels).not.toHaveProperty(['muster.dev/slice']);
  });

  it('says that the pool is short without asking it in vain, and goes on when a host is free', async () => {
    const rig = await startPool(3);
    await rig.submit('first', GANG);
    await rig.submit('second', GANG);
    await rig.apply(group());
    await rig.pass(15_000);
    expect(slicesOf(rig)).toEqual(['npu1,npu2']);
    expect(rig.job('second').reason).toContain('Need 2 hosts but only 1 available');
    expect(rig.get('ScaleGroup', 'pairs').status.lastFailure).toBeNull();
    await rig.addHost('npu4', { labels: { 'muster.dev/provider': 'manual' } });
    await rig.pass(500);
    expect(rig.hostsOf('second')).toEqual(['npu3', 'npu4']);
  });

  it.each([
    ['faulty', (rig) => rig.setChip('npu1', 0, 'Critical'), (rig) => rig.setChip('npu1', 0, 'OK')],
    ['unreachable', (rig) => rig.agents.npu1.goSilent(), (rig) => rig.agents.npu1.connect()],
  ])(
    'replaces a slice with a host that is %s, and holds that host out until it is healthy',
    async (_what, harm, heal) => {
      const rig = await startPool(3);
      await rig.apply(group());
      await rig.submit('train', GANG);
      await rig.pass(500);
      const { retriesLeft } = rig.job('train');
      await harm(rig);
      await rig.pass(60_000);
      expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 2, retriesLeft });
      expect([rig.hostsOf('train'), rig.list('Host').length, rig.freeHosts()]).toEqual([['npu2', 'npu3'], 3, 0]);
      await heal(rig);
      await rig.pass(600_000);
      expect(rig.freeHosts()).toBe(1);
    },
  );

  it('stops the work on its slices when it is deleted, and keeps their hosts', async () => {
    const rig = await startPool(2);
    await rig.apply(group());
    await rig.submit('train', GANG);
    await rig.pass(500);
    await rig.delete('ScaleGroup', 'pairs');
    await rig.pass(500);
    expect(rig.agents.npu1.orders('stop')).toHaveLength(1);
    expect([slicesOf(rig), rig.freeHosts()]).toEqual([[], 2]);
  });

  it("refuses what only Google's machines have", () => {
    expect(() => group({ zones: ['us-east5-a'] })).toThrow('zones: is only for provider gcp');
    expect(() => group({ template: { ...PAIR, capacityType: 'spot' } })).toThrow(
      'capacityType: is only for provider gcp',
    );
    expect(() => group({ provider: 'gcp' })).toThrow(/zones: is required.*manual: is only for provider manual/s);
  });
});

it('a loan of real agents outlives the coordinator', async () => {
  const { cluster } = await startFleet();
  const args = ['--simulate', '910b:8', '--label', 'muster.dev/provider=manual'];
  for (const name of ['npu1', 'npu2']) cluster.startAgent(name, { args });
  await cluster.apply(group(), job('train', { ...GANG, chips: 8 }));
  const before = await cluster.jobReaches('train', { phase: 'Running' });
  const [{ metadata }] = await cluster.list('slices');

  await cluster.kill(cluster.coordinator);
  await cluster.startCoordinator();
  await cluster.apply(job('second', { ...GANG, chips: 8 }));
  await cluster.jobReaches('second', { reason: /Need 2 hosts but only 0 available/ });
  await until('the hosts to return', async () =>
    (await cluster.list('hosts')).every(({ status }) => status.schedulable),
  );
  expect((await cluster.get('slices', metadata.name)).status.state).toBe('READY');
  expect((await cluster.get('jobs', 'train')).status.pods).toEqual(before.pods);
});
