// A real coordinator that is started again with other settings for Google, while it has a slice.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scaleGroup, startCloudCluster } from '../support/cloud/cloud-cluster.mjs';
import { TPU, VM, ZONE } from '../support/cloud/gcp-bench.mjs';
import { failure, PROJECT } from '../support/cloud/loopback-cloud.mjs';
import { until } from '../support/cluster.mjs';

test('slices outlast a change of project and prefix, and removing the settings is refused', async () => {
  const { cluster, cloud, dir } = await startCloudCluster();
  cloud.removeAllListeners('boot');
  const file = join(dir, 'providers.yaml');
  const { gcp } = JSON.parse(readFileSync(file, 'utf8'));
  const restartWith = async (settings: object) => {
    await cluster.kill(cluster.coordinator);
    writeFileSync(file, JSON.stringify(settings));
    await cluster.startCoordinator();
  };
  for (const [name, template] of Object.entries({ tpu: TPU, vm: VM })) {
    const spec = { zones: [ZONE], minSlices: 1, maxSlices: 1, template, timing: { pollSeconds: 0.1 } };
    await cluster.muster(['apply', '-f', '-'], { input: JSON.stringify(scaleGroup(name, spec)) });
  }
  await until('both slices', () => cloud.resources.length === 2);
  const [tpu, vm] = cloud.resources;

  await expect(restartWith({})).rejects.toThrow(RegExp(`has 2 slices on gcp, such as \\S+ in project ${PROJECT}`));
  await restartWith({ labelPrefix: 'renamed', gcp: { ...gcp, project: 'other-project' } });
  expect((await cluster.muster(['describe', 'slice', tpu])).stdout).toMatch(RegExp(`Project: +${PROJECT}`));

  cloud.intercept(/instances\/vm-/, failure(403, 'Access has been taken away'));
  await cluster.muster(['teardown', '--timeout', '1s']);
  await until('the TPU to go', async () => (await cluster.list('slices')).length === 1);
  expect([cloud.resources, cloud.creates.length]).toEqual([[vm], 2]);
  expect((await cluster.muster(['delete', 'slice', vm, '--forget'])).stdout).toContain(`${vm} forgotten`);
  expect(await cluster.list('slices')).toEqual([]);
  await restartWith({});
});
