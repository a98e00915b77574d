import { describe, expect, it } from 'vitest';
import { tpuRefusal } from '../gcp/errors.ts';
import { group, MINUTE, SLICE_JOB, startCloudRig, V5E_16, ZONES } from '../../../../test/support/cloud/cloud-rig.mjs';
import { WORKER } from '../../../../test/support/cloud/gcp-bench.mjs';
import { failure } from '../../../../test/support/cloud/loopback-cloud.mjs';

const [EAST, WEST] = ZONES;
const EAST_B = 'us-east5-b';
const blocked = (rig) => rig.group('g').blocks.map(({ zone }) => zone);

describe('a refused create blocks', () => {
  it.each([
    [400, `Cloud TPU received a bad request. the accelerator v5litepod-16 was not found in zone ${EAST}`, [EAST]],
    [404, `The resource 'projects/p/zones/${EAST}/machineTypes/e2-standard-4' was not found`, [EAST]],
    [403, `User does not have permission to submit requests into this queue in location ${EAST}`, [EAST]],
    [400, 'Reservation not found', [EAST]],
    [412, `Location ZONE:${EAST} violates constraint constraints/gcp.resourceLocations`, [EAST]],
    [503, `The zone 'projects/p/zones/${EAST}' does not have enough resources available`, [EAST]],
    [400, "The resource 'projects/p/regions/us-east5/subnetworks/train' was not found", [EAST, EAST_B]],
    [403, `Permission 'tpu.nodes.create' denied on 'projects/p/locations/${EAST}/nodes/n'`, [EAST, EAST_B, WEST]],
    [403, 'This API method requires billing to be enabled', [EAST, EAST_B, WEST]],
  ])('only where it holds: %i %s', async (status, message, zones) => {
    const rig = await startCloudRig(group('g', { zones: [EAST, EAST_B, WEST] }));
    rig.cloud.intercept(RegExp(`POST .*/${EAST}/`), failure(status, message));
    await rig.submit('train', SLICE_JOB);
    await rig.pass(10_000);
    expect(blocked(rig)).toEqual(zones);
    expect(rig.job('train').phase).toBe(zones.includes(WEST) ? 'Pending' : 'Running');
  });

  it('the zone that refuses even reads, and leaves no slice there', async () => {
    const rig = await startCloudRig(group('g', { maxSlices: 1 }));
    rig.cloud.intercept(RegExp(`/${EAST}/`), failure(403, `Location ${EAST} is not found or access is unauthorized.`));
    await rig.submit('train', SLICE_JOB);
    await rig.pass(10_000);
    expect(blocked(rig)).toEqual([EAST]);
    expect(rig.slices()).toMatchObject([{ zone: WEST, state: 'READY' }]);
  });

  it('the zone that has no mirror for the image', async () => {
    const image = 'ghcr.io/team/trainer';
    const rig = await startCloudRig();
    const { provision } = rig;
    rig.provision = (clock) => ({ ...provision(clock), workerConfigOf: async () => ({ ...WORKER, image }) });
    rig.revive();
    await rig.apply(group('g', { zones: ['asia-east1-c', WEST], template: { ...V5E_16, image } }));
    await rig.submit('train', SLICE_JOB);
    await rig.pass(10_000);
    expect([blocked(rig), rig.job('train').phase]).toEqual([['asia-east1-c'], 'Running']);
  });
});

it('zones that turn out to lack the type do not count as churn against the one that has it', async () => {
  const lacking = ['a', 'b', 'c', 'd'].map((letter) => `us-east5-${letter}`);
  const rig = await startCloudRig(group('g', { zones: [...lacking, WEST] }));
  for (const zone of lacking)
    rig.cloud.operationErrors.set(zone, { code: 3, message: `the accelerator was not found in zone ${zone}` });
  await rig.submit('train', SLICE_JOB);
  await rig.pass(MINUTE);
  expect([blocked(rig), rig.job('train').phase]).toEqual([lacking, 'Running']);
});

it("Google's own passing trouble is a mishap, whatever its words", () => {
  expect(tpuRefusal({ code: 14, message: 'The service is not available' }).cause).toBe('mishap');
});
