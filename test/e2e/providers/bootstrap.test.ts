import { describe, expect, it } from 'vitest';
import { describeMissing } from '../../../packages/autoscaler/src/workers.ts';
import { phaseSeconds, tpuBootSeconds } from '../../../packages/autoscaler/src/timing.ts';
import { group, MINUTE, SLICE_JOB, startCloudRig, V5E_16 } from '../../support/cloud/cloud-rig.mjs';
import { VM } from '../../support/cloud/gcp-bench.mjs';

/** A group that keeps one slice, whose first is returned once the cloud has it. */
async function startOne(spec, prepare = (_rig) => {}) {
  const rig = await startCloudRig();
  prepare(rig);
  await rig.apply(group('g', { minSlices: 1, maxSlices: 1, ...spec }));
  const id = await rig.until(() => rig.cloud.resources[0] ?? rig.group('g').lastFailure?.slice);
  const slice = () => rig.slices().find((each) => each.id === id);
  const failure = (limitMs?) =>
    rig.until(() => rig.events.find(({ type }) => type === 'SliceFailed')?.message, limitMs);
  return { rig, id, slice, failure };
}
const noAgent = (rig) => (rig.boots = () => false);

describe('a VM', () => {
  it('is ready once its agent has joined, though its serial log is empty', async () => {
    const { rig, slice } = await startOne({ template: VM });
    await rig.until(() => slice().state === 'READY');
    expect(rig.host(slice().workers[0].host).schedulable).toBe(true);
  });

  it("is ready on its script's word, but is not kept for ever without an agent", async () => {
    const { rig, id, slice, failure } = await startOne({ template: VM }, noAgent);
    await rig.until(() => slice().state === 'BOOTSTRAPPING');
    rig.cloud.serialLogs.set(id, '[muster-init] Starting bootstrap\n[muster-init] Bootstrap complete\n');
    await rig.until(() => slice().state === 'READY', 10_000);
    expect(await failure(6 * MINUTE)).toContain('within 300s');
  });

  it('fails at once when its script does', async () => {
    const { rig, id, failure } = await startOne({ template: VM }, noAgent);
    rig.cloud.serialLogs.set(id, '[muster-init] ERROR: Docker pull failed\n');
    expect(await failure(10_000)).toBe('bootstrap failed: [muster-init] ERROR: Docker pull failed');
    await rig.until(() => !rig.cloud.resources.includes(id));
  });

  it('has one deadline for its agent', async () => {
    const { failure } = await startOne(
      { template: VM, timing: { cloudReadySeconds: 600, agentsReadySeconds: 0.05 } },
      noAgent,
    );
    expect(await failure(10_000)).toContain('bootstrap did not complete within 0.05s');
  });

  it('has another for the cloud', async () => {
    const timing = { cloudReadySeconds: 0.05, agentsReadySeconds: 300, pollSeconds: 0.01 };
    const { failure } = await startOne({ template: VM, timing }, ({ cloud }) => (cloud.createMs = Infinity));
    expect(await failure(1000)).toBe('did not reach cloud READY within 0.05s: the VM is STAGING');
  });
});

describe('a TPU', () => {
  it.each([
    [8, 600],
    [63, 600],
    [64, 900],
    [255, 900],
    [256, 1800],
  ])('of %i workers has %i s for each phase', (workers, seconds) => {
    expect(tpuBootSeconds(workers)).toBe(seconds);
  });

  it.each([
    ['v5p-256', 600],
    ['v5p-512', 900],
    ['v4-2048', 1800],
  ])('of type %s has %i s, by its workers and not by the number in its name', (acceleratorVariant, seconds) => {
    const slice = { kind: 'tpuNode', template: { ...V5E_16, acceleratorVariant } };
    expect(['cloud', 'agents'].map((phase) => phaseSeconds(phase, slice, {}))).toEqual([seconds, seconds]);
  });

  it('takes no work until every worker is up, and names those that never were', async () => {
    const { rig, id, slice, failure } = await startOne({}, (each) => (each.boots = (index) => index !== 3));
    await rig.submit('small', { chips: 1 });
    await rig.until(() => slice().reason === '3/4 workers healthy');
    rig.agentsOf(id)[1].reportChips({ error: 'no /dev/vfio' });
    await rig.pass(9 * MINUTE);
    expect([slice().state, rig.job('small').phase]).toEqual(['BOOTSTRAPPING', 'Pending']);
    expect(await failure()).toBe(
      'bootstrap did not complete within 600s: 2/4 workers healthy; missing: worker-1 (no /dev/vfio), worker-3',
    );
  });

  it('is ready when its agents are, however slow the cloud is to say so', async () => {
    const { rig, id, slice } = await startOne({}, ({ cloud }) => (cloud.createMs = Infinity));
    rig.cloud.emit('boot', { id, type: 'v5litepod-16', workers: 4 });
    await rig.pass(11 * MINUTE);
    expect([rig.cloud.nodes.get(id).state, slice().state]).toEqual(['CREATING', 'READY']);
  });

  it('waits in line beyond the deadline for a boot, and then tries the next zone', async () => {
    const template = { ...V5E_16, gcp: { ...V5E_16.gcp, queued: true } };
    const rig = await startCloudRig(group('g', { template, timing: { cloudReadySeconds: 10, queueSeconds: 120 } }));
    rig.cloud.createMs = Infinity;
    await rig.submit('train', SLICE_JOB);
    await rig.pass(110_000);
    expect(rig.job('train').reason).toContain('the queued resource is WAITING_FOR_RESOURCES');
    rig.cloud.createMs = 1000;
    await rig.until(() => rig.job('train').phase === 'Running' && rig.slices().length === 1);
    expect(rig.slices()).toMatchObject([{ zone: 'us-west4-a' }]);
  });
});

it('lists missing workers up to a limit', () => {
  const missing = [
    { name: 'worker-250', error: 'TimeoutError: timed out' },
    { name: 'worker-251' },
    { name: 'worker-252', error: 'refused' },
  ];
  expect(describeMissing(missing, 2)).toBe('worker-250 (TimeoutError: timed out), worker-251, ... +1 more');
  expect(describeMissing(Array.from({ length: 9 }, () => ({ name: 'w' })))).toBe(`${'w, '.repeat(8)}... +1 more`);
  expect(describeMissing([])).toBe('none');
});
