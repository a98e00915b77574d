import type { FleetView } from '../fleet.ts';
import { qualifiedName } from '../names.ts';
import type { PodRecord, PoolPod } from '../records/pods.ts';
import { type ClaimRecord, poolKey, poolNameOf, type PoolRecord, type Standing, standingOf } from '../records/pools.ts';
import { isSchedulable, runtimeOf, whyAgentCannotRun } from '../runtimes.ts';

export function podsStanding(fleet: FleetView, pool: PoolRecord, ...standings: Standing[]): PoolPod[] {
  return standings.flatMap((standing) => fleet.podsByStanding.get(poolKey(pool.id, standing)));
}

export function countStanding(fleet: FleetView, pool: PoolRecord, ...standings: Standing[]): number {
  return standings.reduce((sum, standing) => sum + fleet.podsByStanding.count(poolKey(pool.id, standing)), 0);
}

/** The warm idle pods that their hosts could hand over now, oldest first. */
export function* availablePods(fleet: FleetView, pool: PoolRecord): Iterable<PoolPod> {
  for (const pod of fleet.warmPodsByPool.inOrder(pool.id)) if (isOnOpenHost(fleet, pod)) yield pod;
}

/** Whether its host takes new work, as handing the pod over would be. */
export function isOnOpenHost(fleet: FleetView, pod: PodRecord): boolean {
  const host = fleet.hosts.get(pod.host);
  return host !== undefined && isSchedulable(host);
}

/** The warm idle pods that their hosts could not hand over now. Does not walk the pool, as every claim may ask. */
export function countOutOfReach(fleet: FleetView, pool: PoolRecord): number {
  return fleet
    .unschedulableHosts()
    .flatMap(({ id }) => fleet.holdersByHost.get(id))
    .filter((pod) => pod.kind === 'pool' && pod.owner.uid === pool.id && standingOf(pod) === 'warm').length;
}

export function poolOf(fleet: FleetView, claim: ClaimRecord): PoolRecord | undefined {
  return fleet.poolsByName.get(poolNameOf(claim))[0];
}

/** Whether a pod that the pool started now might be one that a claim from Kubernetes cannot have. */
export function mayGrowOutsideKubernetes(fleet: FleetView, { source, spec: { template } }: PoolRecord): boolean {
  if (source || template.podTemplate) return false;
  if (fleet.scaleGroups.size > 0) return true;
  for (const host of fleet.hosts.values())
    if (runtimeOf(host) === 'process' && !host.agentless && !whyAgentCannotRun(host.facts, template)) return true;
  return false;
}

/** Why the pool must be left as it is; null when it need not. */
export function whyFrozen(fleet: FleetView, pool: PoolRecord): string | null {
  const [claim] = fleet.unreadableClaimsByPool.get(qualifiedName(pool));
  return claim
    ? `frozen: the stored record of claim ${claim.name} is unreadable; delete that claim to take its pods back`
    : null;
}

/** Whether a pod that its host has just reported may run as root. */
export function mayBeRoot(fleet: FleetView, pod: PoolPod): boolean {
  const pool = fleet.pools.get(pod.owner.uid);
  if (pod.mayBeRoot || !pool || pod.runtime !== 'process') return pod.mayBeRoot === true;
  // The template that it was ordered from is no longer known.
  if (pod.revision !== pool.revision && pod.warmAt === undefined) return true;
  const { user } = pool.spec.template;
  if (user !== undefined) return user === 'root';
  return !pool.unprivileged && fleet.hosts.get(pod.host)?.facts.defaultsToRoot === true;
}
