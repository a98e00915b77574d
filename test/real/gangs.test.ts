// Gangs without a PodGroup, under their real controllers and kube-scheduler. The kubelets are simulated.
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { JOB_SETS, JOBSET, startJobSet } from '../beds/jobset.mjs';
import { addQueue, KUEUE, QUEUE_NAME, QUEUES, startKueue } from '../beds/kueue.mjs';
import { pathOfPod } from '../beds/simulated-kubelets.mjs';
import { until } from '../support/cluster.mjs';
import { sharedControlPlane } from '../support/kubernetes-fixture.ts';

const plane = sharedControlPlane();
const JOBS = '/apis/batch/v1/namespaces/default/jobs';
const SETS = `${JOB_SETS}/namespaces/default/jobsets`;
const WORKLOADS = `${QUEUES}/namespaces/default/workloads`;
const GPU = 'nvidia.com/gpu';
const GRACE = { 'fault-scheduling': 'grace' };
const FAIL_ON_ANY_CODE = { action: 'FailJob', onExitCodes: { operator: 'NotIn', values: [0] } };
const IGNORE_DISRUPTION = { action: 'Ignore', onPodConditions: [{ type: 'DisruptionTarget' }] };

const uidsOf = (pods) => pods.map(({ metadata }) => metadata.uid).sort();
const nodesOf = (pods) => pods.map(({ spec }) => spec.nodeName);

/** Of a Job whose pods each take a whole node, and which fails with its first pod. */
function jobSpec(size: number, labels: object, fields: object = {}) {
  const containers = [{ name: 'main', image: 'example.invalid/train:1', resources: { limits: { [GPU]: '8' } } }];
  const template = { metadata: { labels }, spec: { restartPolicy: 'Never', containers } };
  return { completionMode: 'Indexed', completions: size, parallelism: size, backoffLimit: 0, template, ...fields };
}

async function startFleet(names: string[]) {
  const fleet = await plane.startFleet([]);
  const { bed, cluster, addHost, pods } = fleet;
  onTestFinished(async () => {
    for (const path of [SETS, JOBS]) await bed.request('DELETE', path, { propagationPolicy: 'Background' });
    await until('the pods to go', async () => (await pods()).length === 0);
  });
  await Promise.all(names.map((name) => addHost(name, { chips: 'h100:8', resources: { [GPU]: '8' } })));

  /** Waits until so many pods run, none of them one of `old`. */
  const running = (count: number, old: object[] = []) =>
    until(`${count} new pods to run`, async () => {
      const live = (await pods()).filter(({ status }) => status.phase === 'Running');
      return live.length === count && !uidsOf(live).some((uid) => uidsOf(old).includes(uid)) && live;
    });
  const drill = (host: string, chip = 0) => cluster.api('POST', `hosts/${host}/faults`, { chip, code: '79' });
  const taintsOf = async (name: string) => (await bed.api('GET', `/api/v1/nodes/${name}`)).spec.taints ?? [];
  async function podsMadeBy(prefix: string) {
    const events = await bed.list('/api/v1/namespaces/default/events?fieldSelector=reason=Scheduled');
    return events.filter(({ involvedObject }) => involvedObject.name.startsWith(prefix)).length;
  }
  return { ...fleet, running, drill, taintsOf, podsMadeBy };
}

test.each(['Deployment', 'StatefulSet'])(
  'a %s is scaled and rolled in peace, and a bad chip moves one replica',
  async (kind) => {
    const { bed, cluster, proxy, running, drill } = await startFleet(['a', 'b', 'c', 'd']);
    const path = `/apis/apps/v1/namespaces/default/${kind.toLowerCase()}s`;
    onTestFinished(() => bed.api('DELETE', path, { propagationPolicy: 'Background' }));
    const { metadata, spec } = jobSpec(0, { app: 'web', 'fault-scheduling': 'force' }).template;
    const template = { metadata, spec: { ...spec, restartPolicy: 'Always' } };
    await bed.api('POST', path, {
      metadata: { name: 'web' },
      spec: { replicas: 3, selector: { matchLabels: { app: 'web' } }, template },
    });
    await cluster.jobReaches('web', { phase: 'Running', reason: '3 pods ready' });
    await bed.kubectl(`scale ${kind}/web --replicas 2`);
    const old = await running(2);
    await bed.kubectl(`set image ${kind}/web main=example.invalid/train:2`);
    const [faulty, healthy] = await running(2, old);
    const listed = async () => (await cluster.list('jobs')).map((job) => `${job.metadata.name}: ${job.status.reason}`);
    await expect.poll(listed, { timeout: 30_000 }).toEqual(['web: 2 pods ready']);

    await drill(faulty.spec.nodeName);
    const after = await running(2, [faulty]);
    await cluster.jobReaches('web', { phase: 'Running', incidents: 1 });
    expect(uidsOf(after)).toContain(healthy.metadata.uid);
    expect(nodesOf(after)).not.toContain(faulty.spec.nodeName);
    expect(proxy.writes.filter(({ method }) => method === 'DELETE')).toEqual([
      { method: 'DELETE', path: pathOfPod(faulty) },
    ]);
  },
);

