// Gangs without a PodGroup, with pods and owners shaped as their controllers make them. A test plays the controller.
import { posix } from 'node:path';
import { injectFault } from '@muster/api';
import { type ApiClient, ApiError } from '@muster/kubernetes';
import { expect, test, vi } from 'vitest';
import { Dice, seededRandom } from '../random.ts';
import { stage } from '../test-stage.mjs';
import { Route } from '../world/network.ts';
import { commandOf, SERVER } from '../world/program.ts';
import { Cluster } from './cluster.ts';
import { CHIP_RESOURCE, GROUP, podIdOf } from './containers.ts';
import type { Plural, Pod } from './objects.ts';

const namespace = 'guest';
const GRACE = { 'fault-scheduling': 'grace' };
const TRACKING = 'batch.kubernetes.io/job-tracking';
const KINDS = ['batchjobs', 'jobsets', 'leaderworkersets', 'pytorchjobs', 'mpijobs'];
const LWS = 'leaderworkerset.sigs.k8s.io/';

interface Owner {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
}

async function startCluster() {
  /** The kinds that the coordinator may not read. */
  const forbidden = new Set<string>();
  /** Requests that begin with one of these are refused. */
  const refused = new Set<string>();
  /** The paths as a server would see them. */
  const paths: string[] = [];
  // The simulated server tells kinds apart by their plural alone.
  const route = (method: string, path: string): string => {
    paths.push(posix.normalize(path));
    if ([...refused].some((start) => `${method} ${path}`.startsWith(start))) throw new ApiError(403, 'denied');
    const routed = path.replace('/apis/batch/v1/jobs', '/apis/batch/v1/batchjobs');
    if (forbidden.has(routed.split('/').at(-1)!)) throw new ApiError(403, `${routed} is forbidden`);
    return routed;
  };
  const api = (client: ApiClient): ApiClient => ({
    ...client,
    call: async (method, path, call) => client.call(method, route(method, path), call),
    open: async (method, path, call) => client.open(method, route(method, path), call),
  });
  const cluster = Array.from({ length: 60 }, (_, seed) => new Cluster(new Dice(seededRandom(seed)), { api })).find(
    ({ server, machines }) => server.routes.has('podgroups') && machines.length >= 5,
  )!;
  const { objects, routes, onWrite } = cluster.server;
  for (const plural of KINDS) routes.set(plural as Plural, new Route(cluster));
  const play = await stage(cluster);

  /** What Muster does to pods, in order. */
  const writes: string[] = [];
  onWrite.push(({ plural, method, name, body }) => {
    if (plural !== 'pods') return;
    const text = JSON.stringify(body);
    const edit = text.includes('ownerReferences') ? 'disown' : text.includes('$delete') ? 'untrack' : 'track';
    const verb = method === 'DELETE' ? 'delete' : edit;
    writes.push(
      `${verb} ${name}${text.includes('Foreground') ? ' with its dependants' : ''}${text.includes('"gracePeriodSeconds":0') ? ' by force' : ''}`,
    );
  });

  function own(plural: string, apiVersion: string, kind: string, name: string, fields: object, labels = {}): Owner {
    const { metadata } = objects.create(plural as Plural, { metadata: { namespace, name, labels }, ...fields });
    return { apiVersion, kind, name, uid: metadata!.uid! };
  }
  function edit(plural: string, name: string, fields: object) {
    objects.update(plural as Plural, { ...objects.get(plural as Plural, { namespace, name }), ...fields });
  }
  /** It has chip 0 of its host. */
  function run(name: string, host: number, owner: Owner, { annotations, ...metadata }: Pod['metadata'] & object = {}) {
    const chips = { [CHIP_RESOURCE]: 'Ascend910-0', 'huawei.com/AscendReal': 'Ascend910-0' };
    const command = commandOf({ ...SERVER, needsPeers: false, shutdownMs: 2000 });
    objects.create('pods', {
      metadata: {
        namespace,
        name,
        ownerReferences: [{ ...owner, controller: true }],
        annotations: { ...chips, ...annotations },
        ...metadata,
      },
      spec: {
        nodeName: `host-${host}`,
        containers: [{ name: 'main', command, resources: { limits: { [CHIP_RESOURCE]: '1' } } }],
      },
    });
  }
  const pod = (name: string) => objects.get('pods', { namespace, name })!;
  const jobs = () => Object.fromEntries([...cluster.stored.jobs.values()].map((job) => [job.name, job]));
  const phases = () => Object.fromEntries(Object.values(jobs()).map(({ name, phase }) => [name, phase]));
  async function drill(host: number, thenMs = 1000) {
    play.ask(injectFault(`host-${host}`, { chip: 0, code: '80E01801' }));
    await play.pass(thenMs);
  }
  const processOf = (name: string) => cluster.processes.get(podIdOf(pod(name)))!;
  return {
    ...play,
    cluster,
    objects,
    forbidden,
    refused,
    paths,
    writes,
    own,
    edit,
    run,
    pod,
    jobs,
    phases,
    drill,
    processOf,
  };
}

