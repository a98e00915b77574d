// What Muster does when the cluster's scheduler does not bind a pod where it was pinned.
import { ApiError } from '@muster/kubernetes';
import { describe, expect, test } from 'vitest';
import { Dice, seededRandom } from '../random.ts';
import { stage } from '../test-stage.mjs';
import { commandOf, SERVER } from '../world/program.ts';
import { Route } from '../world/network.ts';
import { Cluster, type ClusterTampering } from './cluster.ts';
import { CHIP_RESOURCE } from './containers.ts';
import type { KubeNode, KubeObject } from './objects.ts';
import { pinOf } from './volcano-cycle.ts';

const GATE = 'kueue.x-k8s.io/admission';
const FREE = { phase: 'Running', retriesLeft: 3 };
const HOSTS = 4;
const podIdOf = ({ metadata }: KubeObject) => metadata!.labels!['muster.dev/pod-id'];
const DEFAULT_QUEUE = { metadata: { name: 'default' }, spec: { weight: 1 }, status: { state: 'Open' } };

/** Four hosts of one chip model. `kinds` are served besides the usual ones. */
async function setUp({ volcano = false, kinds = [] as string[], tampering = {} as ClusterTampering } = {}) {
  const suits = ({ server, machines }: Cluster) =>
    server.routes.has('podgroups') === volcano &&
    machines.length === HOSTS &&
    new Set(machines.map(({ chips }) => chips.model)).size === 1;
  let [seed, cluster] = [0, undefined as unknown as Cluster];
  do cluster = new Cluster(new Dice(seededRandom(seed++)), tampering);
  while (!suits(cluster));
  for (const kind of kinds) cluster.server.routes.set(kind as never, new Route(cluster));
  const play = await stage(cluster);
  const { objects } = cluster.server;
  const jobNamed = (name: string) => [...cluster.stored.jobs.values()].find((job) => job.name === name)!;
  const podsOf = (name = 'train') =>
    objects
      .list('pods')
      .filter(({ metadata }) => metadata?.labels?.['muster.dev/job'] === name && !metadata.deletionTimestamp);
  const template = (spec: object, fields = {}) => ({
    command: commandOf(SERVER),
    image: 'trainer',
    chips: 1,
    podTemplate: { spec },
    ...fields,
  });
  return {
    ...play,
    cluster,
    objects,
    jobNamed,
    podsOf,
    template,
    troubles: () => [...cluster.stored.pods.values()].map(({ trouble }) => trouble),
    allChips: cluster.machines.reduce((sum, { chips }) => sum + chips.count, 0),
    nodesOf: (name?: string) => podsOf(name).map(({ spec }) => spec?.nodeName),
    run: (spec: object, job = {}, name = 'train') => play.apply('Job', name, { template: template(spec), ...job }),
    /** Someone else's. Its kubelet is cut off from it, as it has no program. */
    addPod: (name: string, nodeName: string | undefined, limits = {}, labels = {}) =>
      objects.create('pods', {
        metadata: { namespace: 'other', name, labels },
        spec: {
          nodeName,
          containers: [{ name: 'main', resources: { limits } }],
          volumes: [{ name: 'none', configMap: { name: 'none' } }],
        },
      }),
    editNode: (name: string, edit: (node: KubeNode) => void) => {
      const node = structuredClone(objects.get('nodes', { name })!);
      edit(node);
      objects.update('nodes', node);
    },
    ungate: (added = {}) => {
      for (const pod of objects.list('pods').filter(({ spec }) => spec?.schedulingGates?.length))
        objects.update('pods', { ...pod, spec: { ...pod.spec!, schedulingGates: [], ...added } });
    },
  };
}

const term = (matchLabels: object) => ({
  requiredDuringSchedulingIgnoredDuringExecution: [
    { topologyKey: 'kubernetes.io/hostname', labelSelector: { matchLabels } },
  ],
});
const GATED = { schedulingGates: [{ name: GATE }] };

