// JAX's own discovery of a TPU slice, given a rank's variables and a metadata server on loopback.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, onTestFinished, test, vi } from 'vitest';
import { MetadataServer } from '../support/cloud/metadata-server.mjs';
import { sliceEnvironments } from '../support/rigs/slice-environments.mjs';

const python = process.env.MUSTER_TEST_PYTHON;

/** It loads no libtpu and connects to no peer. Finding no chips, JAX sets TPU_SKIP_MDS_QUERY, which is undone. */
const DISCOVER = `
import json, os
given = dict(os.environ)
from jax._src.clusters import cloud_tpu_cluster as tpu, ClusterEnv
os.environ.clear()
os.environ.update(given)
tpu.running_in_cloud_tpu_vm = True
found = ClusterEnv.auto_detect_unset_distributed_params(given['JAX_COORDINATOR_ADDRESS'], None, None, None, None, 1)
print(json.dumps(dict(processes=found[1], id=found[2], sameAsDefault=found[0].endswith(':' + tpu.coordinator_port))))
`;

test.skipIf(!python).each([
  ['a worker of a scale group', { tpuEnv: { TPU_HOST_BOUNDS: '2,2,1' } }, 2, true],
  ['a host that was added by hand, whose machine has another number', {}, 0, false],
])('JAX finds rank 2 of 4 on %s', async (_name, facts, index, asksForNumber) => {
  const variables = (await sliceEnvironments('v5litepod-16', facts))[2];
  vi.useRealTimers();
  const server = await new MetadataServer().listen();
  onTestFinished(() => server.close());
  const url = server.add('vm', { id: 'one', type: 'v5litepod-16', workers: 4, index });
  const env = { ...variables, GCE_METADATA_IP: url.replace('http://', '') };
  const { stdout } = await promisify(execFile)(python!, ['-c', DISCOVER], { env });
  expect(JSON.parse(stdout)).toEqual({ processes: 4, id: 2, sameAsDefault: true });
  expect(server.requests.some((path) => path.endsWith('agent-worker-number'))).toBe(asksForNumber);
});
