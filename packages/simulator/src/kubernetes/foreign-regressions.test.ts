import { deleteResource } from '@muster/api';
import { expect, test } from 'vitest';
import { restore } from '../operations/restores.ts';
import { Dice, seededRandom } from '../random.ts';
import { stage } from '../test-stage.mjs';
import { commandOf } from '../world/program.ts';
import { Cluster } from './cluster.ts';
import { CHIP_RESOURCE, chipNamesOf, isPlaceholder, podIdOf } from './containers.ts';
import type { ForeignJob } from './foreign-owner.ts';
import type { Pod } from './objects.ts';

const PROGRAM = { runMs: null, bugChance: 0, crashesAtStart: false, needsPeers: false, shutdownMs: 100 };
const LABELS = { 'fault-scheduling': 'grace', 'fault-retry-times': '3' };

async function foreignJob(fields: Partial<ForeignJob> = {}, { unseen = false } = {}) {
  const clusters = Array.from({ length: 20 }, (_, seed) => new Cluster(new Dice(seededRandom(seed)), {}));
  const cluster = clusters.find(({ server, machines }) => server.routes.has('podgroups') && machines.length > 2)!;
  const play = await stage(cluster);
  const backup = cluster.store.load();
  const { owner, server } = cluster;
  const theirs: ForeignJob = {
    ...{ name: 'theirs', labels: LABELS, labelsOn: 'group', replicas: 2, chips: 1, onFailure: 'leave' },
    program: PROGRAM,
    ...fields,
  };
  const pods = () => owner.podsOf(theirs);
  const running = () => pods().filter(({ status }) => status?.phase === 'Running');
  const whole = () => play.until(() => running().length === theirs.replicas);
  const processOf = (pod: Pod | undefined) => cluster.processes.get(podIdOf(pod!))!;
  if (unseen) cluster.coordinator.crash();
  owner.submit(theirs);
  await whole();
  await play.pass(1000);
  return { ...play, cluster, objects: server.objects, theirs, pods, running, whole, processOf, backup };
}

const UNHARMED = { phase: 'Running', retriesLeft: 3 };

test('pods that a kubelet turns away spend no retry, and are not deleted in a spin', async () => {
  const { cluster, objects, pods, pass, job } = await foreignJob({ replicas: 1 });
  for (const kubelet of cluster.kubelets.values()) kubelet.rejects = true;
  objects.deletePod(pods()[0]!);
  await pass(60_000);
  expect(job().incidentCount).toBeLessThanOrEqual(1 + 3 * cluster.machines.length);
  for (const kubelet of cluster.kubelets.values()) kubelet.rejects = false;
  await pass(120_000);
  expect(job()).toMatchObject(UNHARMED);
});

test('a finished job whose owner starts a new pod runs only once that pod does', async () => {
  const { objects, pods, until, processOf, job } = await foreignJob({ replicas: 1 });
  processOf(pods()[0]).finish();
  await until(() => job().phase === 'Succeeded');
  objects.deletePod(pods()[0]!);
  const phases: string[] = [];
  await until(() => phases.push(job().phase) && job().reason === '1 pod ready');
  expect(phases).toContain('Pending');
});

test('a job that is first seen with several failed pods of one rank runs again', async () => {
  const fields = { replicas: 1, onFailure: 'replace', labels: { 'fault-scheduling': 'grace' } } as const;
  const { cluster, objects, pods, running, whole, until, pass, processOf, job } = await foreignJob(fields, {
    unseen: true,
  });
  processOf(running()[0]).crash('peer');
  await until(() => pods().length === 2);
  await whole();
  const nodes = objects.list('nodes');
  for (const node of nodes) objects.update('nodes', { ...node, spec: { unschedulable: true } });
  processOf(running()[0]).crash('peer');
  await until(() => pods().length === 3);
  cluster.coordinator.start();
  await pass(5000);
  for (const node of nodes) objects.update('nodes', node);
  await pass(10_000);
  expect(job().phase).toBe('Running');
});

test("a new job's pods are not judged by the labels of its namesake, though the watch of PodGroups lags", async () => {
  const { cluster, objects, theirs, pods, whole, until, pass } = await foreignJob();
  cluster.server.routes.get('podgroups')!.cut();
  cluster.owner.delete(theirs);
  await until(() => cluster.owner.submit({ ...theirs, labels: { 'fault-scheduling': 'off' } }));
  await whole();
  await pass(1000);
  const [evicted, other] = pods();
  objects.deletePod(evicted!);
  await pass(20_000);
  expect(pods().map(podIdOf)).toContain(podIdOf(other!));
});

