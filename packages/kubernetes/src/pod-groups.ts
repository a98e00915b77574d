import type { V1Pod } from '@kubernetes/client-node';
import {
  type FleetView,
  type Instance as InstanceRecord,
  type JobRecord,
  type PoolRecord,
  sourceOfJob,
} from '@muster/fleet';
import { instanceName, type Logger, messageOf } from '@muster/model';
import type { ApiClient } from './api.ts';
import { hasStatus, ignoring, RequeueError } from './errors.ts';
import {
  type Address,
  isTerminating,
  keyOf,
  OWNER_UID,
  ownerUidOf,
  pathOf,
  POD_GROUPS,
  type PodGroup,
} from './objects.ts';
import { QUEUE_ANNOTATION } from './scheduler-choice.ts';

/** The job or instance set that a group is made for. */
export interface GroupOwner {
  namespace: string;
  /** Muster's own id for it. */
  uid: string;
  labels: Readonly<Record<string, string>>;
  annotations: Readonly<Record<string, string>>;
  /** Its Kubernetes object. Without one, the group has no owner reference and only Muster deletes it. */
  object?: { apiVersion: string; kind: string; name: string; uid: string } | undefined;
}

type Instance = Pick<InstanceRecord, 'service' | 'role' | 'index'>;

export const GROUP_ANNOTATION = 'scheduling.k8s.io/group-name';

export function groupKeyOf({ metadata }: V1Pod): string | undefined {
  const name = metadata?.annotations?.[GROUP_ANNOTATION];
  return name && keyOf({ namespace: metadata?.namespace, name });
}

/** Whether Volcano has let the group into its queue, and it has not finished. */
export function isAdmitted(group: PodGroup | undefined): boolean {
  return ['Inqueue', 'Running', 'Unknown'].includes(group?.status?.phase ?? '');
}

/** By its podTemplate, or else by a job's custom resource. */
export function queueNamedBy(fleet: FleetView, work: JobRecord | PoolRecord): string | undefined {
  const source = 'phase' in work ? sourceOfJob(fleet, work) : undefined;
  return (
    work.spec.template.podTemplate?.metadata?.annotations?.[QUEUE_ANNOTATION] ?? source?.annotations[QUEUE_ANNOTATION]
  );
}

export function groupName(workload: string): string {
  return `pg-${workload}`;
}

/** An instance's group and its pods both carry these. */
export function instanceLabels({ service, role, index }: Instance): Record<string, string> {
  return {
    'infer.huawei.com/inferservice-name': service,
    'infer.huawei.com/instanceset-name': role,
    'infer.huawei.com/instanceset-index': String(index),
    'infer.huawei.com/ascend-infer-operator': 'true',
  };
}

export function podGroup(workload: string, owner: GroupOwner, spec: PodGroup['spec']): PodGroup {
  return {
    apiVersion: 'scheduling.volcano.sh/v1beta1',
    kind: 'PodGroup',
    metadata: {
      name: groupName(workload),
      namespace: owner.namespace,
      labels: { ...owner.labels, [OWNER_UID]: owner.uid },
      annotations: { ...owner.annotations },
      ownerReferences: owner.object && [{ ...owner.object, controller: true, blockOwnerDeletion: true }],
    },
    spec,
  };
}

export function instanceGroup(instance: Instance, set: GroupOwner, spec: PodGroup['spec']): PodGroup {
  return podGroup(instanceName(instance), { ...set, labels: { ...set.labels, ...instanceLabels(instance) } }, spec);
}

/** Reads, creates and deletes Volcano PodGroups. It never changes one: Volcano writes its status in the same object. */
export class PodGroupManager {
  readonly #api: Pick<ApiClient, 'call'>;
  readonly #log: Logger;
  readonly #onSeen: (group: PodGroup) => void;

  /** `onSeen` gets each group that is read or created, for a cache. */
  constructor(api: Pick<ApiClient, 'call'>, log: Logger, onSeen: (group: PodGroup) => void = () => {}) {
    this.#api = api;
    this.#log = log;
    this.#onSeen = onSeen;
  }

  /** Undefined when there is none. */
  async get(address: Address): Promise<PodGroup | undefined> {
    const fields = { podGroup: keyOf(address) };
    try {
      const group = await this.#api.call<PodGroup>('GET', pathOf(POD_GROUPS, address));
      this.#onSeen(group);
      return group;
    } catch (error) {
      if (!hasStatus(error, 404)) {
        this.#log.error(fields, `cannot read the PodGroup: ${messageOf(error)}`);
        throw error;
      }
      this.#log.info(fields, 'there is no such PodGroup');
      return undefined;
    }
  }

  /** Answers whether it existed already, in which case it is left as it is. A failed read throws a `RequeueError`. */
  async getOrCreate(group: PodGroup): Promise<boolean> {
    if (await this.#exists(group)) return true;
    try {
      const path = pathOf(POD_GROUPS, { namespace: group.metadata?.namespace });
      this.#onSeen(await this.#api.call<PodGroup>('POST', path, { body: group }));
      return false;
    } catch (error) {
      if (hasStatus(error, 409) && error.reason === 'AlreadyExists') {
        if (await this.#exists(group)) return true;
        throw new RequeueError(error);
      }
      this.#log.error({ podGroup: keyOf(group.metadata) }, `cannot create the PodGroup: ${messageOf(error)}`);
      throw error;
    }
  }

  /** Succeeds once that owner has no such group. Another owner's is left alone. */
  async delete(address: Address, ownerUid: string): Promise<void> {
    const group = await this.get(address);
    if (!group || ownerUidOf(group) !== ownerUid) return;
    const body = { preconditions: { uid: group.metadata?.uid } };
    await this.#api.call('DELETE', pathOf(POD_GROUPS, address), { body }).catch(ignoring(404));
  }

  async #exists(wanted: PodGroup): Promise<boolean> {
    const found = await this.get({ ...wanted.metadata }).catch((cause: unknown) => {
      throw new RequeueError(cause);
    });
    if (!found) return false;
    const name = keyOf(wanted.metadata);
    if (isTerminating(found)) throw new RequeueError(`the PodGroup ${name} is still being deleted`);
    if (ownerUidOf(found) === ownerUidOf(wanted)) return true;
    throw new Error(`the PodGroup ${name} belongs to another owner`);
  }
}
