import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { POD_GROUP_CRD, POD_GROUPS } from '../beds/kubernetes.mjs';
import { job, ROOT, until } from '../support/cluster.mjs';
import {
  IMAGE,
  kubectlApply,
  loseDatabase,
  objectReaches,
  removeAll,
  untilGone,
} from '../support/custom-resources.mjs';
import { containerJob, CORE, sharedControlPlane } from '../support/kubernetes-fixture.ts';

const OURS = '/apis/muster.dev/v1/namespaces/default';
const plane = sharedControlPlane();

async function startFleet(hosts: string[]) {
  const fleet = await plane.startFleet(hosts);
  onTestFinished(async () => {
    for (const plural of ['jobs', 'instancesets', 'claims', 'pools']) await removeAll(fleet.bed, `${OURS}/${plural}`);
  });
  return fleet;
}

const resource = (kind, name, spec) => ({ apiVersion: 'muster.dev/v1', kind, metadata: { name }, spec });
const pool = (template: object = { image: IMAGE, chips: 1 }) =>
  resource('Pool', 'warm', { template, capacity: { bufferMin: 0, bufferMax: 4, poolMin: 4, poolMax: 4 } });
const namesOf = ({ status }) => status.pods.map(({ name }) => name);
const uidsOf = (pods) => pods.map(({ metadata }) => metadata.uid).sort();

test('a job is applied, waited for, described and deleted with kubectl, and only there', async () => {
  const { bed, cluster, kubelets, podsOf, pods, proxy } = await startFleet(['a']);
  await bed.kubectl(`apply -f ${ROOT}/examples/kubernetes/job.yaml`);
  await bed.kubectl('wait mjob/hello --for=condition=Ready');
  expect(await bed.kubectl('get muster')).toMatch(/PHASE +ATTEMPT.*\n\S*hello +Running +1 +3/);
  const { metadata } = await bed.api('GET', `${OURS}/jobs/hello`);
  const running = await podsOf('hello', 2);
  expect(running[0].metadata.ownerReferences).toEqual([
    {
      apiVersion: 'muster.dev/v1',
      kind: 'Job',
      name: 'hello',
      uid: metadata.uid,
      controller: true,
      blockOwnerDeletion: true,
    },
  ]);
  await until('its event', async () => /Normal +Running/.test(await bed.kubectl('describe mjob hello')));

  const where = /kubectl -n default edit job.muster.dev\/hello/;
  await expect(cluster.apply(containerJob('hello'))).rejects.toThrow(where);
  await expect(cluster.delete('jobs', 'hello')).rejects.toThrow(where);

  await bed.kubectl(`patch mjob hello --type merge -p '{"spec":{"priority":5}}'`);
  await bed.kubectl('wait mjob/hello --for=condition=Accepted');
  expect((await cluster.get('jobs', 'hello')).spec.priority).toBe(5);

  for (const pod of running) await kubelets.exit(pod, 0);
  await bed.kubectl('wait mjob/hello --for=condition=Complete');

  // It has finished, so a coordinator that has forgotten it does not run it again.
  await loseDatabase(cluster);
  proxy.writes.length = 0;
  await cluster.startCoordinator();
  await kubectlApply(bed, containerJob('later'));
  await bed.kubectl('wait mjob/later --for=condition=Ready');
  expect((await cluster.list('jobs')).map((each) => each.metadata.name)).toEqual(['later']);
  expect(proxy.writes.filter(({ path }) => path.includes('jobs/hello'))).toEqual([]);

  await cluster.kill(cluster.coordinator);
  await bed.kubectl('delete mjob hello later');
  await cluster.startCoordinator();
  await until(
    'the job and its pods to go',
    async () => (await cluster.list('jobs')).length + (await pods()).length === 0,
  );
});

