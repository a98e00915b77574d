import { groupBy } from '@muster/model';
import type { Context } from '../world/events.ts';
import { CHIP_RESOURCE } from './containers.ts';
import { hasFinalPhase, keyOf, type Kinds, type Objects, type Pod } from './objects.ts';

/** Volcano admits groups to this many times the cluster's chips. */
const OVERCOMMIT = 1.2;

function groupKeyOf({ metadata }: Pod): string | undefined {
  const name = metadata?.annotations?.['scheduling.k8s.io/group-name'];
  return name && keyOf({ namespace: metadata?.namespace, name });
}

/** The pods with none share one, as before Volcano 1.10. */
function roleOf({ metadata }: Pod): string {
  return metadata?.annotations?.['volcano.sh/task-spec'] ?? '';
}

function pinOf({ spec }: Pod): string | undefined {
  const terms = spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  return terms?.[0]?.matchFields?.[0]?.values?.[0];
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
export function startVolcano({ clock, dice }: Context, objects: Objects): void {
  let isDue = false;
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
    isDue = false;
    const live = objects
      .list('pods')
      .filter((pod) => !pod.metadata?.deletionTimestamp && pod.status?.phase !== 'Failed');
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
      const node = objects.get('nodes', { name: nodeName });
      const isReady = node?.status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True');
      if (isReady && !node?.spec?.unschedulable) objects.update('pods', { ...pod, spec: { ...pod.spec, nodeName } });
    }
  }

  objects.listen(() => {
    if (!isDue) clock.after(dice.spread(1, 1000), schedule);
    isDue = true;
  });
}
