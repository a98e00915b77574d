import { hostUpdated } from '@muster/health';
import { expect, test } from 'vitest';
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