test('a bad manifest says why, and gets nothing that a token would have to grant', async () => {
  const { bed, cluster } = await startFleet([]);
  await expect(kubectlApply(bed, job('typo', { chipz: 1 }))).rejects.toThrow(/unknown field.*chipz/);
  await expect(kubectlApply(bed, job('none', { replicas: 0 }))).rejects.toThrow(/spec.replicas/);
  await cluster.apply(job('taken'), pool({ command: ['serve'], user: 'root' }));
  const refusals = [
    [job('half', { chips: 1.5 }), /spec.template.chips: must be a whole number/],
    [job('root', { user: 'root' }), /spec.template.user: is not allowed/],
    [job('secret', { secretEnv: { KEY: 'key' } }), /spec.template.secretEnv: is not allowed/],
    [containerJob('mount', { mounts: [{ hostPath: '/data' }] }), /spec.template.mounts: is not allowed/],
    [job('taken'), /already has a Job named taken/],
    [resource('Claim', 'borrow', { pool: 'warm' }), /names a pool with template.user/],
    [resource('Claim', 'any', { pool: '*' }), /choosing a pool automatically is not supported/],
  ];
  await kubectlApply(bed, ...refusals.map(([manifest]) => manifest));
  for (const [{ kind, metadata }, reason] of refusals) {
    const { status } = await objectReaches(bed, `${OURS}/${kind.toLowerCase()}s/${metadata.name}`, { reason });
    expect(status.conditions).toMatchObject([{ type: 'Accepted', status: 'False' }, { type: 'Stalled' }]);
  }
  expect(await cluster.list('jobs')).toHaveLength(1);
  expect(await cluster.list('claims')).toEqual([]);

  await cluster.delete('jobs', 'taken');
  await cluster.delete('pools', 'warm');
  await bed.kubectl('wait mjob/taken --for=condition=Accepted');
  await bed.kubectl(`patch mclaim borrow --type merge -p '{"spec":{"replicas":2}}'`);
  await bed.kubectl('wait mclaim/borrow --for=condition=Accepted');
  await expect(cluster.apply(pool({ command: ['serve'], user: 'root' }))).rejects.toThrow(/while claim borrow/);
});

test('claims and running jobs keep their pods when the database is lost, and nothing is written at rest', async () => {
  const { bed, cluster, pods, proxy } = await startFleet(['a']);
  await kubectlApply(
    bed,
    pool(),
    resource('Claim', 'one', { pool: 'warm', replicas: 2 }),
    containerJob('train', { chips: 2 }),
  );
  await bed.kubectl('wait mpool/warm mclaim/one mjob/train --for=condition=Ready');
  const before = await bed.api('GET', `${OURS}/claims/one`);
  expect(before.metadata.finalizers).toEqual(['muster.dev/pods']);
  expect(JSON.parse(before.metadata.annotations['muster.dev/allocated']).pods).toEqual(namesOf(before));
  await expect(cluster.delete('claims', 'one')).rejects.toThrow(/comes from Kubernetes/);
  expect((await cluster.muster(['release', 'one', namesOf(before)[0]])).stderr).toMatch(/comes from Kubernetes/);
  const uids = uidsOf(await pods());

  // Nothing is granted while the host that has the pool's pods is away.
  await cluster.kill(cluster.agents.get('a').process);
  await loseDatabase(cluster);
  await kubectlApply(bed, resource('Claim', 'two', { pool: 'warm', replicas: 2 }));
  await cluster.startCoordinator();
  await objectReaches(bed, `${OURS}/pools/warm`, { reason: /waiting for the agent of node a/ });
  cluster.startAgent('a');
  const two = await objectReaches(bed, `${OURS}/claims/two`, { phase: 'Ready' });
  await cluster.reaches('claims', 'one', { phase: 'Ready' });
  expect((await cluster.get('claims', 'one')).status.pods).toMatchObject(
    before.status.pods.map(({ name, chips }) => ({ name, chips })),
  );
  expect(new Set([...namesOf(before), ...namesOf(two)]).size).toBe(4);
  await objectReaches(bed, `${OURS}/jobs/train`, { reason: /muster adopt job train/ });
  expect((await cluster.muster(['adopt', 'job', 'train'])).code).toBe(0);
  await objectReaches(bed, `${OURS}/jobs/train`, { phase: 'Running' });
  await objectReaches(bed, `${OURS}/pools/warm`, { allocated: 4, updated: 4 });
  expect(uidsOf(await pods())).toEqual(uids);

  await cluster.kill(cluster.coordinator);
  await cluster.startCoordinator();
  await cluster.reaches('hosts', 'a', { schedulable: true });
  await sleep(1000);
  proxy.writes.length = 0;
  proxy.breakWatches();
  await sleep(1000);
  expect(proxy.writes).toEqual([]);

  await bed.api('PATCH', `${OURS}/claims/one`, { spec: { release: [namesOf(before)[0]] } });
  await objectReaches(bed, `${OURS}/claims/one`, { released: [namesOf(before)[0]], ready: 1 });
  await bed.kubectl('delete mclaim one');
  for (const name of namesOf(before)) await untilGone(bed, `${CORE}/pods/${name}`);
});

