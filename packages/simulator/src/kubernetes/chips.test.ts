import { fleetViolations } from '@muster/fleet';
import { describe, expect, onTestFinished, test } from 'vitest';
import { manifest } from '../../../../test/support/rigs/rig.mjs';
import { ChipsRig, GPU, NPU } from './chips-rig.mjs';

const EIGHT = [0, 1, 2, 3, 4, 5, 6, 7];
let rig: ChipsRig;
const chipsOf = (job: string) => rig.job(job).pods.flatMap(({ chips }) => chips);
const freeChips = (host = 'a') =>
  rig.host(host).chips.flatMap(({ id, offered, allocated }) => (offered && !allocated ? id : []));
const variable = (pod, wanted: string) => pod.spec.containers[0].env.find(({ name }) => name === wanted);
const deletedNames = () => rig.deleted.map(({ metadata }) => metadata.name);

/** Promise 1 must hold in every commit, and not only in the last. */
async function start(...options: Parameters<typeof ChipsRig.withNodes>) {
  rig = await ChipsRig.withNodes(...options);
  const { engine } = rig.plane;
  engine.onCommit(() => rig.logged.push(...fleetViolations(engine.fleet)));
  onTestFinished(() =>
    expect(rig.logged.filter((line) => /over-committed|refused|cannot apply/.test(line))).toEqual([]),
  );
}