type Play = Awaited<ReturnType<typeof startCluster>>;

function kubeflowLabels(operator: string, role: string, more = {}) {
  const prefix = 'training.kubeflow.org/';
  return {
    [`${prefix}operator-name`]: operator,
    [`${prefix}job-name`]: 'llm',
    [`${prefix}replica-type`]: role,
    ...more,
  };
}

/** A master and a worker, of which only the worker's template is labelled. */
function pytorchJob({ own, run }: Play, { labels = GRACE as object, annotations = {} } = {}) {
  const spec = { pytorchReplicaSpecs: { Master: { replicas: 1 }, Worker: { replicas: 1 } } };
  const owner = own('pytorchjobs', 'kubeflow.org/v1', 'PyTorchJob', 'llm', { spec });
  const start = (master: number, worker: number) => {
    run('llm-master-0', master, owner, { labels: kubeflowLabels('pytorchjob-controller', 'master'), annotations });
    run('llm-worker-0', worker, owner, {
      labels: kubeflowLabels('pytorchjob-controller', 'worker', labels),
      annotations,
    });
  };
  return { owner, spec, start };
}

function indexedPod(index: number, labels: object, annotations = {}) {
  return {
    labels: { ...labels },
    annotations: { 'batch.kubernetes.io/job-completion-index': String(index), ...annotations },
    finalizers: [TRACKING],
  };
}

function jobOfTwo({ own }: Play, name: string, fields = {}) {
  return own('batchjobs', 'batch/v1', 'Job', name, {
    spec: { completionMode: 'Indexed', parallelism: 2, completions: 2 },
    ...fields,
  });
}

test("a PyTorchJob's pods are deleted and then hidden from its operator, and its job waits for the new ones", async () => {
  const play = await startCluster();
  const { pass, drill, writes, jobs, phases } = play;
  const { start } = pytorchJob(play);
  start(0, 1);
  await pass(3000);
  await drill(1, 10_000);
  for (const name of ['llm-master-0', 'llm-worker-0'])
    expect(writes.filter((write) => write.endsWith(name)).slice(0, 2)).toEqual([`delete ${name}`, `disown ${name}`]);
  expect(phases()).toEqual({ llm: 'Recovering' });
  start(0, 2);
  await pass(3000);
  expect(jobs().llm).toMatchObject({ phase: 'Running', attempt: 2, incidentCount: 1 });
});

test('a job that is suspended and resumed has had no fault, and ends and goes with its owner', async () => {
  const play = await startCluster();
  const { pass, edit, objects, writes, jobs, phases } = play;
  const { start, spec } = pytorchJob(play);
  start(0, 1);
  await pass(3000);
  edit('pytorchjobs', 'llm', { spec: { ...spec, runPolicy: { suspend: true } } });
  for (const pod of objects.list('pods')) objects.deletePod(pod);
  await pass(10_000);
  expect(phases()).toEqual({ llm: 'Pending' });
  edit('pytorchjobs', 'llm', { spec });
  start(0, 1);
  await pass(3000);
  expect([jobs().llm!.phase, jobs().llm!.incidentCount, writes]).toEqual(['Running', 0, []]);

  edit('pytorchjobs', 'llm', { status: { conditions: [{ type: 'Succeeded', status: 'True' }] } });
  await pass(1000);
  await play.drill(1);
  expect([phases(), writes]).toEqual([{ llm: 'Succeeded' }, []]);
  objects.remove('pytorchjobs' as Plural, { metadata: { ...objects.list('pytorchjobs' as Plural)[0]!.metadata } });
  await pass(1000);
  expect(phases()).toEqual({});
});

