// Who is using this host's chips: its pods, or someone else.
import { isInContainer, type Machine, type Occupancy, type ProcessKind } from '@muster/probes';
import { readText } from './files.ts';
import type { ProbeFlags } from './options.ts';
import { parseStat } from './process/process-table.ts';
import { carriesPodMark } from './process/process-tree.ts';

const KUBERNETES_CGROUP = /kubepods|cri-containerd|crio-/;

/** `hasGiven` knows chips by Muster's ids, which are their logic ids until a card drops. */
export function occupancyOf(
  { kubernetesNode }: Pick<ProbeFlags, 'kubernetesNode'>,
  machine: Machine,
  hasGiven: (chip: number) => boolean = () => false,
): Occupancy {
  const onKubernetes = kubernetesNode !== undefined;
  const seesHost = !isInContainer(machine);
  return {
    kindOf(pid): ProcessKind {
      if (descendsFromPod(pid)) return 'pod';
      if (onKubernetes && KUBERNETES_CGROUP.test(machine.text(`/proc/${pid}/cgroup`) ?? '')) return 'pod';
      // Last, so that a pod's process which has just ended is not taken for a stranger.
      return seesHost && machine.exists(`/proc/${pid}`) ? 'foreign' : 'unseen';
    },
    // A kubelet gives out chips without the agent's knowing.
    isGiven: ({ logicId }) => onKubernetes || hasGiven(logicId),
  };
}

/** A child may have reset the limit that marks it, as `su` does. */
function descendsFromPod(pid: number): boolean {
  for (let each = pid; each > 1; each = parseStat(readText(`/proc/${each}/stat`) ?? '')?.parentPid ?? 0) {
    if (carriesPodMark(each)) return true;
  }
  return false;
}
