// A real control plane, coordinator and agents. The nodes have simulated kubelets.
import { describe, expect, onTestFinished, test } from 'vitest';
import { POD_GROUP_CRD, POD_GROUPS } from '../beds/kubernetes.mjs';
import { pathOfPod } from '../beds/simulated-kubelets.mjs';
import { job, MUSTER, until } from '../support/cluster.mjs';
import { containerJob, CORE, sharedControlPlane, variablesOf } from '../support/kubernetes-fixture.ts';

const { startFleet, bed: theBed } = sharedControlPlane();
const ASCEND = 'huawei.com/Ascend910';
const TABLE = '/user/serverid/devindex/config/hccl.json';
const PATIENTLY = { timeout: 30_000 };
const FAULT = { chip: 0, code: '80E01801' };
const namesOf = (objects) => objects.map((each) => each.metadata?.name ?? each.name).sort();

function foreignPod(name, nodeName, limits, annotations = {}) {
  const containers = [{ name: 'main', image: 'example.invalid/other:1', resources: { limits } }];
  return { metadata: { name, annotations }, spec: { nodeName, containers } };
}

describe('without Volcano', () => {
  test('an Ascend job is bound with its annotations, rank table and variables, and leaves nothing behind', async () => {
    const { bed, cluster, podsOf, pods } = await startFleet(['a']);
    await cluster.apply(containerJob('train', { replicas: 2, chips: 4, cpu: 2, memory: '1Gi' }));
    const { pods: ranks } = await cluster.jobReaches('train', { phase: 'Running' });
    const [first, second] = await podsOf('train', 2);

    const chips = ranks[1].chips.map((id) => `Ascend910-${id}`).join();
    expect(second.metadata.name).toBe(ranks[1].name);
    expect(second.metadata.annotations).toMatchObject({
      [ASCEND]: chips,
      'huawei.com/AscendReal': chips,
      'hccl/rankIndex': '1',
      'distributed-job': 'true',
    });
    const configuration = JSON.parse(
      second.metadata.annotations['ascend.kubectl.kubernetes.io/ascend-910-configuration'],
    );
    expect(configuration.devices.map(({ device_id }) => Number(device_id))).toEqual(ranks[1].chips);
    const [earlier, later] = [first, second].map(({ metadata }) => BigInt(metadata.annotations['predicate-time']));
    expect(later).toBeGreaterThan(earlier);
    expect(second.spec).toMatchObject({ nodeName: 'a', schedulerName: 'default-scheduler', restartPolicy: 'Never' });
    expect(second.spec.containers[0]).toMatchObject({
      name: 'ascend',
      resources: { requests: { cpu: '2', memory: '1Gi' }, limits: { [ASCEND]: '4' } },
      volumeMounts: expect.arrayContaining([{ name: 'muster-ranks', mountPath: '/user/serverid/devindex/config' }]),
    });
    expect(variablesOf(second)).toMatchObject({
      RANK: '1',
      MASTER_PORT: String(ranks[0].port + 1),
      MS_LOCAL_WORKER: '4',
      MS_WORKER_NUM: '8',
      MUSTER_RANK_TABLE: TABLE,
      GLOO_SOCKET_IFNAME: 'lo',
      ASCEND_VISIBLE_DEVICES: { fieldRef: { fieldPath: `metadata.annotations['${ASCEND}']` } },
    });
    expect(variablesOf(second)).not.toHaveProperty('ASCEND_RT_VISIBLE_DEVICES');
    expect(variablesOf(second)).not.toHaveProperty('RANK_TABLE_FILE');
    const table = JSON.parse((await bed.api('GET', `${CORE}/configmaps/rings-config-train`)).data['hccl.json']);
    expect(table).toMatchObject({ status: 'completed', server_count: '2' });
    expect(table.server_list[1].device.map(({ rank_id }) => rank_id)).toEqual(['4', '5', '6', '7']);

    await cluster.delete('jobs', 'train');
    const maps = () => bed.list(`${CORE}/configmaps?labelSelector=muster.dev/job`);
    await until('everything to go', async () => (await pods()).length + (await maps()).length === 0);
  });

  test('each vendor has its resource, and each host takes only what its runtime can run', async () => {
    const { cluster, addHost, podsOf } = await startFleet([]);
    await Promise.all([
      addHost('gpu', {
        chips: 'h100:2',
        resources: { 'nvidia.com/gpu': '2' },
        taints: [{ key: 'nvidia.com/gpu', effect: 'NoSchedule' }],
      }),
      addHost('tpu', { chips: 'v5e:4', resources: { 'google.com/tpu': '4' } }),
    ]);
    await cluster.apply(
      containerJob('on-tpu', { chips: 4 }),
      containerJob('on-gpu', { chips: 1, hostSelector: { 'muster.dev/host': 'gpu' } }),
      job('plain'),
    );
    expect((await podsOf('on-tpu', 1))[0].spec.containers[0].resources.limits).toEqual({ 'google.com/tpu': '4' });
    const [onGpu] = await podsOf('on-gpu', 1);
    expect(onGpu.spec.containers[0].resources.limits).toEqual({ 'nvidia.com/gpu': '1' });
    expect(variablesOf(onGpu)).not.toHaveProperty('CUDA_VISIBLE_DEVICES');
    await cluster.jobReaches('plain', { reason: /2 hosts on Kubernetes, which needs an image/ });
    await expect(cluster.apply(containerJob('eager', { preload: true, podTemplate: {} }))).rejects.toThrow(/preload/);
    await cluster.apply(containerJob('eager', { preload: true }));
    await cluster.jobReaches('eager', { reason: /2 hosts on Kubernetes, which does not support preload/ });

    // The plugin may have given the pod either GPU, and may hand out either again.
    const { pods } = await cluster.jobReaches('on-gpu', { phase: 'Running' });
    await cluster.api('POST', 'hosts/gpu/faults', { ...FAULT, chip: 1 - pods[0].chips[0] });
    await cluster.jobReaches('on-gpu', { phase: 'Recovering', reason: /bad chip that their device plugin/ });
  });

  test("other people's chips, cordons and taints are left alone", async () => {
    const { bed, cluster, kubelets } = await startFleet(['a']);
    const held = { 'huawei.com/AscendReal': 'Ascend910-0,Ascend910-2' };
    const theirs = await bed.api('POST', `${CORE}/pods`, foreignPod('theirs', 'a', { [ASCEND]: '2' }, held));
    await until('the chips to be held', async () => (await cluster.get('hosts', 'a')).status.chips[2].allocated === 1);
    await cluster.apply(containerJob('six', { chips: 6 }), containerJob('two', { chips: 2 }));
    expect((await cluster.jobReaches('six', { phase: 'Running' })).pods[0].chips).toEqual([1, 3, 4, 5, 6, 7]);
    await cluster.jobReaches('two', { reason: /short of free chips/ });

    const edit = (spec) => bed.api('PATCH', '/api/v1/nodes/a', { spec });
    await edit({ unschedulable: true });
    await cluster.jobReaches('two', { reason: /1 host cordoned in Kubernetes/ });
    await kubelets.exit(theirs, 0);
    await edit({ unschedulable: false, taints: [{ key: 'team', value: 'red', effect: 'NoSchedule' }] });
    await cluster.jobReaches('two', { reason: /1 host tainted team/ });
    const podTemplate = { spec: { tolerations: [{ key: 'team', value: 'red' }] } };
    await cluster.apply(containerJob('two', { chips: 2, podTemplate }));
    expect((await cluster.jobReaches('two', { phase: 'Running' })).pods[0].chips).toEqual([0, 2]);
    await cluster.jobReaches('six', { phase: 'Running', attempt: 1 });
  });

  test('a fault shows on the Node and a spare takes over; at rest, nothing is written', async () => {
    const { bed, cluster, proxy, pods, podsOf } = await startFleet(['a', 'b']);
    await cluster.apply(containerJob('train', { chips: 8, spares: 1 }));
    const spare = await until('a spare', async () =>
      (await cluster.get('jobs', 'train')).status.spares.find(({ phase }) => phase === 'Waiting'),
    );
    const [placeholder] = await pods('muster.dev/placeholder');
    expect(placeholder.spec).toMatchObject({
      nodeName: spare.host,
      containers: [{ resources: { limits: { [ASCEND]: '8' } } }],
    });

    const sick = spare.host === 'a' ? 'b' : 'a';
    await cluster.api('POST', `hosts/${sick}/faults`, FAULT);
    await cluster.jobReaches('train', { phase: 'Running', attempt: 2, retriesLeft: 3 });
    const [rank] = await podsOf('train', 1);
    expect([rank.metadata.name, variablesOf(rank).MUSTER_ATTEMPT]).toEqual([spare.name, '2']);
    await expect.poll(() => pods('muster.dev/placeholder'), PATIENTLY).toEqual([]);

    const condition = async () =>
      (await bed.api('GET', `/api/v1/nodes/${sick}`)).status.conditions.find(({ type }) => type === 'MusterHealthy');
    await until('the condition', async () => (await condition()).status === 'False');
    expect(await condition()).toMatchObject({ reason: 'CardUnhealthy', message: expect.stringContaining('80E01801') });
    await expect
      .poll(() => bed.kubectl(`describe node ${sick}`), PATIENTLY)
      .toMatch(/Warning +CardUnhealthy .* muster +chip 0/);

    proxy.writes.length = 0;
    await cluster.kill(cluster.coordinator);
    await cluster.startCoordinator();
    for (const host of ['a', 'b']) await cluster.reaches('hosts', host, { schedulable: true });
    expect(proxy.writes).toEqual([]);
  });

  test('on the pod network, ranks find each other by name and the rank table waits for their addresses', async () => {
    const { bed, cluster, kubelets, podsOf } = await startFleet(['a']);
    kubelets.nodes.clear();
    await cluster.apply(containerJob('net', { replicas: 2, chips: 1, podTemplate: { spec: { hostNetwork: false } } }));
    const [master, worker] = await podsOf('net', 2);
    const table = async () =>
      JSON.parse((await bed.api('GET', `${CORE}/configmaps/rings-config-net`)).data['hccl.json']);
    expect((await table()).status).toBe('initializing');
    expect(variablesOf(worker).MASTER_ADDR).toBe(`${master.spec.hostname}.${master.spec.subdomain}.default.svc`);
    const { spec } = await bed.api('GET', `${CORE}/services/${master.spec.subdomain}`);
    expect(spec.clusterIP).toBe('None');
    expect(master.metadata.labels).toMatchObject(spec.selector);

    kubelets.nodes.add('a');
    const { pods } = await cluster.jobReaches('net', { phase: 'Running' });
    await until('the table', async () => (await table()).status === 'completed');
    expect(pods[1].address).toMatch(/^10\.244\./);
    expect((await table()).server_list.map(({ container_ip }) => container_ip)).toEqual(
      pods.map(({ address }) => address),
    );
  });

  test("a pod is told its own interface and address, and the rank table if it asks; the job's own words win", async () => {
    const { cluster, podsOf } = await startFleet(['a']);
    async function given(name, fields, container = {}) {
      const podTemplate = { spec: { hostNetwork: false, containers: [container] } };
      await cluster.apply(containerJob(name, { chips: 2, podTemplate, ...fields }));
      return variablesOf((await podsOf(name, 1))[0]);
    }
    expect(await given('plain', { rankTable: true })).toMatchObject({
      GLOO_SOCKET_IFNAME: 'eth0',
      NCCL_SOCKET_IFNAME: '=eth0',
      VLLM_HOST_IP: { fieldRef: { fieldPath: 'status.podIP' } },
      RANK_TABLE_FILE: TABLE,
    });
    const env = { RANK_TABLE_FILE: '/own.json', GLOO_SOCKET_IFNAME: 'net1' };
    const own = await given('own', { rankTable: true, env }, { env: [{ name: 'NCCL_SOCKET_IFNAME', value: 'net2' }] });
    expect(own).toMatchObject({ ...env, NCCL_SOCKET_IFNAME: 'net2', MUSTER_RANK_TABLE: TABLE });
    const fromMap = await given('map', {}, { envFrom: [{ configMapRef: { name: 'network' } }] });
    expect(fromMap).not.toHaveProperty('NCCL_SOCKET_IFNAME');
  });

  test('--observe-only sees the nodes and their faults, and makes no write at all', async () => {
    const { bed, cluster, proxy } = await startFleet(['a'], { serveArgs: ['--observe-only'] });
    await cluster.apply(containerJob('train', { replicas: 2, chips: 1 }));
    cluster.setChips('a', { 0: 'Critical' });
    await cluster.reaches('hosts', 'a', { health: 'CardUnhealthy' });
    await bed.api('PATCH', '/api/v1/nodes/a', { spec: { unschedulable: true } });
    await cluster.reaches('hosts', 'a', { reason: /cordoned in Kubernetes/ });
    expect(proxy.writes).toEqual([]);
  });

  test("--in-cluster uses the pod's service account, and clears away what a deleted job left", async () => {
    const bed = theBed();
    const labels = { 'muster.dev/job': 'gone', 'muster.dev/owner-uid': '0123456789abcdef' };
    await bed.api('POST', `${CORE}/configmaps`, { metadata: { name: 'left', labels } });
    const account = '/var/run/secrets/kubernetes.io/serviceaccount';
    await bed.box.sh(`mkdir -p ${account}; cp tls.crt ${account}/ca.crt; printf ${bed.token} >${account}/token`);
    const where = 'KUBERNETES_SERVICE_HOST=127.0.0.1 KUBERNETES_SERVICE_PORT=6443';
    await bed.launch('muster', `${where} ${process.execPath} ${MUSTER} serve --data-dir muster --in-cluster`);
    onTestFinished(() => bed.kill('muster'));
    await expect.poll(() => bed.request('GET', `${CORE}/configmaps/left`), PATIENTLY).toMatchObject({ status: 404 });
  });

  test('a coordinator that has lost its database still counts the chips of its pods', async () => {
    const { bed, cluster, podsOf, pods } = await startFleet(['a']);
    await cluster.apply(containerJob('old', { chips: 8 }));
    const [old] = await podsOf('old', 1);
    await cluster.kill(cluster.coordinator);
    await bed.box.sh(`cd ${cluster.dataDir}; rm muster.db* last-revision secrets.key`);
    await cluster.startCoordinator();
    await cluster.reaches('hosts', 'a', { schedulable: true });
    await cluster.apply(containerJob('new', { chips: 8 }));
    await cluster.jobReaches('new', { reason: /short of free chips/ });

    await cluster.reaches('pods', old.metadata.name, { reason: /database did not know/ });
    await cluster.delete('pods', old.metadata.name);
    const { pods: ranks } = await cluster.jobReaches('new', { phase: 'Running' });
    await until('the old pod to go', async () => (await pods()).length === 1);
    expect(namesOf(await pods())).toEqual(namesOf(ranks));
  });
});