describe('a node that has no room', () => {
  test.each([CHIP_RESOURCE, 'cpu', 'memory'])(
    'is left when another pod takes its %s, and not tried again',
    async (resource) => {
      const { objects, apply, template, addPod, podsOf, ungate, until, pass, job, nodesOf } = await setUp();
      apply('Job', 'train', { template: template(GATED, { cpu: 1, memory: '1Gi' }), recovery: { restart: 'never' } });
      const lost = pinOf(await until(() => podsOf()[0]))!;
      addPod('theirs', lost, { [resource]: objects.get('nodes', { name: lost })!.status!.allocatable![resource] });
      await pass(2000);
      ungate();
      await pass(5000);
      expect(job()).toMatchObject({ ...FREE, attempt: 2 });
      expect(nodesOf()).not.toContain(lost);
    },
  );

  test('is not tried again though no other has room', async () => {
    const { cluster, apply, template, addPod, podsOf, until, pass, job } = await setUp();
    const { name, chips } = cluster.machines[0]!;
    apply('Job', 'train', {
      template: template(GATED, { chips: chips.count, hostSelector: { 'muster.dev/host': name } }),
    });
    await until(() => podsOf()[0]);
    addPod('theirs', name, { [CHIP_RESOURCE]: '1' });
    await pass(30_000);
    expect(job()).toMatchObject({ queued: true, attempt: 1, reason: expect.stringContaining('short of free chips') });
  });

  test('is not gone back to after the scheduler took it for another pod', async () => {
    const { objects, run, podsOf, until, pass, job, nodesOf } = await setUp({ volcano: true });
    run({}, { replicas: 2 });
    await until(() => job()?.phase === 'Running');
    const [victim] = podsOf();
    const conditions = [{ type: 'DisruptionTarget', status: 'True', reason: 'PreemptionByScheduler' }];
    objects.deletePod(objects.update('pods', { ...victim, status: { ...victim!.status, conditions } }));
    await pass(20_000);
    expect(job()).toMatchObject(FREE);
    expect(nodesOf()).not.toContain(victim!.spec!.nodeName);
  });
});

describe('a node that the scheduler refuses', () => {
  test.each([0, 1, 2, 3])('is left for the one that it takes, host %i', async (at) => {
    const { run, addPod, pass, job, nodesOf } = await setUp();
    addPod('cache', `host-${at}`, {}, { app: 'cache' });
    run({ affinity: { podAffinity: term({ app: 'cache' }) } }, { recovery: { restart: 'never' } });
    await pass(15_000);
    expect([job(), nodesOf()]).toMatchObject([FREE, [`host-${at}`]]);
    await pass(30_000);
    expect(job().exclusions).toBeUndefined();
  });

  test('takes one pod of a gang whose pods shun each other, and so does every other', async () => {
    const { run, pass, job, nodesOf } = await setUp();
    run({ affinity: { podAntiAffinity: term({ 'muster.dev/job': 'train' }) } }, { replicas: HOSTS });
    await pass(20_000);
    expect([job(), new Set(nodesOf()).size]).toMatchObject([{ ...FREE, attempt: 2 }, HOSTS]);
  });

  test("spreads a pool's pods likewise", async () => {
    const { objects, apply, template, pass } = await setUp();
    const spec = { affinity: { podAntiAffinity: term({ 'muster.dev/pool': 'warm' }) } };
    apply('Pool', 'warm', {
      template: template(spec),
      capacity: { bufferMin: 3, bufferMax: 3, poolMin: 3, poolMax: 3 },
    });
    await pass(20_000);
    expect(new Set(objects.list('pods').flatMap(({ spec }) => spec?.nodeName ?? [])).size).toBe(3);
  });

  test("if all are, the job says the scheduler's words, holds nothing, tries ever more seldom and stops nobody", async () => {
    const { cluster, run, addPod, pass, until, job, jobNamed, allChips } = await setUp();
    run({ affinity: { podAffinity: term({ app: 'cache' }) } }, { priority: 5 });
    await pass(12_000);
    expect(job()).toMatchObject({
      queued: true,
      attempt: HOSTS,
      reason: expect.stringMatching(/4 hosts .*pod affinity rules/),
    });
    expect([...cluster.stored.pods.values()].filter(({ holding }) => holding)).toEqual([]);
    await pass(300_000);
    expect(job().attempt).toBeLessThanOrEqual(5 * HOSTS);

    await until(() => job().exclusions.hosts.length === HOSTS && job().queued);
    run({}, { replicas: allChips }, 'low');
    await pass(400_000);
    expect(jobNamed('low')).toMatchObject({ phase: 'Running', attempt: 1 });

    addPod('cache', 'host-2', {}, { app: 'cache' });
    for (const process of cluster.liveProcesses) process.finish();
    await pass(20_000);
    expect(job()).toMatchObject(FREE);
  });
});

