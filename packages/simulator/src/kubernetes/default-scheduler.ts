// kube-scheduler, for pods that are pinned to a node. It has no gang check.
import { isDeepStrictEqual } from 'node:util';
import type { V1PodAffinityTerm } from '@kubernetes/client-node';
import { type Context, soon } from '../world/events.ts';
import { conditionOf, hasFinalPhase, isServing, type KubeObject, type Objects, type Pod } from './objects.ts';
import { pinOf, takesPod } from './volcano-cycle.ts';

function isWaiting(pod: Pod): boolean {
  const { nodeName, schedulerName = 'default-scheduler', schedulingGates = [] } = pod.spec ?? {};
  return isServing(pod) && !nodeName && schedulerName === 'default-scheduler' && schedulingGates.length === 0;
}

function hasLabels(object: KubeObject | undefined, labels: Record<string, string> = {}): boolean {
  return Object.entries(labels).every(([name, value]) => object?.metadata?.labels?.[name] === value);
}

/** It does not count what is left on a node, so that an over-commit reaches the checker. */
function whyRefused(objects: Objects, pod: Pod): string | undefined {
  const node = objects.get('nodes', { name: pinOf(pod) });
  if (conditionOf(node, 'Ready') !== 'True') return 'node(s) had untolerated taint {node.kubernetes.io/not-ready: }';
  if (node?.spec?.unschedulable) return 'node(s) were unschedulable';
  if (!takesPod(node ?? {}, pod)) return 'node(s) had untolerated taint(s)';
  const { nodeSelector, affinity } = pod.spec ?? {};
  if (!hasLabels(node, nodeSelector)) return "node(s) didn't match Pod's node affinity/selector";
  // Every term is taken to be about the node itself.
  const isMet = ({ labelSelector }: V1PodAffinityTerm): boolean =>
    objects
      .list('pods')
      .some(
        (other) =>
          other.spec?.nodeName === pinOf(pod) && !hasFinalPhase(other) && hasLabels(other, labelSelector?.matchLabels),
      );
  if (affinity?.podAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.every(isMet) === false)
    return "node(s) didn't match pod affinity rules";
  const isRepelled = affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.some(isMet);
  return isRepelled ? "node(s) didn't match pod anti-affinity rules" : undefined;
}

export function startDefaultScheduler(context: Context, objects: Objects): void {
  const waiting = (): Pod[] => objects.list('pods').filter((pod) => isWaiting(pod) && pinOf(pod));

  function schedule(): void {
    for (const pod of waiting()) {
      const why = whyRefused(objects, pod);
      const message = `0/${objects.list('nodes').length} nodes are available: 1 ${why}.`;
      const refusal = { type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message };
      const status = { ...pod.status, conditions: why === undefined ? [] : [refusal] };
      if (why === undefined)
        objects.update('pods', { ...pod, status, spec: pod.spec && { ...pod.spec, nodeName: pinOf(pod) } });
      else if (!isDeepStrictEqual(status, pod.status)) objects.update('pods', { ...pod, status });
    }
  }

  const wake = soon(context, 50, schedule);
  objects.listen(() => waiting().length > 0 && wake());
}