test('an indexed Job that allows no failure moves off a bad chip, and keeps its finished pod', async () => {
  const { bed, cluster, kubelets, pods, running, drill, taintsOf, podsMadeBy } = await startFleet(['a', 'b', 'c']);
  const theirs = { key: 'team', value: 'red', effect: 'PreferNoSchedule' };
  await bed.api('POST', JOBS, { metadata: { name: 'train', labels: GRACE }, spec: jobSpec(3, {}) });
  const [finished, ...old] = await running(3);
  await cluster.jobReaches('train', { phase: 'Running' });
  expect((await cluster.muster(['get', 'jobs'])).stdout).toContain('[protected Job]');
  await kubelets.exit(finished, 0);
  const [bad] = nodesOf(old);
  await bed.api('PATCH', `/api/v1/nodes/${bad}`, { spec: { taints: [theirs] } });

  await drill(bad);
  const replaced = await running(2, old);
  await cluster.jobReaches('train', { phase: 'Running', attempt: 2 });
  expect(nodesOf(replaced)).not.toContain(bad);
  expect(uidsOf(await pods())).toEqual(uidsOf([finished, ...replaced]));
  expect(await taintsOf(bad)).toEqual([
    theirs,
    { key: 'muster.dev/unhealthy', value: 'Unhealthy', effect: 'NoSchedule' },
  ]);

  await cluster.api('DELETE', `hosts/${bad}/faults`);
  await until('the taint to go', async () => (await taintsOf(bad)).length === 1);
  for (const pod of replaced) await kubelets.exit(pod, 0);
  await until('the Job to complete', async () => (await bed.api('GET', `${JOBS}/train`)).status.completionTime);
  await cluster.jobReaches('train', { phase: 'Succeeded' });
  expect([(await bed.api('GET', `${JOBS}/train`)).status.failed, await podsMadeBy('train-')]).toEqual([undefined, 5]);
});

test('no exit of a pod that Muster stops fails or completes its Job, whatever its podFailurePolicy', async () => {
  const { bed, cluster, kubelets, pods, running, drill } = await startFleet(['a', 'b']);
  const cases = {
    saves: { code: 0 },
    strict: { code: 143, rules: [FAIL_ON_ANY_CODE] },
    excusing: { code: 143, rules: [IGNORE_DISRUPTION, FAIL_ON_ANY_CODE] },
  };
  await bed.api('PATCH', '/api/v1/nodes/b', { spec: { unschedulable: true } });
  for (const [name, { rules }] of Object.entries<{ code: number; rules?: object[] }>(cases)) {
    const spec = jobSpec(1, GRACE, rules && { podFailurePolicy: { rules } });
    spec.template.spec.containers[0]!.resources.limits[GPU] = '2';
    await bed.api('POST', JOBS, { metadata: { name }, spec });
  }
  const old = await running(3);
  for (const name of Object.keys(cases)) await cluster.jobReaches(name, { phase: 'Running' });
  await bed.api('PATCH', '/api/v1/nodes/b', { spec: { unschedulable: false } });

  // The ended pods stay listed until their Jobs have seen them.
  kubelets.nodes.delete('a');
  onTestFinished(() => void kubelets.nodes.add('a'));
  await Promise.all([0, 1, 2, 3, 4, 5, 6, 7].map((chip) => drill('a', chip)));
  const isReady = ({ metadata }) =>
    metadata.deletionTimestamp && metadata.ownerReferences[0].controller !== metadata.name.startsWith('strict');
  for (const pod of old) {
    await until('the pod to be deleted', async () => isReady(await bed.api('GET', pathOfPod(pod))));
    await kubelets.exit(pod, cases[pod.metadata.labels['job-name']].code);
  }
  expect(nodesOf(await running(3, old))).toEqual(['b', 'b', 'b']);
  await until('each Job to count its new pod', async () => (await bed.list(JOBS)).every(({ status }) => status.ready));
  for (const { status } of await bed.list(JOBS))
    expect([status.conditions, status.failed]).toEqual([undefined, undefined]);
  expect(await pods()).toHaveLength(6);
  expect((await cluster.muster(['events'])).stdout).not.toContain('NotPublished');
});