test('a job whose pods were once not bound may preempt again in the end', async () => {
  const { run, addPod, pass, until, job, allChips } = await setUp();
  run({ affinity: { podAffinity: term({ app: 'cache' }) } }, { priority: 5 });
  await until(() => job()?.exclusions?.hosts.length === HOSTS && job().queued);
  run({}, { replicas: allChips }, 'low');
  for (let at = 0; at < HOSTS; at++) addPod(`cache-${at}`, `host-${at}`, {}, { app: 'cache' });
  await pass(30_000);
  expect(job().reason).toContain('it preempts nobody');
  await pass(90_000);
  expect(job()).toMatchObject(FREE);
});

describe('a scheduling gate', () => {
  test('is named, and its pods keep their turn while nothing else wants their chips', async () => {
    const { run, ungate, pass, job, podsOf, allChips, jobNamed, troubles } = await setUp();
    run(GATED, { replicas: 2 });
    run({}, { replicas: allChips + 1 }, 'too-large');
    await pass(120_000);
    expect(troubles()).toContain(`waiting on the scheduling gate ${GATE}`);
    const groups = new Set(podsOf().map(({ metadata }) => metadata!.labels!['kueue.x-k8s.io/pod-group-name']));
    expect([...groups]).toEqual([`train-${job().id}-1`]);
    ungate();
    await pass(5000);
    expect([job(), jobNamed('too-large')]).toMatchObject([{ ...FREE, attempt: 1 }, { queued: true }]);
  });

  test('keeps no other job from the chips, whatever its priority', async () => {
    const { run, pass, job, jobNamed, allChips } = await setUp();
    run(GATED, { replicas: allChips, priority: 5 });
    await pass(1000);
    run({}, {}, 'other');
    await pass(12_000);
    expect(jobNamed('other').phase).toBe('Running');
    await pass(120_000);
    expect([job(), jobNamed('other')]).toMatchObject([
      { queued: true, retriesLeft: 3 },
      { ...FREE, attempt: 1 },
    ]);
  });

  test('has nobody preempted for it', async () => {
    const { run, pass, job, jobNamed, allChips } = await setUp();
    run({}, { replicas: allChips });
    await pass(10_000);
    run(GATED, { priority: 5 }, 'high');
    await pass(30_000);
    expect(job()).toMatchObject({ ...FREE, attempt: 1 });
    expect(jobNamed('high').reason).toContain('it preempts nobody, as its pods must pass a scheduling gate');
  });

  test('that opens for only some ranks does not leave the gang half started', async () => {
    const { cluster, objects, run, pass, podsOf, job } = await setUp();
    run(GATED, { replicas: 2 });
    await pass(1000);
    const [first] = podsOf();
    objects.update('pods', { ...first, spec: { ...first!.spec!, schedulingGates: [] } });
    await pass(3000);
    expect(cluster.liveProcesses.size).toBe(1);
    await pass(10_000);
    expect([cluster.liveProcesses.size, job().retriesLeft]).toEqual([0, 3]);
  });

  test("holds spares in their job's Kueue queue, where they never keep its ranks waiting", async () => {
    const { cluster, objects, run, template, ungate, pass, job } = await setUp();
    const labels = { 'kueue.x-k8s.io/queue-name': 'team' };
    const spares = () => objects.list('pods').filter(({ metadata }) => metadata!.name!.endsWith('-placeholder'));
    run({}, { spares: 2, template: template({}, { podTemplate: { metadata: { labels }, spec: GATED } }) });
    await pass(2000);
    expect(spares()).toEqual([]);
    for (let round = 0; round < 2; round++) {
      ungate();
      await pass(3000);
    }
    expect(spares()).toMatchObject([{ metadata: { labels } }, { metadata: { labels } }]);

    [...cluster.liveProcesses].find(({ name }) => name.startsWith('train-0-'))!.crash('peer');
    await pass(20_000);
    expect(spares()).toEqual([]);
    ungate();
    await pass(3000);
    expect([job(), spares().length]).toMatchObject([{ phase: 'Running', attempt: 2 }, 2]);
  });

  test('that adds a node selector as it opens leads the job to such a node', async () => {
    const { run, editNode, ungate, pass, podsOf, job, nodesOf } = await setUp();
    run(GATED);
    await pass(1000);
    const other = pinOf(podsOf()[0]!) === 'host-3' ? 'host-2' : 'host-3';
    editNode(other, (node) => (node.metadata!.labels = { flavor: 'spot' }));
    for (let round = 0; round < 2; round++) {
      ungate({ nodeSelector: { flavor: 'spot' } });
      await pass(5000);
    }
    expect([job(), nodesOf()]).toMatchObject([{ ...FREE, attempt: 2 }, [other]]);
  });
});

