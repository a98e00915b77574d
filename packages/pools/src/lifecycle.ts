import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import {
  claimedNames,
  newId,
  type Plan,
  type PodRecord,
  type PoolRecord,
  put,
  qualifiedName,
  remove,
  saveClaim,
  stopped,
  withoutLost,
  type World,
} from '@muster/fleet';

/** Keys are sorted first, so the order that a manifest lists them in changes nothing. */
export function revisionOf(template: object): string {
  const sorted = (_key: string, value: unknown): unknown =>
    value && typeof value === 'object' && !Array.isArray(value)
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
      : value;
  return createHash('sha256').update(JSON.stringify(template, sorted)).digest('hex').slice(0, 16);
}

type Wanted = Pick<PoolRecord, 'namespace' | 'name' | 'labels' | 'spec'>;

/** The pool as it should now be stored. */
export function configurePool({ now, random }: World, existing: PoolRecord | undefined, wanted: Wanted): PoolRecord {
  if (existing && isDeepStrictEqual(existing.spec, wanted.spec)) return { ...existing, ...wanted };
  const revision = revisionOf(wanted.spec.template);
  const fresh = { revision, starved: false, reason: '', failure: null, admission: undefined };
  if (!existing) return { ...wanted, ...fresh, id: newId(random), createdAt: now, generation: 1, unplaced: 0 };
  return {
    ...existing,
    ...wanted,
    ...(revision === existing.revision ? {} : fresh),
    generation: existing.generation + 1,
  };
}

export function stopPods({ now }: World, pool: PoolRecord, pods: PodRecord[], reason: string): Plan {
  return pods.map((pod) =>
    put(
      'pods',
      stopped(pod.kind === 'pool' ? { ...pod, grant: null } : pod, {
        reason,
        graceMs: pool.spec.graceSeconds * 1000,
        now,
      }),
    ),
  );
}

/** The pool's pods go with it, claimed ones too. */
export function removePool(world: World, pool: PoolRecord, reason: string): Plan {
  const { fleet, now } = world;
  const pods = fleet.podsByOwner.get(pool.id).filter(({ stop }) => !stop);
  const claims = fleet.claimsByPool.get(qualifiedName(pool)).map((claim) => {
    const lost = claimedNames(claim).map((pod) => ({ pod, reason }));
    return saveClaim(withoutLost(claim, lost, now));
  });
  return [remove('pools', pool.id), ...stopPods(world, pool, pods, reason), ...claims];
}
