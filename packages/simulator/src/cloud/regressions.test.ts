import { deleteResource, joinSlice } from '@muster/api';
import { workersOf } from '@muster/fleet';
import { InfraError, Unavailable, workerId } from '@muster/model';
import { expect, test } from 'vitest';
import { Dice, seededRandom } from '../random.ts';
import { stage } from '../test-stage.mjs';
import { Cloud, type CloudTampering } from './cloud.ts';

const template = { acceleratorVariant: 'v5litepod-4', gcp: { runtimeVersion: 'simulated' } };

async function groupOfOne(tampering: CloudTampering, spec = {}) {
  const cloud = new Cloud(new Dice(seededRandom(1)), tampering);
  const play = await stage(cloud);
  play.apply('ScaleGroup', 'g', { zones: ['east1-a'], minSlices: 1, maxSlices: 1, template, ...spec });
  const first = await play.until(() => [...cloud.stored.slices.values()][0]);
  return { ...play, cloud, id: first.id, slice: () => cloud.stored.slices.get(first.id) };
}

/** The first create gets no answer, having taken effect or not. */
function unanswered(takesEffect: boolean) {
  const creates: (() => unknown)[] = [];
  const provider: CloudTampering['provider'] = (real) => ({
    slice: (ref) => real.slice(ref),
    inventory: (zones) => real.inventory(zones),
    async createSlice(config) {
      if (creates.push(() => real.createSlice(config)) > 1) return real.createSlice(config);
      if (takesEffect) await real.createSlice(config);
      throw new Unavailable('timed out');
    },
  });
  return { creates, provider };
}

test.each([false, true])('a create may still land after a second one worked (restart: %s)', async (restarts) => {
  const { creates, provider } = unanswered(false);
  const { cloud, id, slice, ask, pass, until } = await groupOfOne({ provider });
  await until(() => slice()?.state === 'READY');
  const { order } = cloud.project.slices.get(id)!;
  ask(deleteResource({ kind: 'ScaleGroup', name: 'g' }));
  await until(() => slice()?.status?.gone);
  if (restarts) {
    cloud.coordinator.crash();
    cloud.coordinator.start();
  }
  await pass(60_000);
  expect([creates.length, slice()?.state]).toEqual([2, 'DELETING']);
  cloud.project.create(order);
  await pass(180_000);
  expect([cloud.project.slices.size, cloud.stored.slices.size]).toEqual([0, 0]);
});

test('a worker of a slice that is known to be gone is refused, not admitted and dropped', async () => {
  const { cloud, id, slice, ask, until } = await groupOfOne({ provider: unanswered(false).provider });
  await until(() => slice()?.state === 'READY');
  ask(deleteResource({ kind: 'ScaleGroup', name: 'g' }));
  await until(() => slice()?.status?.gone && !cloud.stored.hosts.get(workerId(id, 0)));
  const join = joinSlice(id, workerId(id, 0), 'a new credential');
  expect(() => cloud.coordinator.serving!.plane.engine.dryRun(join)).toThrow('has been deleted');
});

test('a slice whose workers have joined is not created again, though its create was never answered', async () => {
  const { creates, provider } = unanswered(true);
  const { cloud, id, slice, until, pass } = await groupOfOne({ provider }, { timing: { pollSeconds: 30 } });
  await until(() => slice()?.state === 'READY');
  expect(slice()?.accepted).toBe(false);
  cloud.project.remove(cloud.project.slices.get(id)!);
  cloud.coordinator.crash();
  cloud.coordinator.start();
  await pass(5000);
  expect([creates.length, slice()?.state]).toEqual([1, 'DELETING']);
});

test('a slow answer from before a late create does not fail the slice that has joined since', async () => {
  const { creates, provider } = unanswered(false);
  let release: (() => void) | undefined;
  const slowOnce: CloudTampering['provider'] = (real) => ({
    ...provider(real),
    slice: (ref) => ({
      ...real.slice(ref),
      async describe() {
        const status = await real.slice(ref).describe();
        if (creates.length === 1 && !release) await new Promise<void>((resolve) => (release = resolve));
        return status;
      },
    }),
  });
  const { slice, until, pass } = await groupOfOne({ provider: slowOnce });
  await until(() => release);
  void creates[0]!();
  await until(() => slice()?.state === 'READY');
  release!();
  await pass(30_000);
  expect([creates.length, slice()?.state, slice()?.accepted]).toEqual([1, 'READY', true]);
});

test('the refusal of a second create does not fail the slice that the first one made', async () => {
  const { creates, provider } = unanswered(false);
  let refuse: ((error: Error) => void) | undefined;
  const refusesSecond: CloudTampering['provider'] = (real) => ({
    ...provider(real),
    createSlice: (config) =>
      creates.length === 0 ? provider(real).createSlice(config) : new Promise((_, reject) => (refuse = reject)),
  });
  const { slice, until, pass } = await groupOfOne({ provider: refusesSecond });
  await until(() => refuse);
  void creates[0]!();
  await until(() => slice()?.state === 'READY');
  refuse!(new InfraError('Permission denied'));
  await pass(30_000);
  expect([slice()?.state, slice()?.accepted]).toEqual(['READY', true]);
});

test('a slice is not created again when the only worker that had joined has been deleted', async () => {
  const { creates, provider } = unanswered(true);
  const spec = { timing: { pollSeconds: 30 }, template: { ...template, acceleratorVariant: 'v4-16' } };
  const { cloud, id, slice, ask, until, pass } = await groupOfOne({ provider }, spec);
  await until(() => slice()?.state === 'BOOTSTRAPPING');
  cloud.project.remove(cloud.project.slices.get(id)!);
  for (const name of workersOf(slice()!)) if (cloud.stored.hosts.get(name)) ask(deleteResource({ kind: 'Host', name }));
  await pass(100);
  cloud.coordinator.crash();
  cloud.coordinator.start();
  await pass(5000);
  expect([creates.length, slice()?.state]).toEqual([1, 'DELETING']);
});

test('a clock that was set back does not hold up the next create', async () => {
  const { cloud, id, slice, ask, pass, until } = await groupOfOne({}, { createsPerMinute: 1 });
  await until(() => slice()?.state === 'READY');
  cloud.coordinator.crash();
  cloud.coordinator.stepClock(-3_600_000);
  cloud.coordinator.start();
  ask(deleteResource({ kind: 'Slice', name: id }));
  await pass(120_000);
  expect([slice(), cloud.project.slices.size]).toEqual([undefined, 1]);
});

test("no slice is bought for a spare outside its ranks' domain", async () => {
  const cloud = new Cloud(new Dice(seededRandom(1)), {});
  const { apply, submit, job, pass } = await stage(cloud);
  submit({}, { spares: 9, topology: { domain: 'rack' } });
  apply('ScaleGroup', 'g', { zones: ['east1-a'], maxSlices: 1, template });
  await pass(30_000);
  expect([job().phase, cloud.stored.jobsShortOfSpares().length, cloud.stored.slices.size]).toEqual(['Running', 1, 0]);
});

test("a pod's lost folder explains its failure, as in a world of fixed hosts", async () => {
  const cloud = new Cloud(new Dice(seededRandom(1)), {});
  const { submit, until } = await stage(cloud);
  submit();
  const process = await until(() => [...cloud.liveProcesses][0]);
  const blame = { reason: 'NodeUnhealthy', podId: process.id, host: process.host } as const;
  expect(cloud.explains(blame)).toBe(false);
  process.loseFolder();
  expect(cloud.explains(blame)).toBe(true);
});
