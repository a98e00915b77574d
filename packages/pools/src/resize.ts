import {
  countOutOfReach,
  countStanding,
  type FleetView,
  isWarm,
  mayGrowOutsideKubernetes,
  needOf,
  oldestFirst,
  type Plan,
  podsStanding,
  poolKey,
  type PoolRecord,
  put,
  qualifiedName,
  whyFrozen,
  type World,
} from '@muster/fleet';
import { limitOf, sum } from '@muster/model';
import { stopPods } from './lifecycle.ts';
import { type Census, sizePool } from './sizing.ts';

function censusOf(fleet: FleetView, pool: PoolRecord): Census {
  const live = countStanding(fleet, pool, 'warm', 'cold', 'claimed', 'claimedCold') + pool.unplaced;
  const needy = [...fleet.needyClaimsByPool.inOrder(qualifiedName(pool))];
  // A custom resource starts nothing on a process host, not even through someone else's pool.
  const skipsSourced = needy.some(({ source }) => source) && mayGrowOutsideKubernetes(fleet, pool);
  return {
    live,
    claimed: countStanding(fleet, pool, 'claimed', 'claimedCold'),
    unready: countStanding(fleet, pool, 'cold', 'claimedCold') + pool.unplaced,
    all: live + countStanding(fleet, pool, 'spent', 'terminating'),
    shortfall: sum(needy.filter(({ source }) => !(source && skipsSourced)).map(needOf)),
  };
}

/**
 * Replaces idle pods of an older template. A replacement counts as unavailable until it is ready, even while it
 * has no host, so a template that cannot start stalls the rollout instead of emptying the pool.
 */
export function rollTemplate(world: World, pool: PoolRecord): Plan {
  const { fleet } = world;
  const upToDate = fleet.podsByRevision.count(poolKey(pool.id, `idle ${pool.revision}`));
  if (upToDate === countStanding(fleet, pool, 'warm', 'cold') || whyFrozen(fleet, pool)) return [];

  const { live, unready } = censusOf(fleet, pool);
  const budget = Math.max(limitOf(pool.spec.updateStrategy, live) - unready, 0);
  const old = podsStanding(fleet, pool, 'cold', ...(budget > 0 ? (['warm'] as const) : [])).filter(
    ({ revision }) => revision !== pool.revision,
  );
  const warm = old
    .filter(isWarm)
    .sort((a, b) => (a.warmAt ?? 0) - (b.warmAt ?? 0) || b.createdAt - a.createdAt || oldestFirst(a, b));
  const picked = [...old.filter((pod) => !isWarm(pod)), ...warm.slice(0, budget)];
  if (picked.length === 0) return [];
  return [
    ...stopPods(world, pool, picked, 'its template has changed'),
    put('pools', { ...pool, unplaced: pool.unplaced + picked.length }),
  ];
}

/** Decides how many pods the pool should have. New ones only count as unplaced; finding them hosts comes later. */
export function resizePool(world: World, pool: PoolRecord): Plan {
  const { fleet } = world;
  if (whyFrozen(fleet, pool)) return [];
  const { capacity, scaleStrategy } = pool.spec;
  const census = censusOf(fleet, pool);
  // Pods that cannot be handed over are no supply for a waiting claim. They stay buffer, as they may come back.
  const needed = census.shortfall > 0 ? census.claimed + census.shortfall + countOutOfReach(fleet, pool) : 0;
  const poolMin = Math.max(capacity.poolMin, needed);
  const { create, remove } = sizePool({ ...capacity, poolMin }, scaleStrategy, census);

  const surplus = Math.max(remove - pool.unplaced, 0);
  const idle =
    surplus > 0
      ? [...podsStanding(fleet, pool, 'cold').sort(oldestFirst), ...fleet.warmPodsByPool.inOrder(pool.id)]
      : [];
  const headroom = capacity.poolMax - (census.live - pool.unplaced);
  const unplaced = Math.max(0, Math.min(pool.unplaced + create - remove, headroom));
  return [
    ...stopPods(world, pool, idle.slice(0, surplus), 'the pool has more idle pods than it needs'),
    ...(unplaced === pool.unplaced ? [] : [put('pools', { ...pool, unplaced })]),
  ];
}
