import { adopt, cordon, deleteResource, uncordon } from '@muster/api';
import { put, resolveSettings } from '@muster/fleet';
import { cordonRequestSchema, parse, targetSchema } from '@muster/model';
import { expect, test } from 'vitest';
import { Cloud } from '../cloud/cloud.ts';
import { Cluster } from '../kubernetes/cluster.ts';
import { Dice, seededRandom } from '../random.ts';
import { stage } from '../test-stage.mjs';
import type { ChipFault } from '../world/chips.ts';
import { commandOf, SERVER } from '../world/program.ts';
import { World } from '../world/world.ts';
import { restore } from './restores.ts';

const CRITICAL: ChipFault = { symptom: 'Critical', showsAt: 0, crashesPrograms: false };
const template = { command: commandOf(SERVER), chips: 1 };
const words = [{ word: 'Critical', level: 'RestartNPU' }];
const ENDLESS_TASK = { command: commandOf(SERVER) };

function hosts(count: number, chips: number): World {
  const machines = Array.from({ length: count }, (_, index) => ({
    name: `host-${index}`,
    chips: { count: chips, model: '910B3' },
    facts: {
      agentVersion: 'simulated',
      address: `192.0.2.${index + 1}`,
      labels: {},
      milliCpu: 8000,
      memoryMiB: 16_384,
    },
  }));
  return new World(new Dice(seededRandom(1)), { settings: resolveSettings({}), machines }, {});
}

async function play<W extends World>(world: W) {
  const staged = await stage(world);
  const pods = () => [...world.stored.pods.values()];
  const live = () => [...world.liveProcesses].map(({ order }) => order.identity.owner.name).sort();
  async function runJob(given = {}, spec = {}) {
    staged.submit(given, spec);
    await staged.until(() => staged.job()?.phase === 'Running');
    return pods().find(({ owner }) => owner.kind === 'Job')!;
  }
  async function adoptAll() {
    await staged.pass(10_000);
    staged.ask(adopt({ all: true }));
    await staged.pass(20_000);
  }
  return { ...staged, world, machine: world.machines[0]!, pods, live, runJob, adoptAll };
}

test('a burn-in waits until its chip is uncordoned', async () => {
  const { world, machine, apply, ask, pass, live } = await play(hosts(1, 2));
  const target = { hosts: [machine.name], chip: 0 };
  apply('HealthPolicy', 'default', { probation: { burnIn: ENDLESS_TASK } });
  ask(cordon(parse(cordonRequestSchema, target)));
  world.failChip(machine, 0, CRITICAL);
  await pass(5000);
  world.repairChip(machine, 0);
  await pass(5000);
  expect(live()).toEqual([]);
  ask(uncordon(parse(targetSchema, target)));
  await pass(1000);
  expect(live()).toEqual(['burn-in']);
});

test('a chip that turns up during a repair of the whole host takes no work', async () => {
  const world = hosts(1, 2);
  world.failChip(world.machines[0]!, 0, { ...CRITICAL, symptom: 'missing' });
  const { machine, apply, submit, pass, until, live } = await play(world);
  apply('HealthPolicy', 'default', { words, repair: { ...ENDLESS_TASK, needsIdle: 'host' } });
  world.failChip(machine, 1, CRITICAL);
  await until(() => live().length > 0);
  world.repairChip(machine, 0);
  submit();
  await pass(10_000);
  expect(live()).toEqual(['repair']);
});

test('a stuck repair on a Kubernetes node keeps its chip when a pod beside it ends', async () => {
  const { world, apply, ask, pass, until, pods, live, runJob } = await play(new Cluster(new Dice(seededRandom(1)), {}));
  const pod = await runJob({ image: 'trainer' });
  apply('HealthPolicy', 'default', { words, repair: { ...ENDLESS_TASK, timeoutSeconds: 3 } });
  world.failChip(world.machine(pod.host)!, pod.chips[0] === 0 ? 1 : 0, CRITICAL);
  await until(() => live().includes('repair'));
  [...world.liveProcesses].at(-1)!.makeUnkillable();
  await pass(4000);
  ask(deleteResource({ kind: 'Job', name: 'train', namespace: 'default' }));
  await pass(10_000);
  expect(pods().map(({ owner, holding }) => [owner.name, holding])).toEqual([['repair', true]]);
});

