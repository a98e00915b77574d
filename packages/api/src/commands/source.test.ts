import { planFromSource, planPriorityCap } from './source.ts';
import { wantsOf } from '../../../autoscaler/src/demand.ts';
import { put } from '@muster/fleet';
import { expect, it } from 'vitest';
import { claim, fixedPool, pool, PoolRig } from '../../../../test/support/rigs/pool-rig.mjs';
import { job, manifest } from '../../../../test/support/rigs/rig.mjs';

const OUTSIDE = 'not on Kubernetes, as a custom resource must be';
const sourceOf = ({ kind, metadata: { name } }) => ({
  apiVersion: 'muster.dev/v1',
  kind,
  name,
  uid: name,
  annotations: {},
});
const set = (spec = {}) => manifest('InstanceSet', 'chat', { template: { command: ['serve'], chips: 1 }, ...spec });

/** Its hosts are process hosts. */
async function start(hosts = ['a'], settings = {}) {
  const rig = await PoolRig.start(hosts, settings);
  const commit = (plan) => rig.request((world) => ({ plan: plan(world), reply() {} }));
  const fromKubernetes = (wanted) => commit((world) => planFromSource(world, wanted, sourceOf(wanted)));
  /** As the last release stored it. */
  async function alreadyRunning(table, wanted) {
    await rig.apply(wanted);
    const record = rig.fleet[table].get(rig.get(wanted.kind, wanted.metadata.name).metadata.uid);
    await commit(() => [put(table, { ...record, source: sourceOf(wanted) })]);
    return record;
  }
  return { rig, commit, fromKubernetes, alreadyRunning };
}

it.for([job('train', { chips: 1 }), set(), fixedPool(1)])(
  'a $kind starts nothing on a process host',
  async (wanted) => {
    const { rig, fromKubernetes } = await start();
    await fromKubernetes(wanted);
    await rig.pass(10_000);
    expect(rig.orders('start')).toEqual([]);
    expect(rig.get(wanted.kind, wanted.metadata.name).status.reason).toContain(OUTSIDE);
  },
);

it("a job neither preempts on a process host, nor holds back the API's job of the same shape", async () => {
  const { rig, fromKubernetes } = await start();
  await rig.submit('first');
  await fromKubernetes(job('theirs', { priority: 5 }));
  await rig.submit('ours', { priority: 5, recovery: { graceSeconds: 1 } });
  await rig.pass(10_000);
  await rig.delete('Job', 'ours');
  await rig.pass(10_000);
  const started = rig.orders('start').map(({ identity }) => identity.owner.name);
  expect([started, rig.job('theirs').attempt]).toEqual([['first', 'ours', 'first'], 0]);
});

it.for(['before', 'after'])(
  'a claim made %s its pool neither gets nor starts a pod of a process host',
  async (when) => {
    const { rig, fromKubernetes } = await start();
    if (when === 'before') await fromKubernetes(claim('theirs', 3));
    await rig.apply(pool({ buffer: [1, 1] }));
    if (when === 'after') await fromKubernetes(claim('theirs', 3));
    await rig.pass(10_000);
    expect(rig.orders('start')).toHaveLength(1);
    expect(rig.claim('theirs')).toMatchObject({
      pods: [],
      phase: 'Blocked',
      reason: expect.stringContaining('Kubernetes'),
    });
    await rig.apply(claim('ours'));
    expect(rig.held('ours')).toHaveLength(1);
  },
);

it.for([{ spares: 1 }, { preload: true }])(
  'a job with %o on a process host runs on, and does not start there again',
  async (fields) => {
    const { rig, alreadyRunning } = await start(['a', 'b']);
    await alreadyRunning('jobs', job('train', fields));
    await rig.restartAndReconnect();
    await rig.pass(10_000);
    expect([rig.job('train').phase, rig.orders('stop')]).toEqual(['Running', []]);
    await rig.exit('train', 0, 1);
    await rig.pass(60_000);
    expect(rig.job('train')).toMatchObject({ attempt: 1, reason: expect.stringContaining(OUTSIDE) });
  },
);

it('stored work takes on the cap on priority, and so do the instances of a set', async () => {
  const { rig, commit, alreadyRunning } = await start(['a'], { customResourceMaxPriority: 2 });
  const records = [
    await alreadyRunning('jobs', job('train', { chips: 1, priority: 9 })),
    await alreadyRunning('instanceSets', set({ priority: 9, instances: 2 })),
  ];
  await commit((world) => records.flatMap((record) => planPriorityCap(world, record)));
  expect([...rig.fleet.jobs.values()].map(({ maxPriority }) => maxPriority)).toEqual([2, 2, 2]);
});

it.for([
  job('train', { chips: 0 }),
  set({ template: { command: ['serve'] } }),
  fixedPool(1, { template: { chips: 0 } }),
])("a $kind makes no scale group grow, though the API's would", async (wanted) => {
  const { rig, fromKubernetes } = await start([]);
  const wants = () => wantsOf(rig.fleet, rig.fleet.queuedJobs()).length;
  await fromKubernetes(wanted);
  expect(wants()).toBe(0);
  await rig.apply({ ...wanted, metadata: { ...wanted.metadata, namespace: 'other' } });
  expect(wants()).toBe(1);
});

it("the API's pool grows for a claim where no process host could run its pods", async () => {
  const { rig, fromKubernetes } = await start();
  await rig.apply(pool({ buffer: [0, 0], template: { image: 'sandbox' } }));
  await fromKubernetes(claim('theirs', 3));
  expect([...rig.fleet.pools.values()]).toMatchObject([{ unplaced: 3 }]);
});
