// Volcano's scheduler in its default configuration. test/real/volcano-contract.test.ts holds it to the real one.
import { amountOf, reservedBy } from '@muster/kubernetes';
import { groupBy, sum } from '@muster/model';
import { GROUP } from './containers.ts';
import { conditionOf, hasFinalPhase, keyOf, type Kinds, type KubeNode, type Pod } from './objects.ts';

export const QUEUE = 'scheduling.volcano.sh/queue-name';
/** It admits groups to this many times what the cluster has. */
const OVERCOMMIT = 1.2;
const UNSCHEDULABLE = {
  type: 'PodScheduled',
  status: 'False',
  reason: 'Unschedulable',
  message: 'pod group is not ready',
};

type Group = Kinds['podgroups'];
type Queue = Kinds['queues'];
type Status = NonNullable<Group['status']>;

export interface Snapshot {
  nodes: KubeNode[];
  pods: Pod[];
  podgroups: Group[];
  queues: Queue[];
}

export interface Cycle {
  bindings: { pod: Pod; nodeName: string }[];
  /** For each group whose queue exists. */
  statuses: { group: Group; status: Status }[];
  /** Each pod that it leaves waiting is told so. */
  objections: { pod: Pod; status: NonNullable<Pod['status']> }[];
  /** Why a group stays `Pending`, which Volcano says only in an event. */
  refusals: { group: Group; message: string }[];
}

interface Gang {
  group: Group;
  queue: Queue;
  pods: Pod[];
  phase: string;
}

export function pinOf({ spec }: Pod): string | undefined {
  const terms = spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  return terms?.[0]?.matchFields?.[0]?.values?.[0];
}

export function groupKeyOf({ metadata }: Pod): string | undefined {
  const name = metadata?.annotations?.[GROUP];
  return name && keyOf({ namespace: metadata?.namespace, name });
}

/** Whatever its room. */
export function takesPod(node: KubeNode, pod: Pod): boolean {
  const isTolerated = (taint: { key: string }): boolean =>
    pod.spec?.tolerations?.some(({ key = taint.key }) => key === taint.key) ?? false;
  return (
    conditionOf(node, 'Ready') === 'True' &&
    !node.spec?.unschedulable &&
    (pinOf(pod) ?? node.metadata?.name) === node.metadata?.name &&
    (node.spec?.taints ?? []).every((taint) => taint.effect === 'PreferNoSchedule' || isTolerated(taint))
  );
}

/** What the webhook answers to a new group; undefined when it admits it. */
export function webhookRefusalOf({ spec }: Group, queues: Queue[]): string | undefined {
  const name = spec?.queue ?? 'default';
  const queue = queues.find(({ metadata }) => metadata?.name === name);
  if (queue?.status?.state === 'Open') return undefined;
  return queue ? `queue \`${name}\` status is \`${queue.status?.state}\`` : `queue "${name}" not found`;
}

const occupies = (pod: Pod): boolean => pod.spec?.nodeName !== undefined && !hasFinalPhase(pod);
const isWaiting = (pod: Pod): boolean =>
  !pod.spec?.nodeName && !pod.metadata?.deletionTimestamp && !hasFinalPhase(pod) && !pod.spec?.schedulingGates?.length;
/** A pod that is being deleted still takes up its node, but no longer its queue. */
const isAllocated = (pod: Pod): boolean => occupies(pod) && !pod.metadata?.deletionTimestamp;
/** The pods with none share one, as before Volcano 1.10. */
const roleOf = ({ metadata }: Pod): string => metadata?.annotations?.['volcano.sh/task-spec'] ?? '';

function takenBy(pods: Pod[], resource: string): number {
  return resource === 'pods' ? pods.length : sum(pods.map(({ spec }) => (spec ? reservedBy(spec, resource) : 0)));
}

function resourcesOf({ spec }: Pod): string[] {
  return (spec?.containers ?? []).flatMap(({ resources }) =>
    Object.keys({ ...resources?.limits, ...resources?.requests }),
  );
}

function capabilityOf({ spec }: Queue, resource: string): number {
  return amountOf(spec?.capability?.[resource] ?? Infinity);
}

function totalOf(nodes: KubeNode[], resource: string): number {
  const open = nodes.filter((node) => conditionOf(node, 'Ready') === 'True');
  return sum(open.map(({ status }) => amountOf(status?.allocatable?.[resource])));
}

