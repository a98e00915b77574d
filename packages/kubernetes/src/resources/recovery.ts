// Rebuilds pools and claims that the database does not know from what the cluster has. These only plan.
import type { V1Pod } from '@kubernetes/client-node';
import { planFromSource, privilegedFields, type SourcedManifest } from '@muster/engine';
import {
  type ClaimRecord,
  type FleetView,
  newId,
  type Plan,
  type PodRecord,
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
import { isTerminating } from '../kinds.ts';
import { podIdOf } from '../marks.ts';
import { heldIn, listsOf, releaseOf } from './claim-record.ts';
import type { ClaimFormat, CustomObject } from './dialect.ts';
import { pooledFactsOf } from './ownership.ts';

export interface FoundClaim {
  object: CustomObject;
  format: ClaimFormat;
  source: Source;
}

/** The pool, its pods and its claims in one plan, so that no pass sees a held pod as idle. */
export function planPoolRecovery(
  world: World,
  { manifest, source }: { manifest: SourcedManifest; source: Source },
  objects: V1Pod[],
  claims: FoundClaim[],
): Plan {
  const { fleet } = world;
  const strays = straysAmong(fleet, objects);
  const earlierId = strays[0]?.owner.uid;
  const id = earlierId && !fleet.pools.get(earlierId) && !fleet.jobs.get(earlierId) ? earlierId : newId(world.random);
  const { name, namespace } = manifest.metadata;
  const pods = strays.map((pod): PodRecord => ({ ...pod, owner: { kind: 'Pool', name, uid: id } }));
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
  const known = isOpen ? fleet.podsByOwner.get(pool.id).filter(({ stop, stray }) => !stop && !stray) : [];
  const strays = straysAmong(fleet, objects).filter(({ owner }) => owner.uid === pool?.id);
  return planTakeOver(world, [...known, ...strays], [claim]);
}

/** As they would be stored as pods of their pool. */
function straysAmong(fleet: FleetView, objects: V1Pod[]): PodRecord[] {
  return objects.flatMap((object) => {
    const pod = fleet.pods.get(podIdOf(object) ?? '');
    if (!pod?.stray || pod.stop || pod.state === 'ended') return [];
    const placement = 'found in Kubernetes';
    return [{ ...pod, ...pooledFactsOf(object), stray: false, createdAt: createdAtOf(object), placement }];
  });
}

export function createdAtOf({ metadata }: Pick<V1Pod, 'metadata'>): number {
  return Date.parse(String(metadata?.creationTimestamp));
}

/** Where two records hold one pod the older claim has it, whatever order they were listed in. */
function planTakeOver(world: World, pods: PodRecord[], claims: FoundClaim[]): Plan {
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
function takeOver({ fleet, now, random }: World, free: Map<string, PodRecord>, found: FoundClaim): Plan {
  const { object, format, source } = found;
  const { namespace, name } = object.metadata;
  const [standIn] = fleet.claimsByName.get(qualifiedName(object.metadata));
  if (standIn && !standIn.unreadable) return [];
  const id = standIn?.id ?? newId(random);
  const terminating = isTerminating(object);
  const isFree = (pod: PodRecord | undefined): pod is PodRecord =>
    pod !== undefined && (pod.holder?.claimId ?? id) === id;

  const read = listsOf(object, format);
  const unreadable = typeof read === 'string' && !terminating;
  if (unreadable && standIn?.source) return [];
  // Any idle pod may have been its own, so deleting it has them all recycled.
  const suspects = [...free.values()].filter((pod) => isFree(pod) && (terminating || pod.holder));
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

  const held = heldIn(lists);
  const kept = held.map((pod) => free.get(pod)).filter(isFree);
  const lost = held
    .filter((pod) => !isFree(free.get(pod)))
    .map((pod) => ({ pod, reason: 'it was gone, or held by another claim' }));
  for (const pod of kept) free.delete(pod.name);
  const holder = { claimId: id, claimName: name, since: now, orphaned: false };
  return [
    ...fleet.podsByClaim.get(id).map((pod) => put('pods', { ...pod, holder: { ...holder, orphaned: true } })),
    ...kept.map((pod) => put('pods', { ...pod, holder })),
    saveClaim(withoutLost(claim, lost, now)),
    ...(unreadable
      ? [warn({ kind: 'Pool', namespace, name: claim.spec.pool }, 'Frozen', `claim ${name}: ${read}`)]
      : []),
  ];
}
