// Who is using this host's chips: its pods, or someone else.
import { isInContainer, type Machine, type Occupancy, type ProcessKind } from '@muster/probes';
import type { ProbeFlags } from './options.ts';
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
      if (carriesPodMark(pid)) return 'pod';
      if (onKubernetes && KUBERNETES_CGROUP.test(machine.text(`/proc/${pid}/cgroup`) ?? '')) return 'pod';
      // Last, so that a pod's process which has just ended is not taken for a stranger.
      return seesHost && machine.exists(`/proc/${pid}`) ? 'foreign' : 'unseen';
    },
    // A kubelet gives out chips without the agent's knowing.
    isGiven: ({ logicId }) => onKubernetes || hasGiven(logicId),
  };
}
