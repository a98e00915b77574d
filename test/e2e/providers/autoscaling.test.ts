import { pauseAutomation, tearDown } from '@muster/api';
import { describe, expect, it } from 'vitest';
import { group, MINUTE, SLICE_JOB, startCloudRig, V5E_16, ZONES } from '../../support/cloud/cloud-rig.mjs';
import { sliceConfig, TPU, VM } from '../../support/cloud/gcp-bench.mjs';
import { failure } from '../../support/cloud/loopback-cloud.mjs';
import { manifest } from '../../support/rigs/rig.mjs';

const [EAST, WEST] = ZONES;
const zonesTried = ({ cloud }) => cloud.creates.map(({ path }) => path.split('/').at(-2));
const runs = (rig, name, attempt = 1) =>
  rig.until(() => rig.job(name).phase === 'Running' && rig.job(name).attempt >= attempt);

async function startTraining(spec = {}) {
  const rig = await startCloudRig(group('g', spec));
  await rig.submit('train', SLICE_JOB);
  await runs(rig, 'train');
  return { rig, id: rig.slices()[0].id };
}

describe('demand', () => {
  it('brings up one slice for a job however slowly it boots, and gives the ranks their variables', async () => {
    const rig = await startCloudRig(group('g', { maxSlices: 5 }));
    rig.cloud.createMs = 2 * MINUTE;
    await rig.submit('train', SLICE_JOB);
    await rig.pass(MINUTE);
    const [{ id }] = rig.slices();
    expect(rig.job('train').reason).toContain(`waiting for slice ${id} in ${EAST}, which is CREATING`);
    await runs(rig, 'train');
    expect(rig.cloud.creates).toHaveLength(1);
    expect(rig.hostsOf('train')).toEqual([0, 1, 2, 3].map((index) => `${id}-worker-${index}`));
    expect(rig.agentsOf(id)[2].orders('start')[0].env).toMatchObject({
      TPU_WORKER_ID: '2',
      TPU_WORKER_HOSTNAMES: [0, 1, 2, 3].map((index) => `${id}-worker-${index}.test`).join(','),
      JAX_COORDINATOR_ADDRESS: `${id}-worker-0.test:8482`,
      JAX_PROCESS_ID: '2',
    });
  });

  it('is packed before it is counted, and buys no TPU for work without chips', async () => {
    const rig = await startCloudRig(
      group('tpu', { template: TPU, maxSlices: 9 }),
      group('vm', { template: VM, maxSlices: 9 }),
    );
    for (let index = 0; index < 5; index++) await rig.submit(`small-${index}`, { chips: 2 });
    await rig.submit('prepare', { replicas: 3, chips: 0, cpu: 2 });
    await rig.until(() => rig.list('Job').every(({ status }) => status.phase === 'Running'));
    expect([rig.cloud.nodes.size, rig.cloud.instances.size]).toEqual([2, 2]);
  });

  it("includes a pool's pods", async () => {
    const rig = await startCloudRig(group('tpu', { template: TPU }));
    const capacity = { bufferMin: 2, bufferMax: 2, poolMin: 0, poolMax: 2 };
    await rig.apply(manifest('Pool', 'warm', { template: { command: ['serve'], chips: 4 }, capacity }));
    await rig.until(() => rig.get('Pool', 'warm').status.available === 2);
    expect(rig.cloud.creates).toHaveLength(1);
  });

  it.each([
    [{ ...SLICE_JOB, slice: 'v4-32' }, 'g makes v5litepod-16'],
    [{ chips: 8 }, 'g makes slices that are too small'],
    [{ chips: 1, chipModels: ['910B3'] }, 'g makes v5e chips'],
    [
      { ...SLICE_JOB, hostSelector: { 'muster.dev/capacity-type': 'spot' } },
      'has no hosts with muster.dev/capacity-type=spot',
    ],
  ])('that no group could hold makes nothing (%#)', async (spec, reason) => {
    const rig = await startCloudRig(group('g'));
    await rig.submit('odd', spec);
    await rig.pass(15_000);
    expect(rig.job('odd').reason).toMatch(RegExp(`no scale group could ever hold it: .*${reason}`));
    expect(rig.cloud.creates).toEqual([]);
  });

  it('buys no TPU for a job that has run on another vendor, nor for its spare', async () => {
    const rig = await startCloudRig(group('tpu', { template: TPU }));
    await rig.addHost('gpu', { vendor: 'nvidia', model: 'H100', chips: 4 });
    await rig.submit('train', { chips: 4, spares: 1 });
    await rig.pass(15_000);
    await rig.setChip('gpu', 0, 'Critical');
    await rig.pass(15_000);
    expect(rig.job('train').reason).toContain('tpu makes TPUs, and the job keeps to nvidia chips');
    expect(rig.cloud.creates).toEqual([]);
  });

  it('does not count on a slice that its provider calls unhealthy', async () => {
    const rig = await startCloudRig(group('g', { minSlices: 1, timing: { pollSeconds: 1, idleSeconds: 30 } }));
    await rig.until(() => rig.group('g').slices.READY === 1);
    const [sick] = rig.cloud.resources;
    rig.cloud.nodes.get(sick).health = 'UNHEALTHY_MAINTENANCE';
    await rig.pass(2000);
    await rig.submit('train', SLICE_JOB);
    await runs(rig, 'train');
    expect(rig.hostsOf('train')[0]).not.toContain(sick);
    await rig.until(() => !rig.cloud.resources.includes(sick), MINUTE);
  });

  it('leaves out jobs that a quota holds back', async () => {
    const quota = manifest('Quota', 'default', { chips: 16, borrow: 0 });
    const rig = await startCloudRig(group('g'), quota);
    for (const name of ['a', 'b']) await rig.submit(name, SLICE_JOB);
    await runs(rig, 'a');
    await rig.pass(15_000);
    expect(rig.cloud.creates).toHaveLength(1);
  });

  it("stops buying for a job once it has seen that a group's workers are too small", async () => {
    const rig = await startCloudRig(group('vm', { template: VM, timing: { idleSeconds: 10 } }));
    await rig.submit('big', { chips: 0, memory: '64Gi' });
    await rig.pass(MINUTE);
    expect([rig.cloud.creates.length, rig.cloud.resources]).toEqual([1, []]);
    expect(rig.job('big').reason).toContain('too small');
  });

  const DOCKER = { containers: { engine: 'docker', version: '27', allowedMounts: [] } };
  const IN_IMAGE = { ...SLICE_JOB, image: 'trainer:1' };

  it.each([
    [{}, IN_IMAGE, 'g has hosts without Podman, Docker or Kubernetes'],
    [
      DOCKER,
      { ...IN_IMAGE, mounts: [{ hostPath: '/data', mountPath: '/data' }] },
      'g has hosts that do not allow mounting /data',
    ],
  ])('keeps no slice for a container that its workers cannot run (%#)', async (hostFacts, spec, reason) => {
    const rig = Object.assign(await startCloudRig(group('g', { timing: { idleSeconds: 10 } })), { hostFacts });
    await rig.submit('boxed', spec);
    await rig.pass(MINUTE);
    expect([rig.cloud.creates.length, rig.cloud.resources]).toEqual([1, []]);
    expect(rig.job('boxed').reason).toContain(reason);

    await rig.submit('plain', SLICE_JOB);
    await runs(rig, 'plain');
  });

  it('passes over a slice of an earlier template, edited while that came up, which cannot run the work', async () => {
    const timing = { idleSeconds: 10 };
    const rig = await startCloudRig(group('g', { timing }));
    rig.cloud.once('boot', () => (rig.hostFacts = DOCKER));
    await rig.submit('boxed', IN_IMAGE);
    const first = await rig.until(() => rig.cloud.resources[0]);
    await rig.apply(group('g', { timing, template: { ...V5E_16, gcp: { runtimeVersion: 'with-docker' } } }));
    await runs(rig, 'boxed');
    await rig.until(() => !rig.cloud.resources.includes(first), MINUTE);
    expect(rig.cloud.creates).toHaveLength(2);
  });
});