describe('a gang that is only slow', () => {
  /** Its scheduler does only what the test says. */
  async function byHand({ volcano = false, createMs = 0 } = {}) {
    const api: ClusterTampering['api'] = (real) => ({
      ...real,
      async call(method, path, call) {
        if (createMs > 0 && method === 'POST' && path.endsWith('/pods'))
          await new Promise<void>((resume) => play.cluster.clock.after(createMs, resume));
        return real.call(method, path, call);
      },
    });
    const play = await setUp({ kinds: volcano ? ['podgroups', 'queues'] : [], tampering: { api } });
    const { objects, podsOf } = play;
    if (volcano) objects.create('queues', DEFAULT_QUEUE);
    if (volcano) play.addPod('scheduler', undefined, {}, { app: 'volcano-scheduler' });
    await play.pass(1000);
    const unbound = () => podsOf().filter(({ spec }) => !spec?.nodeName);
    const unschedulable = (type: string, status: string, message: string) => [
      { type, status, reason: 'Unschedulable', message },
    ];
    return {
      ...play,
      object: (message: string) => {
        for (const group of objects.list('podgroups')) {
          const conditions = unschedulable('Unschedulable', 'True', message);
          objects.update('podgroups', { ...group, status: { phase: 'Inqueue', conditions } });
        }
        const conditions = unschedulable('PodScheduled', 'False', message);
        for (const pod of unbound()) objects.update('pods', { ...pod, status: { ...pod.status, conditions } });
      },
      bindEvery: async (ms: number) => {
        for (let [pod] = unbound(); pod; [pod] = unbound()) {
          objects.update('pods', { ...pod, spec: { ...pod.spec!, schedulingGates: [], nodeName: pinOf(pod) } });
          await play.pass(ms);
          if (play.job().attempt !== 1) return;
        }
      },
    };
  }
  const FIRST_TRY = { ...FREE, attempt: 1, incidentCount: 0 };
  const NOT_WHOLE = 'pod group is not ready, 1 Pending, 4 minAvailable';

  test('to be let through its gates is not stopped as half started', async () => {
    const { run, pass, bindEvery, job } = await byHand();
    run(GATED, { replicas: 4 });
    await pass(20_000);
    await bindEvery(3000);
    expect(job()).toMatchObject(FIRST_TRY);
  });

  test('to be created keeps its room, and is bound whole by Volcano', async () => {
    const { objects, run, pass, until, podsOf, object, bindEvery, job, allChips } = await byHand({
      volcano: true,
      createMs: 8000,
    });
    run({}, { replicas: allChips, priority: 5 });
    run({}, {}, 'other');
    await until(() => podsOf().length > 0);
    object(NOT_WHOLE);
    await until(() => podsOf().length === allChips || job().attempt !== 1 || job().queued);
    await pass(2000);
    for (const group of objects.list('podgroups'))
      objects.update('podgroups', { ...group, status: { phase: 'Running' } });
    await bindEvery(1000);
    await pass(2000);
    expect(job()).toMatchObject(FIRST_TRY);
  });

  test('to be looked at whole by Volcano is not withdrawn for what it said of a part', async () => {
    const { run, pass, until, podsOf, object, job } = await byHand({ volcano: true, createMs: 1000 });
    run({}, { replicas: 2 });
    await until(() => podsOf().length === 1);
    object(NOT_WHOLE);
    const [first] = podsOf();
    await pass(60_000);
    expect(podsOf()).toContain(first);
    object('queue is overused');
    await pass(6000);
    expect(podsOf().map(({ metadata }) => metadata?.uid)).not.toContain(first!.metadata?.uid);
    expect(job().retriesLeft).toBe(3);
  });

  test.each([
    [
      false,
      '0/4 nodes are available: waiting for ephemeral volume controller to create the persistentvolumeclaim "a".',
    ],
    [false, '0/4 nodes are available: pod has unbound immediate PersistentVolumeClaims.'],
    [true, '0/4 nodes are unavailable: 4 pod has unbound immediate PersistentVolumeClaims.'],
  ])('to get its volumes keeps its room, with Volcano %s: %s', async (volcano, message) => {
    const { run, pass, object, bindEvery, job, allChips } = await byHand({ volcano });
    const spec = volcano ? {} : { schedulerName: 'mine' };
    run(spec, { replicas: allChips, priority: 5 });
    run({}, {}, 'other');
    await pass(1000);
    object(message);
    await pass(30_000);
    await bindEvery(500);
    await pass(2000);
    expect(job()).toMatchObject(FIRST_TRY);
  });
});

