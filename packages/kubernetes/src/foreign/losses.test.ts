import { describe, expect, test } from 'vitest';
import { ForeignRig, GRACE_SECONDS } from './rig.mjs';

const FORCE = { 'fault-scheduling': 'force' };
const RETRY = { 'fault-scheduling': 'grace', 'fault-retry-times': '10' };
const EVICTED = { type: 'DisruptionTarget', status: 'True', reason: 'EvictionByEvictionAPI' };

/** The pod is deleted, is killed by SIGTERM and goes. */
async function lose(rig, name, condition?: object) {
  await rig.delete(name, condition);
  await rig.crash(name);
  rig.pods.delete(name);
  await rig.sync();
}

function service(labels, { kind = 'ReplicaSet', minMember = 1, annotations = {} } = {}) {
  const edit = ({ spec, metadata }) => {
    spec.restartPolicy = 'Always';
    metadata.labels['pod-template-hash'] = '5d4f8';
  };
  const owner = { kind, name: kind === 'ReplicaSet' ? 'web-5d4f8' : 'web' };
  return ForeignRig.running(labels, { size: 4, minMember, name: 'podgroup-owner-1', owner, edit, annotations });
}

describe.each([
  ['ReplicaSet', 1, FORCE],
  ['ReplicaSet', 4, RETRY],
  ['StatefulSet', 1, RETRY],
  ['StatefulSet', 4, FORCE],
])('a %s whose minMember is %i', (kind, minMember, labels) => {
  test('is scaled to zero and back, rolled and evicted, and no pod is deleted', async () => {
    const rig = await service(labels, { kind, minMember });
    for (const rank of [3, 2, 1, 0]) await lose(rig, `p${rank}`);
    expect(rig.status.phase).toBe('Pending');
    for (const rank of [0, 1, 2, 3]) rig.make(rank);
    await rig.sync();
    for (const rank of [3, 2, 1, 0]) {
      await lose(rig, `p${rank}`, rank % 2 === 0 ? EVICTED : undefined);
      rig.make(rank);
      await rig.sync();
    }
    await rig.pass(600_000);
    expect(rig.status).toMatchObject({ phase: 'Running', reason: '4 pods ready', incidents: 0 });
    expect([rig.list('Pod').length, rig.logged]).toEqual([4, []]);
  });

  test('is left to replace a pod that its kubelet evicts', async () => {
    const rig = await service(labels, { kind, minMember });
    rig.pods.get('p1').status = { phase: 'Failed', reason: 'Evicted', message: 'The node was low on memory' };
    await rig.sync();
    rig.make(1, { name: 'again' });
    await rig.sync();
    expect(rig.status).toMatchObject({ phase: 'Running', reason: '4 pods ready', incidents: 0 });
  });
});

test.each([
  ['a replica', 1, undefined, { p1: 'force' }],
  ['a gang that was evicted from it', 4, EVICTED, { p0: 'force', p1: 'force', p2: 'force', p3: 'force' }],
  ['a gang that may have been scaled down', 4, undefined, {}],
])('a node that is lost under a deleted pod of %s', async (_, minMember, condition, orders) => {
  const rig = await service(FORCE, { kind: 'StatefulSet', minMember });
  await rig.delete('p1', condition);
  rig.nodes.get('n1').ready = false;
  await rig.sync();
  expect(rig.orders).toEqual({});
  await rig.pass(11_000);
  await rig.sync();
  expect(rig.orders).toEqual(orders);
  expect(rig.incidents('web').map(({ faults }) => faults[0].reason)).toEqual(orders.p1 ? ['NodeUnhealthy'] : []);
});

