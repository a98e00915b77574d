import type { FleetView, HostRecord, PodRecord } from '@muster/fleet';
import { withPort } from '@muster/model';
import { visibilityOf } from './chip-visibility.ts';
import { ascendEnvironment } from './ascend-environment.ts';
import type { Gang } from './gang.ts';
import { tpuEnvironment } from './tpu-environment.ts';

type Variables = Record<string, string>;

/** A job's own `env` may replace the frameworks' variables, but not Muster's or the one that confines it to its chips. */
export function rankEnvironment(fleet: FleetView, gang: Gang, pod: PodRecord, host: HostRecord): Variables {
  const { job, pods, blocks } = gang;
  const master = pods[0] ?? pod;
  const rank = String(pod.rank);
  const replicas = String(job.spec.replicas);
  const rendezvousPort = String(master.port + 1);
  return {
    RANK: rank,
    WORLD_SIZE: replicas,
    LOCAL_RANK: '0',
    MASTER_ADDR: master.address,
    MASTER_PORT: rendezvousPort,
    // torchrun reads each of its flags from PET_<FLAG>.
    PET_NNODES: replicas,
    PET_NODE_RANK: rank,
    PET_NPROC_PER_NODE: String(Math.max(pod.chips.length, 1)),
    PET_MASTER_ADDR: master.address,
    PET_MASTER_PORT: rendezvousPort,
    JAX_COORDINATOR_ADDRESS: withPort(master.address, rendezvousPort),
    JAX_NUM_PROCESSES: replicas,
    JAX_PROCESS_ID: rank,
    ...ascendEnvironment(fleet, job, pod, {
      masterAddress: master.address,
      masterPort: rendezvousPort,
      block: blocks[pod.rank] ?? 0,
    }),
    ...tpuEnvironment(gang, pod, host),
    ...podEnvironment(job.spec.template.env, pod, host),
    ...(job.instance && { INSTANCE_INDEX: String(job.instance.index), INSTANCE_ROLE: job.instance.role }),
    MUSTER_RANK: rank,
    MUSTER_REPLICAS: replicas,
    MUSTER_ATTEMPT: String(pod.attempt),
  };
}

/** What every pod is given on top of `env`, with or without a rank. */
export function podEnvironment(env: Variables, pod: PodRecord, host: HostRecord): Variables {
  const chips = pod.succeeds?.chips ?? pod.chips;
  // Ascend's management tools do not support being confined, and a reset names its chip by the host's numbers.
  const isRepair = host.task?.podId === pod.id && host.task.kind === 'repair';
  return {
    // Python holds back what it prints to a pipe, and a pod that is stopped never writes it.
    PYTHONUNBUFFERED: '1',
    ...env,
    ...(!isRepair && visibilityOf(chips, host.chips)),
    [pod.owner.kind === 'Pool' ? 'MUSTER_POOL' : 'MUSTER_JOB']: pod.owner.name,
    MUSTER_NAMESPACE: pod.namespace,
    MUSTER_POD: pod.name,
    MUSTER_HOST: pod.host,
    MUSTER_CHIPS: chips.join(','),
    MUSTER_PORT: String(pod.port),
    ...Object.fromEntries(
      Object.entries(pod.namedPorts).map(([name, port]) => [`MUSTER_PORT_${name.toUpperCase()}`, String(port)]),
    ),
  };
}
