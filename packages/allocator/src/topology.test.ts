import { describe, expect, it } from 'vitest';
import { job, manifest, Rig } from '../../../test/support/rigs/rig.mjs';

const chipsOf = (rig, name) => rig.job(name).pods.map(({ chips }) => chips);
const gang = (name, { template, ...spec }) =>
  manifest('Job', name, { ...spec, template: { command: ['train'], chips: 8, ...template } });

/** Leaves only the `free` chips of a host, with every chip still healthy. */
async function leaveFree(rig, host, free) {
  const { length } = rig.agents[host].chips;
  const names = Array.from({ length }, (_, index) => `${host}-${index}`);
  for (const name of names) await rig.submit(name, { chips: 1, hostSelector: { 'muster.dev/host': host } });
  for (const name of names) if (free.includes(chipsOf(rig, name)[0][0])) await rig.delete('Job', name);
}

/** `{ r1: 2 }` gives the hosts `r1-0` and `r1-1`. */
function hostsIn(label, sizes, options = {}) {
  return Object.fromEntries(
    Object.entries(sizes).flatMap(([domain, size]) =>
      Array.from({ length: size }, (_, index) => [
        `${domain}-${index}`,
        { ...options, labels: { ...options.labels, [label]: domain } },
      ]),
    ),
  );
}

describe('links inside a host', () => {
  it.each([
    ['910A', 8, [0, 1, 4, 5, 6], 1, [4]],
    ['910A', 8, [0, 1, 2, 4, 5, 6, 7], 2, [4, 5]],
    ['910A', 8, [2, 3, 4, 5], 4, undefined],
    ['910A', 8, [0, 1, 2, 3, 4, 5, 6, 7], 8, [0, 1, 2, 3, 4, 5, 6, 7]],
    ['910B3', 8, [1, 3, 6], 3, [1, 3, 6]],
    ['910B2C', 16, [0, 1, 2, 3, 8, 9, 10], 3, [8, 9, 10]],
    ['910B2C', 16, [5, 6, 7, 8, 9], 4, undefined],
    ['910B2C', 16, [0, 1, 2, 3, 4, 5, 9, 10, 11, 12, 13], 10, [1, 2, 3, 4, 5, 9, 10, 11, 12, 13]],
    ['910B2C', 16, [0, 1, 2, 3, 4, 9, 10, 11, 12, 13], 10, undefined],
    ['a3', 16, [5, 6, 10, 11], 2, [10, 11]],
    ['a3', 16, [5, 6, 10, 11], 4, undefined],
    ['a3', 16, [0, 1, 7], 1, [7]],
  ])('on a %s of %i with %j free, a pod of %i gets %j', async (model, chips, free, wanted, expected) => {
    const rig = await Rig.start({ a: { model, chips } });
    await leaveFree(rig, 'a', free);
    await rig.submit('train', { chips: wanted });
    expect(chipsOf(rig, 'train')[0]).toEqual(expected);
    expect(rig.job('train').reason).toContain(expected ? 'ready' : '1 host whose free chips are not linked');
  });

  it('needs only equal halves of a 16-chip 910B for the pods of a gang', async () => {
    const rig = await Rig.start({ a: { chips: 16 }, b: { chips: 16 } });
    await leaveFree(rig, 'a', [0, 1, 2, 3, 4, 9, 10, 11, 12, 13]);
    await rig.submit('train', { chips: 10, replicas: 2 });
    expect(rig.hostsOf('train').sort()).toEqual(['a', 'b']);
  });

  it('prefers the host whose ring is best, and before that the one with every chip healthy', async () => {
    const rig = await Rig.start({ a: { model: '910A' }, b: { model: '910A' }, c: { model: '910A' } });
    await leaveFree(rig, 'a', [0, 1]);
    await leaveFree(rig, 'b', [0, 1, 2]);
    await leaveFree(rig, 'c', [0, 7]);
    await rig.setChip('c', 7, 'Critical');
    await rig.submit('train', { chips: 1 });
    expect(rig.hostsOf('train')).toEqual(['b']);
  });

  it('tells an A3 from a 910 of the same name by its two dies a card', async () => {
    const rig = await Rig.start({ a: { chips: 0 } });
    const die = { vendor: 'ascend', model: 'Ascend910', reportedHealth: 'OK', networkUp: true, simulated: false };
    rig.agents.a.chips = [0, 1, 2, 3, 4, 5].map((id) => ({
      ...die,
      card: id >> 1,
      chip: id % 2,
      logicId: id,
      physicalId: null,
    }));
    rig.agents.a.reportChips();
    await rig.submit('train', { chips: 6 });
    expect(rig.job('train').phase).toBe('Running');
  });

  it.each([
    [{ model: '910A' }, { chips: 3 }, 'a pod 3 chips: the sizes that fit are 1, 2, 4, 8'],
    [{}, { chips: 9 }, 'a pod 9 chips: the sizes that fit are 1 to 8'],
    [{ labels: { 'accelerator-type': 'module' } }, { chips: 6 }, 'a pod 6 chips: the sizes that fit are 1, 2, 4, 8'],
    [{ model: 'a3', chips: 4 }, { chips: 1, replicas: 2 }, 'a pod of a gang 1 chip: the sizes that fit are 2, 4'],
  ])('says that %j can never serve %j, and what it can', async (host, request, expected) => {
    const rig = await Rig.start({ a: host });
    const [{ warnings }] = await rig.submit('train', request);
    expect(warnings).toEqual([`no host could ever give ${expected}`]);
    expect(rig.job('train').reason).toContain(expected);
  });
});

