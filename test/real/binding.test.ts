// The real kube-scheduler binds Muster's pods, alone and beside Kueue or Volcano. The nodes have simulated kubelets.
import { readFileSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { POD_GROUP_CRD, POD_GROUPS } from '../beds/kubernetes.mjs';
import { addQueue, KUEUE, QUEUE_NAME, QUEUES, startKueue } from '../beds/kueue.mjs';
import { pathOfPod } from '../beds/simulated-kubelets.mjs';
import { startVolcano, VOLCANO } from '../beds/volcano.mjs';
import { until } from '../support/cluster.mjs';
import { containerJob, CORE, sharedControlPlane } from '../support/kubernetes-fixture.ts';

const GPU = 'nvidia.com/gpu';
const HOSTNAME = 'kubernetes.io/hostname';
const FREE = { phase: 'Running', retriesLeft: 3 };
const IMAGE = 'example.invalid/other:1';
const plane = sharedControlPlane();

async function startGpuFleet(names: string[], labels = {}) {
  const fleet = await plane.startFleet([]);
  const node = (name) => ({
    chips: 'h100:8',
    resources: { [GPU]: '8' },
    labels: { [HOSTNAME]: name, ...labels[name] },
  });
  await Promise.all(names.map((name) => fleet.addHost(name, node(name))));
  const hostsOf = async (name, status = FREE) =>
    (await fleet.cluster.jobReaches(name, status)).pods.map(({ host }) => host).sort();
  return { ...fleet, hostsOf };
}

const withSpec = (name, spec, fields = {}) => containerJob(name, { chips: 1, podTemplate: { spec }, ...fields });
const near = (matchLabels) => ({
  requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey: HOSTNAME, labelSelector: { matchLabels } }],
});
const apart = (name) => ({ affinity: { podAntiAffinity: near({ 'muster.dev/job': name }) } });
const evenly = (name) => ({
  maxSkew: 1,
  topologyKey: HOSTNAME,
  whenUnsatisfiable: 'DoNotSchedule',
  labelSelector: { matchLabels: { 'muster.dev/job': name } },
});
const theirPod = (name, nodeName, limits) => ({
  metadata: { name },
  spec: { nodeName, containers: [{ name: 'main', image: IMAGE, resources: { limits } }] },
});

