import {
  type ClaimRecord,
  describeExit,
  type EarlyPod,
  type FleetView,
  grantOf,
  type HostRecord,
  isCurrent,
  isEarlyPod,
  isOffered,
  type Plan,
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
import { causeToMove, externalCause, involvementOf } from '@muster/health';
import { backOffMs } from '@muster/model';

/** A pod that ends this soon after it was warm, or was handed over, has failed at start. */
const EARLY_MS = 10_000;
const FIRST_BACKOFF_MS = 1000;
const LONGEST_BACKOFF_MS = 60_000;

function earlyPodsOn(fleet: FleetView, host: string): EarlyPod[] {
  return fleet.holdersByHost
    .get(host)
    .filter(isEarlyPod)
    .filter((pod) => isCurrent(pod) && pod.mustReplace === null && !pod.exit);
}

/** Marks the spares, successors and pool pods on a host, claimed ones too, whose hardware has failed or is being drained. */
export function markFailedPods({ fleet }: World, host: string): Plan {
  return earlyPodsOn(fleet, host).flatMap((pod) => {
    const cause = causeToMove(fleet, involvementOf(pod, false));
    const mustReplace = cause ? `${cause.reason}: ${cause.message}` : whyDraining(fleet, pod);
    return mustReplace === null ? [] : [put('pods', { ...pod, mustReplace })];
  });
}

/** Marks those whose hardware takes no new work, before any of them can be granted. */
export function evictSickPods({ fleet }: World, host: HostRecord): Plan {
  const barred = whyBarred(host);
  return earlyPodsOn(fleet, host.id).flatMap((pod) => {
    const chip = host.chips.find((each) => pod.chips.includes(each.id) && !isOffered(each));
    const cause = chip ? `chip ${chip.id} ${whyWithheld(chip)}` : barred && `its host is ${barred}`;
    return cause && pod.evicted === undefined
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
    const { reason, failed } = whyReplaced(fleet, pod);
    // An older template's crash says nothing about the pods that would be started now.
    if (failed && pod.revision === pool.revision) failure = failureAfter(failure, pod, reason, now);

    plan.push(put('pods', { ...stopped(pod, { reason, graceMs: pool.spec.graceSeconds * 1000, now }), grant: null }));
    const claim = pod.grant?.orphaned === false && fleet.claims.get(pod.grant.claimId);
    if (claim) lostByClaim.set(claim, [...(lostByClaim.get(claim) ?? []), { pod: pod.name, reason }]);
  }
  for (const [claim, lost] of lostByClaim) plan.push(saveClaim(withoutLost(claim, lost, now)));
  return [...plan, put('pools', { ...pool, failure, unplaced: pool.unplaced + pods.length })];
}

/** It has `failed` if it ended by itself, or if Kubernetes would not let it get warm, and no hardware explains that. */
export function whyReplaced(fleet: FleetView, pod: EarlyPod): { reason: string; failed: boolean } {
  const cause = externalCause(fleet, involvementOf(pod, pod.exit !== null));
  const blamed = pod.mustReplace ?? (cause && `${cause.reason}: ${cause.message}`);
  const isRefused = pod.ousted === true && !cause && pod.warmAt === undefined;
  if (blamed !== undefined || !pod.exit) return { reason: blamed ?? 'it was evicted', failed: isRefused };
  return { reason: `${describeExit(pod.exit)} on ${pod.host}`, failed: true };
}

export function failureAfter(last: StartFailure | null, pod: EarlyPod, reason: string, now: number): StartFailure {
  const message = pod.ousted ? `ended before it was warm, as ${reason}` : reason;
  const latest = { at: now, pod: pod.name, message, logTail: pod.exit?.logTail ?? '' };
  const early = pod.warmAt === undefined || now - Math.max(pod.warmAt, grantOf(pod)?.since ?? 0) < EARLY_MS;
  // Pods started before the last pause ended belong to its round. If they renewed it, it would never grow.
  const sameRound = last !== null && last.streak > 0 && pod.createdAt < last.retryAt;
  if (!early || sameRound) return { streak: 0, retryAt: now, ...last, ...latest };

  const continues = last !== null && now - last.retryAt < 2 * LONGEST_BACKOFF_MS;
  const streak = continues ? last.streak + 1 : 1;
  return { ...latest, streak, retryAt: now + backOffMs(streak - 1, FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS) };
}
