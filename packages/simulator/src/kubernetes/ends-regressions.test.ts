// Pods that start or end behind the API server's back, of which only their host can tell.
import { adopt, deleteResource } from '@muster/api';
import { ApiError } from '@muster/kubernetes';
import { expect, test } from 'vitest';
import { restore } from '../operations/restores.ts';
import { Dice, seededRandom } from '../random.ts';
import { stage } from '../test-stage.mjs';
import { commandOf, SERVER } from '../world/program.ts';
import { Cluster, type ClusterTampering } from './cluster.ts';
import { isPlaceholder, podIdOf } from './containers.ts';

async function started(tampering: ClusterTampering = {}) {
  const cluster = new Cluster(new Dice(seededRandom(1)), tampering);
  const starts: string[] = [];
  cluster.listen((event) => event.type === 'processStarted' && starts.push(event.process.id));
  const play = await stage(cluster);
  const { objects } = cluster.server;
  const kubeletOf = ({ host }: { host: string }) => cluster.kubelets.get(host)!;
  const objectOf = ({ id }: { id: string }) => objects.list('pods').find((pod) => podIdOf(pod) === id)!;
  const isHeld = ({ id }: { id: string }) => cluster.stored.pods.get(id)?.holding === true;
  const run = async (spec = {}) => {
    play.submit({ image: 'trainer' }, spec);
    await play.until(() => play.job()?.phase === 'Running');
    return [...cluster.liveProcesses];
  };
  return { ...play, cluster, objects, starts, kubeletOf, objectOf, isHeld, run };
}

/** The coordinator dies as it sends the job's first create, which lands or does not. */
async function crashedInCreate({ lands }: { lands: boolean }) {
  const play = await started();
  const { cluster, objects } = play;
  let hasCrashed = false;
  const crash = () => {
    if (!hasCrashed) cluster.coordinator.crash();
    hasCrashed = true;
  };
  if (lands) objects.listen(({ plural }) => plural === 'pods' && crash());
  else cluster.server.onWrite.push(({ plural }) => plural === 'pods' && crash());
  play.submit({ image: 'trainer' });
  await play.until(() => hasCrashed);
  const [pod] = cluster.stored.pods.values();
  expect(pod).toMatchObject({ state: 'pending' });
  return { ...play, pod: pod!, machine: cluster.machine(pod!.host)! };
}

const UNHARMED = { phase: 'Running', attempt: 2, retriesLeft: 3 };

test('a pod that is forced out before it starts keeps its chips while a kubelet that is cut off may start it', async () => {
  const { cluster, objects, submit, until, pass, job, kubeletOf, objectOf, isHeld } = await started();
  for (const kubelet of cluster.kubelets.values()) kubelet.startsAfterMs = 20_000;
  submit({ image: 'trainer' });
  const pod = await until(() => [...cluster.stored.pods.values()].find((each) => kubeletOf(each).admissions > 0));
  for (const kubelet of cluster.kubelets.values()) kubelet.startsAfterMs = 0;
  const mend = kubeletOf(pod).cutOff();
  objects.deletePod(objectOf(pod), 0);
  await pass(15_000);
  expect([cluster.processes.has(pod.id), isHeld(pod)]).toEqual([false, true]);
  await until(() => cluster.processes.has(pod.id));
  mend();
  await pass(20_000);
  expect([isHeld(pod), job()]).toMatchObject([false, { phase: 'Running', retriesLeft: 3 }]);
});

test('a pod that is forced out before its UID is stored keeps its chips while it runs, and starts once', async () => {
  const { cluster, objects, pod, starts, until, pass, job, kubeletOf, objectOf, isHeld } = await crashedInCreate({
    lands: true,
  });
  const process = await until(() => cluster.processes.get(pod.id));
  const free = process.makeUnkillable();
  objects.deletePod(objectOf(pod), 0);
  cluster.coordinator.start();
  await pass(20_000);
  expect([isHeld(pod), kubeletOf(pod).admissions > 0]).toEqual([true, true]);
  free();
  await pass(20_000);
  expect([isHeld(pod), job()]).toMatchObject([false, { phase: 'Running', retriesLeft: 3 }]);
  expect(starts.filter((id) => id === pod.id)).toHaveLength(1);
});