test('no job is preempted for a waiting instance whose set is being deleted', async () => {
  const { world, apply, ask, pass, runJob, job } = await play(hosts(1, 2));
  await runJob();
  apply('Job', 'urgent', { priority: 9, template });
  apply('InstanceSet', 'chat', { priority: 5, template: { ...template, chips: 2 } });
  await pass(3000);
  apply('Job', 'urgent', { priority: 0, template });
  ask(deleteResource({ kind: 'InstanceSet', name: 'chat', namespace: 'default' }));
  // Only a job that is due a review preempts.
  world.coordinator.serving!.plane.engine.report('look', {
    plan: ({ fleet }) => [...fleet.queuedJobs()].map((each) => put('jobs', { ...each, labels: { seen: 'again' } })),
  });
  await pass(10_000);
  expect(job()).toMatchObject({ name: 'train', attempt: 1 });
});

test.each([
  { how: 'is saving', shutdownMs: 5000, waitMs: 100, restartsAgent: false },
  { how: 'is saving under a new agent', shutdownMs: 5000, waitMs: 100, restartsAgent: true },
  { how: 'has been forgotten', shutdownMs: 10, waitMs: 3000, restartsAgent: false },
])('a pod that was stopped after the backup and $how costs nothing and blames nobody', async (scene) => {
  const { world, machine, ask, pass, runJob, adoptAll, job } = await play(hosts(1, 1));
  await runJob({ command: commandOf({ ...SERVER, shutdownMs: scene.shutdownMs }) });
  const backup = world.store.load();
  ask(deleteResource({ kind: 'Job', name: 'train', namespace: 'default' }));
  await pass(scene.waitMs);
  if (scene.restartsAgent) machine.crashAgent();
  machine.startAgent();
  restore(world, backup);
  await pass(10_000);
  expect(job().reason).toMatch(/^held after a restore/);
  await adoptAll();
  expect(job()).toMatchObject({ phase: 'Running', attempt: 2, retriesLeft: 3 });
  expect([...world.stored.incidents.values()].map(({ faults }) => faults[0]?.reason)).toEqual(['PodDeleted']);
});

test('a waiting job is held, not placed, when a late host brings pods of its name', async () => {
  const { world, machine, submit, pass, runJob, job, live } = await play(hosts(1, 2));
  const backup = world.store.load();
  await runJob();
  machine.crashAgent();
  restore(world, backup);
  submit();
  await pass(70_000);
  machine.startAgent();
  await pass(10_000);
  expect([live(), job().reason]).toEqual([['train'], expect.stringMatching(/^held/)]);
});

test('a hardware fault that showed only after the backup spends no retry', async () => {
  const { world, machine, pass, until, runJob, adoptAll, job } = await play(hosts(1, 1));
  await runJob();
  world.failChip(machine, 0, { ...CRITICAL, showsAt: world.clock.now() + 1500, crashesPrograms: true });
  await until(() => job().retriesLeft === 2);
  const backup = world.store.load();
  await pass(6000);
  world.repairChip(machine, 0);
  await pass(6000);
  restore(world, backup);
  await adoptAll();
  expect(job().retriesLeft).toBe(3);
});

test('a crash that a restore first hears of spends no retry, as what caused it may be lost', async () => {
  const { world, machine, pass, runJob, job } = await play(hosts(1, 1));
  await runJob();
  const backup = world.store.load();
  world.coordinator.crash();
  world.failChip(machine, 0, { ...CRITICAL, crashesPrograms: true });
  await pass(6000);
  world.repairChip(machine, 0);
  await pass(6000);
  restore(world, backup);
  await pass(40_000);
  expect(job()).toMatchObject({ phase: 'Running', attempt: 2, retriesLeft: 3 });
});

