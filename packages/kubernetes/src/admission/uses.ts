// Who has a share of each namespace and each of Volcano's queues.
import type { V1Pod, V1PodSpec } from '@kubernetes/client-node';
import {
  causeOf,
  type FleetView,
  isCurrent,
  isWithdrawn,
  jobOfRank,
  openIncident,
  type PodRecord,
} from '@muster/fleet';
import { groupBy } from '@muster/model';
import type { Context } from '../context.ts';
import { isTerminating, keyOf, namespaceOf, ownerUidOf, type PodGroup, podIdOf } from '../objects.ts';
import { groupKeyOf } from '../pod-groups.ts';
import { needsPlaceholder } from '../pod-manifest.ts';
import { hasTerminated, isPlaceholder } from '../pod-status.ts';
import { applicantKey, applicantOf, DEFAULT_QUEUE, queueOf, sampleOf } from './applicants.ts';

export interface Use {
  readonly spec: V1PodSpec;
  /** If it is Muster's. */
  readonly pod?: PodRecord;
  /** It has a host, and has yet to be created. */
  readonly isUnmade?: boolean;
  /** Volcano has admitted a group, and keeps this from those that ask later. */
  readonly isSetAside?: boolean;
}

type OwnUse = Use & { readonly pod: PodRecord; readonly queue: string | undefined };

const queueOfGroup = ({ spec }: PodGroup): string => spec.queue ?? DEFAULT_QUEUE;

/** A job that recovers keeps its share for as long as it keeps its room. */
function hasShare(fleet: FleetView, pod: PodRecord): boolean {
  if (pod.runtime !== 'kubernetes' || !pod.holding) return false;
  if (isCurrent(pod)) return pod.state !== 'ended';
  const incident = pod.kind === 'rank' && !isWithdrawn(pod) && openIncident(fleet, pod.owner.uid);
  if (!incident || incident.stage === 'Starting' || jobOfRank(fleet, pod)?.queued) return false;
  return pod.attempt <= incident.attempt && !['Preempted', 'NotReady'].includes(causeOf(incident));
}

/** What is on its way out has none. Each list is worked out when first asked for, and kept until `forget`. */
export class Uses {
  /** Goes up whenever the lists may have changed. */
  version = 0;
  readonly #context: Context;
  readonly #lists = new Map<string, Use[]>();
  #own: Record<'byNamespace' | 'byQueue', Map<string | undefined, OwnUse[]>> | undefined;

  constructor(context: Context) {
    this.#context = context;
  }

  forget(): void {
    this.version++;
    this.#lists.clear();
    this.#own = undefined;
  }

  ofNamespace(namespace: string): Use[] {
    return this.#kept(`namespace ${namespace}`, () => [
      ...(this.#ownUses().byNamespace.get(namespace) ?? []),
      ...this.#othersAmong(this.#context.pods.where(namespaceOf, namespace)),
    ]);
  }

  ofQueue(queue: string): Use[] {
    const { pods, podGroups } = this.#context;
    const usesOf = (group: PodGroup): Use[] => {
      if (group.status?.phase !== 'Inqueue' || ownerUidOf(group) !== undefined)
        return this.#othersAmong(pods.where(groupKeyOf, keyOf(group.metadata)).filter(({ spec }) => spec?.nodeName));
      return [
        { spec: { containers: [{ name: '', resources: { requests: group.spec.minResources } }] }, isSetAside: true },
      ];
    };
    return this.#kept(`queue ${queue}`, () => [
      ...(this.#ownUses().byQueue.get(queue) ?? []),
      ...podGroups.where(queueOfGroup, queue).flatMap(usesOf),
    ]);
  }

  #kept(key: string, list: () => Use[]): Use[] {
    const uses = this.#lists.get(key) ?? list();
    this.#lists.set(key, uses);
    return uses;
  }

  #othersAmong(objects: V1Pod[]): Use[] {
    return objects.flatMap((object) => {
      const isOwn = (this.#context.engine.fleet.pods.get(podIdOf(object) ?? '')?.kind ?? 'unknown') !== 'unknown';
      return object.spec && !isOwn && !hasTerminated(object) && !isTerminating(object) ? [{ spec: object.spec }] : [];
    });
  }

  #ownUses(): Record<'byNamespace' | 'byQueue', Map<string | undefined, OwnUse[]>> {
    if (this.#own) return this.#own;
    const context = this.#context;
    const { fleet } = context.engine;
    const samples = new Map<string, V1PodSpec | undefined>();
    const uses = [...fleet.pods.values()].flatMap((pod): OwnUse[] => {
      const applicant = hasShare(fleet, pod) && applicantOf(fleet, applicantKey(pod.owner));
      const host = fleet.hosts.get(pod.host);
      if (!applicant || !host) return [];
      const object = context.pods.where(podIdOf, pod.id).find((each) => isPlaceholder(each) === needsPlaceholder(pod));
      const kind = `${applicant.key} ${host.node?.chipResource}`;
      if (!object && !samples.has(kind)) samples.set(kind, sampleOf(context, applicant, host).manifest.spec);
      const spec = object?.spec ?? samples.get(kind);
      const [namespace, name] = (object && groupKeyOf(object)?.split('/')) ?? [];
      const queue = context.podGroups.get({ namespace, name })?.spec.queue ?? queueOf(context, applicant);
      return spec ? [{ pod, spec, queue, isUnmade: !object && isCurrent(pod) }] : [];
    });
    return (this.#own = {
      byNamespace: groupBy(uses, ({ pod }) => pod.namespace),
      byQueue: groupBy(uses, ({ queue }) => queue),
    });
  }
}
