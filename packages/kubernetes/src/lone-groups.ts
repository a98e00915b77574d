// A pod that is in no job's group has one of its own. Volcano would put all the pods of a custom resource in the group
// that it made for the first, whatever queue they name.
import type { V1Pod } from '@kubernetes/client-node';
import { type FleetView, isCurrent, type PodRecord, sourceOfPod } from '@muster/fleet';
import type { Context } from './context.ts';
import { RequeueError } from './errors.ts';
import { isTerminating, keyOf, labelOf, POD_ID, type PodGroup, podIdOf } from './objects.ts';
import { groupKeyOf, groupName, podGroup, PodGroupManager, queueNamedBy } from './pod-groups.ts';
import { objectName } from './pod-manifest.ts';
import { hasTerminated } from './pod-status.ts';
import { minResourcesOf } from './quantities.ts';
import { referenceTo } from './resources/ownership.ts';
import { WorkQueue } from './work-queue.ts';

const PODS_AT_ONCE = 8;

const podOfGroup = (group: PodGroup): string | undefined => labelOf(group, POD_ID);

export function loneGroupOf(fleet: FleetView, pod: PodRecord, { spec }: V1Pod): PodGroup {
  const source = sourceOfPod(fleet, pod);
  const work = fleet.pools.get(pod.owner.uid) ?? fleet.jobs.get(pod.owner.uid);
  const given = work?.spec.template.podTemplate?.metadata;
  const isVolcanos = ([name]: [string, string]): boolean => name.startsWith('volcano.sh/');
  const owner = {
    namespace: pod.namespace,
    uid: pod.id,
    // Such as `volcano.sh/preemptable`, which Volcano would pass on too.
    labels: { ...Object.fromEntries(Object.entries(given?.labels ?? {}).filter(isVolcanos)), [POD_ID]: pod.id },
    annotations: Object.fromEntries(Object.entries(given?.annotations ?? {}).filter(isVolcanos)),
    object: source && referenceTo(source),
  };
  return podGroup(objectName(pod), owner, {
    minMember: 1,
    minResources: spec && minResourcesOf(spec, 1),
    queue: work && queueNamedBy(fleet, work),
    priorityClassName: spec?.priorityClassName,
  });
}

export class LoneGroups {
  readonly #context: Context;
  readonly #groups: PodGroupManager;
  readonly #queue: WorkQueue;

  constructor(context: Context) {
    this.#context = context;
    this.#groups = new PodGroupManager(context.api, context.log, (group) => context.podGroups.remember(group));
    this.#queue = new WorkQueue(context, PODS_AT_ONCE, (id) => this.#converge(id));
  }

  /** Makes the group that the manifest names, if that is the pod's own. */
  async makeFor(pod: PodRecord, manifest: V1Pod): Promise<void> {
    const { engine, podGroups } = this.#context;
    const address = { namespace: pod.namespace, name: groupName(objectName(pod)) };
    if (groupKeyOf(manifest) !== keyOf(address)) return;
    const group = podGroups.get(address) ?? (await podGroups.create(loneGroupOf(engine.fleet, pod, manifest)));
    // An earlier pod of this name takes its group with it.
    if (podOfGroup(group) !== pod.id) throw new RequeueError(`the PodGroup ${address.name} belongs to another owner`);
  }

  groupChanged(group: PodGroup): void {
    const podId = podOfGroup(group);
    if (podId !== undefined) this.#queue.add(podId);
  }

  look(podId: string | undefined): void {
    const { pods, podGroups } = this.#context;
    if (podId === undefined) return;
    const needsGroup = (object: V1Pod): boolean =>
      !object.spec?.nodeName &&
      groupKeyOf(object) === keyOf({ ...object.metadata, name: groupName(object.metadata?.name ?? '') });
    if (podGroups.where(podOfGroup, podId).length > 0 || pods.where(podIdOf, podId).some(needsGroup))
      this.#queue.add(podId);
  }

  /** Volcano would set an empty group's resources aside, and binds no pod whose group someone has deleted. */
  async #converge(podId: string): Promise<void> {
    const { engine, pods, podGroups } = this.#context;
    for (const group of podGroups.where(podOfGroup, podId)) {
      const pod = engine.fleet.pods.get(podId);
      const isWanted =
        pod && isCurrent(pod) && pod.state !== 'ended' && group.metadata?.name === groupName(objectName(pod));
      const isInUse = pods.where(groupKeyOf, keyOf(group.metadata)).some((object) => !hasTerminated(object));
      if (!isWanted && !isInUse && !isTerminating(group)) await this.#groups.delete({ ...group.metadata }, podId);
    }
    const pod = engine.fleet.pods.get(podId);
    const object = pod && isCurrent(pod) ? pods.get({ ...pod, name: objectName(pod) }) : undefined;
    if (pod && object && !object.spec?.nodeName && !isTerminating(object)) await this.makeFor(pod, object);
  }
}
