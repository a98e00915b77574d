import { groupBy } from '@muster/model';
import { type Context, soon } from '../world/events.ts';
import type { Cluster } from './cluster.ts';
import { CHIP_RESOURCE, chipNamesOf, GROUP, portOf } from './containers.ts';
import type { ForeignJob } from './foreign-owner.ts';
import {
  conditionOf,
  hasFinalPhase,
  isServing,
  keyOf,
  type Kinds,
  type KubeNode,
  type Objects,
  type Pod,
} from './objects.ts';

/** Volcano admits groups to this many times the cluster's chips. */
const OVERCOMMIT = 1.2;

function groupKeyOf({ metadata }: Pod): string | undefined {
  const name = metadata?.annotations?.[GROUP];
  return name && keyOf({ namespace: metadata?.namespace, name });
}

/** The pods with none share one, as before Volcano 1.10. */
function roleOf({ metadata }: Pod): string {
  return metadata?.annotations?.['volcano.sh/task-spec'] ?? '';
}

export function pinOf({ spec }: Pod): string | undefined {
  const terms = spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  return terms?.[0]?.matchFields?.[0]?.values?.[0];
}

function isOpenNode(node: KubeNode | undefined): boolean {
  return conditionOf(node, 'Ready') === 'True' && !node?.spec?.unschedulable;
}

function chipsIn(lists: (Record<string, string> | undefined)[]): number {
  return lists.reduce((sum, resources) => sum + Number(resources?.[CHIP_RESOURCE] ?? 0), 0);
}

function isOnNode(pod: Pod): boolean {
  return pod.spec?.nodeName !== undefined && !hasFinalPhase(pod);
}

function isGang({ spec }: Kinds['podgroups'], members: Pod[]): boolean {
  const roles = groupBy(members, roleOf);
  // A node that has refused one pod of a role is not tried for the others.
  const pins = [...roles.values()].map((pods) => new Set(pods.filter((pod) => !pod.spec?.nodeName).map(pinOf)));
  return (
    members.length >= (spec?.minMember ?? 0) &&
    Object.entries(spec?.minTaskMember ?? {}).every(([role, least]) => (roles.get(role)?.length ?? 0) >= least) &&
    pins.every(({ size }) => size <= 1)
  );
}

/** Binds each pod to the node that it is pinned to, once that node is open and its group is admitted and whole. */
export function startVolcano(context: Context, objects: Objects): void {
  /** The UIDs of the groups that are admitted and have no pod on a node. Their chips are set aside, pods or not. */
  let inQueue = new Set<string | undefined>();

  function admit(waiting: Kinds['podgroups'][]): void {
    const total = chipsIn(objects.list('nodes').map(({ status }) => status?.allocatable));
    const bound = objects.list('pods').filter(isOnNode);
    const admitted = waiting.filter(({ metadata }) => inQueue.has(metadata?.uid));
    let room =
      total * OVERCOMMIT -
      chipsIn(bound.map(({ spec }) => spec?.containers[0]?.resources?.limits)) -
      chipsIn(admitted.map(({ spec }) => spec?.minResources));
    inQueue = new Set(admitted.map(({ metadata }) => metadata?.uid));
    for (const { metadata, spec } of waiting) {
      const chips = chipsIn([spec?.minResources]);
      if (inQueue.has(metadata?.uid) || (chips > 0 && chips > room)) continue;
      inQueue.add(metadata?.uid);
      room -= chips;
    }
  }

  function schedule(): void {
    const live = objects.list('pods').filter(isServing);
    const byGroup = groupBy(live, groupKeyOf);
    const membersOf = ({ metadata }: Kinds['podgroups']): Pod[] => byGroup.get(keyOf(metadata)) ?? [];
    const groups = objects.list('podgroups');
    const hasStarted = (group: Kinds['podgroups']): boolean => membersOf(group).some(isOnNode);
    admit(groups.filter((group) => !hasStarted(group)));
    const gangs = groups.filter(
      (group) => (hasStarted(group) || inQueue.has(group.metadata?.uid)) && isGang(group, membersOf(group)),
    );

    for (const pod of [...(byGroup.get(undefined) ?? []), ...gangs.flatMap(membersOf)]) {
      if (!pod.spec || pod.spec.nodeName) continue;
      const nodeName = pinOf(pod);
      if (isOpenNode(objects.get('nodes', { name: nodeName })))
        objects.update('pods', { ...pod, spec: { ...pod.spec, nodeName } });
    }
  }

  objects.listen(soon(context, 1000, schedule));
}

// With Ascend's plugin, for the pods that come without a node or chips.

/** It knows the API server's pods and the faults that the driver shows, but not Muster's plans or drills. */
function freeChips({ server: { objects }, machines, clock }: Cluster): { host: string; names: string[] }[] {
  const pods = objects.list('pods').filter((pod) => !hasFinalPhase(pod));
  return machines
    .filter(({ name }) => isOpenNode(objects.get('nodes', { name })))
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