/** An admitted group's resources are set aside, whether or not it has pods. */
function whyNotAdmitted({ group, queue }: Gang, gangs: Gang[], { nodes, pods }: Snapshot): string | undefined {
  if (!group.spec?.minResources) return undefined;
  const setAside = (among: Gang[], resource: string): number =>
    sum(among.map((each) => (each.phase === 'Inqueue' ? amountOf(each.group.spec?.minResources?.[resource]) : 0)));
  const mates = gangs.filter((each) => each.queue === queue);
  for (const [resource, quantity] of Object.entries(group.spec.minResources)) {
    const [wanted, total] = [amountOf(quantity), totalOf(nodes, resource)];
    if (wanted + setAside(gangs, resource) + takenBy(pods.filter(occupies), resource) > total * OVERCOMMIT)
      return `resource in cluster is overused: overused ${resource}`;
    // Pods beyond a group's minimum could be taken back, and so do not count.
    const held = mates.map((each) =>
      Math.min(takenBy(each.pods.filter(isAllocated), resource), amountOf(each.group.spec?.minResources?.[resource])),
    );
    if (wanted + setAside(mates, resource) + sum(held) > Math.min(capabilityOf(queue, resource), total))
      return `queue resource quota insufficient: insufficient ${resource}`;
  }
  return queue.status?.state === 'Open' ? undefined : '';
}

/** The cluster is shared by weight among the queues that ask, counting the pods of groups that are not admitted. */
function shareOf(queue: Queue, resource: string, gangs: Gang[], nodes: KubeNode[]): number {
  const asks = [...groupBy(gangs, (gang) => gang.queue)].map(([each, own]) => {
    const pods = own.flatMap((gang) => gang.pods).filter((pod) => isAllocated(pod) || isWaiting(pod));
    const amount = Math.min(takenBy(pods, resource), capabilityOf(each, resource));
    return { each, amount, weight: each.spec?.weight ?? 1 };
  });
  let [left, weights] = [totalOf(nodes, resource), sum(asks.map(({ weight }) => weight))];
  for (const { each, amount, weight } of asks.sort((a, b) => a.amount / a.weight - b.amount / b.weight)) {
    const share = Math.min(amount, (left * weight) / weights);
    if (each === queue) return share;
    left -= share;
    weights -= weight;
  }
  return 0;
}

/** All that the gang needs, or none. `pods` are everyone's, with those that this cycle has bound. */
function allocate(gang: Gang, gangs: Gang[], nodes: KubeNode[], pods: Pod[]): Map<Pod, Pod> {
  const bound = new Map<Pod, Pod>();
  const { minMember = 0, minTaskMember = {} } = gang.group.spec ?? {};
  /** A node that has refused one pod of a role is not tried for the others. */
  const refused = new Set<string>();
  const inQueue = gangs.flatMap((each) => (each.queue === gang.queue ? each.pods.filter(isAllocated) : []));
  for (const pod of gang.pods.filter(isWaiting)) {
    const resources = resourcesOf(pod);
    const withPod = [...bound.values(), pod];
    if (resources.some((name) => takenBy([...inQueue, ...withPod], name) > shareOf(gang.queue, name, gangs, nodes)))
      continue;
    const fitting = nodes.filter((node) => {
      const [name, key] = [node.metadata?.name, `${roleOf(pod)} ${node.metadata?.name}`];
      const there = (): Pod[] =>
        [...pods, ...bound.values()].filter((each) => each.spec?.nodeName === name && occupies(each));
      const hasRoom = (resource: string): boolean =>
        takenBy([...there(), pod], resource) <= amountOf(node.status?.allocatable?.[resource]);
      if (!takesPod(node, pod) || !resources.every(hasRoom)) refused.add(key);
      return !refused.has(key);
    });
    const nodeName = fitting[0]?.metadata?.name;
    if (nodeName && pod.spec) bound.set(pod, { ...pod, spec: { ...pod.spec, nodeName } });
  }
  const ready = [...gang.pods.filter((pod) => isAllocated(pod) || pod.status?.phase === 'Succeeded'), ...bound.keys()];
  const roles = groupBy(ready, roleOf);
  const hasRoles = Object.entries(minTaskMember).every(([role, least]) => (roles.get(role)?.length ?? 0) >= least);
  return ready.length >= minMember && hasRoles ? bound : new Map<Pod, Pod>();
}