test.each([
  ['is still missing', false],
  ['has since been replaced', true],
])('a crash spends no retry if a peer was forced out before the job was seen, and %s', async (_, isReplaced) => {
  const { cluster, objects, pods, whole, pass, processOf, job } = await foreignJob({}, { unseen: true });
  const [survivor, forced] = pods();
  const nodes = objects.list('nodes');
  const reopen = () => nodes.forEach((node) => objects.update('nodes', node));
  for (const node of nodes) objects.update('nodes', { ...node, spec: { unschedulable: true } });
  objects.deletePod(forced!, 0);
  cluster.coordinator.start();
  await pass(5000);
  if (isReplaced) {
    reopen();
    await whole();
  }
  processOf(survivor).crash('peer');
  await pass(5000);
  reopen();
  await pass(60_000);
  expect(job()).toMatchObject(UNHARMED);
});

test('a crash spends no retry if its owner replaced a peer before Muster could look', async () => {
  const { cluster, objects, pods, whole, pass, processOf, job } = await foreignJob();
  const [survivor, forced] = pods();
  cluster.coordinator.crash();
  objects.deletePod(forced!, 0);
  await whole();
  processOf(survivor).crash('peer');
  await pass(1000);
  cluster.coordinator.start();
  await pass(60_000);
  expect(job()).toMatchObject(UNHARMED);
});

test('a job without retries is not called running while its crashed pod is gone', async () => {
  const labels = { ...LABELS, 'fault-retry-times': '1' };
  const { objects, pods, until, pass, processOf, job } = await foreignJob({ replicas: 1, labels });
  processOf(pods()[0]).crash('peer');
  await until(() => job().reason.startsWith('recovered'));
  await pass(5000);
  for (const node of objects.list('nodes')) objects.update('nodes', { ...node, spec: { unschedulable: true } });
  processOf(pods()[0]).crash('peer');
  await until(() => job().phase === 'Recovering');
  objects.deletePod(pods()[0]!);
  await pass(10_000);
  expect(job()).toMatchObject({ phase: 'Pending', retriesLeft: 0 });
});

test("a short reboot spends no retry, though its pod's end is told with its removal", async () => {
  const { cluster, objects, pods, until, pass, processOf, job } = await foreignJob({ replicas: 5 });
  const [lost] = pods();
  const peer = pods().find(({ spec }) => spec!.nodeName !== lost!.spec!.nodeName);
  const mendKubelet = cluster.kubelets.get(lost!.spec!.nodeName!)!.cutOff();
  processOf(lost).losePower();
  processOf(peer).crash('peer');
  await until(() => objects.get('pods', lost!.metadata)?.metadata?.deletionTimestamp);
  // The end and the removal wait for the same commit.
  cluster.store.failing = true;
  mendKubelet();
  await pass(500);
  cluster.store.failing = false;
  await pass(60_000);
  expect(job()).toMatchObject(UNHARMED);
});

test('a pod that exits 0 on being evicted has not succeeded', async () => {
  const { cluster, objects, pods, pass, job } = await foreignJob({ replicas: 1 });
  cluster.coordinator.crash();
  cluster.kubelets.get(pods()[0]!.spec!.nodeName!)!.cutOff();
  objects.update('pods', { ...objects.deletePod(pods()[0]!), status: { phase: 'Succeeded' } } as Pod);
  cluster.coordinator.start();
  await pass(2000);
  expect(job()).toMatchObject({ phase: 'Pending', incidentCount: 0 });
});

test('the chips of a pod that was forced out are given to no other until it has ended, even across a restart', async () => {
  const { cluster, objects, theirs, pods, pass, submit, processOf } = await foreignJob({ replicas: 1 });
  const [pod] = pods();
  const process = processOf(pod);
  const free = process.makeUnkillable()!;
  for (const node of objects.list('nodes').filter(({ metadata }) => metadata?.name !== process.host))
    objects.update('nodes', { ...node, spec: { unschedulable: true } });
  objects.deletePod(pod!, 0);
  cluster.owner.delete(theirs);
  await pass(1000);
  cluster.coordinator.crash();
  cluster.coordinator.start();
  submit({ image: 'trainer', chips: cluster.machine(process.host)!.chips.count });
  await pass(20_000);
  const job = () => [...cluster.stored.jobs.values()].find(({ name }) => name === 'train');
  expect(job()).toMatchObject({ phase: 'Pending', attempt: 0 });
  free();
  await pass(5000);
  expect(job()).toMatchObject({ phase: 'Running', attempt: 1 });
});

test('a restored database gives no chip on the node of a pod that came and was forced out after its backup', async () => {
  const { cluster, objects, pods, pass, processOf, backup } = await foreignJob({ replicas: 1 });
  const process = processOf(pods()[0]);
  const free = process.makeUnkillable()!;
  objects.deletePod(pods()[0]!, 0);
  cluster.owner.jobs.clear();
  restore(cluster, backup);
  await pass(10_000);
  const taken = () => cluster.stored.hosts.get(process.host)?.node?.taken.chips;
  expect(taken()).toEqual(expect.arrayContaining([...process.chips]));
  free();
  await pass(5000);
  expect(taken()).toEqual([]);
});

