import { deleteResource } from '@muster/api';
import { ApiError } from '@muster/kubernetes';
import { expect, test } from 'vitest';
import { rollBack } from '../operations/restores.ts';
import { Dice, seededRandom } from '../random.ts';
import { stage } from '../test-stage.mjs';
import { Cluster } from './cluster.ts';
import { podIdOf } from './containers.ts';

async function runningJob(recovery = {}) {
  const cluster = new Cluster(new Dice(seededRandom(1)), {});
  const play = await stage(cluster);
  play.submit({ image: 'trainer' }, { recovery });
  await play.until(() => play.job()?.phase === 'Running');
  const { objects } = cluster.server;
  const [[object], [process]] = [objects.list('pods'), cluster.liveProcesses];
  return { ...play, cluster, objects, object: object!, process: process!, machine: cluster.machine(process!.host)! };
}

async function withVolcano() {
  const clusters = Array.from({ length: 100 }, (_, seed) => new Cluster(new Dice(seededRandom(seed)), {}));
  const cluster = clusters.find(
    ({ server, machines }) =>
      server.routes.has('podgroups') &&
      machines.length > 2 &&
      new Set(machines.map(({ chips }) => chips.model)).size === 1,
  )!;
  const play = await stage(cluster);
  const allChips = cluster.machines.reduce((sum, { chips }) => sum + chips.count, 0);
  const jobNamed = (name: string) => [...cluster.stored.jobs.values()].find((job) => job.name === name);
  const submitAnother = (name: string, spec: object) =>
    play.apply('Job', name, { template: play.job().spec.template, ...spec });
  return { ...play, cluster, objects: cluster.server.objects, allChips, jobNamed, submitAnother };
}

const UNHARMED = { phase: 'Running', attempt: 2, retriesLeft: 3 };

test('a pod that exits 0 on being evicted has not succeeded, though a late watch shows both at once', async () => {
  const { cluster, objects, object, pass, job } = await runningJob();
  cluster.coordinator.crash();
  const mend = cluster.kubelets.get(object.spec!.nodeName!)!.cutOff();
  const containerStatuses = [{ name: object.spec!.containers[0]!.name, state: { terminated: { exitCode: 0 } } }];
  objects.update('pods', { ...objects.deletePod(object), status: { phase: 'Succeeded', containerStatuses } } as never);
  mend();
  cluster.coordinator.start();
  await pass(20_000);
  expect(job()).toMatchObject(UNHARMED);
});

test('a reboot too short to lose the host spends no retry', async () => {
  const { machine, pass, job } = await runningJob();
  machine.powerOff();
  await pass(1000);
  machine.powerOn();
  await pass(40_000);
  expect(job()).toMatchObject(UNHARMED);
});

test("a forced deletion spends no retry, though a full disk lets the agent's answer come first", async () => {
  const { cluster, objects, object, pass, job } = await runningJob();
  cluster.store.failing = true;
  objects.deletePod(object, 0);
  await pass(3000);
  // Listing again renews the news of the deletion, which puts it last in the inbox.
  cluster.server.resetWatches();
  await pass(100);
  cluster.store.failing = false;
  cluster.coordinator.serving!.plane.engine.flush();
  await pass(40_000);
  expect(job()).toMatchObject(UNHARMED);
});

test("a chip's alarm excuses a peer's crash, though the pod on that chip went unseen", async () => {
  const cluster = new Cluster(new Dice(seededRandom(1)), {});
  const { submit, pass, until, job } = await stage(cluster);
  submit({ image: 'trainer' }, { replicas: 2, recovery: { mode: 'force' } });
  await until(() => job()?.phase === 'Running');
  const [peer, first] = cluster.liveProcesses;
  const fault = { symptom: 'Alarm', showsAt: cluster.clock.now() + 2000, crashesPrograms: false } as const;
  cluster.failChip(cluster.machine(first!.host)!, first!.chips[0]!, fault);
  peer!.crash('peer', first);
  await until(() => cluster.stored.pods.get(first!.id)?.kubernetes?.deletedAt);
  cluster.coordinator.crash();
  await pass(5000);
  cluster.server.resetWatches();
  cluster.coordinator.start();
  await pass(40_000);
  expect(job()).toMatchObject(UNHARMED);
});