describe('the target', () => {
  it('is the work plus the buffer, within the limits', async () => {
    const rig = await startCloudRig(group('g', { minSlices: 2, bufferSlices: 1, maxSlices: 3 }));
    const targets = [];
    for (const name of ['a', 'b', 'c', 'd']) {
      await rig.submit(name, SLICE_JOB);
      await rig.pass(10_000);
      targets.push([rig.group('g').target, rig.cloud.resources.length]);
    }
    expect(targets).toEqual([
      [2, 2],
      [3, 3],
      [3, 3],
      [3, 3],
    ]);
    expect(rig.job('d').reason).toContain('scale group g is at its limit of 3 slices');
  });

  it('is held back by a slice that is still being deleted', async () => {
    const { rig, id } = await startTraining({ maxSlices: 1 });
    rig.cloud.deleteMs = MINUTE;
    await rig.delete('Slice', id);
    await rig.pass(50_000);
    expect(rig.cloud.creates).toHaveLength(1);
    await runs(rig, 'train', 2);
  });
});

describe('routing', () => {
  it('goes by priority, and falls through when a group is full', async () => {
    const rig = await startCloudRig(group('dear', { priority: 2 }), group('thrifty', { priority: 1, maxSlices: 1 }));
    for (const name of ['a', 'b']) await rig.submit(name, SLICE_JOB);
    await runs(rig, 'b');
    expect(rig.cloud.creates.map(({ body }) => body.labels['muster-scale-group'])).toEqual(['thrifty', 'dear']);
  });

  it("never relaxes a job's zone, and tries a blocked one again with a single slice", async () => {
    const rig = await startCloudRig(group('g', { maxSlices: 5 }));
    const pinned = { ...SLICE_JOB, hostSelector: { 'muster.dev/zone': EAST } };
    rig.cloud.stockOut(EAST);
    await rig.submit('a', pinned);
    await rig.until(() => rig.group('g').blocks.length > 0);
    for (const name of ['b', 'c']) await rig.submit(name, pinned);
    rig.revive();
    await rig.pass(4.5 * MINUTE);
    expect(zonesTried(rig)).toEqual([EAST]);
    expect(rig.job('a').reason).toContain(`is blocked in ${EAST}: There is no more capacity`);
    await rig.pass(MINUTE);
    expect(zonesTried(rig)).toEqual([EAST, EAST]);
    rig.cloud.operationErrors.clear();
    await runs(rig, 'c');
    expect([zonesTried(rig).length, rig.group('g').blocks]).toEqual([5, []]);
  });

  it('avoids the whole region for a regional quota', async () => {
    const rig = await startCloudRig(group('g', { zones: [EAST, 'us-east5-b', WEST] }));
    rig.cloud.intercept(/POST/, failure(429, 'Quota exceeded. Limit: 0 in region us-east5.'), 1);
    await rig.submit('train', SLICE_JOB);
    await runs(rig, 'train');
    expect(zonesTried(rig)).toEqual([EAST, WEST]);
  });

  it('shows a refused request on its group, and goes on with the others', async () => {
    const rig = await startCloudRig(group('a'), group('b'));
    rig.cloud.intercept(/POST/, failure(400, 'Unknown runtime version'), 1);
    await rig.submit('train', SLICE_JOB);
    await runs(rig, 'train');
    expect(rig.group('a').blocks.map(({ message }) => message)).toEqual(
      Array(2).fill('Unknown runtime version (HTTP 400)'),
    );
    await rig.apply(group('a', { template: { ...V5E_16, gcp: { runtimeVersion: 'mended' } } }));
    expect(rig.group('a').blocks).toEqual([]);
  });
});

