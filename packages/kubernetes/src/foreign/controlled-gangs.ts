import type { V1Pod } from '@kubernetes/client-node';
import { eventHappened, FLEET, warn } from '@muster/fleet';
import type { Cache } from '../cache.ts';
import type { Context } from '../context.ts';
import { hasStatus } from '../errors.ts';
import { isTerminating, keyOf, type KubeObject, labelOf, type PodGroup, podIdOf } from '../objects.ts';
import {
  type Controller,
  CONTROLLERS,
  endOf,
  isFinished,
  isSuspended,
  jobNameOf,
  JOBS,
  LWS,
  type OwnerObject,
  type Place,
} from './controllers.ts';
import { type Gang, gangKeyOf } from './gang.ts';
import { asksForProtection } from './labels.ts';
import type { Rules } from './manners.ts';

/** `NAMESPACE/CONTROLLER-[GROUP-]UID`. */
const KEY = /^[^/]+\/([a-z0-9]+)-(?:(\d+)-)?([0-9a-f-]{36})$/;

/** Its owner's kind has yet to be listed, so nothing is known of it. */
export const UNREAD = Symbol('unread');

interface Membership {
  controller: Controller;
  place: Place;
}

function membershipOf(pod: V1Pod): Membership | undefined {
  for (const controller of CONTROLLERS) {
    const place = controller.placeOf(pod);
    if (place) return { controller, place };
  }
  return undefined;
}

function placeKey(namespace: string | undefined, { controller, place }: Membership): string {
  return [namespace, controller.id, place.owner, place.group].join('/');
}

function placeKeyOf(pod: V1Pod): string | undefined {
  const membership = membershipOf(pod);
  return membership && placeKey(pod.metadata?.namespace, membership);
}

function uidOf({ metadata }: KubeObject): string | undefined {
  return metadata?.uid;
}

function gangKey({ id }: Controller, { metadata }: KubeObject, group: string | undefined): string {
  return keyOf({ namespace: metadata?.namespace, name: [id, group, metadata?.uid].filter(Boolean).join('-') });
}

/** Whether one of these controllers, or Kubeflow Trainer, has it for its own pods. */
export function isOfController(group: PodGroup): boolean {
  const { apiVersion, kind } = group.metadata?.ownerReferences?.[0] ?? {};
  const isOwner = (each: Controller): boolean => each.kind === kind && each.resource.root === `/apis/${apiVersion}`;
  return labelOf(group, `${LWS}name`) !== undefined || kind === 'TrainJob' || CONTROLLERS.some(isOwner);
}

/** Neither Volcano nor a controller made it. Its author says which pods belong together, be they of several owners. */
export function isHandMade(group: PodGroup | undefined): boolean {
  return group !== undefined && !isOfController(group) && !/^podgroup-[0-9a-f-]{36}$/.test(group.metadata?.name ?? '');
}

/** The gangs that controllers make. A kind is watched from its first pod on, so a cluster pays only for those that it uses. */
export class ControlledGangs {
  readonly #context: Context;
  readonly #look: (key: string) => void;
  readonly #onState: () => void;
  readonly #caches = new Map<Controller, Cache<OwnerObject>>();
  /** By the owner's UID: its gangs that have been read, which may have no pod by which to find them. */
  readonly #keys = new Map<string, Set<string>>();
  readonly #warnedOf = new Set<string>();

  constructor(context: Context, look: (key: string) => void, onState: () => void) {
    this.#context = context;
    this.#look = look;
    this.#onState = onState;
  }

