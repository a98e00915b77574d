// Volcano's scheduler and group controller in a simulated cluster. Other people's groups are left to Ascend's plugin.
import { isDeepStrictEqual } from 'node:util';
import { type Context, soon } from '../world/events.ts';
import { GROUP, OWNER } from './containers.ts';
import { keyOf, type KubeObject, type Objects } from './objects.ts';
import { automaticGroupOf, cycleOf, groupKeyOf } from './volcano-cycle.ts';

const isMusters = ({ metadata }: KubeObject): boolean => metadata?.labels?.[OWNER] !== undefined;
const isAutomatic = ({ metadata }: KubeObject): boolean => metadata?.name?.startsWith('podgroup-') === true;

function keepAutomaticGroups(objects: Objects): void {
  for (const pod of objects.list('pods')) {
    const group = automaticGroupOf(pod);
    if (!group) continue;
    if (!objects.get('podgroups', group.metadata)) objects.create('podgroups', group);
    const annotations = { ...pod.metadata?.annotations, [GROUP]: group.metadata?.name ?? '' };
    objects.update('pods', { ...pod, metadata: { ...pod.metadata, annotations } });
  }
  // The garbage collector's part.
  const inUse = new Set(objects.list('pods').map(groupKeyOf));
  for (const group of objects.list('podgroups')) {
    const isUnused = isAutomatic(group) && !inUse.has(keyOf(group.metadata));
    if (isUnused) objects.remove('podgroups', group);
  }
}

export function startVolcano(context: Context, objects: Objects): void {
  for (const name of ['root', 'default'])
    objects.create('queues', { metadata: { name }, spec: { weight: 1 }, status: { state: 'Open' } });

  function schedule(): void {
    keepAutomaticGroups(objects);
    const { statuses, bindings, objections } = cycleOf({
      nodes: objects.list('nodes'),
      pods: objects.list('pods'),
      podgroups: objects.list('podgroups').filter((group) => isMusters(group) || isAutomatic(group)),
      queues: objects.list('queues'),
    });
    for (const { group, status } of statuses)
      if (!isDeepStrictEqual(status, group.status)) objects.update('podgroups', { ...group, status });
    for (const { pod, status } of objections) objects.update('pods', { ...pod, status });
    for (const { pod, nodeName } of bindings)
      objects.update('pods', {
        ...pod,
        status: { ...pod.status, conditions: [] },
        spec: pod.spec && { ...pod.spec, nodeName },
      });
  }

  objects.listen(soon(context, 1000, schedule));
}
