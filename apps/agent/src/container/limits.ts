// The engine's flags that set a container's limits.
import { cpus, totalmem } from 'node:os';
import { type ContainerOrder, MIB } from '@muster/model';
import { capabilitiesIn, hasHostUsers } from '../process/privileges.ts';
import { readHardLimit } from '../process/process-table.ts';
import type { EngineName } from './engine.ts';
import { HostFiles } from './host-files.ts';

const CAP_SYS_RESOURCE = 1n << 24n;
const UNLIMITED = -1n;

/**
 * Drivers and RDMA pin memory, and a login's limit is far too low for that. An engine that is root can lift it, except
 * on a host that is itself a container. Asking for more than the engine can give would fail the pod.
 */
export function lockableBytes(engine: EngineName, host = new HostFiles()): bigint | undefined {
  const engineIsRoot = engine === 'docker' || process.getuid?.() === 0;
  const capabilities = capabilitiesIn(host.read('/proc/self/status'), 'CapBnd');
  const inUserNamespace = !hasHostUsers(host.read('/proc/self/uid_map') || null);
  const canLift = engineIsRoot && (capabilities & CAP_SYS_RESOURCE) !== 0n && !inUserNamespace;
  return canLift ? undefined : readHardLimit('locked memory');
}

export function limitFlags(engine: EngineName, mark: number, { milliCpu, memoryMiB }: ContainerOrder): string[] {
  // The agent's hard limits are the most that the host is sure to give.
  const limits = {
    memlock: lockableBytes(engine),
    nofile: readHardLimit('open files'),
    nproc: readHardLimit('processes'),
  };
  // Docker refuses more than the machine has, which the agent's --cpu may offer.
  const cores = Math.min(Math.max(milliCpu, 10) / 1000, cpus().length || Infinity);
  return [
    // Docker 18.09 takes -1 for a number, which the mark would exceed.
    `--ulimit=locks=${mark}:${Number.MAX_SAFE_INTEGER}`,
    ...Object.entries(limits).map(([name, most = UNLIMITED]) => `--ulimit=${name}=${most}:${most}`),
    `--shm-size=${memoryMiB || Math.floor(totalmem() / 2 / MIB)}m`,
    ...(milliCpu > 0 ? [`--cpus=${cores}`] : []),
    ...(memoryMiB > 0 ? [`--memory=${memoryMiB}m`, `--memory-swap=${memoryMiB}m`] : []),
  ];
}
