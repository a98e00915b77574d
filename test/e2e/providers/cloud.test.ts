import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { scaleGroup, startCloudCluster } from '../../support/cloud/cloud-cluster.mjs';
import { VM } from '../../support/cloud/gcp-bench.mjs';
import { failure } from '../../support/cloud/loopback-cloud.mjs';
import { job, ROOT, until } from '../../support/cluster.mjs';
import { startFleet } from '../../support/fixture.ts';
import { upload } from '../../support/uploads.ts';

const ZONES = ['us-east5-a', 'us-west4-a'];
const PATIENCE_MS = 90_000;
const vmGroup = (spec = {}) =>
  scaleGroup('cpu', { zones: ZONES, minSlices: 1, maxSlices: 1, template: VM, timing: { pollSeconds: 0.1 }, ...spec });

it(
  'takes a job through a stock-out, two preemptions and three kills of the coordinator',
  { timeout: 240_000 },
  async () => {
    const { cluster, cloud, metadata } = await startCloudCluster();
    cloud.stockOut(ZONES[0]);
    const restarts = [];
    // The cloud does as it is told, and the coordinator dies without hearing that.
    const dieUnanswered = async (_call, proceed) => {
      proceed();
      const killed = cluster.kill(cluster.coordinator);
      restarts.push(killed.then(() => cluster.startCoordinator()));
      await killed;
      return null;
    };
    cloud.intercept(RegExp(`POST .*${ZONES[1]}`), dieUnanswered, 1);

    const script = `
    checkpoint="${cluster.dir}/checkpoint-$RANK"
    echo step >>"$checkpoint"
    echo "$(wc -l <"$checkpoint") $TPU_WORKER_ID $MUSTER_HOST $TPU_NAME $TPU_WORKER_HOSTNAMES $JAX_COORDINATOR_ADDRESS $TPU_HOST_BOUNDS" >>"${cluster.dir}/starts"
    ${cluster.gate('finish')}`;
    const code = await upload(cluster, { 'train.sh': script });
    await cluster.apply(
      scaleGroup('v5e', {
        zones: ZONES,
        // A slice whose create got no answer keeps its place for two minutes, even once it has gone.
        maxSlices: 3,
        template: {
          acceleratorVariant: 'v5litepod-16',
          capacityType: 'spot',
          gcp: { runtimeVersion: 'v2-alpha-tpuv5-lite' },
        },
        timing: { idleSeconds: 1, churnSeconds: 1, pollSeconds: 0.2 },
      }),
      job('train', { replicas: 4, chips: 4, slice: 'v5litepod-16', script: 'exec sh train.sh', upload: code }),
    );
    const startsOf = (attempt) =>
      cluster
        .read('starts')
        .split('\n')
        .filter((line) => line.startsWith(`${attempt} `));
    async function runsOn(attempt) {
      const { pods } = await cluster.jobReaches('train', { phase: 'Running', attempt }, PATIENCE_MS);
      const slice = pods[0].host.replace('-worker-0', '');
      await until('every rank to start', () => startsOf(attempt).length === 4);
      const peers = '127.0.0.1,127.0.0.2,127.0.0.3,127.0.0.4 127.0.0.1:8482 2,2,1';
      expect(startsOf(attempt).sort()).toEqual(
        [0, 1, 2, 3].map((rank) => `${attempt} ${rank} ${slice}-worker-${rank} ${slice} ${peers}`),
      );
      expect(cloud.nodes.get(slice).zone).toBe(ZONES[1]);
      return slice;
    }

    const first = await runsOn(1);
    expect((await cluster.muster(['describe', 'scalegroup', 'v5e'])).stdout).toMatch(
      /us-east5-a .* There is no more capacity/,
    );
    cloud.intercept(RegExp(`DELETE .*${first}`), dieUnanswered, 1);
    metadata.set(`${first}-worker-2`, 'preempted', 'TRUE');

    const second = await runsOn(2);
    await Promise.all(restarts);
    await cluster.kill(cluster.coordinator);
    cloud.preempt(second);
    await cluster.startCoordinator();

    await runsOn(3);
    cluster.open('finish');
    expect(await cluster.jobReaches('train', { phase: 'Succeeded' })).toMatchObject({ attempt: 3, retriesLeft: 3 });
    await until('the last slice to go', async () =>
      (await cluster.list('slices')).every(({ status }) => status.notes.join().includes('a create got no answer')),
    );
    expect([cloud.resources, await cluster.list('hosts'), cloud.creates.length, restarts.length]).toEqual([
      [],
      [],
      4,
      2,
    ]);
    const failures = await cluster.list('events', '?type=SliceFailed');
    expect(failures.map(({ message }) => message).reverse()).toEqual([
      expect.stringContaining('no more capacity'),
      expect.stringContaining('worker-2 reports preemption'),
      'the TPU is PREEMPTED',
    ]);
  },
);