describe('kube-scheduler', () => {
  test('binds volumes, keeps pods apart, and has its refusals followed, whatever CRD Volcano left', async () => {
    const bed = plane.bed();
    if (POD_GROUP_CRD) await bed.installPodGroups();
    onTestFinished(async () => {
      if (POD_GROUP_CRD) await bed.kubectl(`delete -f ${POD_GROUP_CRD}`);
    });
    const { cluster, hostsOf } = await startGpuFleet(['a', 'b']);
    await bed.api('POST', '/apis/storage.k8s.io/v1/storageclasses', {
      metadata: { name: 'local' },
      provisioner: 'kubernetes.io/no-provisioner',
      volumeBindingMode: 'WaitForFirstConsumer',
    });
    for (const name of ['a', 'b']) {
      const common = { storageClassName: 'local', accessModes: ['ReadWriteOnce'] };
      const required = {
        nodeSelectorTerms: [{ matchExpressions: [{ key: HOSTNAME, operator: 'In', values: [name] }] }],
      };
      await bed.api('POST', '/api/v1/persistentvolumes', {
        metadata: { name, labels: { name } },
        spec: { ...common, capacity: { storage: '1Gi' }, local: { path: '/data' }, nodeAffinity: { required } },
      });
      await bed.api('POST', `${CORE}/persistentvolumeclaims`, {
        metadata: { name },
        spec: { ...common, resources: { requests: { storage: '1Gi' } }, selector: { matchLabels: { name } } },
      });
    }
    const claiming = (name, claimName) =>
      withSpec(name, { volumes: [{ name: 'data', persistentVolumeClaim: { claimName } }] });
    await cluster.apply(
      claiming('on-a', 'a'),
      claiming('on-b', 'b'),
      claiming('unclaimed', 'missing'),
      withSpec('apart', apart('apart'), { replicas: 2 }),
      withSpec('even', { topologySpreadConstraints: [evenly('even')] }, { replicas: 4, chips: 0 }),
      withSpec('lonely', { affinity: { podAffinity: near({ app: 'none' }) } }),
    );
    expect([await hostsOf('on-a'), await hostsOf('on-b'), await hostsOf('apart')]).toEqual([['a'], ['b'], ['a', 'b']]);
    expect(await hostsOf('even')).toEqual(['a', 'a', 'b', 'b']);
    await cluster.jobReaches('lonely', {
      reason: /waiting for room.*2 hosts .*didn't match pod affinity rules/,
      retriesLeft: 3,
    });
    await cluster.jobReaches('unclaimed', { reason: /persistentvolumeclaim "missing" not found/, attempt: 1 });

    await cluster.apply(claiming('again-a', 'a'), claiming('again-b', 'b'));
    const atOnce = { ...FREE, attempt: 1 };
    expect([await hostsOf('again-a', atOnce), await hostsOf('again-b', atOnce)]).toEqual([['a'], ['b']]);
  });

  test('gets pods that fit: limits, sidecars and overhead are counted, and a gated pod that loses its node moves', async () => {
    const { bed, cluster, podsOf, hostsOf } = await startGpuFleet(['a', 'b']);
    await bed.api('POST', `${CORE}/limitranges`, {
      metadata: { name: 'small' },
      spec: { limits: [{ type: 'Container', default: { cpu: '1', memory: '1Gi' } }] },
    });
    onTestFinished(() => bed.api('DELETE', `${CORE}/limitranges/small`));
    await bed.api('POST', '/apis/node.k8s.io/v1/runtimeclasses', {
      metadata: { name: 'vm' },
      handler: 'vm',
      overhead: { podFixed: { cpu: '2' } },
    });
    const containers = [
      { resources: { limits: { [GPU]: 2 } } },
      { name: 'side', image: IMAGE, resources: { requests: { cpu: 100 } } },
    ];
    await cluster.apply(
      containerJob('wide', {
        replicas: 2,
        cpu: 4,
        memory: '2Gi',
        podTemplate: { spec: { containers, runtimeClassName: 'vm' } },
      }),
    );
    expect(await hostsOf('wide', { ...FREE, attempt: 1 })).toEqual(['a', 'b']);
    expect((await podsOf('wide', 2))[0].spec.containers[0].resources.limits).toEqual({
      cpu: '4',
      memory: '2Gi',
      [GPU]: '2',
    });
    const statusOfA = async () => (await cluster.get('hosts', 'a')).status;
    // The chart's own pods take a little too.
    await until('the overhead', async () => Math.floor((await statusOfA()).milliCpu.allocated / 1000) === 106);
    expect((await statusOfA()).chips.filter(({ allocated }) => allocated)).toHaveLength(2);
    await expect(cluster.apply(withSpec('odd', { containers }))).rejects.toThrow(
      /asks for 2 of nvidia.com\/gpu, but chips is 1/,
    );

    await cluster.apply(withSpec('gated', { schedulingGates: [{ name: 'example.com/wait' }] }, { chips: 6 }));
    const [{ host }] = (await cluster.jobReaches('gated', { reason: /scheduling gate example.com\/wait/ })).pods;
    await bed.api('POST', `${CORE}/pods`, theirPod('theirs', host, { [GPU]: '1' }));
    await cluster.jobReaches('gated', { attempt: 2, reason: /scheduling gate/ });
    await bed.api('PATCH', pathOfPod((await podsOf('gated', 1))[0]), { spec: { schedulingGates: null } });
    expect(await hostsOf('gated')).toEqual([host === 'a' ? 'b' : 'a']);
  });
});

describe.skipIf(!KUEUE)('through Kueue', () => {
  beforeAll(() => startKueue(plane.bed()));
  const queued = (name, queue, fields) =>
    containerJob(name, { podTemplate: { metadata: { labels: { [QUEUE_NAME]: queue } } }, ...fields });
  const workloads = () => plane.bed().list(`${QUEUES}/namespaces/default/workloads`);

  test('a gang is admitted whole, recovers within its quota, and leaves no pod or Workload behind', async () => {
    const { bed, cluster, kubelets, pods, podsOf, hostsOf } = await startGpuFleet(['a', 'b', 'c', 'd', 'e']);
    await addQueue(bed, 'team', { [GPU]: '24' });
    await cluster.apply(queued('first', 'team', { replicas: 2, chips: 8 }));
    const [sick] = await hostsOf('first');
    await cluster.apply(queued('second', 'team', { replicas: 2, chips: 8 }));
    await cluster.jobReaches('second', { reason: /scheduling gate kueue.x-k8s.io\/admission/ });
    await until('its Workload', async () => (await workloads()).length === 2);
    expect((await podsOf('second', 2)).map(({ spec }) => spec.nodeName)).toEqual([undefined, undefined]);
    await cluster.delete('jobs', 'second');
    await until('it to go', async () => (await workloads()).length === 1 && (await pods()).length === 2);

    await cluster.api('POST', `hosts/${sick}/faults`, { chip: 0, code: '79' });
    expect(await hostsOf('first', { ...FREE, attempt: 2 })).not.toContain(sick);
    await kubelets.exit((await podsOf('first', 2))[1], 1);
    await cluster.jobReaches('first', { phase: 'Running', attempt: 3 });
    await cluster.delete('jobs', 'first');
    await until('all to go', async () => (await workloads()).length + (await pods()).length === 0);
  });

  test("spares stay within their job's quota, and never keep it from restarting", async () => {
    const { bed, cluster, kubelets, pods, podsOf, hostsOf } = await startGpuFleet(['a', 'b']);
    await addQueue(bed, 'tight', { [GPU]: '2' });
    await cluster.apply(queued('train', 'tight', { replicas: 2, chips: 1, spares: 1 }));
    await hostsOf('train');
    await until("the spare's Workload", async () => (await workloads()).length === 2);
    expect((await pods()).filter(({ spec }) => spec.nodeName)).toHaveLength(2);
    await kubelets.exit((await podsOf('train', 2))[1], 1);
    await cluster.jobReaches('train', { phase: 'Running', attempt: 2 });
    await cluster.delete('jobs', 'train');
    await until('all to go', async () => (await workloads()).length + (await pods()).length === 0);
  });

  test("a flavor's labels lead the job to its nodes", async () => {
    const { bed, cluster, pods, hostsOf } = await startGpuFleet(['a', 'b', 'c'], { c: { pool: 'spot' } });
    const flavor = { metadata: { name: 'spot' }, spec: { nodeLabels: { pool: 'spot' } } };
    await bed.api('POST', `${QUEUES}/resourceflavors`, {
      apiVersion: 'kueue.x-k8s.io/v1beta2',
      kind: 'ResourceFlavor',
      ...flavor,
    });
    const flavors = [{ name: 'spot', resources: [{ name: GPU, nominalQuota: '8' }] }];
    await addQueue(bed, 'spot', {}, { resourceGroups: [{ coveredResources: [GPU], flavors }] });
    await cluster.apply(queued('cheap', 'spot', { replicas: 2, chips: 4 }));
    expect(await hostsOf('cheap', { ...FREE, attempt: 2 })).toEqual(['c', 'c']);
    await cluster.delete('jobs', 'cheap');
    await until('its pods to go', async () => (await pods()).length === 0);
  });
});

