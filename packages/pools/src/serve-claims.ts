import {
  availablePods,
  type ClaimRecord,
  disown,
  datesOf,
  lookAgain,
  needOf,
  oldestFirst,
  type Plan,
  type PoolPod,
  type PoolRecord,
  put,
  qualifiedName,
  saveClaim,
  whyFrozen,
  type World,
} from '@muster/fleet';
import { allocate, mayHave } from './allocate.ts';
import { recycle } from './recycle.ts';

/** Deletes a claim that has expired, and makes orphans of the pods that its record no longer shows. */
export function reviewClaim(world: World, id: string): Plan {
  const { fleet, now } = world;
  const claim = fleet.claims.get(id);
  const orphans = disown(fleet.podsByClaim.get(id), claim);
  if (claim?.spec.expireTime === undefined || claim.terminating) return orphans;
  const leftMs = Date.parse(claim.spec.expireTime) - datesOf(world).earliest;
  return [...orphans, leftMs <= 0 ? saveClaim({ ...claim, terminating: true }) : lookAgain(id, now + leftMs)];
}

/** Grants pods to the pool's claims and recycles those that come back. Claims that want nothing are not looked at. */
export function serveClaims(world: World, pool: PoolRecord): Plan {
  const { fleet, now } = world;
  if (whyFrozen(fleet, pool)) return [];
  const returning = fleet.returningClaimsByPool.get(qualifiedName(pool));
  const claims = [...new Set([...fleet.needyClaimsByPool.inOrder(qualifiedName(pool)), ...returning])].sort(
    oldestFirst,
  );

  const ofReturning = returning.flatMap(({ id }) => fleet.podsByClaim.get(id)).filter(({ grant }) => !grant?.orphaned);
  const claimed = new Map([...ofReturning, ...fleet.orphansByPool.get(pool.id)].map((pod) => [pod.name, pod]));
  const ledger = new Map(
    [...claimed].map(([name, { grant }]) => [name, grant?.orphaned === false ? grant.claimId : 'nobody']),
  );
  const allocation = allocate({ ledger, readyPods: availablePods(fleet, pool), claims });

  const plan: Plan = [];
  const recycled = new Map<string, string[]>();
  for (const [claimId, names] of allocation.return) {
    const outcomes = names
      .flatMap((name) => claimed.get(name) ?? [])
      .map((pod) => ({ name: pod.name, ...recycle(world, pool, pod) }));
    plan.push(...outcomes.flatMap((outcome) => outcome.plan));
    recycled.set(
      claimId,
      outcomes.filter(({ done }) => done).map(({ name }) => name),
    );
  }
  for (const claim of claims) {
    const granted = allocation.grant.get(claim.id) ?? [];
    const released = recycled.get(claim.id) ?? [];
    if (granted.length + released.length === 0) continue;
    const grant = { claimId: claim.id, claimName: claim.name, since: now, orphaned: false };
    plan.push(...granted.map((pod) => put('pods', { ...pod, grant })));
    plan.push(
      saveClaim({ ...claim, allocated: withGranted(claim, granted), released: [...claim.released, ...released] }),
    );
  }
  return allocation.shortfall > 0 ? [...plan, ...evictUngrantable(world, pool, claims, allocation.grant)] : plan;
}

/** A replacement takes the position of the pod that was lost. */
function withGranted({ allocated }: ClaimRecord, granted: PoolPod[]): (string | null)[] {
  const names = granted.map(({ name }) => name);
  return [...allocated.map((name) => name ?? names.shift() ?? null), ...names];
}

/** A pod left idle while claims wait is one that they have all given back. It would pass for their supply for ever. */
function evictUngrantable(
  { fleet }: World,
  pool: PoolRecord,
  claims: ClaimRecord[],
  grant: Map<string, PoolPod[]>,
): Plan {
  const waiting = claims.filter((claim) => needOf(claim) > (grant.get(claim.id)?.length ?? 0));
  // One that they have no right to stays if its replacement could be the same.
  const mustGo = (pod: PoolPod): boolean =>
    (pool.source !== undefined && pod.runtime === 'process') || waiting.some((claim) => mayHave(claim, pod));
  const granted = new Set([...grant.values()].flat());
  return [...availablePods(fleet, pool)]
    .filter((pod) => !granted.has(pod) && mustGo(pod))
    .map((pod) => put('pods', { ...pod, evicted: 'the claims that wait cannot have it' }));
}