describe('rates', () => {
  it('hold for each group and for the project', async () => {
    const rig = await startCloudRig();
    rig.cloud.createMs = Infinity;
    await rig.apply(...['a', 'b', 'c', 'd'].map((name) => group(name, { minSlices: 20, maxSlices: 20 })));
    await rig.pass(50_000);
    expect(['a', 'b', 'c', 'd'].map((name) => rig.group(name).slices.CREATING)).toEqual([16, 16, 16, 12]);
    await rig.pass(25_000);
    expect(rig.cloud.creates).toHaveLength(80);
  });

  it('hold for deletes', async () => {
    const spec = { template: VM, maxSlices: 3, deletesPerMinute: 2, timing: { idleSeconds: 1 } };
    const rig = await startCloudRig(group('g', { ...spec, minSlices: 3 }));
    await rig.until(() => rig.group('g').slices.READY === 3);
    await rig.apply(group('g', spec));
    await rig.pass(50_000);
    expect(rig.cloud.resources).toHaveLength(1);
    await rig.until(() => rig.cloud.resources.length === 0, 30_000);
  });

  it('slow down as slices die young, and the survivors are kept until that is forgotten', async () => {
    const timing = { idleSeconds: 1, churnSeconds: 120, pollSeconds: 1 };
    const rig = await startCloudRig(group('g', { template: TPU, minSlices: 4, maxSlices: 9, timing }));
    await rig.until(() => rig.group('g').slices.READY === 4);
    const [first, ...others] = rig.cloud.resources;
    rig.cloud.preempt(first);
    await rig.until(() => rig.group('g').reason.includes('half its rate'));
    for (const id of others.slice(1)) rig.cloud.preempt(id);
    await rig.pass(10_000);
    expect([rig.group('g').reason, rig.cloud.creates.length]).toEqual([expect.stringContaining('a tenth'), 5]);
    await rig.apply(group('g', { template: TPU, timing }));
    await rig.pass(MINUTE);
    expect(rig.cloud.resources).toHaveLength(2);
    await rig.until(() => rig.cloud.resources.length === 0, 2 * MINUTE);
  });

  it('stop for a group whose slices keep failing, and its work falls through', async () => {
    const rig = await startCloudRig(group('bad', { timing: { agentsReadySeconds: 5 } }), group('good'));
    rig.boots = () => rig.cloud.creates.at(-1).body.labels['muster-scale-group'] === 'good';
    await rig.submit('train', SLICE_JOB);
    await runs(rig, 'train');
    expect(rig.cloud.creates).toHaveLength(4);
    expect(rig.group('bad').reason).toBe(
      'makes no slices and keeps idle ones, as 3 of its last 3 slices failed to boot or died young',
    );
  });
});