describe('when the API server misbehaves', () => {
  test('a restart in the middle of a recovery loses nothing and duplicates nothing', async () => {
    const { bed, cluster, kubelets, pods, podsOf } = await startFleet(['a', 'b']);
    await cluster.apply(containerJob('train', { replicas: 2, chips: 4 }), containerJob('late', { chips: 4 }));
    const [{ pods: ranks }, { pods: others }] = await Promise.all(
      ['train', 'late'].map((name) => cluster.jobReaches(name, { phase: 'Running' })),
    );
    const breakChipOf = ({ host, chips }) => cluster.api('POST', `hosts/${host}/faults`, { ...FAULT, chip: chips[0] });
    kubelets.nodes.clear();
    await breakChipOf(ranks[0]);
    await podsOf('train', 0);

    await bed.kill('apiserver');
    await cluster.api('DELETE', `hosts/${ranks[0].host}/faults`);
    await breakChipOf(others[0]);
    await cluster.jobReaches('late', {
      phase: 'Recovering',
      reason: /cannot be deleted: no answer from the API server/,
    });
    await bed.startApiServer();
    kubelets.nodes.add('a').add('b');

    const after = [];
    for (const name of ['train', 'late'])
      after.push(...(await cluster.jobReaches(name, { phase: 'Running', attempt: 2, retriesLeft: 3 }, 90_000)).pods);
    await until('the old pods to go', async () => (await pods()).length <= after.length);
    expect(namesOf(await pods())).toEqual(namesOf(after));
    expect(await cluster.list('incidents')).toHaveLength(2);
  });

  test('429s, lost answers and a watch that lags and then expires make each pod once', async () => {
    const { cluster, proxy, pods, podsOf, kubelets } = await startFleet(['a']);
    const tries = new Map();
    proxy.spoil = ({ method, path }) => {
      if (method === 'GET') return undefined;
      tries.set(method + path, (tries.get(method + path) ?? 0) + 1);
      return { 1: 'throttle', 2: 'lose', 4: 'lose' }[tries.get(method + path)];
    };
    proxy.lagging = true;
    await cluster.apply(containerJob('train', { replicas: 4, chips: 1 }));
    const made = await podsOf('train', 4);
    await until('them to run', async () => (await pods()).every(({ status }) => status.phase === 'Running'));
    await kubelets.exit(made[3], 1, 'out of luck');

    const expired = new Set();
    const spoilWrites = proxy.spoil;
    proxy.spoil = (call) => {
      const [kind] = call.path.split('?');
      if (!call.path.includes('watch=true') || expired.has(kind)) return spoilWrites(call);
      expired.add(kind);
      return 'expire';
    };
    proxy.breakWatches();
    proxy.lagging = false;
    const { pods: ranks } = await cluster.jobReaches('train', { phase: 'Running', attempt: 2, retriesLeft: 2 }, 90_000);
    expect(namesOf(await podsOf('train', 4))).toEqual(namesOf(ranks));
    expect(expired).toContain('/api/v1/pods');
    expect((await cluster.get('incidents', 'train-1')).status.faults).toMatchObject([
      { rank: 3, logTail: 'out of luck' },
    ]);
  });

  test("a refusal by quota or by validation shows the server's words on the job", async () => {
    const { bed, cluster } = await startFleet(['a']);
    const quota = `${CORE}/resourcequotas`;
    await bed.api('POST', quota, { metadata: { name: 'chips' }, spec: { hard: { [`requests.${ASCEND}`]: '1' } } });
    await until('the quota to count', async () => (await bed.api('GET', `${quota}/chips`)).status.used);
    await cluster.apply(
      containerJob('big', { chips: 2 }),
      containerJob('odd', { podTemplate: { spec: { dnsPolicy: 'Odd' } } }),
    );
    await cluster.jobReaches('big', { phase: 'Pending', reason: /^not admitted: ResourceQuota chips allows only 1 / });
    await cluster.jobReaches('odd', { reason: /spec.dnsPolicy: Unsupported value: "Odd"/ });

    await bed.api('DELETE', `${quota}/chips`);
    expect(await cluster.jobReaches('big', { phase: 'Running' })).toMatchObject({ attempt: 1, reason: '1 pod ready' });
    await cluster.delete('jobs', 'odd');
    await until('the refused pod to go', async () => (await cluster.list('pods')).length === 1);
  });

  test('nobody is preempted for pods that admission would refuse', async () => {
    const { bed, cluster } = await startFleet(['a']);
    const restricted = { 'pod-security.kubernetes.io/enforce': 'restricted' };
    for (const metadata of [{ name: 'tenant' }, { name: 'strict', labels: restricted }]) {
      await bed.api('POST', '/api/v1/namespaces', { metadata });
      await until('its account', () => bed.api('GET', `/api/v1/namespaces/${metadata.name}/serviceaccounts/default`));
    }
    const quota = '/api/v1/namespaces/tenant/resourcequotas';
    await bed.api('POST', quota, { metadata: { name: 'chips' }, spec: { hard: { [`requests.${ASCEND}`]: '4' } } });
    await cluster.apply(containerJob('low', { chips: 8 }));
    await cluster.jobReaches('low', { phase: 'Running' });

    const cases = [
      ['tenant', {}, /ResourceQuota chips allows only 4 \S+, and it needs 8/],
      ['strict', {}, /violates PodSecurity/],
      ['absent', {}, /namespaces "absent" not found/],
      ['default', { serviceAccountName: 'nobody' }, /serviceaccount "nobody" not found/],
      ['default', { priorityClassName: 'none' }, /no PriorityClass with name none/],
    ] as const;
    for (const [at, [namespace, spec, reason]] of cases.entries()) {
      const manifest = containerJob('', { replicas: 2, chips: 4, priority: 1, podTemplate: { spec } });
      await cluster.apply({ ...manifest, metadata: { namespace, name: `high-${at}` } });
      const read = () => cluster.api('GET', `namespaces/${namespace}/jobs/high-${at}`);
      await until(`${reason}`, async () => reason.test((await read()).status.reason));
    }
    expect((await cluster.get('jobs', 'low')).status).toMatchObject({ phase: 'Running', incidents: 0 });
    expect(await cluster.api('GET', 'status')).toMatchObject({ needingPerson: cases.length });

    await cluster.apply(containerJob('high-4', { replicas: 2, chips: 4, priority: 1 }));
    await cluster.jobReaches('high-4', { phase: 'Running', attempt: 1 });
  });

  test('a missing permission is named, and the role in the manual is enough', async () => {
    const { bed, cluster } = await startFleet(['a'], { limited: true });
    await cluster.apply(containerJob('train', { replicas: 2, chips: 1 }));
    await cluster.jobReaches('train', { reason: /User "limited" cannot list resource "pods"/ });

    await bed.kubectl(`create -f ${new URL('../../examples/kubernetes/role.yaml', import.meta.url).pathname}`);
    const role = '/apis/rbac.authorization.k8s.io/v1/clusterroles/muster';
    const { rules } = await bed.api('GET', role);
    await bed.api('PATCH', role, {
      rules: rules.map((rule) => ({ ...rule, verbs: rule.verbs.map((verb) => (verb === 'create' ? 'get' : verb)) })),
    });
    await bed.kubectl('create clusterrolebinding limited --clusterrole muster --user limited');
    await cluster.jobReaches('train', { reason: /^not admitted: .*User "limited" cannot create resource "pods"/ });

    await bed.api('PATCH', role, { rules });
    const { pods } = await cluster.jobReaches('train', { phase: 'Running' });
    await cluster.api('POST', 'hosts/a/faults', { ...FAULT, chip: pods[0].chips[0] });
    expect(await cluster.jobReaches('train', { phase: 'Running', attempt: 2 })).toMatchObject({ retriesLeft: 3 });
    await until('the condition', async () =>
      JSON.stringify(await bed.api('GET', '/api/v1/nodes/a')).includes('CardUnhealthy'),
    );
  });
});

