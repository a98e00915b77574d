// Anyone who may create pods in a namespace of their own can put Muster's marks on one.
import { expect, test } from 'vitest';
import { ChipsRig } from './chips-rig.mjs';

const [POD_ID, NAME, IDENTITY] = ['pod-id', 'name', 'identity'].map((key) => `muster.dev/${key}`);
const OTHER_ID = '0123456789abcdef';

async function withJob() {
  const rig = await ChipsRig.withNodes(['a']);
  await rig.run('train');
  const real = rig.objectOf('train');
  const identity = JSON.parse(real.metadata.annotations[IDENTITY]);
  const add = (claimed?: { id: string }, status = { phase: 'Running' }) => {
    const annotations = { [NAME]: 'theirs/fake', [IDENTITY]: JSON.stringify(claimed) };
    const marks = claimed && { labels: { [POD_ID]: claimed.id }, annotations };
    const spec = { nodeName: 'a', containers: [{ name: 'main' }] };
    return rig.objects.create('pods', { metadata: { namespace: 'theirs', name: 'fake', ...marks }, spec, status });
  };
  const unknown = () => rig.plane.engine.fleet.unknownPods();
  return { rig, real, identity, add, unknown };
}

test("a pod with the id of another namespace's does not speak for it", async () => {
  const { rig, real, identity, add } = await withJob();
  add(identity, { phase: 'Succeeded' });
  await rig.admit(real, ['GPU-0']);
  await rig.pass(5000);
  expect(rig.job('train')).toMatchObject({ phase: 'Running', attempt: 1 });
});

test("a pod is not counted among those of another namespace's job", async () => {
  const { rig, identity, add, unknown } = await withJob();
  add({ ...identity, id: OTHER_ID, namespace: 'theirs' });
  await rig.pass(1000);
  expect(unknown()).toEqual([]);
});

test('an unknown pod holds no more than it asked Kubernetes for', async () => {
  const { rig, identity, add, unknown } = await withJob();
  const demand = { chipShare: 1000, milliCpu: 64_000, memoryMiB: 65_536 };
  add({ ...identity, id: OTHER_ID, namespace: 'theirs', owner: { ...identity.owner, uid: OTHER_ID }, demand });
  await rig.pass(1000);
  expect(unknown()).toMatchObject([{ chips: [], demand: { milliCpu: 0, memoryMiB: 0 } }]);
});

test("what a pod tells its agent of itself gives way to the API server's word", async () => {
  const { rig, identity, add, unknown } = await withJob();
  const nodePods = [{ uid: add().metadata.uid, identity: { ...identity, id: OTHER_ID } }];
  const agent = rig.agents.a;
  const send = agent.send.bind(agent);
  agent.send = (message) => send(message.type === 'hello' ? { ...message, nodePods } : message);
  await rig.restartAndReconnect();
  expect(unknown()).toHaveLength(1);
  rig.startRuntime();
  await rig.pass(1000);
  expect(unknown()).toEqual([]);
});