describe('idle slices', () => {
  it('go ten minutes after their last job, and no sooner', async () => {
    const { rig } = await startTraining();
    await rig.pass(2 * MINUTE);
    await rig.delete('Job', 'train');
    await rig.pass(10 * MINUTE - 1000);
    expect(rig.slices()).toMatchObject([{ state: 'READY' }]);
    await rig.pass(15_000);
    expect([rig.cloud.resources, rig.slices(), rig.list('Host')]).toEqual([[], [], []]);
    const commit = rig.store.commits.find((changes) => changes.some(({ after }) => after?.state === 'DELETING'));
    expect(commit.filter(({ table, after }) => table === 'hosts' && after.slice.closed)).toHaveLength(4);
  });

  it('that still wait in line are cancelled at once', async () => {
    const rig = await startCloudRig(group('g', { template: { ...V5E_16, capacityType: 'reserved' } }));
    rig.cloud.createMs = Infinity;
    await rig.submit('train', SLICE_JOB);
    await rig.pass(5000);
    await rig.delete('Job', 'train');
    await rig.pass(10_000);
    expect([rig.cloud.creates.length, rig.cloud.resources]).toEqual([1, []]);
  });
});

describe('a whole slice is replaced, at no cost in retries,', () => {
  it.each([
    ['has a faulty chip', (rig, id) => rig.setChip(`${id}-worker-2`, 0, 'Critical')],
    ['is lost', (rig, id) => rig.agentsOf(id)[2].goSilent()],
    ['is PREEMPTED', (rig, id) => rig.cloud.preempt(id)],
    ['no longer exists', (rig, id) => rig.cloud.nodes.delete(id)],
  ])('when it or a worker %s', async (reason, harm) => {
    const { rig, id } = await startTraining();
    await harm(rig, id);
    await runs(rig, 'train', 2);
    await rig.until(() => rig.slices().length === 1);
    expect(rig.cloud.resources).toEqual([expect.not.stringContaining(id)]);
    expect(rig.job('train')).toMatchObject({ attempt: 2, retriesLeft: 3 });
    expect(rig.group('g').lastFailure.message).toContain(reason);
  });

  it('but only after its work has had its grace', async () => {
    const { rig, id } = await startTraining();
    for (const agent of rig.agentsOf(id)) agent.diesOn = ['SIGKILL'];
    await rig.drill(`${id}-worker-0`, 1);
    await rig.pass(25_000);
    expect(rig.cloud.resources.map((each) => rig.cloud.nodes.get(each).state)).toEqual(['READY', 'READY']);
    await rig.until(() => !rig.cloud.resources.includes(id), 15_000);
  });

  it('after fifteen minutes of repair, but not for symptoms or an API that is down', async () => {
    const { rig, id } = await startTraining();
    rig.cloud.nodes.get(id).symptoms = [{ symptomType: 'OUT_OF_MEMORY' }];
    const mend = rig.cloud.intercept(/GET/, failure(503, 'Down'));
    await rig.pass(16 * MINUTE);
    expect(rig.slices()).toMatchObject([{ id, state: 'READY', notes: [expect.stringContaining('Down')] }]);
    mend();
    rig.cloud.nodes.get(id).state = 'REPAIRING';
    await rig.pass(15 * MINUTE);
    expect(rig.slices()).toMatchObject([{ id, state: 'REPAIRING' }]);
    await runs(rig, 'train', 2);
  });
});

