import {
  type ClaimRecord,
  describeExit,
  type FleetView,
  type HostRecord,
  isCurrent,
  isOffered,
  isPooled,
  type Plan,
  type PodRecord,
  type PoolRecord,
  put,
  saveClaim,
  type StartFailure,
  stopped,
  whyBarred,
  whyDraining,
  whyFrozen,
  whyWithheld,
  withoutLost,
  type World,
} from '@muster/fleet';
import { externalCause } from './faults.ts';

/** A pod that ends this soon after it was warm, or was handed over, has failed at start. */
const EARLY_MS = 10_000;
const FIRST_BACKOFF_MS = 1000;
const LONGEST_BACKOFF_MS = 60_000;

function poolPodsOn(fleet: FleetView, host: string): PodRecord[] {
  return fleet.holdersByHost
    .get(host)
    .filter((pod) => isPooled(pod) && isCurrent(pod) && pod.doomed === null && !pod.exit);
}

/** Marks the pool pods on a host, held ones too, whose hardware has failed or is being drained. */
export function doomFailedPods({ fleet }: World, host: string): Plan {
  return poolPodsOn(fleet, host).flatMap((pod) => {
    const cause = externalCause(fleet, { podId: pod.id, host, chips: pod.chips, crashed: false });
    const doomed = cause ? `${cause.reason}: ${cause.message}` : whyDraining(fleet, pod);
    return doomed === null ? [] : [put('pods', { ...pod, doomed })];
  });
}

/** Marks the pool pods on a host whose hardware takes no new work, before any of them can be granted. */
export function evictSickPods({ fleet }: World, host: HostRecord): Plan {
  const barred = whyBarred(host);
  return poolPodsOn(fleet, host.id).flatMap((pod) => {
    const chip = host.chips.find((each) => pod.chips.includes(each.id) && !isOffered(each));
    const cause = chip ? `chip ${chip.id} ${whyWithheld(chip)}` : barred && `its host is ${barred}`;
    return cause && pod.evicted === null
      ? [put('pods', { ...pod, evicted: `to be replaced once idle: ${cause}` })]
      : [];
  });
}

/** Stops the pool's pods that are lost, sick or evicted. The pool owes a pod for each, and a claim gets its own back. */
export function replacePods(world: World, pool: PoolRecord): Plan {
  const { fleet, now } = world;
  const pods = fleet.podsToReplaceByPool.get(pool.id);
  if (pods.length === 0 || whyFrozen(fleet, pool)) return [];

  const plan: Plan = [];
  const lostByClaim = new Map<ClaimRecord, { pod: string; reason: string }[]>();
  let { failure } = pool;
  for (const pod of pods) {
    const cause = externalCause(fleet, { podId: pod.id, host: pod.host, chips: pod.chips, crashed: pod.exit !== null });
    const blamed = pod.doomed ?? (cause && `${cause.reason}: ${cause.message}`);
    const reason = blamed ?? (pod.exit ? `${describeExit(pod.exit)} on ${pod.host}` : 'it was evicted');
    // An older template's crash says nothing about the pods that would be started now.
    if (blamed === undefined && pod.exit && pod.revision === pool.revision)
      failure = failureAfter(failure, pod, reason, now);

    plan.push(put('pods', { ...stopped(pod, { reason, graceMs: pool.spec.graceSeconds * 1000, now }), holder: null }));
    const claim = pod.holder?.orphaned === false && fleet.claims.get(pod.holder.claimId);
    if (claim) lostByClaim.set(claim, [...(lostByClaim.get(claim) ?? []), { pod: pod.name, reason }]);
  }
  for (const [claim, lost] of lostByClaim) plan.push(saveClaim(withoutLost(claim, lost, now)));
  const owed = pods.filter(({ succeeds }) => !succeeds).length;
  return [...plan, put('pools', { ...pool, failure, unplaced: pool.unplaced + owed })];
}

function failureAfter(last: StartFailure | null, pod: PodRecord, message: string, now: number): StartFailure {
  const latest = { at: now, pod: pod.name, message, logTail: pod.exit?.logTail ?? '' };
  const early = pod.warmAt === null || now - Math.max(pod.warmAt, pod.holder?.since ?? 0) < EARLY_MS;
  // Pods started before the last pause ended belong to its round. If they renewed it, it would never grow.
  const sameRound = last !== null && last.streak > 0 && pod.createdAt < last.retryAt;
  if (!early || sameRound) return { streak: 0, retryAt: now, ...last, ...latest };

  const continues = last !== null && now - last.retryAt < 2 * LONGEST_BACKOFF_MS;
  const streak = continues ? last.streak + 1 : 1;
  return { ...latest, streak, retryAt: now + Math.min(LONGEST_BACKOFF_MS, FIRST_BACKOFF_MS * 2 ** (streak - 1)) };
}