describe('a request that could never fit', () => {
  it.each([
    [{ template: { cpu: 65 } }, 'no host could ever give this pod 65 CPUs: the most that fits is 64'],
    [{ template: { memory: '1Ti' } }, /give this pod .* of memory: the most that fits is 64/],
    [{ template: { chipModels: ['H100'] } }, 'no host has H100 chips for it: the models there are 910B3'],
    [
      { replicas: 5, topology: { domain: 'rack' }, template: { chips: 4 } },
      'no rack could ever hold 5 such pods: the most that fits in one is 4',
    ],
  ])('is told what would: %j', async (spec, expected) => {
    const rig = await Rig.start(hostsIn('rack', { r1: 2, r2: 1 }));
    const [{ warnings }] = await rig.apply(gang('train', spec));
    expect(warnings[0]).toMatch(expected);
    expect(rig.job('train').reason).toMatch(expected);
  });
});

describe('domains', () => {
  it.each([
    [{}, ['r2-0', 'r2-1']],
    [{ prefer: 'idlest' }, ['r3-0', 'r3-1']],
    [{ spareHosts: 1 }, ['r3-0', 'r3-1']],
  ])('with %j, keeps a gang in one rack: %j', async (options, expected) => {
    const rig = await Rig.start(hostsIn('rack', { r1: 1, r2: 2, r3: 3 }));
    await rig.apply(gang('train', { replicas: 2, topology: { domain: 'rack', ...options } }));
    expect(rig.hostsOf('train')).toEqual(expected);
  });

  it('waits for a required domain, and spreads over few when it is only preferred', async () => {
    const rig = await Rig.start(hostsIn('rack', { r1: 1, r2: 2, r3: 3 }));
    await rig.apply(gang('strict', { replicas: 5, topology: { domain: 'rack' } }));
    await rig.apply(gang('typo', { topology: { domain: 'rak' } }));
    await rig.apply(gang('loose', { replicas: 5, topology: { domain: 'rack', required: false } }));
    expect(rig.hostsOf('loose')).toEqual(['r3-0', 'r3-1', 'r3-2', 'r2-0', 'r2-1']);
    expect(rig.job('strict').reason).toContain('3 of 5 pods would fit in one rack');
    expect(rig.job('typo').reason).toContain('no host has the label rak');
  });

  it('keeps spares where they can take a rank', async () => {
    const rig = await Rig.start(hostsIn('rack', { r1: 2, r2: 3 }));
    await rig.apply(gang('train', { replicas: 2, spares: 1, topology: { domain: 'rack' } }));
    expect(rig.job('train').spares).toMatchObject([{ host: 'r2-2' }]);
    await rig.drill('r2-1', 0);
    expect(rig.hostsOf('train')).toEqual(['r2-0', 'r2-2']);
  });

  it('keeps a gang that selects super-pod servers in one super-pod, with whole hosts', async () => {
    const labels = { 'accelerator-type': 'module-a3-8-super-pod' };
    const rig = await Rig.start(hostsIn('muster.dev/super-pod', { s1: 1, s2: 2, s3: 4 }, { labels }));
    await rig.submit('train', { replicas: 2, hostSelector: labels });
    await rig.submit('halves', { replicas: 2, chips: 4, hostSelector: labels });
    expect(rig.hostsOf('train')).toEqual(['s3-0', 's3-1']);
    expect(rig.job('halves').reason).toContain('the sizes that fit are 8');
  });

  const inBlocks = { replicas: 4, topology: { domain: 'pod', blockReplicas: 2 }, recovery: { restart: 'pod' } };
  const attempts = (rig) => rig.job('train').pods.map(({ attempt }) => attempt);

  it('moves the whole block after 6 s without room beside a faulty rank', async () => {
    const rig = await Rig.start(hostsIn('pod', { p1: 2, p2: 2, p3: 2 }));
    await rig.apply(gang('train', inBlocks));
    expect(rig.hostsOf('train')).toEqual(['p1-0', 'p1-1', 'p2-0', 'p2-1']);
    await rig.drill('p2-1', 0);
    await rig.pass(5800);
    expect(attempts(rig)).toEqual([1, 1, 1]);
    await rig.pass(400);
    expect(rig.hostsOf('train')).toEqual(['p1-0', 'p1-1', 'p3-0', 'p3-1']);
    expect(attempts(rig)).toEqual([1, 1, 2, 2]);
  });

  it('restarts the whole job after 6 s if the block has rank 0, and after 12 s if moving the block is no help', async () => {
    const rig = await Rig.start(hostsIn('pod', { p1: 2, p2: 2, p3: 2 }));
    await rig.apply(gang('train', inBlocks));
    await rig.drill('p1-1', 0);
    await rig.pass(6200);
    expect(attempts(rig)).toEqual([2, 2, 2, 2]);
    await rig.drill(rig.hostsOf('train')[3], 0);
    await rig.pass(11_800);
    expect(attempts(rig)).toEqual([2, 2]);
    await rig.pass(400);
    expect(attempts(rig)).toEqual([]);
  });
});

