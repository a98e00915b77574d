// The real Volcano with its default configuration, or without one its stand-in. The nodes have simulated kubelets.
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { POD_GROUPS } from '../beds/kubernetes.mjs';
import { pathOfPod } from '../beds/simulated-kubelets.mjs';
import { addQueue, HAS_VOLCANO, setQueueOpen, startVolcano, VOLCANO } from '../beds/volcano.mjs';
import { until } from '../support/cluster.mjs';
import { kubectlApply, objectReaches } from '../support/custom-resources.mjs';
import { containerJob, sharedControlPlane } from '../support/kubernetes-fixture.ts';

const GROUPS = `${POD_GROUPS}/namespaces/default/podgroups`;
/** In which Volcano would find a group without pods, and admit it again. */
const SOME_CYCLES_MS = VOLCANO ? 3000 : 600;
const RESOURCES = '/apis/muster.dev/v1/namespaces/default';
const CHIP = 'huawei.com/Ascend910';
const QUEUE = 'scheduling.volcano.sh/queue-name';
const inQueue = (queue: string) => ({ podTemplate: { metadata: { annotations: { [QUEUE]: queue } } } });
const SOON = { timeout: 30_000 };
const FAULT = { chip: 0, code: '80E01801' };

describe.skipIf(!HAS_VOLCANO)('beside Volcano', () => {
  const plane = sharedControlPlane();
  beforeAll(() => startVolcano(plane.bed()));

  async function startFleet() {
    // Registered first, so that it runs once the coordinator has stopped.
    onTestFinished(() => plane.bed().api('DELETE', GROUPS));
    const fleet = await plane.startFleet(['a', 'b', 'c', 'd']);
    const { bed, cluster, podsOf } = fleet;

    /** Waits until Volcano has bound each rank to the host that Muster chose. */
    async function runs(name: string, fields: object = {}) {
      const { pods } = await cluster.jobReaches(name, { phase: 'Running', ...fields });
      const bound = (await podsOf(name, pods.length)).map(({ spec }) => [spec.schedulerName, spec.nodeName]);
      expect(bound).toEqual(pods.map(({ host }) => ['volcano', host]));
      return pods;
    }
    const groupReaches = (name: string, phase: string) =>
      until(
        `pg-${name} to be ${phase}`,
        async () => (await bed.api('GET', `${GROUPS}/pg-${name}`)).status.phase === phase,
      );
    const groups = async () => (await bed.list(GROUPS)).map(({ metadata }) => metadata.name);
    return { ...fleet, runs, groups, groupReaches };
  }

  test('jobs and instances that span nodes are bound, and again after a crash', async () => {
    const { cluster, kubelets, podsOf, runs } = await startFleet();
    const template = { image: 'example.invalid/serve:1', chips: 8 };
    await cluster.apply(containerJob('train', { replicas: 2, chips: 8 }), {
      apiVersion: 'muster.dev/v1',
      kind: 'InstanceSet',
      metadata: { name: 'chat' },
      spec: { role: 'decode', instances: 1, replicas: 2, template },
    });
    const pods = [...(await runs('train')), ...(await runs('chat-decode-0'))];
    expect(new Set(pods.map(({ host }) => host)).size).toBe(4);

    await kubelets.exit((await podsOf('train', 2))[1], 1);
    await runs('train', { attempt: 2 });
  });

  test('a job that fills the cluster gives way to another, though one rank is slow to end, and comes back', async () => {
    const { cluster, kubelets, podsOf, runs, groups } = await startFleet();
    await cluster.apply(containerJob('low', { replicas: 4, chips: 8 }));
    await runs('low');
    kubelets.nodes.delete('d');
    await cluster.apply(containerJob('high', { replicas: 4, chips: 8, priority: 5 }));
    await podsOf('low', 0);
    await sleep(SOME_CYCLES_MS);
    kubelets.nodes.add('d');
    await runs('high');
    expect(await groups()).toEqual(['pg-high']);

    await cluster.delete('jobs', 'high');
    await runs('low', { retriesLeft: 3 });
  });

  test.each(['job', 'pod'])(
    'a job that waits for a node keeps no other from starting (restart: %s)',
    async (restart) => {
      const { cluster, addHost, runs, groups } = await startFleet();
      const chips = restart === 'job' ? 8 : 6;
      await cluster.apply(containerJob('big', { replicas: 4, chips, recovery: { restart, widen: false } }));
      const [, { host }] = await runs('big');
      await cluster.muster(['drain', host]);
      await cluster.jobReaches('big', { phase: 'Recovering', reason: /waiting for room/ });
      await sleep(SOME_CYCLES_MS);
      await cluster.apply(containerJob('small', { chips: restart === 'job' ? 8 : 2, priority: 1 }));
      await runs('small');
      expect((await groups()).includes('pg-big')).toBe(restart === 'pod');

      await cluster.delete('jobs', 'small');
      await addHost('e');
      await runs('big', { attempt: 2, retriesLeft: 3 });
    },
  );

  test('a rank is replaced in a gang whose group counts one role for all', async () => {
    const { bed, cluster, podsOf, runs, groupReaches } = await startFleet();
    await cluster.apply(containerJob('old', { replicas: 3, chips: 8, recovery: { restart: 'pod' } }));
    const before = await runs('old');
    await cluster.kill(cluster.coordinator);
    const metadata = { annotations: { 'volcano.sh/task-spec': 'worker' } };
    for (const pod of await podsOf('old', 3)) await bed.api('PATCH', pathOfPod(pod), { metadata });
    const group = await bed.api('PATCH', `${GROUPS}/pg-old`, { spec: { minTaskMember: { worker: 3 } } });
    await cluster.startCoordinator();
    for (const host of ['a', 'b', 'c', 'd']) await cluster.reaches('hosts', host, { schedulable: true });
    await groupReaches('old', 'Running');
    expect((await bed.api('GET', `${GROUPS}/pg-old`)).metadata.uid).toBe(group.metadata.uid);

    await cluster.api('POST', `hosts/${before[1].host}/faults`, FAULT);
    const after = await runs('old', { attempt: 2 });
    expect(after.map(({ name }, rank) => name === before[rank].name)).toEqual([true, false, true]);
  });

  test('a job that its queue cannot admit preempts nobody, names the queue, and can be corrected', async () => {
    const { bed, cluster, kubelets, podsOf, runs, groups } = await startFleet();
    await addQueue(bed, 'small', { capability: { [CHIP]: '8' } });
    await addQueue(bed, 'shut');
    await addQueue(bed, 'team');
    await setQueueOpen(bed, 'shut', false);
    await cluster.apply(containerJob('low', { replicas: 4, chips: 8 }));
    await runs('low');
    const submit = (queue: string) =>
      kubectlApply(bed, containerJob('high', { replicas: 2, chips: 8, ...inQueue(queue) }));
    const urgent = (queue: string) =>
      cluster.apply(containerJob('urgent', { replicas: 2, chips: 8, priority: 1, ...inQueue(queue) }));
    for (const [queue, reason] of [
      ['missing', /^not admitted: .*missing/],
      ['shut', /^not admitted: .*shut.*Closed/],
      ['small', /^not admitted: Volcano's queue small allows only 8/],
    ] as const) {
      await urgent(queue);
      await cluster.jobReaches('urgent', { attempt: 0, reason });
    }
    expect(await groups()).toEqual(['pg-low']);
    await runs('low', { incidents: 0 });
    await urgent('team');
    await runs('urgent', { attempt: 1 });

    // A queue that is closed under a job, which then crashes.
    onTestFinished(() => bed.kubectl('delete mjob high'));
    await cluster.delete('jobs', 'low');
    await submit('team');
    await runs('high');
    await setQueueOpen(bed, 'team', false);
    await kubelets.exit((await podsOf('high', 2))[1], 1);
    await objectReaches(bed, `${RESOURCES}/jobs/high`, {
      attempt: 1,
      pods: [],
      reason: /^"not admitted: .*team.*Clos/,
    });
    await submit('default');
    await runs('high', { attempt: 2 });
  });

  test('spares do not keep their job from restarting, and failed pods do not count in its group', async () => {
    const { bed, cluster, kubelets, podsOf, runs } = await startFleet();
    await addQueue(bed, 'pair', { capability: { [CHIP]: '16' } });
    await cluster.apply(containerJob('train', { replicas: 2, chips: 8, spares: 2, ...inQueue('pair') }));
    const [{ host }] = await runs('train', { sparesReason: /queue pair is full/ });
    kubelets.nodes.delete(host);
    await kubelets.exit((await podsOf('train', 2))[1], 1);
    await sleep(SOME_CYCLES_MS);
    kubelets.nodes.add(host);
    await runs('train', { attempt: 2 });
    const shown = async () => ({ failed: 0, ...(await bed.api('GET', `${GROUPS}/pg-train`)).status });
    await expect.poll(shown, SOON).toMatchObject({ phase: 'Running', failed: 0 });
  });

  test("a gang that Volcano leaves Pending lets go of its chips, with Volcano's words", async () => {
    const { bed, cluster, runs } = await startFleet();
    await addQueue(bed, 'other');
    const spec = { minMember: 1, queue: 'other', minResources: { [CHIP]: '16' } };
    await bed.api('POST', GROUPS, {
      apiVersion: 'scheduling.volcano.sh/v1beta1',
      kind: 'PodGroup',
      metadata: { name: 'theirs' },
      spec,
    });
    await until(
      'it to be admitted',
      async () => (await bed.api('GET', `${GROUPS}/theirs`)).status?.phase === 'Inqueue',
    );
    await cluster.apply(containerJob('big', { replicas: 4, chips: 8 }), containerJob('small', { chips: 8 }));
    await cluster.jobReaches('big', {
      attempt: 0,
      reason: /PodGroup Pending in queue default: resource in cluster is overused/,
    });
    await runs('small');
    await cluster.delete('jobs', 'small');
    await bed.api('DELETE', `${GROUPS}/theirs`);
    expect(await runs('big', { attempt: 1, incidents: 0 })).toHaveLength(4);
  });

  test('a pool and an instance set follow a changed queue', async () => {
    const { bed, cluster } = await startFleet();
    await addQueue(bed, 'next');
    onTestFinished(() => bed.kubectl('delete pools.muster.dev,instancesets.muster.dev --all'));
    const template = { image: 'example.invalid/serve:1', chips: 8 };
    const capacity = { poolMin: 2, poolMax: 2, bufferMin: 0, bufferMax: 2 };
    const configure = (queue: string) =>
      kubectlApply(
        bed,
        {
          apiVersion: 'muster.dev/v1',
          kind: 'Pool',
          metadata: { name: 'warm' },
          spec: { capacity, template: { ...template, ...inQueue(queue) } },
        },
        {
          apiVersion: 'muster.dev/v1',
          kind: 'InstanceSet',
          metadata: { name: 'chat', annotations: { [QUEUE]: queue } },
          spec: { instances: 1, leaveSeconds: 0, template },
        },
      );
    await configure('missing');
    await cluster.reaches('pools', 'warm', { total: 0, reason: /^not admitted: .*missing/ });
    for (const queue of ['default', 'next']) {
      await configure(queue);
      const shown = async () => (await bed.list(GROUPS)).map(({ spec, status }) => `${spec.queue} ${status?.phase}`);
      await expect.poll(shown, SOON).toEqual(Array(3).fill(`${queue} Running`));
    }
  });
});