test("a chip's alarm excuses a peer's crash, though the crash on that chip is told 10 s late", async () => {
  const cluster = new Cluster(new Dice(seededRandom(1)), {});
  const { submit, pass, until, job } = await stage(cluster);
  // More ranks than a host has chips.
  submit({ image: 'trainer' }, { replicas: 9 });
  await until(() => job()?.phase === 'Running');
  const [first] = cluster.liveProcesses;
  const peer = [...cluster.liveProcesses].find(({ host }) => host !== first!.host);
  const mend = cluster.kubelets.get(first!.host)!.cutOff();
  const fault = { symptom: 'Alarm', showsAt: cluster.clock.now(), crashesPrograms: false } as const;
  cluster.failChip(cluster.machine(first!.host)!, first!.chips[0]!, fault);
  first!.crash('chip');
  peer!.crash('peer', first);
  await pass(10_000);
  mend();
  await pass(30_000);
  expect(job()).toMatchObject({ retriesLeft: 3 });
  expect([...cluster.stored.incidents.values()][0]).toMatchObject({ charge: 'Returned' });
});

test('the pod of a removed host holds its chips again when the host is back, until it has really ended', async () => {
  const { cluster, objects, object, process, machine, ask, pass } = await runningJob({ onDisconnect: 'keep' });
  const mend = cluster.kubelets.get(machine.name)!.cutOff();
  ask(deleteResource({ kind: 'Host', name: machine.name }));
  objects.deletePod(object, 0);
  await pass(5000);
  expect([cluster.stored.hosts.get(machine.name)?.state, process.gone]).toEqual(['Ready', false]);
  expect(cluster.stored.pods.get(process.id)).toMatchObject({ holding: true, abandoned: true });
  mend();
  await pass(5000);
  expect([process.gone, cluster.stored.pods.get(process.id)?.holding]).toEqual([true, false]);
});

test('a create that got no answer is not sent again once it is found to have landed', async () => {
  let creates = 0;
  const cluster = new Cluster(new Dice(seededRandom(1)), {
    api: (real) => ({
      ...real,
      async call(method, path, call) {
        const answer = await real.call<never>(method, path, call);
        if (method === 'POST' && path.endsWith('/pods')) throw new ApiError(0, 'timed out');
        return answer;
      },
    }),
  });
  cluster.server.onWrite.push(({ method, plural }) => (creates += Number(method === 'POST' && plural === 'pods')));
  const { submit, pass } = await stage(cluster);
  cluster.server.routes.get('pods')!.cut();
  submit({ image: 'trainer' });
  await pass(5000);
  expect([creates, cluster.liveProcesses.size]).toEqual([1, 1]);
});

test('a spare that is given a rank and stopped holds its chips while its unseen placeholder runs', async () => {
  let answer: (() => void) | undefined;
  const cluster = new Cluster(new Dice(seededRandom(1)), {
    api: (real) => ({
      ...real,
      async call(method, path, call) {
        const result = await real.call<never>(method, path, call);
        if (method !== 'POST' || answer || !JSON.stringify(result).includes('-placeholder"')) return result;
        await new Promise<void>((resolve) => (answer = resolve));
        throw new ApiError(0, 'timed out');
      },
    }),
  });
  const { submit, ask, pass, until, job } = await stage(cluster);
  cluster.server.onWrite.push(({ body }) => {
    if (JSON.stringify(body)?.includes('-placeholder"')) cluster.server.routes.get('pods')!.cut();
  });
  submit({ image: 'trainer' }, { spares: 1, recovery: { mode: 'force' } });
  await until(() => answer && cluster.liveProcesses.size === 2);
  const [rank, spare] = [...cluster.stored.pods.values()];
  for (const kubelet of cluster.kubelets.values()) kubelet.cutOff();
  ask(deleteResource({ kind: 'Pod', namespace: 'default', name: rank!.name }));
  await until(() => cluster.stored.pods.get(spare!.id)?.owner.kind === 'Job');
  ask(deleteResource({ kind: 'Job', namespace: 'default', name: job().name }));
  await pass(100);
  answer!();
  await pass(2000);
  expect([cluster.processes.get(spare!.id)?.gone, cluster.stored.pods.get(spare!.id)?.holding]).toEqual([false, true]);
});

test('a cordon leaves alone a pod that has just reached its node', async () => {
  const cluster = new Cluster(new Dice(seededRandom(1)), {});
  const { objects } = cluster.server;
  const { submit, pass, until, job } = await stage(cluster);
  for (const kubelet of cluster.kubelets.values()) cluster.clock.after(2000, kubelet.cutOff());
  submit({ image: 'trainer' });
  const name = await until(() => objects.list('pods')[0]?.spec?.nodeName);
  await pass(100);
  expect([...cluster.stored.pods.values()].map(({ state }) => state)).toEqual(['pending']);
  objects.update('nodes', { ...objects.get('nodes', { name }), spec: { unschedulable: true } });
  await pass(10_000);
  expect(job()).toMatchObject({ phase: 'Running', attempt: 1 });
});