test.each([
  ['its agent saw it', false],
  ['its agent was down too', true],
])('a pod that ran and was deleted with no coordinator is not created again, when %s', async (_title, isAgentDown) => {
  const { cluster, objects, pod, machine, starts, until, pass, job, objectOf } = await crashedInCreate({ lands: true });
  if (isAgentDown) machine.crashAgent();
  await until(() => cluster.processes.has(pod.id));
  objects.deletePod(objectOf(pod));
  await pass(10_000);
  machine.startAgent();
  cluster.coordinator.start();
  await pass(20_000);
  expect(job()).toMatchObject(UNHARMED);
  expect(starts.filter((id) => id === pod.id)).toHaveLength(1);
});

test('a create that never landed is sent again at no cost', async () => {
  const { cluster, pass, job } = await crashedInCreate({ lands: false });
  cluster.coordinator.start();
  await pass(10_000);
  expect(job()).toMatchObject({ phase: 'Running', attempt: 1 });
});

test('a refused create is sent again at no cost, though the agent has restarted since', async () => {
  let refuses = true;
  const { cluster, submit, pass, job } = await started({
    api: (real) => ({
      ...real,
      call: (method, path, call) =>
        refuses && method === 'POST' && path.endsWith('/pods') && !call?.query?.dryRun
          ? Promise.reject(new ApiError(429, 'too many requests'))
          : real.call(method, path, call),
    }),
  });
  submit({ image: 'trainer' });
  await pass(1000);
  for (const machine of cluster.machines) machine.crashAgent();
  for (const machine of cluster.machines) machine.startAgent();
  await pass(1000);
  refuses = false;
  await pass(10_000);
  expect(job()).toMatchObject({ phase: 'Running', attempt: 1 });
});

test('a spare that is given a rank waits for its placeholder, though that was forced out', async () => {
  const { cluster, objects, run, ask, until, pass, job, starts } = await started();
  await run({ spares: 1, recovery: { mode: 'force' } });
  const spare = await until(() => [...cluster.stored.pods.values()].find(({ state }) => state === 'waiting'));
  const rank = [...cluster.stored.pods.values()].find(({ kind }) => kind === 'rank')!;
  const free = cluster.processes.get(spare.id)!.makeUnkillable()!;
  ask(deleteResource({ kind: 'Pod', namespace: 'default', name: rank.name }));
  const placeholder = await until(() =>
    objects.list('pods').find((pod) => isPlaceholder(pod) && pod.metadata?.deletionTimestamp),
  );
  objects.deletePod(placeholder, 0);
  await pass(10_000);
  expect(starts.filter((id) => id === spare.id)).toHaveLength(1);
  free();
  await pass(10_000);
  expect(job()).toMatchObject(UNHARMED);
  expect(starts.filter((id) => id === spare.id)).toHaveLength(2);
});

/** The backup has a spare, which has since taken the job's only rank. */
async function promotedSinceBackup() {
  const play = await started();
  const { cluster, objects, run, pass, objectOf } = play;
  await run({ spares: 1 });
  await pass(5000);
  const backup = cluster.store.load();
  const podOf = (kind: string) => backup.pods.find((pod) => pod.kind === kind)!;
  objects.deletePod(objectOf(podOf('rank')), 1);
  await pass(10_000);
  const process = cluster.processes.get(podOf('spare').id)!;
  expect([process.order.identity.owner.kind, process.ending]).toEqual(['Job', null]);
  return { ...play, backup, process };
}

