// The kinds of Kubernetes object that Muster uses, and what it reads of any object's metadata.
import { createHash } from 'node:crypto';
import type { V1ConfigMap, V1Node, V1ObjectMeta, V1Pod, V1Service } from '@kubernetes/client-node';

/** Plain JSON, so a field that the library types as a date is text. */
export interface KubeObject {
  apiVersion?: string;
  kind?: string;
  metadata?: V1ObjectMeta;
}

export interface Kind<T extends KubeObject> {
  /** `/api/v1`, or `/apis/GROUP/VERSION`. */
  readonly root: string;
  readonly plural: string;
  /** Never set: it only carries the type. */
  readonly object?: T;
}

export interface PodGroup extends KubeObject {
  spec: {
    minMember: number;
    minResources?: Record<string, string>;
    minTaskMember?: Record<string, number>;
    queue?: string;
    priorityClassName?: string;
  };
  status?: { phase?: string; conditions?: { type?: string; status?: string; message?: string }[] };
}

export interface Queue extends KubeObject {
  spec?: { parent?: string; capability?: Record<string, string> };
  status?: { state?: string };
}

export const PODS: Kind<V1Pod> = { root: '/api/v1', plural: 'pods' };
export const NODES: Kind<V1Node> = { root: '/api/v1', plural: 'nodes' };
export const CONFIG_MAPS: Kind<V1ConfigMap> = { root: '/api/v1', plural: 'configmaps' };
export const SERVICES: Kind<V1Service> = { root: '/api/v1', plural: 'services' };
export const EVENTS: Kind<KubeObject> = { root: '/api/v1', plural: 'events' };
export const POD_GROUPS: Kind<PodGroup> = { root: '/apis/scheduling.volcano.sh/v1beta1', plural: 'podgroups' };

export const QUEUES: Kind<Queue> = { root: POD_GROUPS.root, plural: 'queues' };

export interface Address {
  namespace?: string | undefined;
  name?: string | undefined;
}

/** A name may come from a field that Kubernetes does not check, such as an owner reference. */
export function pathOf({ root, plural }: Kind<KubeObject>, { namespace, name }: Address = {}): string {
  const parts = [root, namespace && `namespaces/${namespace}`, plural, name && encodeURIComponent(name)];
  return parts.filter(Boolean).join('/');
}

export function keyOf({ namespace, name = '' }: Address = {}): string {
  return namespace ? `${namespace}/${name}` : name;
}

export function isTerminating({ metadata }: KubeObject): boolean {
  return Boolean(metadata?.deletionTimestamp);
}

export function hasReadyCondition({ status }: V1Node | V1Pod): boolean {
  return status?.conditions?.some((condition) => condition.type === 'Ready' && condition.status === 'True') ?? false;
}

export function sha256(text: string): string {
  return createHash('sha256').update(text).digest('hex');
}

/** The id of a record that stands for an object which Muster did not make. */
export function idFromUid(uid = ''): string {
  return sha256(uid).slice(0, 16);
}

// The labels and annotations by which Muster knows what it made.
export const OWNER_UID = 'muster.dev/owner-uid';
export const JOB = 'muster.dev/job';
export const INSTANCE_SET = 'muster.dev/instance-set';
export const POOL = 'muster.dev/pool';
export const RANK = 'muster.dev/rank';
export const POD_ID = 'muster.dev/pod-id';
export const PLACEHOLDER = 'muster.dev/placeholder';
export const NAME = 'muster.dev/name';
export const FROM_POD_TEMPLATE = 'muster.dev/from-pod-template';
export const IDENTITY = 'muster.dev/identity';

/** The key of the taint that keeps other people's pods off bad hardware. */
export const TAINT = 'muster.dev/unhealthy';

export function labelOf(object: KubeObject | undefined, name: string): string | undefined {
  return object?.metadata?.labels?.[name];
}

/** The pod that a Kubernetes pod stands for. Someone's copy of it has the same marks, but another name. */
export function podIdOf(object: KubeObject): string | undefined {
  return object.metadata?.annotations?.[NAME] === keyOf(object.metadata) ? labelOf(object, POD_ID) : undefined;
}

export function ownerUidOf(object: KubeObject): string | undefined {
  return labelOf(object, OWNER_UID);
}

const WORD = '[A-Za-z0-9]([-\\w.]{0,61}[A-Za-z0-9])?';
const DOMAIN_PART = '[a-z0-9]([-a-z0-9]*[a-z0-9])?';
const LABEL_NAME = new RegExp(`^(${DOMAIN_PART}(\\.${DOMAIN_PART})*/)?${WORD}$`);
const LABEL_VALUE = new RegExp(`^(${WORD})?$`);

/** Muster's labels may hold any text. Those that Kubernetes would refuse are left out. */
export function validLabels(labels: Readonly<Record<string, string>>): Record<string, string> {
  return Object.fromEntries(
    Object.entries(labels).filter(([name, value]) => LABEL_NAME.test(name) && LABEL_VALUE.test(value)),
  );
}

export function namespaceOf({ metadata }: KubeObject): string | undefined {
  return metadata?.namespace;
}