describe('replicas', () => {
  test.each([1, 2])(
    'lose only the faulty one, also of rank 0 or without room, when %i is enough',
    async (minMember) => {
      const rig = await service(FORCE, { minMember });
      await rig.breakChip('n0');
      expect(await rig.remove()).toEqual([0]);
      const waiting = rig.make(0, { node: '' });
      await rig.sync();
      await rig.pass(60_000);
      await rig.sync();
      expect([rig.orders, rig.status.phase, rig.record.spec.replicas]).toEqual([{}, 'Recovering', 4]);
      waiting.spec.nodeName = 'n4';
      await rig.sync();
      expect(rig.status).toMatchObject({ phase: 'Running', incidents: 1 });
    },
  );

  test('have recovered if they are scaled down for want of room', async () => {
    const rig = await service(FORCE);
    await rig.breakChip('n0');
    await rig.remove();
    await rig.pass(11_000);
    await rig.sync();
    expect([rig.status.phase, rig.record.spec.replicas]).toEqual(['Running', 3]);
  });

  test('pay for a crash, though another has just been scaled away', async () => {
    const rig = await service(RETRY);
    await lose(rig, 'p3');
    await rig.crash('p1');
    expect([Object.keys(rig.orders), rig.status.retriesLeft]).toEqual([['p1'], 9]);
  });

  test.each([{ minMember: 4 }, { annotations: { 'huawei.com/schedule_minAvailable': '4' } }])(
    'that need each other, by %o, restart together',
    async (options) => {
      const rig = await service(FORCE, options);
      await rig.breakChip('n1');
      expect(Object.keys(rig.orders)).toHaveLength(4);
    },
  );

  test('are shown under the name of their Deployment, and counted as they are', async () => {
    const rig = await service(FORCE);
    await lose(rig, 'p3');
    expect(rig.list('Job')).toMatchObject([
      { metadata: { name: 'web' }, spec: { replicas: 3, template: { chips: 2 } }, status: { reason: '3 pods ready' } },
    ]);
    await rig.breakChip('n1');
    expect(rig.job('podgroup-owner-1').incidents).toBe(1);
    expect(rig.incidents('podgroup-owner-1')).toHaveLength(1);
    rig.pods.get('p2').spec.containers[0].resources.limits = {};
    await rig.sync();
    expect(rig.status.foreign.chips).toBe(4);
  });

  test("of a Deployment's newer ReplicaSet take its name, and the older keep their incidents", async () => {
    const rig = await service(FORCE);
    await rig.breakChip('n1');
    rig.key = 'default/podgroup-owner-2';
    const ownerReferences = [{ kind: 'ReplicaSet', name: 'web-77b9c', uid: 'owner-2' }];
    Object.assign(rig.group.metadata, { name: 'podgroup-owner-2', ownerReferences });
    rig.pods.clear();
    rig.make(4).metadata.labels['pod-template-hash'] = '77b9c';
    await rig.sync();
    expect(rig.list('Job').map(({ metadata }) => metadata.name)).toEqual(['web', 'web-5d4f8']);
    expect([rig.incidents('web').length, rig.incidents('web-5d4f8').length, rig.logged]).toEqual([0, 1, []]);
  });
});

