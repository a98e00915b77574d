import { chipsSeenBy, type FleetView, gangSizeOf, type HostRecord, type PodRecord } from '@muster/fleet';
import { launcherOf, needsRendezvousEndpoint, processesPerPod, type START_DEFAULTS, withPort } from '@muster/model';
import { ascendEnvironment } from './ascend-environment.ts';
import { tpuBoundsOf, visibilityOf } from './chip-visibility.ts';
import type { Roster } from './roster.ts';
import { tpuEnvironment } from './tpu-environment.ts';

type Variables = Record<string, string>;

const IP_ADDRESS = /^[\d.]+$|:/;

/** A job's own `env` and secrets may replace the frameworks' variables, but not Muster's or those that confine it. */
export function rankEnvironment(
  fleet: FleetView,
  gang: Roster,
  pod: PodRecord,
  host: HostRecord,
  secrets: Variables = {},
): Variables {
  const { job, pods, blocks } = gang;
  const master = pods[0] ?? pod;
  const rendezvous = { masterAddress: master.address, masterPort: String(master.port + 1) };
  const own = { ...secrets, ...job.spec.template.env };
  return {
    ...launcherEnvironment(gang, pod, rendezvous, own),
    ...ascendEnvironment(fleet, job, pod, { ...rendezvous, block: blocks[pod.rank] ?? 0 }),
    ...tpuEnvironment(gang, pod, host),
    ...podEnvironment(own, pod, host),
    ...(job.instance && { INSTANCE_INDEX: String(job.instance.index), INSTANCE_ROLE: job.instance.role }),
    MUSTER_RANK: String(pod.rank),
    MUSTER_REPLICAS: String(gangSizeOf(job)),
    MUSTER_ATTEMPT: String(pod.attempt),
  };
}

/** Nothing here claims that a launcher has run, as `TORCHELASTIC_RUN_ID` or Slurm's and MPI's variables would. */
function launcherEnvironment(
  { job }: Roster,
  pod: PodRecord,
  { masterAddress, masterPort }: { masterAddress: string; masterPort: string },
  own: Variables,
): Variables {
  const [{ template, recovery }, replicas] = [job.spec, gangSizeOf(job)];
  const processes = processesPerPod(template);
  const firstRank = String(pod.rank * processes);
  const worldSize = String(replicas * processes);
  const nodeRank = String(pod.rank);
  const nodes = String(replicas);
  const chips = String(Math.max(pod.chips.length, 1));
  const [address, port] = [own.MASTER_ADDR ?? masterAddress, own.MASTER_PORT ?? masterPort];
  const hasOwnMaster = ['PET_MASTER_ADDR', 'PET_MASTER_PORT'].some(
    (name) => name in template.env || name in (template.secretEnv ?? {}),
  );
  return {
    // The pod's first process. per-chip.sh or a launcher gives each process its own.
    RANK: firstRank,
    WORLD_SIZE: worldSize,
    LOCAL_RANK: '0',
    // DeepSpeed's would leave this one as it is.
    ...(launcherOf(template.command) !== 'deepspeed' && { LOCAL_WORLD_SIZE: String(processes) }),
    // DeepSpeed's name. torchrun would leave it as it is, so it is given only where no launcher follows.
    ...(template.processes === 'perChip' && { LOCAL_SIZE: String(processes) }),
    MASTER_ADDR: masterAddress,
    MASTER_PORT: masterPort,
    // For Lightning and the fine-tuning front ends, then as torchrun and DeepSpeed name them.
    NODE_RANK: nodeRank,
    NNODES: nodes,
    NPROC_PER_NODE: chips,
    GROUP_RANK: nodeRank,
    GROUP_WORLD_SIZE: nodes,
    CROSS_RANK: nodeRank,
    CROSS_SIZE: nodes,
    // torchrun reads each of its flags from PET_<FLAG>, so those follow what the job says under the usual names.
    PET_NNODES: own.NNODES ?? nodes,
    PET_NODE_RANK: own.NODE_RANK ?? nodeRank,
    PET_NPROC_PER_NODE: own.NPROC_PER_NODE ?? chips,
    PET_MASTER_ADDR: address,
    PET_MASTER_PORT: port,
    // Not for everyone, since it silently outranks torchrun's own --master-addr and --master-port.
    ...(needsRendezvousEndpoint(template.command) && !hasOwnMaster && { PET_RDZV_ENDPOINT: withPort(address, port) }),
    TORCH_ELASTIC_SHUTDOWN_TIMEOUT: String(Math.ceil(recovery.graceSeconds)),
    JAX_COORDINATOR_ADDRESS: withPort(masterAddress, masterPort),
    JAX_NUM_PROCESSES: worldSize,
    JAX_PROCESS_ID: firstRank,
  };
}

/** What every pod starts with, beneath all its other variables. */
export function startDefaults(
  { address }: PodRecord,
  host: HostRecord | undefined,
): Partial<Record<(typeof START_DEFAULTS)[number], string>> {
  const networks = host ? [host.facts, ...(host.facts.otherAddresses ?? [])] : [];
  const name = networks.find((network) => network.address === address)?.interface;
  return {
    // Python holds back what it prints to a pipe, and a pod that is stopped never writes it.
    PYTHONUNBUFFERED: '1',
    // Without "=", eth1 would match eth10 too. HCCL_IF_IP would outrank an interface that `setup` names.
    ...(name !== undefined && {
      GLOO_SOCKET_IFNAME: name,
      NCCL_SOCKET_IFNAME: `=${name}`,
      HCCL_SOCKET_IFNAME: `=${name}`,
      ...(IP_ADDRESS.test(address) && { VLLM_HOST_IP: address }),
    }),
  };
}

/** What every pod is given around `env`, with or without a rank. */
export function podEnvironment(env: Variables, pod: PodRecord, host: HostRecord): Variables {
  const chips = chipsSeenBy(pod);
  // Ascend's management tools do not support being confined, and a reset names its chip by the host's numbers.
  const isRepair = host.task?.podId === pod.id && host.task.kind === 'repair';
  return {
    ...(!isRepair && tpuBoundsOf(chips, host.chips)),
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
