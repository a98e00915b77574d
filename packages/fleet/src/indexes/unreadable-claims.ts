import { DEFAULT_NAMESPACE } from '@muster/model';
import { grantOf } from '../records/pods.ts';
import type { ClaimRecord } from '../records/pools.ts';
import type { Snapshot } from '../records/tables.ts';

/** What is known of claims whose stored records cannot be read. They are never taken to hold nothing. */
export function unreadableClaims({ unreadableClaimIds = [], pods }: Snapshot): ClaimRecord[] {
  return unreadableClaimIds.map((id) => {
    const claimed = pods.filter((pod) => grantOf(pod)?.claimId === id);
    const [first] = claimed;
    return {
      id,
      namespace: first?.namespace ?? DEFAULT_NAMESPACE,
      name: grantOf(first)?.claimName ?? `unreadable-${id}`,
      labels: {},
      createdAt: grantOf(first)?.since ?? 0,
      spec: { pool: first?.owner.name ?? '', replicas: claimed.length, release: [], env: {} },
      allocated: claimed.map(({ name }) => name),
      released: [],
      guarded: true,
      terminating: false,
      losses: [],
      unreadable: true,
    };
  });
}