describe('a plugin that picks GPUs', () => {
  test('one bad GPU of eight moves one pod, and the other seven stay usable', async () => {
    await start(['a']);
    for (const at of EIGHT) await rig.run(`j${at}`);
    for (const at of EIGHT) await rig.admit(rig.objectOf(`j${at}`), [`GPU-${(at + 3) % 8}`]);
    expect(EIGHT.flatMap((at) => chipsOf(`j${at}`))).toEqual([3, 4, 5, 6, 7, 0, 1, 2]);

    const [struck, other] = [rig.objectOf('j4'), rig.objectOf('j0')];
    await rig.withhold('a', 'GPU-7');
    await rig.breakChip('a', 7);
    expect(deletedNames()).toEqual([struck.metadata.name]);
    await rig.end(struck);
    await rig.delete('Job', 'j0');
    await rig.pass(500);
    await rig.end(other);
    await rig.admit(rig.objectOf('j4'), ['GPU-3']);
    expect(rig.job('j4')).toMatchObject({ phase: 'Running', attempt: 2, retriesLeft: 3, pods: [{ chips: [3] }] });
    expect(deletedNames()).toEqual([]);
  });

  test('a pod that has every GPU is moved off a bad one though the kubelet never names them', async () => {
    await start(['a']);
    await rig.run('whole', { chips: 8 });
    const object = rig.objectOf('whole');
    await rig.admit(object);
    await rig.breakChip('a', 7);
    expect(deletedNames()).toEqual([object.metadata.name]);
  });

  test('a gang has the seven GPUs that the plugin still offers', async () => {
    await start(['a']);
    await rig.breakChip('a', 2);
    await rig.run('gang', { replicas: 7 });
    expect(rig.job('gang').reason).toMatch(/bad chip that their device plugin might hand out/);
    const taints = () => rig.objects.get('nodes', { name: 'a' }).spec?.taints ?? [];
    expect(taints()).toHaveLength(1);
    await rig.withhold('a', 'GPU-2');
    expect(taints()).toEqual([]);
    expect(chipsOf('gang').sort()).toEqual([0, 1, 3, 4, 5, 6, 7]);
  });

  test('a GPU that only the plugin withholds is the one that is not offered', async () => {
    await start(['a']);
    await rig.withhold('a', 'GPU-2');
    expect(freeChips()).toEqual([0, 1, 3, 4, 5, 6, 7]);
  });

  test('a bad GPU that a pod keeps cannot be handed out, so gangs may come', async () => {
    await start(['a']);
    await rig.admit(rig.addPod('theirs', 'a'), ['GPU-2']);
    await rig.breakChip('a', 2);
    await rig.run('gang', { replicas: 7 });
    expect(chipsOf('gang')).toHaveLength(7);
  });

  test('a node that might hand out a bad GPU is the last choice', async () => {
    await start(['a', 'b']);
    await rig.breakChip('a', 2);
    await rig.run('lone', { chips: 7 });
    expect(rig.hostsOf('lone')).toEqual(['b']);
  });

  test.each([
    ['unhealthy', (chip: number) => rig.breakChip('a', chip)],
    [
      'held by a process outside any pod',
      (chip: number) => rig.setChip('a', chip, { foreignHolders: [{ pid: 7, name: 'x' }] }),
    ],
  ])('a lone pod that is given a GPU which is %s is moved at no cost, after a pause', async (_what, spoil) => {
    await start(['a']);
    await spoil(2);
    await rig.run('lone');
    const first = rig.objectOf('lone');
    await rig.admit(first, ['GPU-2']);
    expect(deletedNames()).toEqual([first.metadata.name]);
    await rig.end(rig.deleted[0]);
    expect(rig.job('lone').reason).toMatch(/failing to start pods/);
    await rig.pass(6000);
    await rig.admit(rig.objectOf('lone'), ['GPU-5']);
    expect(rig.job('lone')).toMatchObject({ phase: 'Running', retriesLeft: 3, pods: [{ chips: [5] }] });
  });

  test("other people's GPUs are known by their ids, and a pod on its way gives way to them", async () => {
    await start(['a']);
    await rig.run('mine');
    const [wanted] = chipsOf('mine');
    const waiting = rig.objectOf('mine').metadata.name;
    await rig.admit(rig.addPod('theirs', 'a'), [`GPU-${wanted}`]);
    expect(rig.job('mine')).toMatchObject({ attempt: 1, pods: [{ name: waiting }] });
    expect([...freeChips(), ...chipsOf('mine')].sort((a, b) => a - b)).toEqual(EIGHT.filter((id) => id !== wanted));
  });

  test.each([
    ['named', ['GPU-4']],
    ['had not named', []],
  ])('no GPU is offered while a pod that was forced out runs on one that the kubelet %s', async (_title, devices) => {
    await start(['a']);
    const theirs = rig.addPod('theirs', 'a');
    await rig.admit(theirs, devices);
    rig.objects.deletePod(rig.objects.get('pods', theirs.metadata), 0);
    await rig.unlist(theirs);
    expect(freeChips()).toEqual([]);
    rig.agents.a.received
      .filter(({ type }) => type === 'findPod')
      .slice(-1)
      .forEach(({ podId: id }) => rig.agents.a.send({ type: 'pod', id, state: 'ended', ready: false, exit: null }));
    await rig.pass(500);
    expect(freeChips()).toEqual(EIGHT);
  });

  test('nor is one that is freed while such a pod runs', async () => {
    await start(['a']);
    await rig.run('ours');
    await rig.admit(rig.objectOf('ours'), ['GPU-0']);
    const theirs = rig.addPod('theirs', 'a');
    await rig.admit(theirs);
    rig.objects.deletePod(rig.objects.get('pods', theirs.metadata), 0);
    await rig.pass(500);
    await rig.end(rig.objectOf('ours'), 1);
    await rig.pass(1000);
    expect([freeChips(), rig.job('ours').attempt]).toEqual([[], 1]);
  });

  test.each([
    ['named', ['GPU-4']],
    ['had not named', []],
  ])("nor while one of Muster's does, on a GPU that the kubelet %s", async (_title, devices) => {
    await start(['a']);
    for (const name of ['forced', 'other']) await rig.run(name, { recovery: { onDisconnect: 'keep' } });
    const [forced, other] = [rig.objectOf('forced'), rig.objectOf('other')];
    await rig.admit(forced, devices);
    await rig.admit(other, ['GPU-7']);
    rig.objects.deletePod(rig.objects.get('pods', forced.metadata), 0);
    await rig.pass(500);
    expect(freeChips()).toEqual([]);
    await rig.end(other, 1);
    await rig.pass(1000);
    expect([freeChips(), rig.job('other').attempt]).toEqual([[], 1]);
    const id = forced.metadata.labels['muster.dev/pod-id'];
    rig.agents.a.send({ type: 'pod', id, state: 'ended', ready: false, exit: null });
    await rig.pass(15_000);
    expect([rig.job('forced').attempt, rig.job('other').attempt]).toEqual([2, 2]);
  });

  test('a GPU may be given again before its last pod is known to have ended', async () => {
    await start(['a']);
    for (const name of ['old', 'new']) await rig.run(name);
    const old = rig.objectOf('old');
    await rig.admit(old, ['GPU-6']);
    await rig.unlist(rig.objectOf('old'));
    await rig.admit(rig.objectOf('new'), ['GPU-6']);
    await rig.run('third');
    expect([chipsOf('old'), chipsOf('new'), chipsOf('third').length]).toEqual([[6], [6], 1]);
  });

  test('a protected pod is deleted for its own GPU only, and not for that of an earlier pod of its name', async () => {
    await start(['a']);
    const metadata = { namespace: 'default', name: 'web', labels: { 'fault-scheduling': 'force' } };
    const ownerReferences = [{ kind: 'StatefulSet', name: 'web', uid: 'owner', controller: true }];
    rig.objects.create('podgroups', {
      metadata: { ...metadata, ownerReferences },
      spec: { minMember: 1 },
      status: { phase: 'Running' },
    });
    const make = () =>
      rig.addPod('web-0', 'a', { ownerReferences, annotations: { 'scheduling.k8s.io/group-name': 'web' } });
    const isThere = () => rig.objects.list('pods').length === 1 && rig.deleted.length === 0;
    await rig.admit(make(), ['GPU-7']);
    await rig.breakChip('a', 0);
    expect(isThere()).toBe(true);
    await rig.breakChip('a', 7);
    await rig.pass(5000);
    expect(isThere()).toBe(false);

    for (const pod of rig.deleted) rig.objects.remove('pods', pod);
    const next = make();
    await rig.admit(next);
    await rig.pass(10_000);
    rig.kubelets.a.pods = [];
    await rig.admit(next, ['GPU-3']);
    await rig.pass(60_000);
    expect(isThere()).toBe(true);
    expect(chipsOf('web')).toEqual([3]);
  });

  test.each([
    ['replicas of one GPU', { id: 'GPU-5', shared: true }],
    ['MIG instances of one GPU', { id: 'MIG-x', uuid: 'GPU-5', shared: true }],
  ])('pods that have %s are moved by its fault, and by no other', async (_what, device) => {
    await start(['a']);
    for (const name of ['one', 'two']) {
      await rig.run(name);
      await rig.admit(rig.objectOf(name), [device]);
    }
    await rig.breakChip('a', chipsOf('one')[0]);
    expect(deletedNames()).toEqual([]);
    await rig.breakChip('a', 5);
    expect(deletedNames()).toHaveLength(2);
  });

  test.each([
    ['the kubelet cannot be asked', { pods: null, trouble: 'no socket' }, []],
    ['its device is not one of the chips', undefined, ['mystery']],
  ])('any bad GPU moves a pod if %s', async (_why, listing, devices) => {
    await start(['a'], { lists: !listing });
    if (listing) rig.agents.a.send({ type: 'kubeletListing', ...listing });
    await rig.run('one');
    await rig.admit(rig.objectOf('one'), devices);
    expect(
      rig
        .host('a')
        .conditions.map(({ message }) => message)
        .join(),
    ).toMatch(listing ? /no socket$/ : /^$/);
    await rig.breakChip('a', 5);
    expect(deletedNames()).toHaveLength(1);
  });

  test("a restarted coordinator still knows a pod's GPU before its agent says", async () => {
    await start(['a']);
    await rig.run('one');
    await rig.admit(rig.objectOf('one'), ['GPU-6']);
    await rig.restartAndReconnect();
    rig.startRuntime();
    await rig.pass(1000);
    await rig.breakChip('a', 0);
    expect(deletedNames()).toEqual([]);
  });

  test('a pod that started while the coordinator was down is not blamed for a bad GPU before its agent says', async () => {
    await start(['a']);
    await rig.breakChip('a', 7);
    await rig.withhold('a', 'GPU-7');
    await rig.run('one');
    await rig.admit(rig.objectOf('one'));
    await rig.restartAndReconnect();
    rig.startRuntime();
    await rig.pass(3000);
    expect(deletedNames()).toEqual([]);
    await rig.admit(rig.objectOf('one'), ['GPU-7']);
    expect(deletedNames()).toHaveLength(1);
  });

  test('a repair needs only its own GPU to be idle', async () => {
    await start(['a']);
    await rig.apply(manifest('HealthPolicy', 'default', { repair: { command: ['reset'], needsIdle: 'card' } }));
    await rig.run('one');
    await rig.admit(rig.objectOf('one'), ['GPU-6']);
    await rig.admit(rig.addPod('theirs', 'a'), ['GPU-0']);
    await rig.setChip('a', 0, { codes: [{ code: 'XID48', severity: null }] });
    await rig.pass(1000);
    expect(rig.host('a').task).toBeNull();
    await rig.end(rig.objects.get('pods', { namespace: 'default', name: 'theirs' }));
    expect(rig.host('a').task).toMatchObject({ kind: 'repair', chips: [0] });
  });

  test('a crash is not excused by a bad GPU that the pod cannot have had', async () => {
    await start(['a']);
    await rig.breakChip('a', 7);
    await rig.withhold('a', 'GPU-7');
    await rig.run('brief');
    await rig.admit(rig.objectOf('brief'));
    await rig.end(rig.objectOf('brief'), 1);
    await rig.pass(30_000);
    expect(rig.job('brief').retriesLeft).toBe(2);
  });

  test('a pod is told its chips only if it has them all', async () => {
    await start(['a', 'b']);
    await rig.run('some', { chips: 2 });
    await rig.run('all', { chips: 8 });
    expect(variable(rig.objectOf('some'), 'MUSTER_CHIPS')).toBeUndefined();
    expect(variable(rig.objectOf('all'), 'MUSTER_CHIPS').value).toBe(EIGHT.join());
  });
});

