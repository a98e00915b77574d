import { put, remove, type Write } from './plan.ts';
import type { PoolPod } from './records/pods.ts';
import { claimedNames, type ClaimRecord } from './records/pools.ts';

/**
 * Stores the claim with its guard set right. The guard comes with the first grant and keeps a deleted claim in
 * existence until its last pod is back.
 */
export function saveClaim(claim: ClaimRecord): Write {
  if (claim.terminating && claimedNames(claim).length === 0) return remove('claims', claim.id);
  return put('claims', { ...claim, guarded: claim.guarded || claim.allocated.length > 0 });
}

/** Makes orphans of the pods that the ledger shows under the claim, but that it no longer holds. */
export function disown(pods: readonly PoolPod[], claim: ClaimRecord | undefined): Write[] {
  const claimed = new Set(claim && claimedNames(claim));
  return pods.flatMap((pod) =>
    pod.grant?.orphaned === false && !claimed.has(pod.name)
      ? [put('pods', { ...pod, grant: { ...pod.grant, orphaned: true } })]
      : [],
  );
}

const LOSSES_KEPT = 10;

/** The claim without pods that were taken from it. Each leaves a gap for a replacement, unless it was on its way back. */
export function withoutLost(claim: ClaimRecord, lost: { pod: string; reason: string }[], now: number): ClaimRecord {
  const returning = new Set(claim.spec.release);
  const isReturning = ({ pod }: { pod: string }): boolean => claim.terminating || returning.has(pod);
  const missed = lost.filter((loss) => !isReturning(loss));
  const gaps = new Set<string | null>(missed.map(({ pod }) => pod));
  return {
    ...claim,
    allocated: claim.allocated.map((name) => (gaps.has(name) ? null : name)),
    released: [...claim.released, ...lost.filter(isReturning).map(({ pod }) => pod)],
    losses: [...claim.losses, ...missed.map((loss) => ({ ...loss, at: now }))].slice(-LOSSES_KEPT),
  };
}

export function renewedUntil(claim: ClaimRecord, at: number): ClaimRecord {
  const expireTime = new Date(at).toISOString();
  return { ...claim, renewedUntil: expireTime, spec: { ...claim.spec, expireTime } };
}
