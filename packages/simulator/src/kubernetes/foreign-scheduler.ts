// Volcano with Ascend's plugin, for the pods that come without a node or chips.
import type { Cluster } from './cluster.ts';
import { CHIP_RESOURCE, chipNamesOf, portOf } from './containers.ts';
import type { ForeignJob } from './foreign-owner.ts';
import { hasFinalPhase, isServing, type Pod } from './objects.ts';
import { pinOf, takesPod } from './volcano-cycle.ts';

/** It knows the API server's pods and the faults that the driver shows, but not Muster's plans or drills. */
function freeChips({ server: { objects }, machines, clock }: Cluster): { host: string; names: string[] }[] {
  const pods = objects.list('pods').filter((pod) => !hasFinalPhase(pod));
  return machines
    .filter(({ name }) => takesPod(objects.get('nodes', { name }) ?? {}, {}))
    .map(({ name: host, chips }) => {
      const taken = pods.filter((pod) => (pod.spec?.nodeName ?? pinOf(pod)) === host).flatMap(chipNamesOf);
      const well = [...Array(chips.count).keys()].filter(
        (id) => (chips.faults.get(id)?.showsAt ?? Infinity) > clock.now(),
      );
      return { host, names: well.map((id) => `Ascend910-${id}`).filter((name) => !taken.includes(name)) };
    });
}

/** All or none. Those that are bound together are each other's peers. */
function bind(cluster: Cluster, job: ForeignJob, waiting: Pod[]): void {
  const free = freeChips(cluster);
  const bindings = waiting.flatMap((pod) => {
    const node = cluster.dice.pick(free.filter(({ names }) => names.length >= job.chips));
    return node ? [{ pod, host: node.host, chips: node.names.splice(0, job.chips).join() }] : [];
  });
  const peers = JSON.stringify(bindings.map(({ pod, host }) => ({ host, port: portOf(pod) })));
  for (const { pod, host, chips } of bindings.length === waiting.length ? bindings : []) {
    const given = { [CHIP_RESOURCE]: chips, 'huawei.com/AscendReal': chips, 'muster.dev/peers': peers };
    const metadata = { ...pod.metadata, annotations: { ...pod.metadata?.annotations, ...given } };
    cluster.server.objects.update('pods', { ...pod, metadata, spec: pod.spec && { ...pod.spec, nodeName: host } });
  }
}

export function scheduleForeignJobs(cluster: Cluster): void {
  const { objects } = cluster.server;
  for (const job of cluster.owner.jobs.values()) {
    const group = cluster.owner.groupOf(job);
    if (!group) continue;
    const members = cluster.owner.podsOf(job).filter(isServing);
    const waiting = members.filter(({ spec }) => !spec?.nodeName);
    if (waiting.length > 0 && members.length >= job.replicas) bind(cluster, job, waiting);
    const bound = cluster.owner.podsOf(job).filter(({ spec }) => spec?.nodeName).length;
    const phase = bound >= job.replicas ? 'Running' : bound > 0 ? 'Unknown' : 'Pending';
    if (phase !== group.status?.phase) objects.update('podgroups', { ...group, status: { phase } });
  }
}