describe('a scheduler that picks Ascend chips', () => {
  const names = (...ids: number[]) => ids.map((id) => `Ascend910-${id}`).join();
  const mapOf = (job: string) =>
    rig.objects.get('configmaps', { namespace: 'default', name: `rings-config-${job}` }).data;

  test('is followed by the record, the annotations and faults, whatever the kubelet counts', async () => {
    await start(['a'], { resource: NPU });
    await rig.run('one', { chips: 4 }, 'ascend');
    await rig.run('two', { chips: 4 }, 'ascend');
    const [had, got] = [chipsOf('one'), chipsOf('two')];
    await rig.admit(rig.objectOf('one'), names(...had).split(','), { [NPU]: names(...got) });
    expect([chipsOf('one'), chipsOf('two')]).toEqual([got, had]);
    const { annotations } = rig.objectOf('one').metadata;
    expect(annotations['huawei.com/AscendReal']).toBe(names(...got));
    const { devices } = JSON.parse(annotations['ascend.kubectl.kubernetes.io/ascend-910-configuration']);
    expect(devices.map(({ device_id: id }) => Number(id))).toEqual(got);

    await rig.admit(rig.objectOf('two'), [], { [NPU]: names(...had) });
    await rig.breakChip('a', got[0]);
    expect([rig.job('one').phase, rig.job('two').phase]).toEqual(['Recovering', 'Running']);
  });

  test('keeps a gang from starting until its rank table and its variables are right', async () => {
    await start(['a'], { resource: NPU });
    await rig.run('pair', { chips: 2, replicas: 2 }, 'ascend');
    const pods = [0, 1].map((rank) => rig.objectOf('pair', rank));
    const keys = pods.map((pod) => variable(pod, 'MUSTER_CHIPS').valueFrom.configMapKeyRef.key);
    const needed = pods.map(
      ({ spec }) => spec.volumes.find(({ name }) => name === 'muster-ranks').configMap.items.at(-1).key,
    );
    expect(needed).toEqual(keys);
    for (const [rank, ids] of [
      [6, 7],
      [4, 5],
    ].entries()) {
      expect(Object.keys(mapOf('pair'))).toEqual(['hccl.json']);
      expect(JSON.parse(mapOf('pair')['hccl.json']).status).toBe('initializing');
      const { metadata, spec } = pods[rank];
      const annotations = { ...metadata.annotations, [NPU]: names(...ids) };
      rig.objects.update('pods', {
        metadata: { ...metadata, annotations },
        spec: { ...spec, nodeName: 'a' },
        status: { phase: 'Pending' },
      });
      await rig.pass(1000);
    }
    expect(keys.map((key) => mapOf('pair')[key])).toEqual(['6,7', '4,5']);
    const { server_list: servers } = JSON.parse(mapOf('pair')['hccl.json']);
    expect(servers.flatMap(({ device }) => device.map(({ device_id: id }) => id)).join()).toBe('6,7,4,5');
  });

  test("costs nothing under Kubernetes' own scheduler, which picks none", async () => {
    await start(['a'], { resource: NPU });
    await rig.run('pair', { chips: 2 });
    expect(variable(rig.objectOf('pair'), 'MUSTER_CHIPS').value).toBe(chipsOf('pair').join());
    expect(JSON.parse(mapOf('pair')['hccl.json']).status).toBe('completed');
  });

  test("a pod that is bound with another's chips is replaced", async () => {
    await start(['a'], { resource: NPU });
    await rig.run('one', {}, 'ascend');
    await rig.run('two');
    await rig.admit(rig.objectOf('one'), [], { [NPU]: names(...chipsOf('two')) });
    const second = rig.objectOf('two');
    await rig.admit(second);
    expect(deletedNames()).toEqual([second.metadata.name]);
  });

  test('a 950 is asked for by its logic id, and described under its own key', async () => {
    await start(['a'], { resource: 'huawei.com/npu', model: 'Ascend950PR' });
    const addresses = [{ type: 'IPV4', address: '10.0.0.1', ports: ['d2h'], plane: 'CLUSTER' }];
    for (const at of EIGHT)
      await rig.setChip('a', at, { physicalId: at + 8, networkLayers: [{ layer: 3, addresses }] });
    await rig.run('one', {}, 'ascend');
    await rig.admit(rig.objectOf('one'), [], { 'huawei.com/npu': 'npu-5' });
    const { annotations } = rig.objectOf('one').metadata;
    expect([chipsOf('one'), annotations['huawei.com/AscendReal']]).toEqual([[5], 'npu-13']);
    expect(Object.keys(annotations).filter((key) => key.endsWith('-configuration'))).toHaveLength(1);
    const info = { ROCE: { net_layer: 3, net_type: 'CLOS', rank_addr_list: [{ addr: '10.0.0.1' }] } };
    expect(JSON.parse(annotations['ascend.kubectl.kubernetes.io/ascend-npu-configuration']).devices).toMatchObject([
      { device_id: '13', levelList: [{ level: 3, info }] },
    ]);
  });
});