/** Pods that have failed count towards the phase, though not towards the gang check. */
function statusOf({ group, pods, phase }: Gang): Status {
  const minMember = group.spec?.minMember ?? 0;
  const inPhase = (wanted: string): Pod[] =>
    pods.filter(
      ({ status, metadata }) => status?.phase === wanted && (wanted !== 'Running' || !metadata?.deletionTimestamp),
    );
  const allocated = pods.filter(isAllocated).length;
  const isShort = pods.length > 0 && allocated + inPhase('Succeeded').length < minMember;
  const message = `tasks in gang unschedulable: pod group is not ready, ${minMember} minAvailable`;
  const conditions = isShort
    ? [{ type: 'Unschedulable', status: 'True', reason: 'NotEnoughResources', message }]
    : (group.status?.conditions ?? []);
  const shown = conditions.length > 0 && { conditions };
  if (isShort && inPhase('Running').length > 0) return { phase: 'Unknown', ...shown };
  if (allocated + pods.filter(hasFinalPhase).length >= minMember)
    return { phase: allocated === 0 ? 'Completed' : 'Running', ...shown };
  return { phase: phase === 'Inqueue' ? phase : 'Pending', ...shown };
}

/** One round of admitting groups to their queues and binding their pods. The oldest group goes first. */
export function cycleOf(snapshot: Snapshot): Cycle {
  const { nodes, podgroups, queues } = snapshot;
  const members = groupBy(
    snapshot.pods.filter(({ spec }) => spec?.schedulerName === 'volcano'),
    groupKeyOf,
  );
  const gangs = podgroups.flatMap((group): Gang[] => {
    const queue = queues.find(({ metadata }) => metadata?.name === (group.spec?.queue ?? 'default'));
    const pods = members.get(keyOf(group.metadata)) ?? [];
    return queue ? [{ group, queue, pods, phase: group.status?.phase ?? 'Pending' }] : [];
  });
  const refusals: Cycle['refusals'] = [];
  for (const gang of gangs.filter(({ phase }) => phase === 'Pending')) {
    const message = whyNotAdmitted(gang, gangs, snapshot);
    if (message === undefined) gang.phase = 'Inqueue';
    else if (message) refusals.push({ group: gang.group, message });
  }

  const statuses: Cycle['statuses'] = [];
  const bindings: Cycle['bindings'] = [];
  const pods = [...snapshot.pods];
  for (const gang of gangs) {
    // A group shows its pods as bound only in the next cycle.
    statuses.push({ group: gang.group, status: statusOf(gang) });
    if (gang.phase === 'Pending' || gang.queue.status?.state !== 'Open' || !gang.pods.some(isWaiting)) continue;
    const bound = allocate(gang, gangs, nodes, pods);
    gang.pods = gang.pods.map((pod) => bound.get(pod) ?? pod);
    pods.push(...bound.values());
    for (const [pod, { spec }] of bound) bindings.push({ pod, nodeName: spec?.nodeName ?? '' });
  }
  const objections = gangs
    .flatMap((gang) => gang.pods)
    .filter((pod) => isWaiting(pod) && !pod.status?.conditions?.some(({ reason }) => reason === UNSCHEDULABLE.reason))
    .map((pod) => ({ pod, status: { ...pod.status, conditions: [UNSCHEDULABLE] } }));
  return { bindings, statuses, objections, refusals };
}

/** The group that Volcano's controller makes for a pod that names none. Later pods of its owner join it as it is. */
export function automaticGroupOf(pod: Pod): Group | undefined {
  const { metadata = {}, spec } = pod;
  if (spec?.schedulerName !== 'volcano' || groupKeyOf(pod) !== undefined) return undefined;
  const { namespace, name = '', uid = '', annotations, ownerReferences = [] } = metadata;
  const owner = ownerReferences.find(({ controller }) => controller) ?? { apiVersion: 'v1', kind: 'Pod', name, uid };
  const minResources = Object.fromEntries(resourcesOf(pod).map((each) => [each, String(reservedBy(spec, each))]));
  return {
    metadata: { namespace, name: `podgroup-${owner.uid}`, ownerReferences: [{ ...owner, controller: true }] },
    spec: { minMember: 1, minResources, queue: annotations?.[QUEUE] ?? 'default' },
  };
}
