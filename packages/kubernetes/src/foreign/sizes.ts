// How many pods a job has and needs, and whether they need each other.
import type { V1Pod } from '@kubernetes/client-node';
import { type ForeignJobRecord, type ForeignPod, gangSizeOf, isCurrent, openIncident, type World } from '@muster/fleet';
import { limits } from '@muster/model';
import type { Gang } from './gang.ts';
import { type Marks, MIN_PODS, numberIn } from './labels.ts';
import { isInService } from './pod-facts.ts';

const REPLICATORS = ['ReplicaSet', 'StatefulSet', 'DaemonSet', 'ReplicationController'];
/** After this, an owner that has not made a deleted pod again has been scaled down. */
const REMADE_WITHIN_MS = 10_000;

export interface Size {
  /** The fewest pods that it can run with. */
  least: number;
  /** How many its owner wants, as far as they show. */
  wanted: number;
  /** Its owner replaces each pod that ends, without being asked. */
  replicated: boolean;
  /** Its pods are replicas, some of which can serve without the others. */
  independent: boolean;
}

export function sizeOf(world: World, gang: Gang, pods: readonly V1Pod[], marks: Marks, known?: ForeignJobRecord): Size {
  const least = Math.min(Math.max(gang.size > 1 ? gang.size : numberIn(marks, MIN_PODS), 1), limits.replicas);
  const incident = known && openIncident(world.fleet, known.id);
  const isRemaking =
    incident !== undefined &&
    (incident.stage === 'Placing' ? world.now - incident.stageSince < REMADE_WITHIN_MS : incident.stage !== 'Starting');
  const present = Math.max(pods.filter(isInService).length, known && isRemaking ? known.spec.replicas : 0);
  const wanted = Math.min(Math.max(least, present), limits.replicas);
  const { kind } = gang.owner;
  const kinds = kind === 'PodGroup' ? (pods[0]?.metadata?.ownerReferences?.map((owner) => owner.kind) ?? []) : [kind];
  const replicated = kinds.some((each) => REPLICATORS.includes(each));
  return { least, wanted, replicated, independent: replicated && (least === 1 || wanted > least) };
}

/** How many ranks must be filled for it to count as running. Replicas have recovered once they are as many as before. */
export function ranksOf({ fleet }: World, size: Size, pods: readonly ForeignPod[], known?: ForeignJobRecord): number {
  if (!size.independent) return size.least;
  const isRecovering = known !== undefined && openIncident(fleet, known.id) !== undefined;
  return Math.max(size.least, isRecovering ? Math.min(gangSizeOf(known), size.wanted) : pods.filter(isCurrent).length);
}
