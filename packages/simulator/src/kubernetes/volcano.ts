import type { Context } from '../world/events.ts';
import type { Objects, Pod } from './objects.ts';

function groupOf({ metadata }: Pod): string | undefined {
  return metadata?.annotations?.['scheduling.k8s.io/group-name'];
}

/** Binds each pod to the node that it is pinned to, once that node is open and the pod's group has its members. */
export function startVolcano({ clock, dice }: Context, objects: Objects): void {
  let isDue = false;

  function hasGang(pod: Pod): boolean {
    const name = groupOf(pod);
    if (name === undefined) return true;
    const wanted = objects.get('podgroups', { namespace: pod.metadata?.namespace, name })?.spec?.minMember ?? Infinity;
    const members = objects
      .list('pods')
      .filter((each) => groupOf(each) === name && !each.metadata?.deletionTimestamp && each.status?.phase !== 'Failed');
    return members.length >= wanted;
  }

  function schedule(): void {
    isDue = false;
    for (const pod of objects.list('pods')) {
      if (!pod.spec || pod.spec.nodeName) continue;
      const terms = pod.spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
      const nodeName = terms?.[0]?.matchFields?.[0]?.values?.[0];
      const node = objects.get('nodes', { name: nodeName });
      const isReady = node?.status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True');
      if (isReady && !node?.spec?.unschedulable && hasGang(pod))
        objects.update('pods', { ...pod, spec: { ...pod.spec, nodeName } });
    }
  }

  objects.listen(() => {
    if (!isDue) clock.after(dice.spread(1, 1000), schedule);
    isDue = true;
  });
}