test.each([
  ['none of eight GPUs', { chips: 0 }, /offers 8 of nvidia.com\/gpu, and its agent sees 0 chips.*nvidia-smi/],
  ['four of eight', { chips: 4 }, /sees 4 chips.*only some.*if they are time-sliced/],
  ['none of its NPUs', { chips: 0, resource: NPU }, /npu-smi/],
  ['none of the GPUs that MIG has split', { chips: 0, offered: { 'nvidia.com/mig-1g.5gb': '7' } }, /sees 0 chips/],
  [
    'half of those that are time-sliced',
    { chips: 4, offered: { [GPU]: '32' }, labels: { 'nvidia.com/gpu.replicas': '4' } },
    /sees 4/,
  ],
  ['all eight', {}, null],
  ['all that are time-sliced', { chips: 2, offered: { [GPU]: '8' }, labels: { 'nvidia.com/gpu.replicas': '4' } }, null],
  ['all that are time-sliced without labels', { offered: { [GPU]: '32' } }, null],
  [
    'all that MIG has split',
    { chips: 1, offered: { [GPU]: '7' }, labels: { 'nvidia.com/gpu.product': 'A100-MIG-1g.5gb' } },
    null,
  ],
  ['no chips on a node without any', { chips: 0, offered: {} }, null],
])('an agent that sees %s', async (_what, options, message) => {
  await start(['a'], { ...options, lists: false });
  const shown = rig.objects.get('nodes', { name: 'a' }).status.conditions.find(({ type }) => type === 'MusterHealthy');
  const notes = rig.host('a').conditions.filter(({ name }) => name === 'node/chips');
  expect(shown.status).toBe(message ? 'Unknown' : 'True');
  expect(shown.message).toMatch(message ?? 'no fault');
  expect(notes).toMatchObject(message ? [{ message: shown.message }] : []);
});