test("an MPIJob's launcher restarts with its workers, uncounted by its Job", async () => {
  const { own, run, pass, drill, writes, phases } = await startCluster();
  const spec = { mpiReplicaSpecs: { Launcher: { replicas: 1 }, Worker: { replicas: 1 } } };
  const owner = own('mpijobs', 'kubeflow.org/v2beta1', 'MPIJob', 'llm', { spec }, GRACE);
  const launcher = own('batchjobs', 'batch/v1', 'Job', 'llm-launcher', { spec: {} });
  run('llm-launcher-x', 0, launcher, { labels: kubeflowLabels('mpi-operator', 'launcher'), finalizers: [TRACKING] });
  run('llm-worker-0', 1, owner, { labels: kubeflowLabels('mpi-operator', 'worker') });
  await pass(3000);
  expect(phases()).toEqual({ llm: 'Running' });
  await drill(1);
  expect(writes.slice(0, 3)).toEqual(['untrack llm-launcher-x', 'delete llm-launcher-x', 'delete llm-worker-0']);
});

test('one group of a LeaderWorkerSet is restarted through its leader, and a worker that will not go is forced', async () => {
  const { cluster, objects, own, run, pod, pass, drill, writes, phases } = await startCluster();
  const spec = { replicas: 2, leaderWorkerTemplate: { size: 2 } };
  own('leaderworkersets', 'leaderworkerset.x-k8s.io/v1', 'LeaderWorkerSet', 'chat', { spec });
  const set = (name: string) => ({ apiVersion: 'apps/v1', kind: 'StatefulSet', name, uid: name });
  for (const group of [0, 1]) {
    const labels = (worker: number) => ({
      [`${LWS}name`]: 'chat',
      [`${LWS}group-index`]: `${group}`,
      [`${LWS}worker-index`]: `${worker}`,
    });
    const [leader, size] = [`chat-${group}`, { [`${LWS}size`]: '2' }];
    run(leader, 2 * group, set('chat'), { labels: labels(0), annotations: size });
    run(`${leader}-1`, 2 * group + 1, set(leader), {
      labels: { ...labels(1), ...GRACE },
      annotations: { ...size, [`${LWS}leader-name`]: leader },
    });
  }
  await pass(3000);
  cluster.kubelets.get('host-3')!.cutOff();
  await drill(3);
  expect([phases(), writes]).toEqual([
    { 'chat-0': 'Running', 'chat-1': 'Recovering' },
    ['delete chat-1 with its dependants'],
  ]);
  objects.deletePod(pod('chat-1-1'));
  await pass(6000);
  expect(writes.slice(1)).toEqual(['delete chat-1-1 by force']);
});

test("a JobSet is one job, whatever groups Volcano makes for its Jobs, and its finished Job's pod stays", async () => {
  const play = await startCluster();
  const { objects, own, run, pass, drill, writes, jobs, phases, processOf, edit } = play;
  const template = { spec: { parallelism: 2, completions: 2 } };
  const replicatedJobs = [
    { name: 'fetch', template: { spec: {} } },
    { name: 'node', replicas: 2, template, dependsOn: [{ name: 'fetch', status: 'Complete' }] },
  ];
  own('jobsets', 'jobset.x-k8s.io/v1alpha2', 'JobSet', 'llm', { spec: { replicatedJobs } });
  const labels = { ...GRACE, 'jobset.sigs.k8s.io/jobset-name': 'llm' };
  run('fetch', 0, own('batchjobs', 'batch/v1', 'Job', 'llm-fetch-0', { spec: {} }), indexedPod(0, labels));
  await pass(3000);
  expect(phases()).toEqual({ llm: 'Running' });
  processOf('fetch').finish();
  edit('batchjobs', 'llm-fetch-0', { status: { succeeded: 1, conditions: [{ type: 'Complete', status: 'True' }] } });
  await pass(1000);

  const owners = [0, 1].map((index) => jobOfTwo(play, `llm-node-${index}`));
  const start = (hosts: number[]) =>
    hosts.forEach((host, at) => {
      const owner = owners[at >> 1]!;
      run(`p${at}`, host, owner, indexedPod(at % 2, labels, { [GROUP]: `podgroup-${owner.uid}` }));
    });
  for (const owner of owners)
    objects.create('podgroups', {
      metadata: { namespace, name: `podgroup-${owner.uid}`, ownerReferences: [owner] },
      spec: { minMember: 1 },
    });
  start([0, 1, 2, 3]);
  await pass(3000);
  await drill(0, 10_000);
  const pods = ['p0', 'p1', 'p2', 'p3'];
  expect(writes.slice(0, 8)).toEqual([...pods.map((pod) => `untrack ${pod}`), ...pods.map((pod) => `delete ${pod}`)]);
  expect(objects.list('pods').map(({ metadata }) => metadata!.name)).toEqual(['fetch']);
  start([4, 1, 2, 3]);
  await pass(3000);
  expect([phases(), jobs().llm!.attempt]).toEqual([{ llm: 'Running' }, 2]);
});