  /** Undefined if no controller that Muster can read has the pod. */
  keyOf(pod: V1Pod): string | typeof UNREAD | undefined {
    const membership = membershipOf(pod);
    // For its `podFailurePolicy`.
    if ((membership ?? gangKeyOf(pod)) && jobNameOf(pod) !== undefined) this.#cacheOf(JOBS);
    if (!membership) {
      // Volcano gives a pod its group before its node.
      if (pod.spec?.nodeName && !gangKeyOf(pod) && podIdOf(pod) === undefined) this.#warnOfLoner(pod);
      return undefined;
    }
    const { controller, place } = membership;
    const cache = this.#cacheOf(controller);
    if (!cache.synced && hasStatus(cache.problem, 403)) {
      this.#warn(
        controller.id,
        pod,
        `the pods of a ${controller.kind} are protected only through a PodGroup: ${cache.problem.message}`,
      );
      return undefined;
    }
    const owner = cache.get({ namespace: pod.metadata?.namespace, name: place.owner });
    return cache.synced ? owner && gangKey(controller, owner, place.group) : UNREAD;
  }

  isKey(key: string): boolean {
    const [, id] = KEY.exec(key) ?? [];
    return CONTROLLERS.some((each) => each.id === id);
  }

  /** Pods that have finished are left out while the others run, so that no recovery takes them or waits for them. */
  at(key: string): { gang: Gang; pods: V1Pod[] } | typeof UNREAD | undefined {
    const [, id, group, uid = ''] = KEY.exec(key) ?? [];
    const controller = CONTROLLERS.find((each) => each.id === id);
    if (!controller) return undefined;
    const cache = this.#cacheOf(controller);
    if (!cache.synced) return UNREAD;
    const [owner] = cache.where(uidOf, uid);
    // Any pod can name a group that looks like such a key.
    if (!owner || isTerminating(owner) || gangKey(controller, owner, group) !== key) return undefined;
    if ((group === undefined) !== (controller.groupsOf === undefined)) return undefined;
    this.#keys.set(uid, (this.#keys.get(uid) ?? new Set<string>()).add(key));

    const { namespace = '', name = '', labels, annotations } = owner.metadata ?? {};
    const place = { owner: name, group };
    const pods = this.#context.pods.where(placeKeyOf, placeKey(namespace, { controller, place }));
    const jobs = pods.some(jobNameOf) ? this.#cacheOf(JOBS) : this.#caches.get(JOBS);
    if (jobs && !jobs.synced && !hasStatus(jobs.problem, 403)) return UNREAD;
    const size = controller.sizeOf(owner, place, { pods, jobNamed: (job) => jobs?.get({ namespace, name: job }) });
    if (size === undefined) return undefined;

    const groupKeys = [...new Set(pods.flatMap((pod) => gangKeyOf(pod) ?? []))];
    const podGroup = this.#context.podGroups.get({ namespace, name: groupKeys[0]?.split('/')[1] });
    if (isHandMade(podGroup)) return undefined;
    const ofGroup = podGroup?.metadata;
    const { kind } = controller;
    const end = endOf(owner);
    const gang: Gang = {
      ...{ namespace, name: key.slice(namespace.length + 1), owner: { kind, name, uid }, size },
      marked: {
        metadata: {
          labels: { ...labels, ...ofGroup?.labels },
          annotations: { ...annotations, ...ofGroup?.annotations },
        },
      },
      running: !end && !isSuspended(owner),
      controlled: { title: group ? `${name}-${group}` : name, groupKeys },
      ended: end && {
        succeeded: end.outcome === 'Succeeded',
        reason: `its ${kind} has ${end.outcome.toLowerCase()}${end.message && `: ${end.message}`}`,
      },
    };
    return { gang, pods: end ? pods : pods.filter((pod) => !isFinished(pod)) };
  }

  rulesOf(pod: V1Pod): Rules {
    const job = this.#caches.get(JOBS)?.get({ namespace: pod.metadata?.namespace, name: jobNameOf(pod) });
    return job?.spec?.podFailurePolicy?.rules ?? [];
  }

  #cacheOf(controller: Controller): Cache<OwnerObject> {
    let cache = this.#caches.get(controller);
    if (!cache) {
      const onChange = (owner: OwnerObject, gone: boolean): void => this.#ownerChanged(controller, owner, gone);
      cache = this.#context.watch(controller.resource, { optional: true, onChange, onState: this.#onState });
      this.#caches.set(controller, cache);
      cache.start();
    }
    return cache;
  }

  #ownerChanged(controller: Controller, owner: OwnerObject, gone: boolean): void {
    const { namespace, name = '', uid = '', ownerReferences: [parent] = [] } = owner.metadata ?? {};
    // A JobSet's size follows its Jobs.
    const keys = new Set([uid, parent?.uid ?? ''].flatMap((each) => [...(this.#keys.get(each) ?? [])]));
    for (const group of controller.groupsOf?.(owner) ?? [undefined]) {
      const hasPods =
        this.#context.pods.where(placeKeyOf, placeKey(namespace, { controller, place: { owner: name, group } }))
          .length > 0;
      if (hasPods) keys.add(gangKey(controller, owner, group));
    }
    if (gone) this.#keys.delete(uid);
    for (const key of keys) this.#look(key);
  }

  #warnOfLoner(pod: V1Pod): void {
    const { namespace, ownerReferences: [{ kind } = { kind: 'Pod' }] = [] } = pod.metadata ?? {};
    const why =
      'it has no PodGroup, and is of no Deployment, StatefulSet, JobSet, LeaderWorkerSet, Kubeflow job or indexed Job';
    this.#warn(
      `${namespace}/${kind}`,
      pod,
      `pod ${keyOf(pod.metadata)} has fault-scheduling but is not protected: ${why}`,
    );
  }

  /** Once for each `subject`. */
  #warn(subject: string, pod: V1Pod, message: string): void {
    if (this.#warnedOf.has(subject) || !asksForProtection({}, [pod])) return;
    this.#warnedOf.add(subject);
    this.#context.engine.report(`reading ${subject}`, eventHappened(warn(FLEET, 'NotProtected', message)));
  }
}
