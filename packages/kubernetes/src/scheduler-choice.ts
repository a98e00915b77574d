// Which scheduler binds a pod. Muster chooses the node, and pins the pod to it.
import type { V1Affinity, V1Pod, V1PodSpec } from '@kubernetes/client-node';
import { isCurrent, type JobRecord } from '@muster/fleet';
import type { Template } from '@muster/model';
import type { Context } from './context.ts';
import { ownerUidOf, podIdOf } from './objects.ts';

export const VOLCANO = 'volcano';
export const DEFAULT_SCHEDULER = 'default-scheduler';
export const QUEUE_ANNOTATION = 'scheduling.volcano.sh/queue-name';

export interface Scheduler {
  readonly name: string;
  /** It is Volcano, so a job has a PodGroup and goes through a queue. */
  readonly hasGroups: boolean;
}

/** For the pods of `template`. Give their job, if they are its ranks. */
export function schedulerOf(context: Context, { podTemplate }: Template, job?: JobRecord): Scheduler {
  const { podGroups, volcano, volcanoPicksChips } = context;
  const goesToVolcano = (): boolean => volcanoPicksChips || (volcano.runs && !(job && beganWithout(context, job)));
  const name = podTemplate?.spec?.schedulerName ?? (goesToVolcano() ? VOLCANO : DEFAULT_SCHEDULER);
  // Volcano can be installed under another name, and only a queue then tells that it is meant.
  const namesQueue = podTemplate?.metadata?.annotations?.[QUEUE_ANNOTATION] !== undefined;
  return { name, hasGroups: podGroups.served && (name === VOLCANO || (namesQueue && name !== DEFAULT_SCHEDULER)) };
}

/** Volcano would wait for ever for the ranks that another scheduler has bound. */
function beganWithout({ engine, pods }: Context, job: JobRecord): boolean {
  const isLive = (object: V1Pod): boolean => {
    const pod = engine.fleet.pods.get(podIdOf(object) ?? '');
    return pod !== undefined && isCurrent(pod);
  };
  const objects = pods.where(ownerUidOf, job.id);
  return !objects.some((each) => each.spec?.schedulerName === VOLCANO && isLive(each)) && objects.some(isLive);
}

/** A pod created with `nodeName` would skip queues, scheduling gates and the binding of its volumes. */
export function pinnedTo(node: string, affinity: V1Affinity | undefined): V1Affinity {
  const pin = { key: 'metadata.name', operator: 'In', values: [node] };
  const own = affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [{}];
  // The podTemplate's own terms stay, as Kueue chooses a flavor by them.
  const nodeSelectorTerms = own.map((term) => ({ ...term, matchFields: [pin, ...(term.matchFields ?? [])] }));
  return { ...affinity, nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } };
}

/**
 * A spread counts only the nodes that the pod's affinity allows, and the pin leaves one. Counting all nodes is the same
 * thing where the template selects none. Muster can learn to meet a spread over nodes, but not one over zones.
 */
export function spreadDespitePin(
  { hostSelector }: Template,
  spec: Partial<V1PodSpec>,
): V1PodSpec['topologySpreadConstraints'] {
  const { nodeSelector, affinity, topologySpreadConstraints } = spec;
  const selects = Object.keys({ ...hostSelector, ...nodeSelector, ...affinity?.nodeAffinity }).length > 0;
  if (selects || !Array.isArray(topologySpreadConstraints)) return topologySpreadConstraints;
  return topologySpreadConstraints.map((each) =>
    each.topologyKey === 'kubernetes.io/hostname' ? { nodeAffinityPolicy: 'Ignore', ...each } : each,
  );
}