test('a pod of a Job that a chip has crashed keeps its log, and is not waited for', async () => {
  const play = await startCluster();
  const { run, pod, pass, drill, writes, phases, processOf } = play;
  const owner = jobOfTwo(play, 'llm');
  for (const index of [0, 1]) run(`p${index}`, index, owner, indexedPod(index, GRACE));
  await pass(3000);
  processOf('p0').crash('chip');
  await pass(1000);
  await drill(0, 10_000);
  for (const index of [0, 1]) run(`q${index}`, 2 + index, owner, indexedPod(index, GRACE));
  await pass(3000);
  expect([phases(), pod('p0').status!.phase]).toEqual([{ llm: 'Running' }, 'Failed']);
  expect(writes.filter((write) => write.startsWith('delete'))).toEqual(['delete p1']);
});

test('a PodGroup that someone wrote for two Jobs is their one job', async () => {
  const play = await startCluster();
  const { objects, run, pass, phases } = play;
  const metadata = { namespace, name: 'both' };
  objects.create('podgroups', { metadata, spec: { minMember: 2 }, status: { phase: 'Running' } });
  for (const index of [0, 1])
    run(`p${index}`, index, jobOfTwo(play, `job-${index}`), indexedPod(0, GRACE, { [GROUP]: 'both' }));
  await pass(3000);
  expect(phases()).toEqual({ both: 'Running' });
});

test('a job whose kind may not be read is protected through its PodGroup, and keeps its record once it may', async () => {
  const play = await startCluster();
  const { cluster, objects, forbidden, pass, drill, jobs } = play;
  forbidden.add('pytorchjobs');
  const { owner, start } = pytorchJob(play, { labels: {}, annotations: { [GROUP]: 'llm' } });
  const metadata = { namespace, name: 'llm', labels: GRACE, ownerReferences: [owner] };
  objects.create('podgroups', { metadata, spec: { minMember: 2 }, status: { phase: 'Running' } });
  start(0, 1);
  await pass(3000);
  await drill(1, 10_000);
  start(0, 2);
  await pass(3000);
  const { id } = jobs().llm!;

  cluster.coordinator.crash();
  forbidden.clear();
  cluster.coordinator.start();
  await pass(5000);
  const foreign = { gangName: expect.stringContaining(owner.uid), unprotected: null, history: { total: 1 } };
  expect(Object.values(jobs())).toMatchObject([{ id, name: 'llm', phase: 'Running', attempt: 2, foreign }]);
});

test('neither an unlabelled Job nor one that is not indexed is touched', async () => {
  const play = await startCluster();
  const { own, run, pass, drill, writes, phases } = play;
  run('plain', 0, own('batchjobs', 'batch/v1', 'Job', 'plain', { spec: {} }), { labels: GRACE });
  run('unlabelled', 1, jobOfTwo(play, 'unlabelled'), indexedPod(0, {}));
  await pass(3000);
  await drill(0);
  await drill(1);
  expect([phases(), writes]).toEqual([{}, []]);
});

const PODS = `/api/v1/namespaces/${namespace}/pods/`;

async function runningJob() {
  const play = await startCluster();
  const owner = jobOfTwo(play, 'llm');
  for (const index of [0, 1]) play.run(`p${index}`, index, owner, indexedPod(index, GRACE));
  await play.pass(3000);
  const tracked = () => ['p0', 'p1'].filter((name) => play.pod(name)?.metadata!.finalizers!.includes(TRACKING));
  return { ...play, owner, tracked };
}

test.each([`DELETE ${PODS}`, `PATCH ${PODS}p1`])('a Job counts its pods again while %s is refused', async (request) => {
  const { refused, drill, pass, tracked, objects } = await runningJob();
  refused.add(request);
  await drill(0, 20_000);
  expect(tracked()).toEqual(['p0', 'p1']);
  refused.clear();
  await pass(20_000);
  expect(objects.list('pods')).toEqual([]);
});

test('a pod whose peers have been deleted stays uncounted until its order lapses', async () => {
  const { refused, drill, pass, tracked, objects, pod } = await runningJob();
  refused.add(`DELETE ${PODS}p1`);
  await drill(0, 20_000);
  expect([pod('p0'), tracked()]).toEqual([undefined, []]);
  const { metadata } = pod('p1');
  objects.update('pods', { ...pod('p1'), metadata: { ...metadata, labels: { 'fault-scheduling': 'off' } } });
  await pass(10_000);
  expect(tracked()).toEqual(['p1']);
});

