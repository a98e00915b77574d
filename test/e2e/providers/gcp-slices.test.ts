import { cloudName, nameSuffix, tpuShapeOf } from '@muster/model';
import { describe, expect, it } from 'vitest';
import { mirroredImage } from '../../../packages/providers/src/gcp/image-mirror.ts';
import { reaches, sliceConfig, startGcp, TPU, VM, WORKER, ZONE } from '../../support/cloud/gcp-bench.mjs';
import { failure } from '../../support/cloud/loopback-cloud.mjs';
import { HAS_TPU_SCHEMA, schemaProblems } from '../../support/cloud/tpu-schema.mjs';

const LONG_PREFIX = 'smoke-cpu_vm_e2_standard_4_ondemand-europe-west4-b';
const withGcp = (template, gcp, more = {}) => ({ ...template, ...more, gcp: { ...template.gcp, ...gcp } });

/** What an inventory without gaps has. */
async function listed(provider) {
  const { slices, gaps } = await provider.inventory();
  expect(gaps).toEqual([]);
  return slices;
}

describe('listing', () => {
  it('finds slices in zones it has never heard of, across pages', async () => {
    const { provider } = await startGcp();
    const zones = ['zone-a', 'zone-b', 'zone-b', 'zone-b', 'zone-c'];
    for (const zone of zones) for (const kind of [TPU, VM]) await provider.createSlice(sliceConfig(kind, { zone }));
    expect((await listed(provider)).map(({ zone }) => zone)).toEqual([...zones, ...zones]);
  });

  it('includes a deleting TPU and a terminated VM', async () => {
    const { provider, cloud } = await startGcp();
    const [tpu, vm] = [await provider.createSlice(sliceConfig()), await provider.createSlice(sliceConfig(VM))];
    cloud.nodes.get(tpu.id).state = 'DELETING';
    cloud.instances.get(vm.id).status = 'TERMINATED';
    expect((await provider.inventory()).slices.map(({ status }) => status.state)).toEqual(['DELETING', 'FAILED']);
  });

  it('knows a VM slice by its label, and takes its age from the cloud', async () => {
    const { provider, cloud } = await startGcp();
    const { id } = await provider.createSlice(sliceConfig(VM));
    const labels = { 'muster-managed': 'true' };
    cloud.instances.set('no-slice', { name: 'no-slice', zone: ZONE, labels, status: 'RUNNING' });
    cloud.instances.get(id).creationTimestamp = '2026-03-07T09:55:00.000-08:00';
    expect(await listed(provider)).toMatchObject([{ id, createdAt: Date.UTC(2026, 2, 7, 17, 55) }]);
  });

  it('counts a queued resource and its node once', async () => {
    const { provider, cloud } = await startGcp();
    await reaches(
      await provider.createSlice(sliceConfig(withGcp(TPU, { queued: true }, { capacityType: 'spot' }))),
      'READY',
    );
    expect(cloud.nodes.size).toBe(1);
    expect((await provider.inventory()).slices).toMatchObject([
      { kind: 'queuedTpu', template: { capacityType: 'spot' } },
    ]);
  });

  it('finds a queued resource that becomes active while it is being listed', async () => {
    const { provider, cloud } = await startGcp();
    cloud.createMs = 300;
    const slice = await provider.createSlice(sliceConfig(withGcp(TPU, { queued: true })));
    cloud.intercept(/GET .*queuedResources$/, (_call, proceed) => reaches(slice, 'READY').then(proceed));
    expect(await listed(provider)).toMatchObject([{ id: slice.id, status: { state: 'READY' } }]);
  });

  it('never takes a failed page or an unreachable zone for an empty answer', async () => {
    const { provider, cloud } = await startGcp();
    await provider.createSlice(sliceConfig());
    cloud.unreachable = [ZONE];
    expect((await provider.inventory()).gaps).toMatchObject([{ zone: ZONE }]);
    cloud.unreachable = [];
    cloud.intercept(/GET .*nodes$/, ({ query }, proceed) => (query.pageToken ? failure(403, 'Denied') : proceed()));
    expect((await provider.inventory()).gaps).toEqual([{ zone: null, message: 'Denied (HTTP 403)' }]);
  });

  it('asks zone by zone if the cloud will not list them all, and skips an API that is switched off', async () => {
    const { provider, cloud } = await startGcp();
    const { id } = await provider.createSlice(sliceConfig());
    cloud.intercept(/locations\/-\//, failure(400, 'Invalid location'));
    cloud.intercept(/aggregated/, failure(403, 'Not enabled', { details: [{ reason: 'SERVICE_DISABLED' }] }));
    expect(await provider.inventory([ZONE])).toMatchObject({ slices: [{ id }], gaps: [] });
  });

  it("neither shows, adopts nor deletes another cluster's slice", async () => {
    const { provider, cloud } = await startGcp();
    const slice = await provider.createSlice(sliceConfig());
    await reaches(slice, 'READY');
    cloud.nodes.get(slice.id).labels = { 'other-managed': 'true' };
    expect((await provider.inventory()).slices).toEqual([]);
    await expect(provider.createSlice(sliceConfig(TPU, { id: slice.id }))).rejects.toThrow('did not make');
    await slice.terminate();
    expect(cloud.nodes.get(slice.id).state).toBe('READY');
  });
});

describe('creating', () => {
  it('makes, lists and deletes a VM slice', async () => {
    const { provider } = await startGcp();
    const slice = await provider.createSlice(sliceConfig(VM, { scaleGroup: 'cpu-vm' }));
    expect((await reaches(slice, 'READY')).workers).toMatchObject([{ internalAddress: '127.0.0.1' }]);
    expect(await listed(provider)).toMatchObject([{ id: slice.id, scaleGroup: 'cpu-vm' }]);
    await slice.terminate();
    await expect.poll(() => listed(provider), { timeout: 20_000 }).toEqual([]);
  });

  it('gives one TPU the startup script', async () => {
    const { provider, cloud } = await startGcp();
    await provider.createSlice(sliceConfig(), { ...WORKER, image: 'test-image:latest', dataDir: '/var/cache/muster' });
    expect(cloud.creates).toHaveLength(1);
    for (const part of ['[muster-init]', 'test-image:latest', 'coordinator:10000', '/var/cache/muster'])
      expect(cloud.creates[0].body.metadata['startup-script']).toContain(part);
  });

  it.each([
    ['spot', {}, /v2\/.*nodes$/, { schedulingConfig: { spot: true } }],
    ['preemptible', {}, /v2\/.*nodes$/, { schedulingConfig: { preemptible: true } }],
    ['spot', { queued: true }, /v2\/.*queuedResources$/, { spot: {} }],
    ['reserved', {}, /v2alpha1\/.*queuedResources$/, { guaranteed: { reserved: true } }],
    [
      'reserved',
      { reservation: 'ours' },
      /v2\/.*queuedResources$/,
      { guaranteed: {}, reservationName: `projects/test-project/locations/${ZONE}/reservations/ours` },
    ],
  ])('asks for %s capacity with %j', async (capacityType, gcp, path, body) => {
    const { provider, cloud } = await startGcp();
    const machine = { network: 'n', subnetwork: 's', serviceAccount: 'worker@test-project', tags: ['t'], ...gcp };
    const slice = await provider.createSlice(sliceConfig(withGcp(TPU, machine, { capacityType })));
    expect(cloud.creates).toMatchObject([{ path: expect.stringMatching(path), body }]);
    await reaches(slice, 'READY');
  });

  it.skipIf(!HAS_TPU_SCHEMA)("is checked by a schema that refuses what Google's does", () => {
    const url = new URL('http://127.0.0.1/v2/projects/p/locations/z/nodes?requestId=1');
    expect(schemaProblems('POST', url, { state: 'READY', tags: 'x', spot: true })).toHaveLength(5);
  });
});

describe('describing', () => {
  it.each(
    Object.entries({
      CREATING: ['CREATING', 'STARTING'],
      REPAIRING: ['REPAIRING', 'RESTARTING', 'REIMAGING'],
      FAILED: ['PREEMPTED', 'TERMINATED', 'STOPPING', 'STOPPED', 'HIDING', 'HIDDEN'],
      UNKNOWN: ['UNHIDING', 'STATE_UNSPECIFIED', 'INVENTED_TOMORROW'],
    }),
  )('calls a TPU %s when it is one of %j', async (state, words) => {
    const { provider, cloud } = await startGcp();
    cloud.createMs = Infinity;
    const slice = await provider.createSlice(sliceConfig());
    for (const word of words) {
      cloud.nodes.get(slice.id).state = word;
      expect(await slice.describe()).toMatchObject({ state, detail: `the TPU is ${word}` });
    }
  });

  it("keeps workers' places, and reports health, symptoms and a wrong number of endpoints", async () => {
    const { provider, cloud } = await startGcp();
    const slice = await provider.createSlice(sliceConfig({ ...TPU, acceleratorVariant: 'v5litepod-16' }));
    await reaches(slice, 'READY');
    Object.assign(cloud.nodes.get(slice.id), {
      networkEndpoints: [{}, { ipAddress: '10.0.0.0', accessConfig: { externalIp: '34.1.2.3' } }],
      health: 'TIMEOUT',
      symptoms: [{ symptomType: 'HBM_OUT_OF_MEMORY', workerId: '1' }],
    });
    const { state, unhealthy, workers, notes } = await slice.describe();
    expect({ state, unhealthy }).toEqual({ state: 'READY', unhealthy: 'TIMEOUT' });
    expect(workers.map(({ internalAddress }) => internalAddress)).toEqual([null, '10.0.0.0', null, null]);
    expect(workers[1]).toMatchObject({ id: `${slice.id}-worker-1`, externalAddress: '34.1.2.3' });
    expect(notes.join()).toMatch(/2 endpoints, though v5litepod-16 should have 4.*HBM_OUT_OF_MEMORY on worker 1/);
  });

  it("reads the serial log by the cloud's offsets, across a line cut in two", async () => {
    const { provider, cloud } = await startGcp();
    const slice = await provider.createSlice(sliceConfig(VM));
    const start = 'démarrage ✓\n[muster-init] ERROR: Docker';
    cloud.serialLogs.set(slice.id, start);
    expect(await slice.startupResult()).toBeNull();
    cloud.serialLogs.set(slice.id, `${start} pull failed\r\n`);
    expect(await slice.startupResult()).toEqual({ ok: false, line: '[muster-init] ERROR: Docker pull failed' });
  });
});

describe('validation', () => {
  it.each([
    [{}, undefined, /gcp\.zone.*acceleratorVariant.*gcp\.runtimeVersion/],
    [{ gcp: TPU.gcp }, ZONE, /^acceleratorVariant: is required/],
    [{ ...VM, gcp: { mode: 'vm' } }, ZONE, /gcp\.machineType/],
    [{ ...VM, capacityType: 'preemptible' }, ZONE, /only supports capacityType on-demand/],
    [{ ...VM, capacityType: 'reserved' }, ZONE, /only supports capacityType on-demand/],
    [{ ...VM, numVms: 2 }, ZONE, /numVms=1/],
    [{ ...VM, acceleratorType: 'tpu', acceleratorVariant: 'v4-8' }, ZONE, /must be cpu.*must be left out/],
    [{ ...TPU, acceleratorVariant: 'tpu7x-8' }, ZONE, /cannot create TPU7x/],
    [TPU, '../other', /gcp\.zone: must be a zone/],
  ])('refuses %j in %s before any call', async (template, zone, message) => {
    const { provider, cloud } = await startGcp();
    const refusal = { code: 'invalid', message: expect.stringMatching(message) };
    await expect(provider.createSlice(sliceConfig(template, { zone }))).rejects.toMatchObject(refusal);
    expect(cloud.calls).toEqual([]);
  });
});

describe('names', () => {
  const suffix = '20260307-1755-a3b1c9d2';

  it.each([
    [LONG_PREFIX, 'smoke-cpu-vm-e2-standard-4-ondemand-euro'],
    ['--My  "Group"--$(id)', 'my-group-id'],
    ['__', 'slice'],
    ['4x4', 'slice-4x4'],
    [`${'a'.repeat(39)}-b`, 'a'.repeat(39)],
  ])('turns %s into %s', (prefix, clean) => {
    expect(cloudName(prefix, suffix)).toBe(`${clean}-${suffix}`);
  });

  it('ends with the minute in UTC and eight digits', () => {
    expect(nameSuffix(Date.UTC(2026, 2, 7, 17, 55, 59), () => 0xa3b1c9d2 / 2 ** 32)).toBe(suffix);
  });

  it('fits a VM slice with a long prefix', async () => {
    const { provider } = await startGcp();
    const slice = await provider.createSlice(sliceConfig(VM, { id: cloudName(LONG_PREFIX, suffix) }));
    expect(slice.id).toMatch(/^[-a-z0-9]{1,63}$/);
    expect((await slice.describe()).workers).toHaveLength(1);
    expect(await listed(provider)).toMatchObject([{ id: slice.id }]);
  });
});

describe('the image mirror', () => {
  const image = 'ghcr.io/acme/muster-worker:latest';
  const settings = { project: 'my-proj', imageMirror: 'ghcr-mirror' };

  it("goes into the script, and leaves the caller's config alone", async () => {
    const { provider, cloud } = await startGcp({ settings });
    cloud.intercept(/POST/, { status: 200, body: { name: 'operation' } });
    await provider.createSlice(sliceConfig(TPU, { zone: 'europe-west4-b' }), Object.freeze({ ...WORKER, image }));
    expect(cloud.creates[0].body.metadata['startup-script']).toContain(
      "'europe-docker.pkg.dev/my-proj/ghcr-mirror/acme/muster-worker:latest'",
    );
  });

  it('depends on the continent, the registry and the setting', () => {
    expect(mirroredImage(image, ZONE, { ...settings, imageMirror: 'ours' })).toBe(
      'us-docker.pkg.dev/my-proj/ours/acme/muster-worker:latest',
    );
    expect(mirroredImage(image, 'southamerica-west1-a', settings)).toBe(image);
    expect(mirroredImage('docker.io/acme/worker', ZONE, settings)).toBe('docker.io/acme/worker');
    expect(mirroredImage(image, 'asia-east1-c', { ...settings, imageMirror: false })).toBe(image);
    for (const zone of ['asia-east1-c', 'me-west1-a', undefined])
      expect(() => mirroredImage(image, zone, settings)).toThrow('has no mirror');
  });
});

it('counts the workers of each TPU type', () => {
  const workers = {
    'v4-32': 4,
    'v5p-512': 64,
    'v4-2048': 256,
    'v5litepod-16': 4,
    'v6e-256': 64,
    'v5p-384': 48,
    'v6e-8': 1,
  };
  for (const [type, amount] of Object.entries(workers)) expect(tpuShapeOf(type)?.workers, type).toBe(amount);
  for (const type of ['v4-12', 'v6e-2', 'v4-8192', 'v9-8']) expect(tpuShapeOf(type), type).toBeUndefined();
});