const chat = (spec: object) =>
  resource('InstanceSet', 'chat', {
    maxUnavailable: 1,
    leaveSeconds: 0,
    template: { image: IMAGE, chips: 1 },
    ...spec,
  });
const BUDGETS = '/apis/policy/v1/namespaces/default/poddisruptionbudgets';
const budget = (name: string, matchLabels: object) => ({
  apiVersion: 'policy/v1',
  kind: 'PodDisruptionBudget',
  metadata: { name },
  spec: { maxUnavailable: 1, selector: { matchLabels } },
});

test('a set is scaled with kubectl, and evictions keep to its maxUnavailable until its node is drained', async () => {
  const { bed, addHost, kubelets, pods } = await startFleet(['a']);
  onTestFinished(() => bed.api('DELETE', BUDGETS));
  await kubectlApply(bed, chat({ replicas: 2 }));
  await bed.kubectl('scale mset chat --replicas 3');
  await bed.kubectl('wait mset/chat --for=condition=Ready');
  const { status } = await bed.api('GET', `${OURS}/instancesets/chat/scale`);
  expect([status.replicas, (await pods(status.selector)).length]).toEqual([3, 3]);
  await objectReaches(bed, `${BUDGETS}/muster-chat`, { currentHealthy: 6, disruptionsAllowed: 1 });

  // Kubernetes evicts no pod that has two budgets.
  await kubectlApply(bed, budget('leaders', { 'muster.dev/instance-set': 'chat', 'muster.dev/rank': '0' }));
  await objectReaches(bed, `${BUDGETS}/leaders`, { expectedPods: 3, disruptionsAllowed: 1 });
  await objectReaches(bed, `${BUDGETS}/muster-chat`, { currentHealthy: 3, disruptionsAllowed: 1 });
  await bed.api('PATCH', `${BUDGETS}/leaders`, { spec: { selector: { matchLabels: { 'muster.dev/rank': null } } } });
  await untilGone(bed, `${BUDGETS}/muster-chat`);
  await bed.api('DELETE', `${BUDGETS}/leaders`);
  await objectReaches(bed, `${BUDGETS}/muster-chat`, { currentHealthy: 6, disruptionsAllowed: 1 });

  // As kubectl does, but without its five seconds between tries.
  await addHost('b');
  await bed.kubectl('cordon a');
  const evictAll = async () => {
    const left = (await pods()).filter(({ spec }) => spec.nodeName === 'a');
    const evict = ({ metadata: { name } }) =>
      bed.request('POST', `${CORE}/pods/${name}/eviction`, {
        apiVersion: 'policy/v1',
        kind: 'Eviction',
        metadata: { name },
      });
    for (const answer of await Promise.all(left.map(evict))) expect([201, 404, 429]).toContain(answer.status);
    return left.length === 0;
  };
  kubelets.nodes.delete('b');
  await until('an instance to wait for b', async () => {
    await evictAll();
    return (await pods()).filter(({ spec }) => spec.nodeName === 'b').length === 2;
  });
  await evictAll();
  const serving = (await pods()).filter((pod) => pod.status.phase === 'Running' && !pod.metadata.deletionTimestamp);
  expect(serving).toHaveLength(4);
  kubelets.nodes.add('b');
  await until('the node to be empty', evictAll);
  await bed.kubectl('drain a --ignore-daemonsets');
  await bed.kubectl('wait mset/chat --for=condition=Ready');
});