test('a spare that took a rank after the backup is adopted as that rank', async () => {
  const { cluster, backup, process, ask, pass, job } = await promotedSinceBackup();
  cluster.machine(process.host)!.crashAgent();
  restore(cluster, backup);
  await pass(1000);
  expect(cluster.stored.pods.get(process.id)).toMatchObject({ kind: 'unknown', owner: { kind: 'Job' }, rank: 0 });
  cluster.machine(process.host)!.startAgent();
  await pass(10_000);
  await ask(adopt({ all: true }));
  await pass(10_000);
  expect([job().phase, cluster.stored.pods.get(process.id)?.kind, process.ending]).toEqual(['Running', 'rank', null]);
});

test('a spare that took a rank and was forced out after the backup is known to run that rank', async () => {
  const { cluster, objects, backup, process, pass, objectOf } = await promotedSinceBackup();
  process.makeUnkillable();
  objects.deletePod(objectOf(process), 0);
  restore(cluster, backup);
  await pass(10_000);
  expect(cluster.stored.pods.get(process.id)).toMatchObject({ kind: 'unknown', owner: { kind: 'Job' }, holding: true });
});

test('a spare that the backup shows between its placeholder and its rank is not started after a restore', async () => {
  const { cluster, objects, run, until, pass, objectOf, starts } = await started();
  await run({ spares: 1 });
  await pass(5000);
  const podOf = (kind: string) => [...cluster.stored.pods.values()].find((pod) => pod.kind === kind)!;
  const spare = podOf('spare');
  objects.deletePod(objectOf(podOf('rank')), 1);
  await until(() => cluster.stored.pods.get(spare.id)?.kind === 'rank');
  const backup = cluster.store.load();
  await pass(10_000);
  objects.deletePod(objectOf(spare), 1);
  await pass(20_000);
  // Its agent forgets that the rank ran.
  cluster.machine(spare.host)!.crashAgent();
  cluster.machine(spare.host)!.startAgent();
  const before = [...starts];
  restore(cluster, backup);
  await pass(20_000);
  expect(starts).toEqual(before);
  expect(cluster.stored.pods.get(spare.id)?.state).toBe('ended');
});

test('a restored database holds the chips of a pod that was made and forced out after its backup', async () => {
  const { cluster, objects, run, pass, objectOf, isHeld } = await started();
  const backup = cluster.store.load();
  const [process] = await run();
  const free = process!.makeUnkillable()!;
  objects.deletePod(objectOf(process!), 0);
  restore(cluster, backup);
  await pass(20_000);
  expect(cluster.stored.pods.get(process!.id)).toMatchObject({ kind: 'unknown', holding: true, chips: process!.chips });
  free();
  await pass(5000);
  expect(isHeld(process!)).toBe(false);
});

test.each([
  ['its agent is down', true],
  ['the first commits fail', false],
])('a restored database waits for word of a pod that it has as not yet made, when %s', async (_title, isAgentDown) => {
  const { cluster, objects, pod, machine, until, pass, objectOf, isHeld } = await crashedInCreate({ lands: true });
  const backup = cluster.store.load();
  const free = (await until(() => cluster.processes.get(pod.id))).makeUnkillable()!;
  objects.deletePod(objectOf(pod), 0);
  if (isAgentDown) machine.crashAgent();
  cluster.store.failing = true;
  restore(cluster, backup);
  await pass(5000);
  cluster.store.failing = false;
  await pass(2000);
  if (isAgentDown) machine.startAgent();
  await pass(10_000);
  expect(isHeld(pod)).toBe(true);
  free();
  await pass(5000);
  expect(isHeld(pod)).toBe(false);
});

test('a host that was removed over an hour ago comes back with the pod that was forced out', async () => {
  const { cluster, objects, run, ask, pass, objectOf, isHeld } = await started();
  const [process] = await run({ recovery: { onDisconnect: 'keep' } });
  const machine = cluster.machine(process!.host)!;
  process!.makeUnkillable();
  for (const each of cluster.machines) each.crashAgent();
  ask(deleteResource({ kind: 'Job', namespace: 'default', name: 'train' }));
  ask(deleteResource({ kind: 'Host', name: machine.name }));
  await pass(1000);
  objects.deletePod(objectOf(process!), 0);
  cluster.coordinator.crash();
  await pass(3_700_000);
  cluster.coordinator.start();
  await pass(1000);
  expect(cluster.stored.pods.get(process!.id)).toBeUndefined();
  machine.startAgent();
  await pass(5000);
  expect(isHeld(process!)).toBe(true);
});

