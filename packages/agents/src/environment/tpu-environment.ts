import type { HostRecord, PodRecord } from '@muster/fleet';
import { withPort } from '@muster/model';
import type { Roster } from './roster.ts';

/** Where JAX looks for its coordinator when it takes its peers from the variables. */
const JAX_TPU_PORT = 8476;

/** For a job that has a whole slice, on which each rank is the worker of that index. */
export function tpuEnvironment({ job, pods }: Roster, pod: PodRecord, host: HostRecord): Record<string, string> {
  const { slice } = job.spec.template;
  if (slice === undefined || !host.chips.some(({ vendor }) => vendor === 'tpu')) return {};
  const addresses = pods.map(({ address }) => address);
  const [first = pod.address] = addresses;
  return {
    TPU_ACCELERATOR_TYPE: slice,
    ...host.facts.tpuEnv,
    TPU_WORKER_ID: String(pod.rank),
    TPU_WORKER_HOSTNAMES: addresses.join(','),
    TPU_SKIP_MDS_QUERY: '1',
    JAX_COORDINATOR_ADDRESS: withPort(first, JAX_TPU_PORT),
    JAX_PLATFORMS: 'tpu,cpu',
    PJRT_DEVICE: 'TPU',
  };
}
