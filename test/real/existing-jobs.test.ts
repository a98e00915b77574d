// Other people's jobs on a real control plane. A StatefulSet makes the pods again; a loop here stands in for Volcano.
import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { deviceInfo } from '../../packages/kubernetes/src/foreign/rig.mjs';
import { POD_GROUP_CRD, POD_GROUPS } from '../beds/kubernetes.mjs';
import { pathOfPod } from '../beds/simulated-kubelets.mjs';
import { job, until } from '../support/cluster.mjs';
import { containerJob, CORE, sharedControlPlane } from '../support/kubernetes-fixture.ts';

const { startFleet, bed: theBed } = sharedControlPlane();
const SETS = '/apis/apps/v1/namespaces/default/statefulsets';
const GROUPS = `${POD_GROUPS}/namespaces/default/podgroups`;
const INFOS = '/api/v1/namespaces/kube-system/configmaps';
const FAULTS = '/api/v1/namespaces/volcano-system/configmaps/vcjob-fault-npu-cm';
const HISTORY = '/api/v1/namespaces/mindx-dl/configmaps/job-reschedule-reason';
const NODES = ['n0', 'n1', 'n2'];
const FORCE = { 'fault-scheduling': 'force' };
const uidsOf = (pods) => pods.map(({ metadata }) => metadata.uid);

/** Two pods of four chips, on `n0` and `n1`, with the device plugin's reports and no agent but on `agents`. */
async function startWorkload(labels, { agents = [] as string[], ...options } = {}) {
  const fleet = await startFleet(agents, options);
  const { bed, kubelets, cluster } = fleet;
  const broken = new Set();
  let scheduling = true;
  const scheduler = (async () => {
    for (; scheduling; await sleep(50)) await schedule().catch(() => {});
  })();
  onTestFinished(async () => {
    scheduling = false;
    await scheduler;
    const maps = [FAULTS, HISTORY, `${CORE}/configmaps/reset-config-llm`, `${INFOS}?labelSelector=mx-consumer-cim`];
    for (const path of [SETS, GROUPS, ...maps]) await bed.request('DELETE', path);
  });

  async function schedule() {
    const pods = await fleet.pods('app=llm');
    const pod = pods.find(({ spec }) => !spec.nodeName);
    if (!pod) return;
    const rank = pod.metadata.name.slice(-1);
    const chips = [0, 1, 2, 3].map((id) => `Ascend910-${id}`).join();
    await bed.api('POST', `${pathOfPod(pod)}/binding`, {
      metadata: { name: pod.metadata.name, annotations: { 'hccl/rankIndex': rank, 'huawei.com/AscendReal': chips } },
      target: { kind: 'Node', name: broken.has(`n${rank}`) ? 'n2' : `n${rank}` },
    });
  }

  for (const name of NODES) {
    if (!agents.includes(name)) await bed.addNode(name);
    kubelets.nodes.add(name);
    const metadata = { name: `mindx-dl-deviceinfo-${name}`, labels: { 'mx-consumer-cim': 'true' } };
    await bed.api('POST', INFOS, { metadata, ...deviceInfo() });
  }
  const resources = { limits: { 'huawei.com/Ascend910': '4' } };
  const template = {
    metadata: { labels: { app: 'llm' }, annotations: { 'scheduling.k8s.io/group-name': 'pg-llm' } },
    spec: {
      schedulerName: 'volcano',
      terminationGracePeriodSeconds: 77,
      containers: [{ name: 'main', image: 'example.invalid/llm:1', resources }],
    },
  };
  const { metadata: owner } = await bed.api('POST', SETS, {
    metadata: { name: 'llm' },
    spec: { replicas: 2, podManagementPolicy: 'Parallel', selector: { matchLabels: { app: 'llm' } }, template },
  });
  const ownerReferences = [{ apiVersion: 'apps/v1', kind: 'StatefulSet', name: 'llm', uid: owner.uid }];
  await bed.api('POST', GROUPS, {
    apiVersion: 'scheduling.volcano.sh/v1beta1',
    kind: 'PodGroup',
    metadata: { name: 'pg-llm', labels, ownerReferences },
    spec: { minMember: 2 },
    status: { phase: 'Running' },
  });

  const runningPods = () =>
    until('both pods to run', async () => {
      const pods = await fleet.pods('app=llm');
      return (
        pods.filter(({ status, metadata }) => status.phase === 'Running' && !metadata.deletionTimestamp).length === 2 &&
        pods
      );
    });
  async function breakChip(node, level = 'SeparateNPU') {
    broken.add(node);
    await bed.api('PATCH', `${INFOS}/mindx-dl-deviceinfo-${node}`, deviceInfo({ faults: [[3, '80E01801', level]] }));
  }
  const published = (path, key, test: (value) => unknown = () => true) =>
    until(`${key} to be published`, async () => {
      const value = JSON.parse((await bed.api('GET', path)).data[key]);
      return test(value) && value;
    });
  const events = (type, text) =>
    until(`the event "${text}"`, async () => (await cluster.muster(['events', '--type', type])).stdout.includes(text));
  return { ...fleet, owner, first: await runningPods(), broken, runningPods, breakChip, published, events };
}