test("someone's budget can count the pods of a job and of a pool", async () => {
  const { bed } = await startFleet(['a']);
  onTestFinished(() => bed.api('DELETE', BUDGETS));
  const budgets = [budget('job', { 'muster.dev/job': 'train' }), budget('pool', { 'muster.dev/pool': 'warm' })];
  await kubectlApply(bed, containerJob('train', { chips: 1 }), pool(), ...budgets);
  await objectReaches(bed, `${BUDGETS}/job`, { expectedPods: 1, disruptionsAllowed: 1 });
  const { status } = await objectReaches(bed, `${BUDGETS}/pool`, { currentHealthy: 4 });
  expect(status).toMatchObject({ expectedPods: 4, disruptionsAllowed: 1 });
});

test('the API server refuses what cannot change, and an edit that Muster refuses is not ready', async () => {
  const { bed } = await startFleet(['a']);
  const container = (value) => ({ spec: { containers: [{ env: [{ name: 'A', value }] }] } });
  await kubectlApply(
    bed,
    containerJob('train', { chips: 1, podTemplate: container('1') }),
    containerJob('large', { chips: 16 }),
    pool(),
    resource('Claim', 'one', { pool: 'warm' }),
  );
  await bed.kubectl('wait mjob/train mclaim/one --for=condition=Ready');
  const edit = (path, spec) => bed.api('PATCH', `${OURS}/${path}`, { spec });
  for (const [field, spec] of [
    ['template', { template: { image: 'example.invalid/other' } }],
    ['template', { template: { podTemplate: container('2') } }],
    ['topology', { topology: { domain: 'rack' } }],
    ['recovery.signal', { recovery: { signal: 'SIGUSR1' } }],
    ['recovery.onDisconnect', { recovery: { onDisconnect: 'stop' } }],
  ] as const)
    await expect(edit('jobs/train', spec)).rejects.toThrow(`spec.${field}: Forbidden: cannot change once`);
  await expect(bed.kubectl('scale mjob train --replicas 2')).rejects.toThrow('cannot change once');
  await expect(edit('claims/one', { pool: 'other' })).rejects.toThrow('spec.pool: Forbidden');
  await edit('jobs/large', { template: { chips: 1 } });
  await bed.kubectl('wait mjob/large --for=condition=Ready');

  await edit('jobs/train', { recovery: { restart: 'never', onSubHealth: 'graceExit' } });
  const { status } = await objectReaches(bed, `${OURS}/jobs/train`, { observedGeneration: 2 });
  expect(status.conditions).toContainEqual(expect.objectContaining({ type: 'Stalled', status: 'True' }));
  await expect(bed.kubectl('wait mjob/train --for=condition=Ready --timeout=0')).rejects.toThrow(
    /condition not met|timed out/,
  );
  await edit('jobs/train', { recovery: { onSubHealth: null, signal: 'SIGTERM' } });
  await bed.kubectl('wait mjob/train --for=condition=Ready');
});

test('orphans run on with their chips until an object like their own adopts them', async () => {
  const { bed, cluster, pods, proxy } = await startFleet(['a']);
  const work = [containerJob('train', { replicas: 2, chips: 1 }), chat({ instances: 2 })];
  await kubectlApply(bed, ...work, pool());
  await bed.kubectl('wait mjob/train mset/chat mpool/warm --for=condition=Ready');
  const uids = uidsOf(await pods());

  proxy.writes.length = 0;
  await bed.kubectl('delete mjob/train mpool/warm --cascade=orphan');
  await cluster.kill(cluster.coordinator);
  await bed.kubectl('delete mset/chat --cascade=orphan');
  await cluster.startCoordinator();
  await until('the jobs to be forgotten', async () => (await cluster.list('jobs')).length === 0);
  await kubectlApply(bed, containerJob('later', { chips: 1 }));
  await objectReaches(bed, `${OURS}/jobs/later`, { reason: /short of free chips/ });
  await bed.api('GET', `${CORE}/configmaps/muster-peers-train`);
  await bed.kubectl('delete mjob/later');

  await kubectlApply(bed, ...work);
  await bed.kubectl('wait mjob/train mset/chat --for=condition=Ready');
  expect(uidsOf(await pods())).toEqual(uids);
  expect(proxy.writes.filter(({ method, path }) => method === 'DELETE' && path.includes('/pods/'))).toEqual([]);

  await bed.kubectl('delete mjob/train mset/chat --cascade=foreground');
  expect(await pods('muster.dev/job')).toEqual([]);
  await bed.kubectl('delete pods -l muster.dev/pool=warm');
  await until('the chips to be free', async () => (await cluster.list('pods')).length === 0);
});

