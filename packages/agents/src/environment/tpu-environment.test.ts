import { tpuShapeOf } from '@muster/model';
import { describe, expect, it } from 'vitest';
import { sliceEnvironments } from '../../../../test/support/rigs/slice-environments.mjs';

describe('a slice of hosts that were added by hand', () => {
  it.each([
    ['v6e-1', '1x1', '1,1,1', '1,1,1', 'false,false,false'],
    ['v6e-8', '2x4', '2,4,1', '1,1,1', 'false,false,false'],
    ['v5litepod-16', '4x4', '2,2,1', '2,2,1', 'false,false,false'],
    ['v6e-32', '4x8', '2,2,1', '2,4,1', 'false,false,false'],
    ['v5litepod-128', '8x16', '2,2,1', '4,8,1', 'false,true,false'],
    ['v4-16', '2x2x2', '2,2,1', '1,1,2', 'false,false,false'],
    ['tpu7x-32', '2x2x4', '2,2,1', '1,1,4', 'false,false,false'],
    ['v5p-64', '2x4x4', '2,2,1', '1,2,4', 'false,false,false'],
    ['v5p-128', '4x4x4', '2,2,1', '2,2,4', 'true,true,true'],
  ])('gets the whole layout of %s', async (type, topology, chips, hosts, wrap) => {
    const env = (await sliceEnvironments(type)).at(-1);
    expect(env).toMatchObject({
      TPU_SKIP_MDS_QUERY: '1',
      TPU_ACCELERATOR_TYPE: type,
      TPU_TOPOLOGY: topology,
      TPU_CHIPS_PER_HOST_BOUNDS: chips,
      TPU_HOST_BOUNDS: hosts,
      TPU_TOPOLOGY_WRAP: wrap,
      TPU_TOPOLOGY_ALT: 'false',
      TPU_WORKER_ID: String(tpuShapeOf(type)!.workers - 1),
    });
    expect(env.ENABLE_ICI_RESILIENCY).toBe(type === 'v5p-128' ? 'true' : undefined);
  });

  it.each(['v5p-256', 'v3-8'])('is left to the metadata server when %s does not fix its shape', async (type) => {
    const [env] = await sliceEnvironments(type);
    for (const name of ['TPU_SKIP_MDS_QUERY', 'TPU_HOST_BOUNDS', 'TPU_TOPOLOGY']) expect(env).not.toHaveProperty(name);
  });
});

it("a TPU VM's own word wins over its type, and its metadata server is not skipped", async () => {
  const tpuEnv = { TPU_HOST_BOUNDS: '2,1,1', TPU_TOPOLOGY: '4x2x1', ENABLE_ICI_RESILIENCY: 'false' };
  const [env] = await sliceEnvironments('v4-16', { tpuEnv });
  expect(env).toMatchObject({ ...tpuEnv, JAX_COORDINATOR_ADDRESS: 'worker-0.test:8482' });
  expect(env).not.toHaveProperty('TPU_SKIP_MDS_QUERY');
});