it("admits only a slice's own workers with its token, and only while it lives", async () => {
  const { cluster, cloud, dir } = await startCloudCluster();
  await cluster.apply(vmGroup());
  await until('a slice', async () => (await cluster.get('scalegroups', 'cpu')).status.slices.READY === 1);
  const [id] = cloud.resources;
  const token = await until('its token', () => readFileSync(join(dir, `${id}-worker-0/token`), 'utf8').trim());
  const joinAs = async (name) =>
    (await cluster.request('POST', '/api/v1/join', { token, body: { name, credential: 'c'.repeat(32) } })).status;
  await cluster.reaches('hosts', `${id}-worker-0`, { schedulable: true });
  expect([await joinAs('other'), await joinAs(`${id}-worker-1`), await joinAs(`${id}-worker-0`)]).toEqual([
    403, 403, 409,
  ]);
  expect((await cluster.request('GET', '/api/v1/hosts', { token })).status).toBe(401);
  await cluster.delete('scalegroups', 'cpu');
  expect(await joinAs(`${id}-worker-0`)).toBe(401);
});

it('lets a worker fetch the agent and join over TLS, and tears the cluster down', async () => {
  const { cluster, cloud, metadata } = await startCloudCluster({ serveArgs: ['--tls'] });
  const muster = (...args) => cluster.muster(args, { input: JSON.stringify(vmGroup()) });
  await muster('apply', '-f', '-');
  const id = await until('a VM', () => cloud.resources[0]);
  await until('its agent', async () => (await muster('get', 'slices')).stdout.match(/READY +1\/1/));
  metadata.set(`${id}-worker-0`, 'maintenance-event', 'MIGRATE_ON_HOST_MAINTENANCE');
  await until('the notice', async () => (await muster('get', 'hosts', '-o', 'json')).stdout.includes('MIGRATE'));

  const plan = `would delete scalegroup/cpu\nwould delete slice/${id} in us-east5-a, with 0 pods\n`;
  expect(await muster('teardown', '--dry-run')).toMatchObject({ code: 0, stdout: plan });
  expect(cloud.instances.get(id).status).toBe('RUNNING');
  const mend = cloud.intercept(/DELETE/, failure(400, 'Deletion protection is on'));
  const stderr = expect.stringMatching(RegExp(`slice/${id} in us-east5-a remains after 3 s.*protection`));
  expect(await muster('teardown', '--timeout', '3s')).toMatchObject({ code: 1, stderr });
  mend();
  expect(await muster('teardown')).toMatchObject({ code: 0, stdout: expect.stringContaining('no slice remains') });
  expect(cloud.resources).toEqual([]);
});

it('says why the example waits when the coordinator has no cloud', async () => {
  const { cluster } = await startFleet();
  expect(await cluster.muster(['apply', '-f', join(ROOT, 'examples/tpu/group.yaml')])).toMatchObject({ code: 0 });
  await cluster.jobReaches('train', { reason: /no settings for gcp.*--providers/ });
  expect((await cluster.muster(['why', 'train'])).stdout).toContain('no settings for gcp');
});

it('buys nothing when it has no agent to give, and names what is wrong with a group or the settings', async () => {
  const { cluster, cloud, dir } = await startCloudCluster({ agentBinary: null });
  await cluster.apply(vmGroup());
  await cluster.reaches('scalegroups', 'cpu', { reason: /has no muster-agent binary/ });
  expect(cloud.creates).toEqual([]);
  await expect(cluster.apply(vmGroup({ template: {} }))).rejects.toThrow(/acceleratorVariant.*gcp\.runtimeVersion/);

  writeFileSync(join(dir, 'bad.yaml'), '\uFEFFgcp:\r\n  projekt: p\r\n');
  const { stderr } = await cluster.muster([
    'serve',
    '--data-dir',
    join(dir, 'unused'),
    '--providers',
    join(dir, 'bad.yaml'),
  ]);
  expect(stderr).toMatch(/bad\.yaml: gcp\.project: is required; gcp\.projekt: unknown field/);
});
