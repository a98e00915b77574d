// What a scheduler has said of a pod that it has not bound.
import type { V1Pod } from '@kubernetes/client-node';

export interface Verdict {
  /**
   * `refused`: not on this node, though another might do. `waiting`: not yet, on whatever node. `preparing`: the
   * cluster is making its volumes, or room for it. `accepted`: it is bound, or would be with the rest of its gang.
   * `silent`: no scheduler has said anything.
   */
  readonly kind: 'refused' | 'waiting' | 'preparing' | 'accepted' | 'silent';
  readonly words: string;
}

/** Both schedulers count the nodes for each cause. A cause that no node could cure, such as a missing claim, has no count. */
const NAMES_NODES = /nodes are (un)?available: \d+ /;
/** These stay on a pod until it is bound. The last is Volcano's, once it has evicted others. */
const PREPARING = /ephemeral volume|unbound immediate|once resource is released/;

export function verdictOf({ spec, status }: V1Pod): Verdict {
  if (spec?.nodeName) return { kind: 'accepted', words: '' };
  const gates = spec?.schedulingGates?.map(({ name }) => name) ?? [];
  if (gates.length > 0) return { kind: 'waiting', words: `waiting on the scheduling gate ${gates.join(' and ')}` };
  const { reason, message = '' } =
    status?.conditions?.find((each) => each.type === 'PodScheduled' && each.status === 'False') ?? {};
  // The condition outlasts the gates.
  if (reason === undefined || reason === 'SchedulingGated') return { kind: 'silent', words: '' };
  // What follows is about whether preempting would help, and counts nodes too.
  const cause = message.replace(/ (no new claims to deallocate, )?preemption: .*/, '');
  const words = [reason, cause].filter(Boolean).join(': ');
  if (reason === 'Schedulable') return { kind: 'accepted', words };
  if (status?.nominatedNodeName || PREPARING.test(cause)) return { kind: 'preparing', words };
  return { kind: NAMES_NODES.test(cause) ? 'refused' : 'waiting', words };
}

/** A pod that these keep from its fellows on one node would be kept from them on any. */
export function isCrowdedOut({ words }: Verdict): boolean {
  return /anti-affinity|free ports/.test(words);
}

export function isUneven({ words }: Verdict): boolean {
  return words.includes('topology spread');
}

/** What kube-scheduler or Volcano said as it took the pod's node for another. */
export function preemptionOf({ status }: V1Pod): string | undefined {
  // Older Volcanos only mark the pod as not ready.
  const found = status?.conditions?.findLast(
    ({ type, status, reason }) =>
      (type === 'DisruptionTarget' && status === 'True' && reason === 'PreemptionByScheduler') ||
      (type === 'Ready' && reason === 'Evict'),
  );
  return found && (found.message ?? found.reason);
}
