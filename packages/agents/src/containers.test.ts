import { hostUpdated } from '@muster/health';
import { describe, expect, test } from 'vitest';
import { fixedPool } from '../../../test/support/rigs/pool-rig.mjs';
import { Rig } from '../../../test/support/rigs/rig.mjs';

const image = 'trainer:1';
const taken = { chips: [], milliCpu: 0, memoryMiB: 0 };
const node = { problem: null, labels: {}, taints: [], chipResource: null, picksChips: false, taken, podLimit: 100 };

/** Hosts named k… are Kubernetes nodes, d… have Docker, and the others have neither. */
async function fleetOf(...names: string[]) {
  const rig = await Rig.start(names);
  for (const name of names) {
    const agent = rig.agents[name];
    if (name.startsWith('k')) agent.facts.kubernetesNode = name;
    if (name.startsWith('d')) agent.facts.containers = { engine: 'docker', version: '1', allowedMounts: [`/${name}`] };
    agent.connect();
    if (name.startsWith('k')) rig.plane.engine.report(`node ${name}`, hostUpdated(name, { node }));
  }
  await rig.pass();
  return rig;
}

test('a gang goes wholly to one runtime, or waits', async () => {
  const rig = await fleetOf('k1', 'd1', 'd2', 'plain');
  await rig.submit('three', { image, replicas: 3 });
  await rig.submit('two', { image, replicas: 2, priority: 1 });
  expect(rig.job('three').pods).toEqual([]);
  expect(rig.hostsOf('two').sort()).toEqual(['d1', 'd2']);
});

test('a host whose engine does not work takes plain processes, and images again once it does', async () => {
  const rig = await fleetOf('d1');
  const { containers } = rig.agents.d1.facts;
  rig.agents.d1.send({ type: 'containers', containers: { ...containers, problem: 'its daemon is down' } });
  await rig.pass();
  await rig.submit('boxed', { image, chips: 1 });
  await rig.submit('plain', { chips: 1 });
  expect(rig.job('boxed')).toMatchObject({ pods: [], reason: expect.stringContaining('whose docker does not work') });
  expect(rig.hostsOf('plain')).toEqual(['d1']);
  rig.agents.d1.send({ type: 'containers', containers });
  await rig.pass();
  expect(rig.hostsOf('boxed')).toEqual(['d1']);
});

test("neither a spare nor a restarted rank leaves the gang's runtime", async () => {
  const rig = await fleetOf('k1', 'd1', 'd2');
  await rig.submit('train', { image, replicas: 2, spares: 1, recovery: { restart: 'pod', widen: false } });
  await rig.pass(5000);
  expect(rig.job('train')).toMatchObject({
    spares: [],
    sparesReason: expect.stringContaining('on Kubernetes, unlike'),
  });
  await rig.drill('d1', 0);
  await rig.pass(1000);
  expect(rig.hostsOf('train')).toEqual(['d2']);
});

test.each([{ preload: true }, { user: 'ada' }, { recovery: { onDisconnect: 'stop' } }])(
  'a job with %j keeps off Kubernetes',
  async (fields) => {
    const rig = await fleetOf('k1', 'd1');
    await rig.submit('train', { image, ...fields });
    expect(rig.hostsOf('train')).toEqual(['d1']);
  },
);

test('a job goes only where its mounts are allowed', async () => {
  const rig = await fleetOf('k1', 'd1', 'd2');
  await rig.submit('a', { image, mounts: [{ hostPath: '//d2/./x/' }] });
  await rig.submit('b', { image, mounts: [{ hostPath: '/d2' }] });
  expect(rig.agents.d2.orders('start')).toMatchObject([{ container: { image, mounts: [{ hostPath: '/d2/x' }] } }]);
  expect(rig.job('b').reason).toContain('allow mounting /d2');
});

test.each(['--privileged', 'oci-archive:/root/image.tar', 'dir:../x', 'a b'])('%s is no image', async (name) => {
  const rig = await fleetOf();
  expect(() => rig.submit('train', { image: name })).toThrow('must name a container image');
});

describe('where the driver gives a chip to one container', () => {
  async function setChips(rig, host: string, fields: object) {
    for (const chip of rig.agents[host].chips) await rig.setChip(host, chip.card, fields);
  }

  test('a share in a container waits with the cause, until the chips are in sharing mode', async () => {
    const rig = await fleetOf('d1');
    await rig.submit('boxed', { image, chips: 0.5, replicas: 2 });
    await rig.submit('whole', { image, chips: 1 });
    await rig.submit('plain', { chips: 0.5, replicas: 2 });
    expect(['boxed', 'whole', 'plain'].map((name) => rig.job(name).phase)).toEqual(['Pending', 'Running', 'Running']);
    expect(rig.job('boxed').reason).toMatch(/1 host where Ascend's driver .* device-share mode is off/);
    await setChips(rig, 'd1', { deviceShare: true });
    expect(rig.job('boxed').phase).toBe('Running');
  });

  test("a pool's shares wait too", async () => {
    const rig = await fleetOf('d1');
    await rig.apply(fixedPool(2, { template: { image, chips: 0.5 } }));
    expect([rig.agents.d1.orders('start'), rig.get('Pool', 'warm').status.reason]).toEqual([
      [],
      expect.stringContaining('device-share'),
    ]);
  });

  test('a preloaded job keeps its spare, has no successor, says why, and restarts', async () => {
    const rig = await fleetOf('d1', 'd2');
    await rig.submit('train', { image, preload: true, spares: 1 });
    const expected = {
      phase: 'Running',
      successors: { total: 0 },
      sparesReason: expect.stringContaining('device-share'),
    };
    expect(rig.job('train')).toMatchObject({ ...expected, spares: [{ host: 'd2' }] });
    await rig.drill('d1', 0);
    await rig.pass(5000);
    expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 2, successors: { total: 0 } });
  });

  test.each([
    ['chips in sharing mode', { image }, { deviceShare: true }],
    ['simulated chips', { image }, { simulated: true }],
    ['a container without chips', { image, chips: 0 }, {}],
    ['a plain process', {}, {}],
  ])('there is a successor for %s', async (_what, template, chips) => {
    const rig = await fleetOf('d1');
    await setChips(rig, 'd1', chips);
    await rig.submit('train', { ...template, preload: true });
    expect(rig.job('train')).toMatchObject({ successors: { total: 1 }, sparesReason: '' });
  });

  test("other vendors' chips are shared", async () => {
    const rig = await fleetOf();
    await rig.addHost('gpu', { vendor: 'nvidia', model: 'H100' });
    rig.agents.gpu.facts.containers = { engine: 'docker', version: '1', allowedMounts: [] };
    rig.agents.gpu.connect();
    await rig.submit('train', { image, chips: 0.5, preload: true });
    expect(rig.job('train')).toMatchObject({ phase: 'Running', successors: { total: 1 } });
  });
});