test("a short reboot spends no retry, though a peer's crash is told and the lost container is not", async () => {
  const { cluster, run, pass, job, kubeletOf } = await started();
  // More ranks than a host has chips.
  const [lost, ...others] = await run({ replicas: 9 });
  const mend = kubeletOf(lost!).cutOff();
  cluster.machine(lost!.host)!.powerOff();
  others.find(({ host }) => host !== lost!.host)!.crash('peer', lost);
  await pass(500);
  cluster.machine(lost!.host)!.powerOn();
  await pass(7000);
  mend();
  await pass(40_000);
  expect(job()).toMatchObject({ phase: 'Running', retriesLeft: 3 });
});

test("a forced deletion spends no retry, though a peer's crash is told first", async () => {
  const { cluster, objects, run, until, pass, job, objectOf } = await started();
  const [forced, peer] = await run({ replicas: 2 });
  forced!.makeUnkillable();
  peer!.crash('peer', forced);
  await until(() => cluster.stored.pods.get(forced!.id)?.stop);
  objects.deletePod(objectOf(forced!), 0);
  await pass(40_000);
  expect(job().retriesLeft).toBe(3);
});

test("an eviction spends no retry, though the pod came and went unseen and its peer's crash is told first", async () => {
  const { cluster, objects, submit, until, pass, job, objectOf } = await started();
  let creates = 0;
  objects.listen(
    ({ plural, type }) => plural === 'pods' && type === 'ADDED' && ++creates === 2 && cluster.coordinator.crash(),
  );
  submit({ image: 'trainer' }, { replicas: 2 });
  await until(() => [...cluster.liveProcesses].length === 2);
  const [evicted, peer] = cluster.liveProcesses;
  objects.deletePod(objectOf(evicted!), 1);
  await until(() => !objectOf(evicted!));
  peer!.crash('peer', evicted);
  await pass(1000);
  const mend = cluster.machine(evicted!.host)!.uplink.cut();
  cluster.coordinator.start();
  await until(() => cluster.stored.pods.get(evicted!.id)?.stop);
  mend();
  await pass(40_000);
  expect(job()).toMatchObject(UNHARMED);
});

test('a cordon leaves alone a pod that has started, though the watch has not shown it on its node', async () => {
  const { cluster, objects, submit, until, pass, job } = await started();
  objects.listen(
    ({ plural, type }) =>
      plural === 'pods' && type === 'ADDED' && cluster.clock.after(20_000, cluster.server.routes.get('pods')!.cut()),
  );
  submit({ image: 'trainer' });
  const { host: name } = await until(() => [...cluster.liveProcesses][0]);
  objects.update('nodes', { ...objects.get('nodes', { name }), spec: { unschedulable: true } });
  await pass(30_000);
  expect(job()).toMatchObject({ phase: 'Running', attempt: 1 });
});

test('a pool backs off further and further from pods that are turned away', async () => {
  const { cluster, objects, apply, pass } = await started();
  let creates = 0;
  objects.listen(({ plural, type }) => (creates += Number(plural === 'pods' && type === 'ADDED')));
  for (const kubelet of cluster.kubelets.values()) kubelet.rejects = true;
  const capacity = { bufferMin: 1, bufferMax: 1, poolMin: 0, poolMax: 1 };
  apply('Pool', 'warm', { template: { image: 'trainer', command: commandOf(SERVER), chips: 1 }, capacity });
  await pass(70_000);
  creates = 0;
  await pass(60_000);
  expect(creates).toBe(1);
  expect([...cluster.stored.pools.values()][0]?.failure?.message).toMatch(/UnexpectedAdmissionError/);
});