describe('automation', () => {
  it('that is paused neither replaces a slice nor makes one', async () => {
    const { rig, id } = await startTraining();
    await rig.request(pauseAutomation({ reason: 'a test', ttlSeconds: 120 }));
    rig.cloud.preempt(id);
    await rig.submit('more', SLICE_JOB);
    await rig.pass(110_000);
    expect(rig.cloud.resources).toEqual([id]);
    await runs(rig, 'train', 2);
  });

  it('that only observes sends no order, not even one that was stored before', async () => {
    const { rig, id } = await startTraining();
    const mend = rig.cloud.intercept(/POST|DELETE/, failure(503, 'Down'));
    await rig.delete('Slice', id);
    await rig.pass(2000);
    rig.settings = { ...rig.settings, observeOnly: true };
    rig.revive();
    mend();
    rig.cloud.calls = [];
    await rig.pass(2 * MINUTE);
    expect(
      rig
        .slices()
        .map(({ state }) => state)
        .sort(),
    ).toEqual(['CREATING', 'DELETING']);
    expect(new Set(rig.cloud.calls.map(({ method }) => method))).toEqual(new Set(['GET']));
  });
});

describe('the breaker', () => {
  async function silence(slices, harm) {
    const rig = await startCloudRig(group('g', { minSlices: 3, maxSlices: 3 }));
    await rig.until(() => rig.group('g').slices.READY === 3);
    for (const { id } of rig.slices().slice(0, slices)) harm(rig, id);
    await rig.pass(5000);
    return rig.plane.hosts.breaker;
  }
  const cutOff = (rig, id) => rig.agentsOf(id).forEach((agent) => agent.goSilent());

  it('counts a slice as one host', async () => {
    expect(await silence(2, cutOff)).toMatchObject({ open: false, silentHosts: 2, hosts: 3 });
  });

  it('opens for silence that the provider knows nothing of', async () => {
    expect(await silence(3, cutOff)).toMatchObject({ open: true });
  });

  it('stays closed for silence that the provider confirms', async () => {
    expect(await silence(3, (rig, id) => rig.cloud.preempt(id))).toMatchObject({ open: false, silentHosts: 0 });
  });
});