test('a failed chip spends no retry, though it is well again just before the pod is first seen', async () => {
  const { cluster, theirs, pods, whole, until, pass, processOf, job } = await foreignJob({ replicas: 1 });
  cluster.owner.delete(theirs);
  await pass(5000);
  const mendWatch = cluster.server.routes.get('pods')!.cut()!;
  cluster.owner.submit(theirs);
  await whole();
  const { host, chips } = processOf(pods()[0]);
  cluster.failChip(cluster.machine(host)!, chips[0]!, { symptom: 'Critical', showsAt: 0, crashesPrograms: true });
  await pass(5000);
  cluster.repairChip(cluster.machine(host)!, chips[0]!);
  await until(() => cluster.stored.hosts.get(host)!.chips.every(({ health }) => health === 'Healthy'));
  await pass(500);
  mendWatch();
  await pass(60_000);
  expect(job()).toMatchObject(UNHARMED);
});

test("a spare is placed again if someone else's pod takes its chip as its placeholder makes way", async () => {
  const { cluster, objects, theirs, pods, submit, until, pass, job } = await foreignJob({ replicas: 1 });
  cluster.owner.delete(theirs);
  await until(() => !job() && pods().length === 0);
  submit({ image: 'trainer' }, { spares: 1 });
  const spare = await until(() => [...cluster.stored.pods.values()].find(({ state }) => state === 'waiting'));
  const placeholder = objects.list('pods').find(isPlaceholder)!;
  objects.deletePod(objects.list('pods').find((pod) => !isPlaceholder(pod))!);
  await until(() => objects.get('pods', placeholder.metadata)?.metadata?.deletionTimestamp);
  const mend = cluster.server.faults.begin('down')!;
  await until(() => !objects.get('pods', placeholder.metadata));
  const annotations = { [CHIP_RESOURCE]: chipNamesOf(placeholder).join() };
  objects.create('pods', {
    metadata: { namespace: 'guest', name: 'other', annotations },
    spec: { nodeName: spare!.host, containers: [{ name: 'main', command: commandOf(PROGRAM) }] },
  });
  await pass(1000);
  const created: string[] = [];
  objects.listen(({ plural, type, object }) => plural === 'pods' && type === 'ADDED' && created.push(podIdOf(object)));
  mend();
  await pass(30_000);
  expect(job().phase).toBe('Running');
  expect(created).not.toContain(spare!.id);
});

test('a pod that a reboot took is no crash, though its node has no host', async () => {
  const { cluster, theirs, pods, whole, ask, pass, processOf } = await foreignJob({ replicas: 1 });
  cluster.owner.delete(theirs);
  await pass(5000);
  for (const each of cluster.machines) {
    each.crashAgent();
    ask(deleteResource({ kind: 'Host', name: each.name }));
  }
  await pass(1000);
  cluster.coordinator.crash();
  cluster.owner.submit(theirs);
  await whole();
  processOf(pods()[0]).losePower();
  await pass(1000);
  cluster.coordinator.start();
  await pass(5000);
  expect([...cluster.stored.incidents.values()]).toMatchObject([{ faults: [{ reason: 'NodeUnhealthy' }] }]);
});

test('the chips of a pod that was forced out are held, though its host had not read them when it came', async () => {
  const { cluster, objects, theirs, pods, ask, pass, processOf } = await foreignJob({ replicas: 1 });
  const process = processOf(pods()[0]);
  const machine = cluster.machine(process.host)!;
  const mendTool = machine.chips.toolFaults.begin('fails')!;
  machine.crashAgent();
  ask(deleteResource({ kind: 'Host', name: machine.name }));
  await pass(1000);
  machine.startAgent();
  await pass(5000);
  process.makeUnkillable();
  objects.deletePod(pods()[0]!, 0);
  cluster.owner.delete(theirs);
  await pass(1000);
  mendTool();
  await pass(10_000);
  expect(cluster.stored.hosts.get(machine.name)?.node?.taken.chips).toEqual(process.chips);
});

test('a finished job is recovered if its next pod has failed before it is seen', async () => {
  const { cluster, objects, pods, whole, until, pass, processOf, job } = await foreignJob({ replicas: 1 });
  processOf(pods()[0]).finish();
  await until(() => job().phase === 'Succeeded');
  cluster.coordinator.crash();
  objects.deletePod(pods()[0]!);
  await whole();
  processOf(pods()[0]).crash('peer');
  await pass(1000);
  cluster.coordinator.start();
  await pass(60_000);
  expect(job()).toMatchObject({ phase: 'Running', incidentCount: 1 });
});