describe('a TPU slice', () => {
  const slice = 'v5litepod-16';
  const addSlice = async (rig, id, indexes) => {
    for (const [at, index] of indexes.entries()) {
      const labels = {
        'muster.dev/slice': id,
        'muster.dev/slice-type': slice,
        'muster.dev/worker-index': String(index),
      };
      await rig.addHost(`${id}-${at}`, { chips: 4, model: 'v5e', labels });
    }
  };

  it('is taken whole, by worker index, once all of it has joined, and again whole after a fault', async () => {
    const rig = await Rig.start(['plain']);
    await rig.submit('train', { slice, chips: 0 });
    expect(rig.job('train').reason).toBe('waiting for a slice of type v5litepod-16: the fleet has none');
    await addSlice(rig, 'part', [0, 1, 2]);
    expect(rig.job('train').pods).toEqual([]);
    await addSlice(rig, 'one', [2, 0, 3, 1]);
    expect(rig.hostsOf('train')).toEqual(['one-1', 'one-3', 'one-0', 'one-2']);
    expect(chipsOf(rig, 'train')[0]).toEqual([0, 1, 2, 3]);
    await addSlice(rig, 'two', [0, 1, 2, 3]);
    await rig.drill('one-0', 1);
    expect(rig.hostsOf('train')).toEqual(['two-0', 'two-1', 'two-2', 'two-3']);
  });

  it.each([
    [{ replicas: 2, chips: 4 }, 'must be 4, one for each host'],
    [{ chips: 8 }, 'must be at most 4'],
    [{ chips: 4, spares: 1 }, 'must be 0 with template.slice'],
  ])('refuses %j', (spec, message) => {
    expect(() => job('train', { slice, ...spec })).toThrow(message);
  });
});
