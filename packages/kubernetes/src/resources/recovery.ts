// Rebuilds pools and claims that the database does not know from what the cluster has. These only plan.
import type { V1Pod } from '@kubernetes/client-node';
import { planFromSource, privilegedFields, type SourcedManifest } from '@muster/api';
import {
  type ClaimRecord,
  type FleetView,
  isWarm,
  newId,
  type Plan,
  type PoolPod,
  put,
  qualifiedName,
  saveClaim,
  type Source,
  tell,
  warn,
  withoutLost,
  type World,
} from '@muster/fleet';
import { count } from '@muster/model';
import { isTerminating, podIdOf } from '../objects.ts';
import { claimedIn, listsOf, releaseOf } from './claim-record.ts';
import type { ClaimFormat, CustomObject } from './dialect.ts';
import { pooledFactsOf } from './ownership.ts';

export interface FoundClaim {
  object: CustomObject;
  format: ClaimFormat;
  source: Source;
}

/** The pool, its pods and its claims in one plan, so that no pass sees a claimed pod as idle. */
export function planPoolRecovery(
  world: World,
  { manifest, source }: { manifest: SourcedManifest; source: Source },
  objects: V1Pod[],
  claims: FoundClaim[],
): Plan {
  const { fleet } = world;
  const unknown = unknownAmong(fleet, objects);
  const earlierId = unknown[0]?.owner.uid;
  const id = earlierId && !fleet.pools.get(earlierId) && !fleet.jobs.get(earlierId) ? earlierId : newId(world.random);
  const { name, namespace } = manifest.metadata;
  const pods = unknown.map((pod): PoolPod => ({ ...pod, owner: { kind: 'Pool', name, uid: id } }));
  const found = `found ${count(pods.length, 'pod')} and ${count(claims.length, 'claim')} in Kubernetes`;
  return [
    ...planFromSource(world, manifest, source, id),
    ...pods.map((pod) => put('pods', pod)),
    ...planTakeOver(world, pods, claims),
    ...(pods.length > 0 ? [tell({ kind: 'Pool', namespace, name }, 'Recovered', found)] : []),
  ];
}

/** For one claim, whose pool the database has or nobody does. */
export function planClaimRecovery(world: World, claim: FoundClaim, objects: V1Pod[]): Plan {
  const { fleet } = world;
  const { object, format } = claim;
  const [pool] = fleet.poolsByName.get(qualifiedName({ ...object.metadata, name: format.poolOf(object) }));
  // Whoever makes an object writes its annotations, so they open no pool that its spec could not.
  const isOpen = pool && privilegedFields(pool.spec.template).length === 0;
  const known = isOpen
    ? fleet.podsByOwner
        .get(pool.id)
        .filter((pod): pod is PoolPod => pod.kind === 'pool' && pod.runtime === 'kubernetes' && !pod.stop)
    : [];
  const unknown = unknownAmong(fleet, objects).filter(({ owner }) => owner.uid === pool?.id);
  return planTakeOver(world, [...known, ...unknown], [claim]);
}

/** As they would be stored as pods of their pool. */
function unknownAmong(fleet: FleetView, objects: V1Pod[]): PoolPod[] {
  return objects.flatMap((object) => {
    const pod = fleet.pods.get(podIdOf(object) ?? '');
    if (pod?.kind !== 'unknown' || pod.stop || pod.state === 'ended') return [];
    const createdAt = createdAtOf(object);
    const found = { createdAt, warmAt: isWarm(pod) ? createdAt : undefined, placement: 'found in Kubernetes' };
    return [
      { ...pod, ...pooledFactsOf(object), ...found, kind: 'pool', deferred: false, grant: null, restartBy: null },
    ];
  });
}

export function createdAtOf({ metadata }: Pick<V1Pod, 'metadata'>): number {
  return Date.parse(String(metadata?.creationTimestamp));
}

/** Where two records hold one pod the older claim has it, whatever order they were listed in. */
function planTakeOver(world: World, pods: PoolPod[], claims: FoundClaim[]): Plan {
  const free = new Map(pods.map((pod) => [pod.name, pod]));
  const isUnreadable = ({ object, format }: FoundClaim): number => Number(typeof listsOf(object, format) === 'string');
  return [...claims]
    .sort(
      (a, b) =>
        isUnreadable(a) - isUnreadable(b) ||
        createdAtOf(a.object) - createdAtOf(b.object) ||
        a.source.uid.localeCompare(b.source.uid),
    )
    .flatMap((claim) => takeOver(world, free, claim));
}

/** Only the lists are read, so that a claim whose spec is refused still keeps its pods. The spec follows. */
function takeOver({ fleet, now, random }: World, free: Map<string, PoolPod>, found: FoundClaim): Plan {
  const { object, format, source } = found;
  const { namespace, name } = object.metadata;
  const [stored] = fleet.claimsByName.get(qualifiedName(object.metadata));
  if (stored && !stored.unreadable) return [];
  const id = stored?.id ?? newId(random);
  const terminating = isTerminating(object);
  const isFree = (pod: PoolPod | undefined): pod is PoolPod => pod !== undefined && (pod.grant?.claimId ?? id) === id;

  const read = listsOf(object, format);
  const unreadable = typeof read === 'string' && !terminating;
  if (unreadable && stored?.source) return [];
  // Any idle pod may have been its own, so deleting it has them all recycled.
  const suspects = [...free.values()].filter((pod) => isFree(pod) && (terminating || pod.grant));
  const lists = typeof read === 'string' ? { allocated: suspects.map((pod) => pod.name), released: [] } : read;
  const granted = new Set(lists.allocated);
  const released = lists.released.filter((pod) => granted.has(pod));
  const release = [...new Set([...released, ...releaseOf(object, format)])].filter((pod) => granted.has(pod));
  const claim: ClaimRecord = {
    id,
    namespace,
    name,
    source,
    terminating,
    unreadable,
    released,
    labels: {},
    createdAt: createdAtOf(object),
    spec: { pool: format.poolOf(object), replicas: 0, release, env: {} },
    allocated: lists.allocated,
    guarded: true,
    losses: [],
  };

  const claimed = claimedIn(lists);
  const kept = claimed.map((pod) => free.get(pod)).filter(isFree);
  const lost = claimed
    .filter((pod) => !isFree(free.get(pod)))
    .map((pod) => ({ pod, reason: 'it was gone, or held by another claim' }));
  for (const pod of kept) free.delete(pod.name);
  const grant = { claimId: id, claimName: name, since: now, orphaned: false };
  return [
    ...fleet.podsByClaim.get(id).map((pod) => put('pods', { ...pod, grant: { ...grant, orphaned: true } })),
    ...kept.map((pod) => put('pods', { ...pod, grant })),
    saveClaim(withoutLost(claim, lost, now)),
    ...(unreadable
      ? [warn({ kind: 'Pool', namespace, name: claim.spec.pool }, 'Frozen', `claim ${name}: ${read}`)]
      : []),
  ];
}