test('the rules of a Job that only a PodGroup protects are kept off its pods too', async () => {
  const { objects, own, run, pass, writes } = await startCluster();
  const rules = [{ action: 'FailJob', onExitCodes: { operator: 'NotIn', values: [0] } }];
  const owner = own('batchjobs', 'batch/v1', 'Job', 'plain', { spec: { podFailurePolicy: { rules } } });
  const metadata = { namespace, name: `podgroup-${owner.uid}`, ownerReferences: [owner] };
  objects.create('podgroups', { metadata, spec: { minMember: 1 }, status: { phase: 'Running' } });
  const labels = { ...GRACE, 'fault-type': 'Separate' };
  run('p0', 0, owner, { labels, annotations: { [GROUP]: metadata.name }, finalizers: [TRACKING] });
  await pass(3000);
  expect(writes.slice(0, 3)).toEqual(['untrack p0', 'delete p0', 'disown p0']);
});

test("no group that a pod names makes a second job, be it another namespace's gang", async () => {
  const { cluster, objects, owner, pass } = await runningJob();
  const metadata = { namespace: 'other', name: 'own', labels: GRACE };
  objects.create('podgroups', { metadata, spec: { minMember: 1 }, status: { phase: 'Running' } });
  for (const [name, group] of Object.entries({ a: `job-${owner.uid}`, b: 'own/more' }))
    objects.create('pods', {
      metadata: { namespace: 'other', name, annotations: { [GROUP]: group } },
      spec: { containers: [] },
    });
  await pass(3000);
  expect([...cluster.stored.jobs.values()].map(({ name }) => name)).toEqual(['llm', 'own']);
});

test("an owner's name leads to no ConfigMap of another namespace", async () => {
  const { objects, run, pass, paths, writes } = await startCluster();
  const owner = { apiVersion: 'v1', kind: 'Any', name: 'x/../../../other/configmaps/reset-config-llm', uid: 'u' };
  const labels = { ...GRACE, subHealthyStrategy: 'graceExit' };
  const metadata = { namespace, name: 'own', labels, ownerReferences: [owner] };
  objects.create('podgroups', { metadata, spec: { minMember: 1 }, status: { phase: 'Running' } });
  run('p0', 0, owner, { labels: { 'fault-type': 'SubHealth' }, annotations: { [GROUP]: 'own' } });
  await pass(3000);
  expect([writes[0], paths.filter((path) => path.includes('/namespaces/other/'))]).toEqual(['delete p0', []]);
});

test("an owner that asks for billions of pods holds up nobody's recovery", async () => {
  const play = await runningJob();
  const { own, run, pass, drill, writes } = play;
  const replicas = 2 ** 31 - 1;
  const set = own('leaderworkersets', 'leaderworkerset.x-k8s.io/v1', 'LeaderWorkerSet', 'a', { spec: { replicas } });
  run('a-0', 2, set, { labels: { [`${LWS}name`]: 'a', [`${LWS}group-index`]: '0' } });
  const spec = { replicatedJobs: [{ name: 'node', replicas }] };
  const jobs = own('jobsets', 'jobset.x-k8s.io/v1alpha2', 'JobSet', 'b', { spec });
  run('b-0', 3, jobs, { labels: { 'jobset.sigs.k8s.io/jobset-name': 'b' } });
  await pass(3000);
  await drill(0);
  expect(writes).toContain('delete p0');
});

test('a pod that could not be deleted for long still gets its grace period', async () => {
  const { refused, drill, pass, writes } = await runningJob();
  refused.add(`DELETE ${PODS}`);
  await drill(0, 20_000);
  refused.clear();
  await pass(20_000);
  expect(writes.filter((write) => write.startsWith('delete'))).toEqual(['delete p0', 'delete p1']);
});

test('labelled pods that are of no gang are said to be unprotected, once for their kind of owner', async () => {
  const play = await startCluster();
  const commits = vi.spyOn(play.cluster.store, 'commit');
  const owner = (kind: string): Owner => ({ apiVersion: 'apps/v1', kind, name: 'web', uid: kind });
  play.run('web-a', 0, owner('DaemonSet'), { labels: GRACE });
  play.run('web-b', 1, owner('DaemonSet'), { labels: GRACE });
  play.run('unlabelled', 2, owner('DaemonSet'));
  play.run('grouped', 3, owner('StatefulSet'), { labels: GRACE, annotations: { [GROUP]: 'pg' } });
  await play.pass(1000);
  const warnings = commits.mock.calls.flatMap(([, , events]) => events).filter(({ type }) => type === 'NotProtected');
  expect(warnings).toMatchObject([{ message: expect.stringMatching(/^pod guest\/web-a .* it has no PodGroup/) }]);
});