describe('a gang that runs to completion', () => {
  const annotate = (rig, name, key, value) => (rig.pods.get(name).metadata.annotations[`volcano.sh/${key}`] = value);

  test.each([
    ['has a node', 'n3'],
    ['has none', ''],
  ])('restarts around a pod that was deleted, once its owner has made one that %s', async (_, node) => {
    const rig = await ForeignRig.running(FORCE);
    await lose(rig, 'p1');
    rig.group.status.phase = 'Inqueue';
    await rig.pass(60_000);
    expect(rig.status.incidents).toBe(0);
    const { spec } = rig.make(1, { node });
    await rig.sync();
    expect(rig.orders).toEqual({ p0: 'force', p2: 'force' });
    spec.nodeName = 'n3';
    await rig.recreate();
    expect(rig.incidents('pg')).toMatchObject([
      { stage: 'Recovered', charge: 'Free', faults: [{ reason: 'PodDeleted' }] },
    ]);
  });

  test.each([
    ['evicted', (rig) => lose(rig, 'p1', EVICTED)],
    ['preempted by an old Volcano', (rig) => lose(rig, 'p1', { type: 'Ready', status: 'False', reason: 'Evict' })],
    ['preempted by Kueue', (rig) => lose(rig, 'p1', { type: 'TerminationTarget', status: 'True' })],
    ['drained without eviction', (rig) => rig.cordoned.push('n1') && lose(rig, 'p1')],
  ])('is left alone after a pod is %s, until another crashes', async (_, evict) => {
    const rig = await ForeignRig.running(FORCE);
    await evict(rig);
    rig.make(1, { node: 'n3' });
    await rig.sync();
    await rig.pass(600_000);
    expect(rig.status).toMatchObject({ phase: 'Running', incidents: 0 });
    await rig.crash('p2');
    expect(Object.keys(rig.orders).sort()).toEqual(['p0', 'p1', 'p2']);
    await rig.recreate();
    expect([rig.status.phase, rig.status.incidents, rig.logged]).toEqual(['Running', 1, []]);
  });

  test('gives a pod that is still saving after an eviction the whole grace of a later recovery', async () => {
    const rig = await ForeignRig.running(RETRY);
    await rig.delete('p1', EVICTED);
    await rig.pass(2 * GRACE_SECONDS * 1000);
    await rig.crash('p2');
    expect(rig.orders.p1).toBe('grace');
    await rig.pass(GRACE_SECONDS * 1000 + 100);
    expect(rig.orders.p1).toBe('force');
  });

  test('is not restarted for a crash long after an eviction', async () => {
    const rig = await ForeignRig.running(FORCE);
    await lose(rig, 'p1', EVICTED);
    rig.make(1);
    await rig.sync();
    await rig.pass(1_801_000);
    await rig.crash('p2');
    expect(rig.status.incidents).toBe(0);
  });

  test.each([
    [
      'is scaled down, though its group lags, and up again',
      async (rig) => {
        await lose(rig, 'p1');
        rig.group.spec.minMember = 2;
        await rig.sync();
        rig.group.spec.minMember = 3;
      },
    ],
    [
      'is suspended and resumed',
      async (rig) => {
        for (const name of ['p0', 'p1', 'p2']) await lose(rig, name);
        for (const rank of [0, 2]) rig.make(rank);
      },
    ],
    [
      'has one task restarted by Volcano',
      (rig) => annotate(rig, 'p1', 'controller-out-of-sync', 'true') && lose(rig, 'p1'),
    ],
    [
      'has a policy that restarts only a deleted pod',
      async (rig) => {
        await lose(rig, 'p1');
        rig.edit = ({ metadata }) => (metadata.annotations['volcano.sh/job-retry-count'] = '1');
      },
    ],
    [
      'recovers by the pod',
      (rig) => {
        rig.group.metadata.labels = { ...FORCE, 'pod-rescheduling': 'on' };
        return lose(rig, 'p1');
      },
    ],
  ])('loses no healthy pod when it %s', async (_, change) => {
    const rig = await ForeignRig.running(FORCE);
    await change(rig);
    rig.make(1);
    await rig.sync();
    await rig.pass(60_000);
    expect(rig.status).toMatchObject({ phase: 'Running', incidents: 0 });
    expect(rig.status.pods).toHaveLength(3);
  });

  test('keeps the pods that its owner made while the last crash was judged', async () => {
    const rig = await ForeignRig.running({ ...FORCE, 'fault-retry-times': '1' });
    await rig.crash('p1');
    await rig.recreate();
    await rig.pass(31_000);
    await rig.crash('p2');
    for (const [rank, node] of ['n0', 'n1', 'n3'].entries()) rig.make(rank, { node });
    await rig.sync();
    await rig.breakChip('n2');
    expect([rig.orders, rig.status.phase, rig.incidents('pg')[0].charge]).toEqual([{}, 'Running', 'Returned']);
  });
});