test("a pool's pod that restarts under its name has a group of its own, though the old one is slow to go", async () => {
  const api: ClusterTampering['api'] = (real) => ({
    ...real,
    async call(method, path, call) {
      if (method === 'DELETE' && path.includes('/podgroups/'))
        await new Promise<void>((resume) => cluster.clock.after(500, resume));
      return real.call(method, path, call);
    },
  });
  const { cluster, objects, apply, template, pass } = await setUp({ volcano: true, tampering: { api } });
  const capacity = { bufferMin: 1, bufferMax: 1, poolMin: 1, poolMax: 1 };
  apply('Pool', 'warm', { template: template({}), recycle: 'Restart', capacity });
  apply('Claim', 'mine', { pool: 'warm' });
  await pass(5000);
  const [old] = objects.list('pods');
  apply('Claim', 'mine', { pool: 'warm', release: [old!.metadata!.name] });
  await pass(10_000);
  const [next] = objects.list('pods');
  expect(next).toMatchObject({ metadata: { name: old!.metadata!.name }, status: { phase: 'Running' } });
  expect(next!.metadata!.uid).not.toBe(old!.metadata!.uid);
  expect(objects.list('podgroups').map(podIdOf)).toEqual([podIdOf(next!)]);
});

describe('what a podTemplate requests', () => {
  const asking = (requests: object) => ({ name: 'side', image: 'side', resources: { requests } });

  test.each([
    ['a sidecar', { containers: [{}, asking({ 'rdma/ib': 1 })] }],
    ['an init container', { initContainers: [asking({ 'rdma/ib': 1 })] }],
    ['the overhead', { overhead: { 'rdma/ib': 1 } }],
  ])('in %s is counted against what each node has', async (_part, spec) => {
    const { run, editNode, addPod, pass, job, jobNamed, podsOf } = await setUp();
    for (const name of ['host-1', 'host-2', 'host-3'])
      editNode(name, (node) => (node.status!.allocatable!['rdma/ib'] = '1'));
    addPod('theirs', 'host-2', { 'rdma/ib': '1' });
    await pass(1000);
    run(spec, { replicas: 2 });
    run(spec, {}, 'late');
    await pass(3000);
    expect([
      job().attempt,
      podsOf()
        .map((pod) => pinOf(pod)!)
        .sort(),
    ]).toEqual([1, ['host-1', 'host-3']]);
    expect(jobNamed('late').reason).toContain('3 hosts short of rdma/ib, 1 host without rdma/ib on their node');
  });

  test('of a node that offers only MIG instances, it gets those, and they are not hidden from it', async () => {
    const { run, apply, template, editNode, pass, podsOf, jobNamed } = await setUp();
    const offered = { [CHIP_RESOURCE]: '0', 'nvidia.com/mig-1g.10gb': '7' };
    editNode('host-1', ({ status }) =>
      [status!.allocatable!, status!.capacity!].forEach((list) => Object.assign(list, offered)),
    );
    await pass(1000);
    apply('Job', 'train', {
      template: template({ containers: [asking({ 'nvidia.com/mig-1g.10gb': 1 })] }, { chips: 0 }),
    });
    run({}, { template: template({}, { hostSelector: { 'muster.dev/host': 'host-1' } }) }, 'whole');
    await pass(3000);
    expect(podsOf()).toMatchObject([{ spec: { nodeName: 'host-1' } }]);
    expect(JSON.stringify(podsOf()[0]!.spec)).not.toContain('NVIDIA_VISIBLE_DEVICES');
    expect(jobNamed('whole').reason).toContain(`1 host without ${CHIP_RESOURCE} on their node`);
  });

  test.each([0, 1, 2, 3])('a claim whose volume is on host %i leads there at once', async (at) => {
    const { objects, run, pass, job, nodesOf } = await setUp({
      kinds: ['persistentvolumeclaims', 'persistentvolumes'],
    });
    const nodeSelectorTerms = [{ matchFields: [{ key: 'metadata.name', operator: 'In', values: [`host-${at}`] }] }];
    objects.create(
      'persistentvolumes' as never,
      { metadata: { name: 'disk' }, spec: { nodeAffinity: { required: { nodeSelectorTerms } } } } as never,
    );
    objects.create(
      'persistentvolumeclaims' as never,
      { metadata: { namespace: 'default', name: 'data' }, spec: { volumeName: 'disk' } } as never,
    );
    run({ volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }] });
    await pass(5000);
    expect([job(), nodesOf()]).toMatchObject([{ ...FREE, attempt: 1 }, [`host-${at}`]]);
  });
});