describe('nothing paid for is forgotten', () => {
  const unknownSliceOf = (rig, scaleGroup, zone = EAST) =>
    rig.provider.createSlice(sliceConfig(V5E_16, { scaleGroup, zone }));

  it('a slice that the database never knew is adopted before any other is made', async () => {
    const rig = await startCloudRig();
    const [live, dead] = [await unknownSliceOf(rig, 'g', 'removed-zone'), await unknownSliceOf(rig, 'g')];
    await rig.pass(2000);
    rig.cloud.preempt(dead.id);
    await rig.apply(group('g', { minSlices: 1 }));
    await rig.submit('train', SLICE_JOB);
    await runs(rig, 'train');
    await rig.pass(10_000);
    expect([rig.cloud.resources, rig.cloud.creates.length]).toEqual([[live.id], 2]);
  });

  it('no slice is made where the list is incomplete', async () => {
    const rig = await startCloudRig();
    rig.cloud.unreachable = ZONES;
    await rig.apply(group('g', { minSlices: 1 }));
    await rig.pass(MINUTE);
    expect([rig.cloud.creates, rig.group('g').reason]).toEqual([[], expect.stringContaining('cannot be listed')]);
    rig.cloud.unreachable = [];
    await rig.until(() => rig.group('g').slices.READY === 1, MINUTE);
  });

  it("a slice of an unknown group is reported, and goes only on an operator's word", async () => {
    const rig = await startCloudRig();
    const { id } = await unknownSliceOf(rig, 'forgotten');
    await rig.until(() => rig.slices().length > 0, 6 * MINUTE);
    rig.cloud.preempt(id);
    await rig.pass(2 * MINUTE);
    expect(rig.slices()).toMatchObject([{ id, orphaned: true, state: 'FAILED' }]);
    expect(rig.events.map(({ type }) => type)).toContain('SliceOrphaned');
    await rig.delete('Slice', id);
    await rig.until(() => rig.cloud.resources.length === 0);
  });

  it('a delete is retried, through a restart, until the slice is gone', async () => {
    const { rig, id } = await startTraining();
    const mend = rig.cloud.intercept(/DELETE/, failure(400, 'Not now'));
    await rig.delete('ScaleGroup', 'g');
    await rig.pass(MINUTE);
    rig.revive();
    await rig.pass(MINUTE);
    expect(rig.slices()).toMatchObject([{ id, state: 'DELETING', notes: [expect.stringContaining('Not now')] }]);
    mend();
    await rig.until(() => rig.slices().length === 0);
    expect(rig.cloud.resources).toEqual([]);
  });

  it.each([false, true])(
    'a create that lands after its group was deleted is deleted too (restart: %s)',
    async (restarts) => {
      const rig = await startCloudRig(group('g'));
      let land;
      rig.cloud.intercept(/POST/, (_call, proceed) => {
        land = proceed;
        return failure(504, 'Deadline exceeded');
      });
      await rig.submit('train', SLICE_JOB);
      await rig.until(() => land);
      await rig.delete('ScaleGroup', 'g');
      if (restarts) rig.revive();
      await rig.pass(MINUTE);
      expect(rig.slices()).toMatchObject([
        { state: 'DELETING', notes: [expect.stringContaining('may still take effect')] },
      ]);
      land();
      expect(rig.cloud.resources).toHaveLength(1);
      await rig.until(() => rig.cloud.resources.length === 0, MINUTE);
      await rig.until(() => rig.slices().length === 0, 2 * MINUTE);
    },
  );

  it('a create that never lands is given up', async () => {
    const rig = await startCloudRig(group('g'));
    rig.cloud.intercept(/POST/, failure(504, 'Deadline exceeded'));
    await rig.submit('train', SLICE_JOB);
    await rig.until(() => rig.cloud.creates.length > 0);
    await rig.delete('ScaleGroup', 'g');
    await rig.pass(3 * MINUTE);
    expect(rig.slices()).toEqual([]);
  });

  it('a create is sent only once its slice is stored', async () => {
    const rig = await startCloudRig(group('g'));
    const stored = [];
    rig.cloud.intercept(/POST/, ({ query }, proceed) => {
      stored.push(rig.store.load().slices.some(({ id }) => id === query.nodeId));
      return proceed();
    });
    await rig.submit('train', SLICE_JOB);
    await runs(rig, 'train');
    expect(stored).toEqual([true]);
  });

  it('a dry run of teardown deletes nothing, and the real one everything', async () => {
    const { rig, id } = await startTraining();
    expect(rig.plane.engine.dryRun(tearDown())).toEqual({
      scaleGroups: ['g'],
      slices: [{ name: id, zone: EAST, pods: 4 }],
    });
    await rig.pass(10_000);
    expect(rig.job('train').phase).toBe('Running');
    await rig.request(tearDown());
    await rig.until(() => rig.slices().length + rig.cloud.resources.length === 0, MINUTE);
  });
});