// Volcano's scheduler does not run here, so these bind the pods as it would.
describe.skipIf(!POD_GROUP_CRD)('with the PodGroup CRD', () => {
  const groups = `${POD_GROUPS}/namespaces/default/podgroups`;
  let installing;
  const withVolcano = async (hosts, options?) => {
    await (installing ??= Promise.all([theBed().installPodGroups(), theBed().addVolcanoSchedulerPod()]));
    return startFleet(hosts, options);
  };
  const pinOf = ({ spec }) =>
    spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms;
  const bind = (pod, annotations?) =>
    theBed().api('POST', `${pathOfPod(pod)}/binding`, {
      metadata: { name: pod.metadata.name, annotations },
      target: { name: pinOf(pod)[0].matchFields[0].values[0] },
    });

  test('a group comes before its pods, outlives a recovery, is made again, and goes with its job', async () => {
    const { bed, cluster, proxy, podsOf, kubelets } = await withVolcano(['a']);
    const podTemplate = { metadata: { annotations: { 'scheduling.volcano.sh/queue-name': 'research' } } };
    const manifest = containerJob('train', { replicas: 2, chips: 2, cpu: '250m', podTemplate });
    await cluster.apply({ ...manifest, metadata: { name: 'train', labels: { team: 'red', note: 'any text!' } } });
    const pods = await podsOf('train', 2);
    const created = proxy.writes.filter(({ method }) => method === 'POST').map(({ path }) => path);
    expect(created[0]).toBe(groups);
    const group = await bed.api('GET', `${groups}/pg-train`);
    expect(group.metadata.labels).toMatchObject({ team: 'red' });
    expect(group.spec).toEqual({
      minMember: 2,
      minResources: { cpu: '500m', [ASCEND]: '4' },
      queue: 'research',
    });
    expect(pods[0].metadata.annotations).toMatchObject({
      'scheduling.k8s.io/group-name': 'pg-train',
      'volcano.sh/task-spec': pods[0].metadata.name,
    });
    expect([pods[0].spec.schedulerName, pods[0].spec.nodeName]).toEqual(['volcano', undefined]);
    expect(pinOf(pods[0])).toEqual([{ matchFields: [{ key: 'metadata.name', operator: 'In', values: ['a'] }] }]);

    const conditions = [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message: 'queue is full' }];
    await bed.api('PATCH', `${pathOfPod(pods[0])}/status`, { status: { conditions } });
    await cluster.jobReaches('train', { reason: /Unschedulable: queue is full/ });
    for (const pod of pods) await bind(pod);
    await cluster.jobReaches('train', { phase: 'Running' });
    await kubelets.exit(pods[1], 1);
    await cluster.jobReaches('train', { attempt: 2 });
    const again = await podsOf('train', 2);
    expect((await bed.api('GET', `${groups}/pg-train`)).metadata.uid).toBe(group.metadata.uid);

    await bed.api('DELETE', `${groups}/pg-train`);
    await until('the group to be made again', () => bed.api('GET', `${groups}/pg-train`));
    for (const pod of again) await bind(pod);
    await cluster.jobReaches('train', { phase: 'Running' });
    for (const pod of again) await kubelets.exit(pod, 0);
    await cluster.jobReaches('train', { phase: 'Succeeded' });
    await until('the group to go', async () => (await bed.list(groups)).length === 0);
  });

  test('each instance of a set has its group, and leaves a real Service before it is stopped', async () => {
    const { bed, cluster, podsOf } = await withVolcano(['a']);
    const selector = { 'muster.dev/instance-set': 'chat', 'muster.dev/rank': '0' };
    await bed.api('POST', `${CORE}/services`, {
      metadata: { name: 'chat' },
      spec: { selector, ports: [{ port: 80 }] },
    });
    const selected = async () =>
      (await bed.list('/apis/discovery.k8s.io/v1/endpointslices?labelSelector=kubernetes.io/service-name=chat'))
        .flatMap(({ endpoints }) => endpoints ?? [])
        .map(({ targetRef }) => targetRef.name);
    const template = { image: 'example.invalid/serve:1', command: ['work'], chips: 1 };
    const scale = (instances, leaveSeconds) =>
      cluster.apply({
        apiVersion: 'muster.dev/v1',
        kind: 'InstanceSet',
        metadata: { name: 'chat', labels: { team: 'x' } },
        spec: { role: 'decode', instances, leaveSeconds, replicas: 2, template, leader: { command: ['lead'] } },
      });

    await scale(2, 600);
    const [kept, leaving] = [await podsOf('chat-decode-0', 2), await podsOf('chat-decode-1', 2)];
    for (const pod of [...kept, ...leaving]) await bind(pod);
    await cluster.reaches('instancesets', 'chat', { ready: 2 });
    expect(kept.map(({ spec }) => spec.containers[0].command)).toEqual([['lead'], ['work']]);
    expect(variablesOf(leaving[1])).toMatchObject({ INSTANCE_ROLE: 'decode', INSTANCE_INDEX: '1' });
    const group = await bed.api('GET', `${groups}/pg-chat-decode-1`);
    const labels = {
      team: 'x',
      'infer.huawei.com/inferservice-name': 'chat',
      'infer.huawei.com/instanceset-index': '1',
    };
    for (const { metadata } of [group, leaving[1]]) expect(metadata.labels).toMatchObject(labels);
    expect(group.spec).toEqual({ minMember: 2, minResources: { [ASCEND]: '2' }, queue: 'default' });
    await until('both leaders to be selected', async () => (await selected()).length === 2);

    await scale(1, 600);
    await until('one to leave', async () => (await selected()).join() === kept[0].metadata.name);
    expect(await podsOf('chat-decode-1', 2)).toHaveLength(2);
    await scale(2, 0);
    await until('it to return', async () => (await selected()).length === 2);
    await cluster.delete('instancesets', 'chat');
    await until(
      'the groups to go',
      async () =>
        !namesOf(await bed.list(groups))
          .join()
          .includes('chat'),
    );
  });

  test("another owner's group is not adopted, and a job deleted meanwhile leaves it alone", async () => {
    const { bed, cluster, pods } = await withVolcano(['a']);
    const theirs = { apiVersion: 'scheduling.volcano.sh/v1beta1', kind: 'PodGroup', spec: { minMember: 1 } };
    await bed.api('POST', groups, { ...theirs, metadata: { name: 'pg-taken' } });
    await cluster.apply(containerJob('taken'));
    await cluster.jobReaches('taken', { reason: /PodGroup default\/pg-taken belongs to another owner/ });
    await cluster.delete('jobs', 'taken');
    await until('its pod to go', async () => (await cluster.list('pods')).length === 0);
    expect([await pods(), namesOf(await bed.list(groups))]).toEqual([[], ['pg-taken']]);
  });

  test('a pod that waits for Volcano is placed again when its chips are taken, or its node cordoned', async () => {
    const { bed, cluster, podsOf } = await withVolcano(['a']);
    await cluster.apply(containerJob('slow', { chips: 1 }));
    const [waiting] = await podsOf('slow', 1);
    const held = { [ASCEND]: waiting.metadata.annotations[ASCEND] };
    await bed.api('POST', `${CORE}/pods`, foreignPod('quick', 'a', { [ASCEND]: '1' }, held));
    const { pods } = await cluster.jobReaches('slow', { attempt: 2, retriesLeft: 3 });
    expect(`Ascend910-${pods[0].chips[0]}`).not.toBe(held[ASCEND]);

    await bed.api('PATCH', '/api/v1/nodes/a', { spec: { unschedulable: true } });
    await cluster.jobReaches('slow', { reason: /waiting for room.*cordoned in Kubernetes/, retriesLeft: 3 });
  });

  test('--volcano-picks-chips reads the chips back, and faults follow them', async () => {
    const { cluster, podsOf } = await withVolcano(['a'], { serveArgs: ['--volcano-picks-chips'] });
    await cluster.apply(containerJob('one', { chips: 4 }), containerJob('two', { chips: 4 }));
    const [[one], [two]] = await Promise.all([podsOf('one', 1), podsOf('two', 1)]);
    expect(Object.keys(one.metadata.annotations).filter((name) => /huawei|predicate/.test(name))).toEqual([]);

    const real = (ids) => ({ 'huawei.com/AscendReal': ids.map((id) => `Ascend910-${id}`).join() });
    await bind(one, real([0, 2, 4, 6]));
    expect((await cluster.jobReaches('one', { phase: 'Running' })).pods[0].chips).toEqual([0, 2, 4, 6]);
    expect((await cluster.get('hosts', 'a')).status.chips.map(({ pods }) => pods.length)).toEqual(Array(8).fill(1));
    await bind(two, real([1, 3, 5, 7]));
    await cluster.jobReaches('two', { phase: 'Running' });
    await cluster.api('POST', 'hosts/a/faults', { ...FAULT, chip: 1 });
    await cluster.jobReaches('two', { phase: 'Recovering' });
    await cluster.jobReaches('one', { phase: 'Running', attempt: 1 });
  });
});