describe.skipIf(!VOLCANO)('beside Volcano', () => {
  beforeAll(() => startVolcano(plane.bed()));

  test('its refusals are followed, and a named scheduler is kept', async () => {
    const { bed, cluster, podsOf, hostsOf } = await startGpuFleet(['a', 'b', 'c']);
    await cluster.apply(
      withSpec('apart', apart('apart'), { replicas: 3 }),
      withSpec('plain', { schedulerName: 'default-scheduler' }),
    );
    expect(await hostsOf('apart')).toEqual(['a', 'b', 'c']);
    await hostsOf('plain');
    expect((await podsOf('apart', 3))[0].spec.schedulerName).toBe('volcano');
    expect(await bed.list(`${POD_GROUPS}/podgroups?labelSelector=muster.dev/job`)).toMatchObject([
      { metadata: { name: 'pg-apart' } },
    ]);
  });

  test('a gang that it preempts is placed again once, away from the node that was taken', async () => {
    const { bed, cluster, hostsOf } = await startGpuFleet(['a', 'b', 'c']);
    const conf = bed.file('volcano-scheduler.conf');
    writeFileSync(conf, readFileSync(conf, 'utf8').replace('allocate,', 'allocate, preempt,'));
    await bed.api('POST', '/apis/scheduling.k8s.io/v1/priorityclasses', { metadata: { name: 'high' }, value: 1000 });
    await cluster.apply(containerJob('low', { replicas: 2, chips: 8 }));
    const [taken] = await hostsOf('low');
    const { metadata, spec } = theirPod('urgent', undefined, { [GPU]: '8' });
    const urgent = { schedulerName: 'volcano', priorityClassName: 'high', nodeSelector: { [HOSTNAME]: taken } };
    await bed.api('POST', `${CORE}/pods`, { metadata, spec: { ...spec, ...urgent } });
    expect(await hostsOf('low', { ...FREE, attempt: 2 })).not.toContain(taken);
    await until('the other pod', async () => (await bed.api('GET', `${CORE}/pods/urgent`)).spec.nodeName === taken);
  });

  test('jobs wait for a scheduler that is down, until Volcano is taken away', { timeout: 150_000 }, async () => {
    const { bed, cluster, pods, podsOf, hostsOf } = await startGpuFleet(['a']);
    await bed.kill('vc-scheduler');
    await cluster.apply(containerJob('train', { replicas: 2, chips: 1 }));
    await until('Muster to have asked', () => cluster.log('coordinator').includes('seems to be installed'), 60_000);
    await sleep(1000);
    expect((await pods()).filter(({ spec }) => spec.nodeName)).toEqual([]);

    await Promise.all(['vc-webhook-manager', 'vc-controller-manager'].map((name) => bed.kill(name)));
    await bed.kubectl(`delete validatingwebhookconfigurations,mutatingwebhookconfigurations --all`);
    await cluster.jobReaches('train', FREE, 60_000);
    expect([await hostsOf('train'), (await podsOf('train', 2))[0].spec.schedulerName]).toEqual([
      ['a', 'a'],
      'default-scheduler',
    ]);
  });
});