test("a rank is replaced under Volcano though a finished rank's pod has been deleted", async () => {
  const { cluster, objects, submit, pass, until, job } = await withVolcano();
  submit({ image: 'trainer' }, { replicas: 2, recovery: { restart: 'pod' } });
  await until(() => job()?.phase === 'Running');
  expect(objects.list('podgroups')).toHaveLength(1);
  const [finished, other] = objects.list('pods');
  cluster.processes.get(podIdOf(finished!))!.finish();
  await pass(2000);
  objects.deletePod(objects.get('pods', finished!.metadata)!);
  objects.deletePod(other!);
  await pass(20_000);
  expect([job().phase, job().attempt, cluster.liveProcesses.size]).toEqual(['Running', 2, 1]);
});

test('under Volcano, a gang on every node is bound, gives way to another, and comes back', async () => {
  const { objects, allChips, submit, submitAnother, ask, pass, job, jobNamed } = await withVolcano();
  submit({ image: 'trainer' }, { replicas: allChips });
  await pass(20_000);
  expect(job().phase).toBe('Running');

  submitAnother('high', { replicas: allChips, priority: 5 });
  await pass(20_000);
  expect(jobNamed('high')?.phase).toBe('Running');
  expect(objects.list('podgroups').map(({ metadata }) => metadata?.name)).toEqual(['pg-high']);

  ask(deleteResource({ kind: 'Job', namespace: 'default', name: 'high' }));
  await pass(20_000);
  expect(job()).toMatchObject(UNHARMED);
});

test('under Volcano, a job that waits for a chip keeps no other from the rest', async () => {
  const { cluster, allChips, submit, submitAnother, pass, until, job, jobNamed } = await withVolcano();
  submit({ image: 'trainer' }, { replicas: allChips });
  await until(() => job()?.phase === 'Running');
  cluster.failChip(cluster.machines[0]!, 0, {
    symptom: 'Critical',
    showsAt: cluster.clock.now(),
    crashesPrograms: false,
  });
  await until(() => job().queued);
  await pass(3000);
  submitAnother('small', { replicas: Math.ceil(allChips / 3), priority: 1 });
  await pass(20_000);
  expect([job().phase, jobNamed('small')?.phase]).toEqual(['Recovering', 'Running']);
});

test('a group that counts its members by role is left while its gang runs, and made again for a new rank', async () => {
  const { objects, submit, pass, until, job } = await withVolcano();
  submit({ image: 'trainer' }, { replicas: 2, recovery: { restart: 'pod' } });
  await until(() => job()?.phase === 'Running');
  const [group] = objects.list('podgroups');
  objects.update('podgroups', { ...group, spec: { ...group!.spec!, minTaskMember: { worker: 2 } } });
  await pass(5000);
  expect(objects.list('podgroups')).toMatchObject([{ metadata: { uid: group!.metadata!.uid } }]);

  const [kept, lost] = objects.list('pods').sort((a, b) => a.metadata!.name!.localeCompare(b.metadata!.name!));
  objects.deletePod(lost!);
  await pass(20_000);
  expect(job()).toMatchObject(UNHARMED);
  expect(objects.get('pods', kept!.metadata)?.status?.phase).toBe('Running');
});

async function withPendingPod() {
  const cluster = new Cluster(new Dice(seededRandom(1)), {});
  const play = await stage(cluster);
  let backup: ReturnType<typeof cluster.store.load> | undefined;
  const starts: string[] = [];
  cluster.listen((event) => {
    if (event.type === 'committed' && cluster.stored.pods.size > 0) backup ??= cluster.store.load();
    if (event.type === 'processStarted') starts.push(event.process.id);
  });
  play.submit({ image: 'trainer' });
  return { ...play, cluster, starts, backup: () => backup };
}

test('a database that was put back does not create again a pod that has since run and gone', async () => {
  const { cluster, starts, backup, ask, job, pass, until } = await withPendingPod();
  await until(() => job()?.phase === 'Running');
  ask(deleteResource({ kind: 'Job', namespace: 'default', name: 'train' }));
  await pass(60_000);
  for (const machine of cluster.machines) machine.crashAgent();
  rollBack(cluster, backup()!);
  await pass(2000);
  for (const machine of cluster.machines) machine.startAgent();
  await pass(10_000);
  expect(starts).toHaveLength(1);
});

test("a pod that has waited for its host's agent is created when that is back", async () => {
  const { cluster, backup, job, pass } = await withPendingPod();
  while (!backup()) cluster.clock.step(Infinity);
  cluster.coordinator.crash();
  for (const machine of cluster.machines) machine.crashAgent();
  cluster.coordinator.start();
  await pass(2000);
  expect(cluster.server.objects.list('pods')).toEqual([]);
  for (const machine of cluster.machines) machine.startAgent();
  await pass(5000);
  expect(job()).toMatchObject({ phase: 'Running', attempt: 1 });
});