test('a pod on a chip that failed while its pool was held is not granted', async () => {
  const { world, machine, apply, ask, pass, pods } = await play(hosts(1, 1));
  apply('Pool', 'warm', { template, capacity: { bufferMin: 1, bufferMax: 1, poolMin: 0, poolMax: 1 } });
  await pass(5000);
  restore(world, world.store.load());
  world.failChip(machine, 0, CRITICAL);
  apply('Claim', 'mine', { pool: 'warm', replicas: 1 });
  await pass(10_500);
  expect(pods()).toHaveLength(1);
  ask(adopt({ all: true }));
  await pass(100);
  expect([...world.stored.claims.values()].map(({ allocated, losses }) => [allocated, losses])).toEqual([[[], []]]);
});

test('nothing is confirmed or repaired after a restore until Kubernetes has listed its pods', async () => {
  const { world, apply, pass, runJob, live } = await play(new Cluster(new Dice(seededRandom(1)), {}));
  apply('HealthPolicy', 'default', { words, repair: { ...ENDLESS_TASK, needsIdle: 'host' } });
  await pass(100);
  const backup = world.store.load();
  const pod = await runJob({ image: 'trainer' });
  world.server.faults.begin('down');
  restore(world, backup);
  world.failChip(world.machine(pod.host)!, pod.chips[0]!, CRITICAL);
  await pass(20_000);
  expect([live(), world.stored.restoreHolds.size]).toEqual([['train'], 1]);
});

test('a slice that was made and deleted after the backup is not bought again', async () => {
  const { world, apply, ask, pass, until } = await play(new Cloud(new Dice(seededRandom(1)), {}));
  let backup = world.store.load();
  world.listen(({ type }) => {
    if (type === 'committed' && backup.slices.length === 0) backup = world.store.load();
  });
  const slice = { acceleratorVariant: 'v5litepod-4', gcp: { runtimeVersion: 'simulated' } };
  apply('ScaleGroup', 'g', { zones: ['east1-a'], minSlices: 1, maxSlices: 1, template: slice });
  await until(() => world.machines.some(({ chips }) => chips.vendor === 'tpu'));
  ask(deleteResource({ kind: 'ScaleGroup', name: 'g' }));
  await until(() => world.project.slices.size === 0);
  restore(world, backup);
  await pass(10_000);
  expect(world.project.slices.size).toBe(0);
});

test('no repair starts under an unknown pod while its Kubernetes node joins again', async () => {
  const { world, apply, ask, pass, runJob, live } = await play(new Cluster(new Dice(seededRandom(1)), {}));
  apply('HealthPolicy', 'default', { words, repair: { ...ENDLESS_TASK, needsIdle: 'host' } });
  await pass(100);
  const backup = world.store.load();
  const pod = await runJob({ image: 'trainer' }, { recovery: { onDisconnect: 'keep' } });
  restore(world, backup);
  world.failChip(world.machine(pod.host)!, pod.chips[0]!, CRITICAL);
  await pass(10_000);
  ask(deleteResource({ kind: 'Host', name: pod.host }));
  await pass(10_000);
  expect(live()).toEqual(['train']);
});

test('a pod that was restarted after the backup can be deleted by its name', async () => {
  const { world, apply, ask, pass, pods, live } = await play(hosts(1, 1));
  const capacity = { bufferMin: 1, bufferMax: 1, poolMin: 0, poolMax: 1 };
  apply('Pool', 'warm', { template, capacity, recycle: 'Restart' });
  apply('Claim', 'mine', { pool: 'warm', replicas: 1 });
  await pass(5000);
  const [backup, { name }] = [world.store.load(), pods()[0]!];
  ask(deleteResource({ kind: 'Claim', name: 'mine', namespace: 'default' }));
  await pass(5000);
  restore(world, backup);
  await pass(10_000);
  expect(pods().map((pod) => pod.name)).toEqual([name, name]);
  ask(deleteResource({ kind: 'Pod', name, namespace: 'default' }));
  await pass(5000);
  expect(live()).toEqual([]);
});