describe('which scheduler', () => {
  const schedulersOf = (pods: { spec?: { schedulerName?: string } }[]) => pods.map(({ spec }) => spec?.schedulerName);

  /** Volcano's CRDs and queues, with no scheduler. `webhook` is what a new group's dry run is refused with. */
  async function withSilentVolcano(webhook?: string) {
    const api: ClusterTampering['api'] = (real) => ({
      ...real,
      async call(method, path, call) {
        if (!JSON.stringify(call?.body ?? '').includes('muster-probe')) return real.call(method, path, call);
        if (webhook) throw new ApiError(500, webhook);
        return {} as never;
      },
    });
    const play = await setUp({ kinds: ['podgroups', 'queues'], tampering: { api } });
    play.objects.create('queues', DEFAULT_QUEUE);
    await play.pass(1000);
    return play;
  }

  test('one that the podTemplate names is kept, and gets no PodGroup', async () => {
    const { objects, run, pass, job, troubles, podsOf } = await setUp({ volcano: true });
    run({ schedulerName: 'default-scheduler' }, { replicas: 2 });
    run({ schedulerName: 'mine' }, {}, 'other');
    await pass(5000);
    expect([job().phase, schedulersOf(podsOf()), objects.list('podgroups')]).toEqual([
      'Running',
      ['default-scheduler', 'default-scheduler'],
      [],
    ]);
    expect(troubles()).toContain('waiting for the scheduler mine');
  });

  test('a leftover CRD is no Volcano, and a job keeps its scheduler when Volcano comes', async () => {
    const { objects, run, pass, job, podsOf } = await setUp({ kinds: ['podgroups', 'queues'] });
    run({}, { replicas: 2, recovery: { restart: 'pod', widen: false } });
    await pass(5000);
    expect([job(), objects.list('podgroups')]).toMatchObject([{ ...FREE, attempt: 1 }, []]);

    objects.create('queues', DEFAULT_QUEUE);
    await pass(1000);
    objects.deletePod(podsOf()[1]!);
    await pass(20_000);
    expect([job(), schedulersOf(podsOf())]).toMatchObject([
      { ...FREE, attempt: 2 },
      ['default-scheduler', 'default-scheduler'],
    ]);
    run({}, {}, 'later');
    await pass(3000);
    expect(objects.list('podgroups')).toMatchObject([{ metadata: { name: 'pg-later' } }]);
  });

  test('nor are leftover queues, once it has been silent for a while', async () => {
    const { cluster, objects, run, pass, job, jobNamed } = await withSilentVolcano();
    run({}, { replicas: 2 });
    await pass(15_000);
    expect(cluster.liveProcesses.size).toBe(0);
    await pass(15_000);
    run({}, {}, 'later');
    await pass(5000);
    expect([job(), jobNamed('later'), objects.list('podgroups')]).toMatchObject([FREE, { ...FREE, attempt: 1 }, []]);
  });

  test.each(['a webhook', 'a pod'])('a silent Volcano that still has %s is waited for', async (sign) => {
    const webhook = sign === 'a webhook' ? 'failed calling webhook "validatepodgroup.volcano.sh"' : undefined;
    const { cluster, objects, run, addPod, pass } = await withSilentVolcano(webhook);
    if (!webhook) addPod('scheduler', undefined, {}, { app: 'volcano-scheduler' });
    run({}, { replicas: 2 });
    await pass(300_000);
    expect([cluster.liveProcesses.size, objects.list('podgroups').length]).toEqual([0, 1]);
  });
});