test("no pod starts in Kubernetes' own namespace, and a refused edit keeps no job above a new cap on priority", async () => {
  const { bed, cluster } = await plane.startFleet(['a'], { serveArgs: ['--custom-resource-max-priority', '9'] });
  onTestFinished(() => bed.kubectl('delete mjob --all --all-namespaces'));
  const inNamespace = (namespace, wanted) => ({ ...wanted, metadata: { ...wanted.metadata, namespace } });
  await kubectlApply(
    bed,
    inNamespace('kube-system', containerJob('system')),
    containerJob('high', { chips: 8, priority: 9 }),
  );
  await objectReaches(bed, `${OURS.replace('default', 'kube-system')}/jobs/system`, {
    reason: /may not use namespace kube-system/,
  });
  await bed.kubectl('wait mjob/high --for=condition=Ready');
  await bed.api('PATCH', `${OURS}/jobs/high`, { spec: { recovery: { restart: 'never', onSubHealth: 'graceExit' } } });

  await cluster.kill(cluster.coordinator);
  await cluster.startCoordinator(['--custom-resource-max-priority', '0']);
  await bed.kubectl('create namespace other');
  await cluster.apply(inNamespace('other', containerJob('admin', { chips: 8, priority: 1 })));
  await until('its preemption', async () => /Preempted/.test(await bed.kubectl('describe mjob high')));
  expect((await cluster.get('jobs', 'high')).spec.priority).toBe(9);
  await bed.kubectl('delete namespace other --wait=false');
});

test('the built-in roles cover the kinds', async () => {
  const bed = plane.bed();
  for (const role of ['view', 'edit', 'admin'])
    await bed.kubectl(`create rolebinding ${role} --clusterrole ${role} --user ${role}`);
  const may = async (user, verb, resource, subresource?) => {
    const resourceAttributes = { namespace: 'default', group: 'muster.dev', verb, resource, subresource };
    const review = { spec: { user, resourceAttributes } };
    return (await bed.api('POST', '/apis/authorization.k8s.io/v1/subjectaccessreviews', review)).status.allowed;
  };
  const rightsOf = (user) =>
    Promise.all([
      may(user, 'list', 'claims'),
      may(user, 'create', 'jobs'),
      may(user, 'patch', 'instancesets', 'scale'),
      may(user, 'update', 'jobs', 'status'),
    ]);
  await until('the roles to be gathered', () => may('admin', 'create', 'pools'));
  expect(await Promise.all(['view', 'edit', 'admin'].map(rightsOf))).toEqual([
    [true, false, false, false],
    [true, true, true, false],
    [true, true, true, false],
  ]);
});

test.skipIf(!POD_GROUP_CRD)("an instance's group is owned by its set, and has the set's annotations", async () => {
  await plane.bed().installPodGroups();
  await plane.bed().addVolcanoSchedulerPod();
  const { bed, podsOf } = await startFleet(['a']);
  const set = resource('InstanceSet', 'chat', { instances: 1, template: { image: IMAGE, chips: 1 } });
  await kubectlApply(bed, {
    ...set,
    metadata: { name: 'chat', annotations: { 'sp-block': '8' }, labels: { team: 'x' } },
  });
  const [pod] = await podsOf('chat-server-0', 1);
  const { metadata } = await bed.api('GET', `${POD_GROUPS}/namespaces/default/podgroups/pg-chat-server-0`);
  const { uid } = (await bed.api('GET', `${OURS}/instancesets/chat`)).metadata;
  const owners = [
    { apiVersion: 'muster.dev/v1', kind: 'InstanceSet', name: 'chat', uid, controller: true, blockOwnerDeletion: true },
  ];
  expect(metadata).toMatchObject({ ownerReferences: owners, labels: { team: 'x' } });
  expect(metadata.annotations).toEqual({ 'sp-block': '8' });
  expect(pod.metadata.ownerReferences).toEqual(owners);

  await bed.api('POST', `${CORE}/pods/${pod.metadata.name}/binding`, {
    metadata: { name: pod.metadata.name },
    target: { name: 'a' },
  });
  await bed.kubectl('wait mset/chat --for=condition=Ready');
});
