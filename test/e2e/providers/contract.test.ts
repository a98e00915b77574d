// What every provider must do. A new one adds an entry to `BENCHES`.
import { describe, expect, it } from 'vitest';
import { sliceConfig, startGcp, TPU, VM, ZONE } from '../../support/cloud/gcp-bench.mjs';
import { hostsConfig, startPool } from '../../support/rigs/manual-rig.mjs';

async function gcpBench(template) {
  const { cloud, provider } = await startGcp();
  return {
    provider,
    zone: ZONE,
    sliceIn: (scaleGroup) => sliceConfig(template, { scaleGroup }),
    /** Keeps new slices from getting ready. */
    stall: () => (cloud.createMs = Infinity),
    machinesInUse: () => cloud.resources.length,
  };
}

async function manualBench() {
  const { provider, freeHosts } = await startPool(5);
  return {
    provider,
    zone: 'manual',
    sliceIn: (scaleGroup) => hostsConfig({}, { scaleGroup }),
    // Its hosts are running before they are asked for.
    stall: () => {},
    machinesInUse: () => 5 - freeHosts(),
  };
}

const BENCHES = {
  manual: manualBench,
  'gcp, TPU nodes': () => gcpBench(TPU),
  'gcp, queued resources': () => gcpBench({ ...TPU, gcp: { ...TPU.gcp, queued: true } }),
  'gcp, VMs': () => gcpBench(VM),
};

const idsOf = (items) => items.map(({ id }) => id).sort();

describe.each(Object.entries(BENCHES))('%s', (_name, start) => {
  it('gives a new slice an id, a zone, its group and workers', async () => {
    const { provider, zone, sliceIn } = await start();
    const slice = await provider.createSlice(sliceIn('my-group'));
    expect(slice).toMatchObject({ id: expect.stringMatching(/./), zone, scaleGroup: 'my-group' });
    expect((await slice.describe()).workers.length).toBeGreaterThan(0);
  });

  it('lists a slice that is still being created', async () => {
    const { provider, zone, sliceIn, stall } = await start();
    stall();
    const slice = await provider.createSlice(sliceIn('my-group'));
    expect(idsOf((await provider.inventory([zone])).slices)).toEqual([slice.id]);
  });

  it('shuts down having done nothing', async () => {
    const { provider } = await start();
    await expect(provider.shutdown()).resolves.toBeUndefined();
  });

  it('deletes no machine when it shuts down', async () => {
    const { provider, sliceIn, machinesInUse } = await start();
    await provider.createSlice(sliceIn('my-group'));
    await provider.shutdown();
    expect(machinesInUse()).toBe(1);
  });

  it('finds managed slices of every group without being given a zone', async () => {
    const { provider, sliceIn } = await start();
    const slices = [await provider.createSlice(sliceIn('group-a')), await provider.createSlice(sliceIn('group-b'))];
    const { slices: all } = await provider.inventory();
    expect(idsOf(all)).toEqual(idsOf(slices));
    expect(all.map(({ scaleGroup }) => scaleGroup).sort()).toEqual(['group-a', 'group-b']);
  });

  it('makes one slice when a create is repeated with its id', async () => {
    const { provider, sliceIn, machinesInUse } = await start();
    const config = { ...sliceIn('my-group'), id: 'the-one' };
    await provider.createSlice(config);
    expect((await provider.createSlice(config)).id).toBe('the-one');
    expect(machinesInUse()).toBe(1);
  });

  it('finds a slice again from what is stored, and deletes it however often it is asked', async () => {
    const { provider, sliceIn, machinesInUse } = await start();
    const { id, zone, kind, scaleGroup, createdAt, operation } = await provider.createSlice(sliceIn('my-group'));
    const slice = provider.slice({ id, zone, kind, scaleGroup, createdAt, operation });
    await slice.terminate();
    await expect.poll(async () => (await slice.describe()).gone, { timeout: 20_000 }).toBe(true);
    await slice.terminate();
    expect(machinesInUse()).toBe(0);
  });
});
