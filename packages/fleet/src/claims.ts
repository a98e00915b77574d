import { DEFAULT_NAMESPACE } from '@muster/model';
import { put, remove, type Write } from './plan.ts';
import type { ClaimRecord, PodRecord, Snapshot } from './records.ts';

/** How many more pods the claim should be granted. One that was given back is not replaced. */
export function needOf({
  terminating,
  spec,
  allocated,
}: Pick<ClaimRecord, 'terminating' | 'allocated'> & { spec: { replicas: number } }): number {
  return terminating ? 0 : Math.max(spec.replicas - allocated.filter((name) => name !== null).length, 0);
}

export function heldBy({ allocated, released }: ClaimRecord): string[] {
  const gone = new Set(released);
  return allocated.filter((name): name is string => name !== null && !gone.has(name));
}

export function hasPodsToReturn({ terminating, spec, released }: ClaimRecord): boolean {
  return terminating || spec.release.length > released.length;
}

/**
 * Stores the claim with its guard set right. The guard comes with the first grant and keeps a deleted claim in
 * existence until its last pod is back.
 */
export function saveClaim(claim: ClaimRecord): Write {
  if (claim.terminating && heldBy(claim).length === 0) return remove('claims', claim.id);
  return put('claims', { ...claim, guarded: claim.guarded || claim.allocated.length > 0 });
}

/** Makes orphans of the pods that the ledger shows under the claim, but that it no longer holds. */
export function disown(pods: readonly PodRecord[], claim: ClaimRecord | undefined): Write[] {
  const held = new Set(claim && heldBy(claim));
  return pods.flatMap((pod) =>
    pod.holder?.orphaned === false && !held.has(pod.name)
      ? [put('pods', { ...pod, holder: { ...pod.holder, orphaned: true } })]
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

/** What is known of claims whose stored records cannot be read. They are never taken to hold nothing. */
export function unreadableClaims({ unreadableClaimIds = [], pods }: Snapshot): ClaimRecord[] {
  return unreadableClaimIds.map((id) => {
    const held: PodRecord[] = pods.filter(({ holder }) => holder?.claimId === id);
    const [first] = held;
    return {
      id,
      namespace: first?.namespace ?? DEFAULT_NAMESPACE,
      name: first?.holder?.claimName ?? `unreadable-${id}`,
      labels: {},
      createdAt: first?.holder?.since ?? 0,
      spec: { pool: first?.owner.name ?? '', replicas: held.length, release: [], env: {} },
      allocated: held.map(({ name }) => name),
      released: [],
      guarded: true,
      terminating: false,
      losses: [],
      unreadable: true,
    };
  });
}