describe.skipIf(!KUEUE || !JOBSET)('a JobSet that Kueue admits', () => {
  beforeAll(async () => {
    await startJobSet(plane.bed());
    await startKueue(plane.bed());
    await addQueue(plane.bed(), 'team', { [GPU]: 32 });
  });

  async function startJobs(name: string, labels: object, fields: object = {}) {
    const fleet = await startFleet(['a', 'b', 'c', 'd', 'e']);
    const { bed, cluster, running } = fleet;
    await bed.api('POST', SETS, {
      apiVersion: 'jobset.x-k8s.io/v1alpha2',
      kind: 'JobSet',
      metadata: { name, labels: { [QUEUE_NAME]: 'team' } },
      spec: { replicatedJobs: [{ name: 'workers', replicas: 2, template: { spec: jobSpec(2, labels) } }], ...fields },
    });
    const old = await running(4);
    await cluster.jobReaches(name, { phase: 'Running' });
    const workload = async () => (await bed.list(WORKLOADS)).find(({ metadata }) => metadata.name.includes(name));
    const status = async () => (await bed.api('GET', `${SETS}/${name}`)).status;
    return { ...fleet, old, workload, status };
  }

  test.each(['grace', 'force'])('recovers whole on other chips, with no restart of its own (%s)', async (mode) => {
    const { cluster, old, running, drill, workload, status, podsMadeBy } = await startJobs(mode, {
      'fault-scheduling': mode,
    });
    const admitted = (await workload()).status;
    expect(admitted.admission.clusterQueue).toBe('team');
    const [bad] = nodesOf(old);
    await drill(bad);

    expect(nodesOf(await running(4, old))).not.toContain(bad);
    await cluster.jobReaches(mode, { phase: 'Running', attempt: 2 });
    await until('its Jobs to be ready', async () => (await status()).replicatedJobsStatus[0].ready === 2);
    expect([(await status()).restarts, (await status()).terminalState]).toEqual([0, undefined]);
    expect((await workload()).status).toEqual(admitted);
    expect(await podsMadeBy(`${mode}-`)).toBe(8);
    expect((await cluster.api('GET', 'jobs')).items.map(({ metadata }) => metadata.name)).toEqual([mode]);
  });

  test('spends at most one restart when the chip crashes a pod before Muster knows', async () => {
    const { cluster, kubelets, old, running, drill, status } = await startJobs('crash', GRACE, {
      failurePolicy: { maxRestarts: 1 },
    });
    await kubelets.exit(old[0], 1);
    const restarted = await running(4, old);
    const [bad] = nodesOf(restarted);
    await drill(bad);

    expect(nodesOf(await running(4, restarted))).not.toContain(bad);
    await cluster.jobReaches('crash', { phase: 'Running' });
    await until('its Jobs to be ready', async () => (await status()).replicatedJobsStatus[0].ready === 2);
    expect([(await status()).restarts, (await status()).terminalState]).toEqual([1, undefined]);
  });

  test('spends at most one restart when a pod crashes just as its chip is found bad', async () => {
    const { cluster, kubelets, pods, old, drill, status } = await startJobs('both', GRACE, {
      failurePolicy: { maxRestarts: 1 },
    });
    const [bad] = nodesOf(old);
    await kubelets.exit(old[0], 1);
    await drill(bad);

    await cluster.jobReaches('both', { phase: 'Running', attempt: 2 });
    const live = await until('four new pods of its latest attempt', async () => {
      const { restarts, replicatedJobsStatus } = await status();
      const all = (await pods(`jobset.sigs.k8s.io/restart-attempt=${restarts}`)).filter(
        (pod) => pod.status.phase === 'Running',
      );
      return replicatedJobsStatus[0].ready === 2 && all.length === 4 && all;
    });
    expect([nodesOf(live).includes(bad), (await status()).terminalState]).toEqual([false, undefined]);
  });

  test('is left alone when Kueue evicts it and admits it again', async () => {
    const { bed, cluster, old, pods, running, workload, podsMadeBy } = await startJobs('evicted', GRACE);
    const path = `${WORKLOADS}/${(await workload()).metadata.name}`;
    await bed.api('PATCH', path, { spec: { active: false } });
    await until('its pods to go', async () => (await pods()).length === 0);
    await cluster.jobReaches('evicted', { phase: 'Pending' });
    await bed.api('PATCH', path, { spec: { active: true } });
    await running(4, old);
    await cluster.jobReaches('evicted', { phase: 'Running', attempt: 1 });
    expect([(await cluster.api('GET', 'incidents')).items, await podsMadeBy('evicted-')]).toEqual([[], 8]);
  });
});
