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
  status?: { phase?: string };
}

export const PODS: Kind<V1Pod> = { root: '/api/v1', plural: 'pods' };
export const NODES: Kind<V1Node> = { root: '/api/v1', plural: 'nodes' };
export const CONFIG_MAPS: Kind<V1ConfigMap> = { root: '/api/v1', plural: 'configmaps' };
export const SERVICES: Kind<V1Service> = { root: '/api/v1', plural: 'services' };
export const EVENTS: Kind<KubeObject> = { root: '/api/v1', plural: 'events' };
export const POD_GROUPS: Kind<PodGroup> = { root: '/apis/scheduling.volcano.sh/v1beta1', plural: 'podgroups' };

export interface Address {
  namespace?: string | undefined;
  name?: string | undefined;
}

export function pathOf({ root, plural }: Kind<KubeObject>, { namespace, name }: Address = {}): string {
  return [root, namespace && `namespaces/${namespace}`, plural, name].filter(Boolean).join('/');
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
