// Someone else's pods that run together, whatever says so.
import type { V1Pod } from '@kubernetes/client-node';
import type { ForeignJobRecord } from '@muster/fleet';
import { isTerminating, keyOf, type KubeObject, ownerUidOf, type PodGroup } from '../objects.ts';

const RUNNING_PHASES = ['Running', 'Unknown'];

export interface Gang {
  /** With the name, its key. */
  namespace: string;
  name: string;
  /** What makes its pods again. */
  owner: ForeignJobRecord['foreign']['owner'];
  /** How many pods it needs. */
  size: number;
  /** The object whose labels and annotations win over those of the pods. */
  marked: KubeObject;
  /** Whether it has been started whole. */
  running: boolean;
  /** Only for one that is known through its controller. */
  controlled?: {
    /** What its job is called, if that is free. */
    title: string;
    /** Of the PodGroups that were made for it, under which its job may have been stored. */
    groupKeys: string[];
  };
  /** What its owner says, if that has given it up or calls it done. */
  ended?: ForeignJobRecord['foreign']['ended'];
}

/** The key of the PodGroup that a pod belongs to: `NAMESPACE/NAME`. */
export function gangKeyOf({ metadata }: V1Pod): string | undefined {
  const name = metadata?.annotations?.['scheduling.k8s.io/group-name'];
  return name && !name.includes('/') ? keyOf({ namespace: metadata.namespace, name }) : undefined;
}

/** Undefined for a group that is going, or is Muster's own. */
export function gangOfPodGroup(group: PodGroup | undefined): Gang | undefined {
  if (!group || isTerminating(group) || ownerUidOf(group) !== undefined) return undefined;
  const { metadata = {} } = group;
  const { kind = 'PodGroup', name = '', uid = '' } = { ...metadata, ...metadata.ownerReferences?.[0] };
  return {
    namespace: metadata.namespace ?? '',
    name: metadata.name ?? '',
    owner: { kind, name, uid },
    size: group.spec?.minMember ?? 1,
    marked: group,
    running: RUNNING_PHASES.includes(group.status?.phase ?? ''),
  };
}
