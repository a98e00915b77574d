// The agent sees into a container through one of its processes.
import type { GuardedCommand } from '@muster/model';
import type { ProgressFile } from '@muster/supervisor';
import { readText } from '../files.ts';
import { readPodProcesses } from '../kubernetes-pods.ts';
import { sendSignal } from '../process/process-table.ts';
import { lookAtProgress } from '../process/progress-file.ts';
import { openWithin } from './within.ts';

/** CRI-O's monitor of a container has its id in the name of its cgroup too, and the host's files. */
function isIn(containerId: string, pid: string): boolean {
  const cgroups = readText(`/proc/${pid}/cgroup`) ?? '';
  return cgroups.includes(containerId) && !cgroups.includes(`conmon-${containerId}`);
}

export function processIn(containerId: string): string | undefined {
  return readPodProcesses().find(({ pid }) => isIn(containerId, pid))?.pid;
}

/** The group's number comes from the container, so it is only ever looked for among that container's processes. */
export function killCommand({ containerId, groupId }: GuardedCommand): void {
  for (const { pid } of readPodProcesses()) {
    const numbers = /^NSpgid:\s+(.*)$/m
      .exec(readText(`/proc/${pid}/status`) ?? '')?.[1]
      ?.split(/\s+/)
      .map(Number);
    const [onHost = 0] = numbers ?? [];
    if (numbers?.at(-1) === groupId && onHost > 1 && isIn(containerId, pid)) return sendSignal(-onHost, 'SIGKILL');
  }
}

/** The process's user and group, as its container numbers them. */
export function ownerOf(pid: string): { uid: number; gid: number } {
  const status = readText(`/proc/${pid}/status`) ?? '';
  const inside = (kind: 'uid' | 'gid'): number => {
    const outside = Number(new RegExp(`^${kind}:\\s+(\\d+)`, 'im').exec(status)?.[1]);
    for (const line of readText(`/proc/${pid}/${kind}_map`)?.trim().split('\n') ?? []) {
      const [first = 0, firstOutside = 0, count = 0] = line.trim().split(/\s+/).map(Number);
      if (outside >= firstOutside && outside < firstOutside + count) return first + outside - firstOutside;
    }
    throw new Error('its container has ended');
  };
  return { uid: inside('uid'), gid: inside('gid') };
}

/** Returns how to look at a file in a container. It gives undefined when there is no process to look through. */
export function progressLooker(
  containerId: string,
  file: string,
  startedAtMs: number,
): () => Promise<ProgressFile | null | undefined> {
  let pid: string | undefined;
  return async () => {
    if (pid === undefined || !isIn(containerId, pid)) pid = processIn(containerId);
    if (pid === undefined) return undefined;
    const root = `/proc/${pid}/root`;
    const found = await lookAtProgress(file, startedAtMs, async (path) => {
      const handle = await openWithin(root, path);
      return handle.stat().finally(() => handle.close());
    });
    return isIn(containerId, pid) ? found : undefined;
  };
}