describe.skipIf(!POD_GROUP_CRD)("other people's PodGroups", () => {
  beforeAll(async () => {
    const bed = theBed();
    await bed.installPodGroups();
    for (const name of ['volcano-system', 'mindx-dl'])
      await bed.api('POST', '/api/v1/namespaces', { metadata: { name } });
    await bed.kubectl(`create -f ${new URL('../../examples/kubernetes/role.yaml', import.meta.url).pathname}`);
    await bed.kubectl('create clusterrolebinding muster --clusterrole muster --user limited');
  });

  test('with no agent, a chip fault moves the job, is published, and is remembered', async () => {
    const record = { RescheduleTimeStamp: 1_767_225_600, ReasonOfTask: null };
    const earlier = { 'default/pg-llm': { TotalRescheduleTimes: 4, RescheduleRecords: [record] } };
    const workload = await startWorkload({ ...FORCE, 'fault-retry-times': '2' }, { limited: true });
    const { bed, cluster, proxy, owner, first, published } = workload;
    await cluster.jobReaches('pg-llm', { phase: 'Running' });
    await published(FAULTS, 'remain-retry-times');
    await cluster.kill(cluster.coordinator);
    await bed.request('DELETE', HISTORY);
    await bed.api('POST', '/api/v1/namespaces/mindx-dl/configmaps', {
      metadata: { name: 'job-reschedule-reason' },
      data: { theirs: 'kept', 'recent-reschedule-records': JSON.stringify(earlier) },
    });
    await cluster.startCoordinator();

    await workload.breakChip('n1');
    const status = await cluster.jobReaches('pg-llm', { phase: 'Running', attempt: 2 });
    expect(status).toMatchObject({
      retriesLeft: 2,
      incidents: 1,
      pods: [{ host: 'n0' }, { host: 'n2', chips: [0, 1, 2, 3] }],
    });
    const second = await workload.runningPods();
    expect(new Set(uidsOf([...first, ...second])).size).toBe(4);
    expect(await published(FAULTS, 'fault-node')).toMatchObject([{ NodeName: 'n1', UnhealthyNPU: ['Ascend910-3'] }]);
    const history = await published(
      HISTORY,
      'recent-reschedule-records',
      (all) => all['default/pg-llm'].TotalRescheduleTimes === 5,
    );
    expect(history['default/pg-llm'].RescheduleRecords).toMatchObject([
      { ReasonOfTask: [{ RescheduleReason: 'CardUnhealthy', PodName: 'llm-1', NodeName: 'n1', NodeRankIndex: '1' }] },
      { RescheduleTimeStamp: record.RescheduleTimeStamp },
    ]);
    expect((await bed.api('GET', HISTORY)).data.theirs).toBe('kept');

    const containerStatuses = [
      { ...second[0].status.containerStatuses[0], restartCount: 1, lastState: { terminated: { exitCode: 9 } } },
    ];
    await bed.api('PATCH', `${pathOfPod(second[0])}/status`, { status: { containerStatuses } });
    await cluster.jobReaches('pg-llm', { phase: 'Running', attempt: 3, retriesLeft: 1 });
    expect(await published(FAULTS, 'remain-retry-times', (all) => all['default/pg-llm'].Times === 1)).toEqual({
      'default/pg-llm': { UUID: owner.uid, Times: 1 },
    });
    await published(HISTORY, 'recent-reschedule-records', (all) => all['default/pg-llm'].TotalRescheduleTimes === 6);

    proxy.writes.length = 0;
    await cluster.kill(cluster.coordinator);
    await cluster.startCoordinator();
    await until('it to be seen again', async () =>
      (await cluster.muster(['get', 'jobs'])).stdout.includes('[protected PodGroup]'),
    );
    expect((await cluster.muster(['describe', 'job', 'pg-llm'])).stdout).toMatch(
      /Owned by:? +StatefulSet llm[^]*exited with code 9/,
    );
    expect((await cluster.muster(['delete', 'job', 'pg-llm'])).stderr).toContain(
      'delete its StatefulSet in Kubernetes',
    );
    await expect(cluster.apply(job('pg-llm', { command: ['true'] }))).rejects.toThrow('only protected by Muster');
    await cluster.jobReaches('pg-llm', { phase: 'Running', attempt: 3, retriesLeft: 1 });
    expect(proxy.writes).toEqual([]);

    await bed.api('DELETE', GROUPS);
    await until('it to be forgotten', async () => (await bed.api('GET', FAULTS)).data['remain-retry-times'] === '');
    expect([await cluster.list('jobs'), await cluster.list('pods')]).toEqual([[], []]);
  });

  test('graceExit asks for a checkpoint, and force follows across a restart and lost answers', async () => {
    const labels = { ...FORCE, 'pod-rescheduling': 'on', subHealthyStrategy: 'graceExit' };
    const workload = await startWorkload(labels, { serveArgs: ['--grace-over-time', '5s'] });
    const { bed, cluster, proxy, kubelets, first } = workload;
    const resetMap = `${CORE}/configmaps/reset-config-llm`;
    const reset = (flag) =>
      `{"RankList":[],"UpdateTime":5,"RetryTime":2,"FaultFlushing":false,"GracefulExit":${flag},"RestartFaultProcess":false}`;
    await bed.api('POST', `${CORE}/configmaps`, {
      metadata: { name: 'reset-config-llm' },
      data: { 'reset.json': reset(0) },
    });
    await cluster.jobReaches('pg-llm', { phase: 'Running' });
    kubelets.nodes.delete('n1');
    await workload.breakChip('n1', 'SubHealthFault');

    await until(
      'a graceful deletion',
      async () => (await bed.api('GET', pathOfPod(first[1]))).metadata.deletionGracePeriodSeconds === 77,
    );
    const checkCode = createHash('sha256').update(reset(1)).digest('hex');
    expect((await bed.api('GET', resetMap)).data).toEqual({ 'reset.json': reset(1), checkCode });
    const paths = proxy.writes.map(({ path }) => path).filter((path) => path.startsWith(CORE));
    expect(paths.slice(0, 2)).toEqual([resetMap, pathOfPod(first[1])]);

    // The deletion lands unseen, so it is sent again when the name is already the replacement's.
    await cluster.kill(cluster.coordinator);
    proxy.spoil = ({ method }) => (method === 'DELETE' ? ((proxy.lagging = true), 'lose') : undefined);
    await cluster.startCoordinator();
    const second = await workload.runningPods();
    const sent = proxy.writes.length;
    await until(
      'the deletion to be repeated',
      () => proxy.writes.slice(sent).filter(({ method }) => method === 'DELETE').length > 1,
    );
    proxy.spoil = () => undefined;
    proxy.lagging = false;
    await cluster.jobReaches('pg-llm', { phase: 'Running', attempt: 2, incidents: 1 });
    expect(uidsOf(await workload.runningPods())).toEqual([first[0].metadata.uid, second[1].metadata.uid]);
    await until('the flag to be lowered', async () => (await bed.api('GET', resetMap)).data['reset.json'] === reset(0));
  });

  test("an agent's finding is annotated in an external mode, and the job's chips are not offered", async () => {
    const workload = await startWorkload({ 'fault-scheduling': 'external-force' }, { agents: ['n1'], limited: true });
    const { bed, cluster, proxy, first } = workload;
    await cluster.jobReaches('pg-llm', { phase: 'Running' });
    await cluster.apply(containerJob('five', { chips: 5 }), containerJob('four', { chips: 4 }));
    await until('four to be placed', async () => (await cluster.get('jobs', 'four')).status.pods.length > 0);
    expect((await cluster.get('jobs', 'four')).status.pods).toMatchObject([{ host: 'n1', chips: [4, 5, 6, 7] }]);
    expect((await cluster.get('jobs', 'five')).status.attempt).toBe(0);

    cluster.setChips('n1', { 2: 'Critical' });
    const statusOf = async (pod) =>
      (await bed.api('GET', pathOfPod(pod))).metadata.annotations['huawei.com/pod-status'];
    expect(await until('the annotation', () => statusOf(first[1]))).toBe('Unhealthy-CardUnhealthy');
    expect(await statusOf(first[0])).toBeUndefined();
    expect(proxy.writes.filter(({ method }) => method === 'DELETE')).toEqual([]);
    workload.broken.add('n1');
    await bed.api('DELETE', pathOfPod(first[1]));
    await cluster.jobReaches('pg-llm', { phase: 'Running', attempt: 2, incidents: 1 });
  });

  test('--observe-only says what it would do, and writes nothing at all', async () => {
    const workload = await startWorkload(
      { ...FORCE, 'fault-retry-times': '1' },
      { agents: ['n0'], serveArgs: ['--observe-only'] },
    );
    const { bed, cluster, proxy, first, events } = workload;
    await cluster.jobReaches('pg-llm', { phase: 'Running' });
    await workload.breakChip('n1');
    await events(
      'Withheld',
      'would stop 2 pods on n0, n1: CardUnhealthy: chip 3 of n1: the device plugin reports fault 80E01801',
    );
    await bed.api('PATCH', `${GROUPS}/pg-llm`, { metadata: { labels: { 'fault-scheduling': 'external-grace' } } });
    await events('Withheld', 'would annotate 1 pod on n1');
    await bed.api('PATCH', `${GROUPS}/pg-llm`, { metadata: { labels: { 'fault-retry-times': 'many' } } });
    await events('LabelIgnored', 'fault-retry-times is "many"');
    expect(uidsOf(await workload.runningPods())).toEqual(uidsOf(first));
    expect(proxy.writes).toEqual([]);
  });

  test('nodes that are not ready together open the breaker, and move nothing until it is reset', async () => {
    const { bed, cluster, proxy } = await startWorkload(FORCE, { serveArgs: ['--lost-after', '6s'] });
    await cluster.jobReaches('pg-llm', { phase: 'Running' });
    const status = { conditions: [{ type: 'Ready', status: 'Unknown' }] };
    await Promise.all(NODES.map((name) => bed.api('PATCH', `/api/v1/nodes/${name}/status`, { status })));
    await until('the breaker to open', async () =>
      (await cluster.muster(['breaker'])).stdout.includes('3 of 3 Kubernetes nodes not ready'),
    );
    const deletions = () => proxy.writes.filter(({ method }) => method === 'DELETE');
    expect(deletions()).toEqual([]);
    await cluster.muster(['breaker', 'reset']);
    await until('both pods to be deleted', () => deletions().length >= 2);
  });

  test('a node that is missing at a start counts as gone only after 10 s', async () => {
    const { bed, cluster } = await startWorkload(FORCE);
    await cluster.jobReaches('pg-llm', { phase: 'Running' });
    await cluster.kill(cluster.coordinator);
    await bed.api('DELETE', '/api/v1/nodes/n1');
    const startedAt = Date.now();
    await cluster.startCoordinator();
    const { status } = await until('an incident', async () => (await cluster.list('incidents'))[0]);
    expect(Date.now() - startedAt).toBeGreaterThan(10_000);
    expect(status.faults).toMatchObject([{ message: 'node n1 is gone' }]);
  });

  test('a namespace that was not chosen is left alone', async () => {
    const { cluster, proxy, breakChip } = await startWorkload(FORCE, {
      serveArgs: ['--protect-namespaces', 'team-a,team-b'],
    });
    await breakChip('n1');
    await cluster.reaches('hosts', 'n1', { health: 'CardUnhealthy' });
    const writes = proxy.writes.filter(({ path }) => path !== '/api/v1/nodes/n1');
    expect([await cluster.list('jobs'), writes]).toEqual([[], []]);
  });

  test('the history is published soon after a refusal that does not last', async () => {
    const workload = await startWorkload(FORCE);
    const { cluster, proxy } = workload;
    await cluster.jobReaches('pg-llm', { phase: 'Running' });
    let refusals = 0;
    proxy.spoil = ({ path }) => (path === HISTORY && refusals++ === 0 ? 'forbid' : undefined);
    await workload.breakChip('n1');
    const isCounted = (all) => all['default/pg-llm'].TotalRescheduleTimes === 1;
    await workload.published(HISTORY, 'recent-reschedule-records', isCounted);
    expect(refusals).toBeGreaterThan(1);
  });

  test('a recovery goes on, and is counted once, when the API server dies in the middle of it', async () => {
    const workload = await startWorkload(FORCE);
    const { bed, cluster, proxy, first } = workload;
    await cluster.jobReaches('pg-llm', { phase: 'Running' });
    proxy.spoil = ({ method, path }) => (method === 'DELETE' && path.endsWith('llm-1') ? 'throttle' : undefined);
    await workload.breakChip('n1');
    await until('the trouble to show', async () =>
      (await cluster.get('jobs', 'pg-llm')).status.reason.includes('pod llm-1: cannot be removed'),
    );
    await bed.kill('apiserver');
    proxy.spoil = () => undefined;
    await bed.startApiServer();
    await cluster.jobReaches('pg-llm', { phase: 'Running', attempt: 2, incidents: 1 }, 90_000);
    expect(new Set(uidsOf([...first, ...(await workload.runningPods())])).size).toBe(4);
    const history = await workload.published(HISTORY, 'recent-reschedule-records');
    expect(history['default/pg-llm'].TotalRescheduleTimes).toBe(1);
  });
});
