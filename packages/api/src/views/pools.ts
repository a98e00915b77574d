// Pools and claims as the API shows them. Their counts are read from the indexes, so they are never stale or stored.
import {
  availablePods,
  claimedNames,
  type ClaimRecord,
  countOutOfReach,
  countStanding,
  type FleetView,
  mayGrowOutsideKubernetes,
  needOf,
  poolKey,
  poolOf,
  type PoolRecord,
  timeOf,
  whyFrozen,
} from '@muster/fleet';
import { type Claim, count, type Pool } from '@muster/model';
import { envelope } from './envelope.ts';
import { failureView, namedPodView, withTrouble } from './views.ts';

export function poolView(fleet: FleetView, pool: PoolRecord): Pool {
  const updated = (use: string): number => fleet.podsByRevision.count(poolKey(pool.id, `${use} ${pool.revision}`));
  return {
    ...envelope('Pool', pool),
    spec: pool.spec,
    status: {
      total: countStanding(fleet, pool, 'warm', 'cold', 'claimed', 'claimedCold'),
      allocated: countStanding(fleet, pool, 'claimed', 'claimedCold'),
      available: countStanding(fleet, pool, 'warm') - countOutOfReach(fleet, pool),
      updated: updated('idle') + updated('claimed'),
      revision: pool.revision,
      observedGeneration: pool.generation,
      reason: whyFrozen(fleet, pool) ?? withTrouble(fleet, 'Pool', pool.id, pool.reason),
      lastFailure: failureView(pool),
    },
  };
}

export function claimView(fleet: FleetView, claim: ClaimRecord): Claim {
  const ledger = new Map(fleet.podsByClaim.get(claim.id).map((pod) => [pod.name, pod]));
  for (const name of claim.terminating ? [...ledger.keys()] : claim.spec.release) ledger.delete(name);
  const pods = claimedNames(claim).flatMap((name) => ledger.get(name) ?? []);
  // One that has exited 0 will never be ready again, and is not waited for.
  const starting = pods.filter(({ ready, exit }) => !ready && !exit).length;
  return {
    ...envelope('Claim', claim),
    spec: claim.spec,
    status: {
      ...progressOf(fleet, claim, starting),
      ready: pods.filter(({ ready }) => ready).length,
      pods: pods.map((pod) => namedPodView(fleet, pod)),
      released: [...claim.released],
      losses: claim.losses.map((loss) => ({ ...loss, at: timeOf(loss.at) })),
    },
  };
}

/** Whether the claim cannot be filled until another gives pods back. */
export function isPoolFullFor(fleet: FleetView, claim: ClaimRecord): boolean {
  const pool = poolOf(fleet, claim);
  const need = needOf(claim);
  return !!pool && need > 0 && countStanding(fleet, pool, 'claimed', 'claimedCold') + need > pool.spec.capacity.poolMax;
}

function progressOf(fleet: FleetView, claim: ClaimRecord, starting: number): Pick<Claim['status'], 'phase' | 'reason'> {
  if (claim.terminating)
    return { phase: 'Terminating', reason: `recycling ${count(claimedNames(claim).length, 'pod')}` };
  if (claim.unreadable)
    return { phase: 'Blocked', reason: 'its stored record is unreadable; delete it to give its pods back' };
  const need = needOf(claim);
  if (need === 0) {
    return starting === 0
      ? { phase: 'Ready', reason: '' }
      : { phase: 'Pending', reason: `${count(starting, 'pod')} granted but not ready` };
  }

  const name = claim.spec.pool;
  const pool = poolOf(fleet, claim);
  if (!pool) {
    return {
      phase: 'Blocked',
      reason: name === '' ? 'it names no pool' : `no such pool: ${name} not found in namespace ${claim.namespace}`,
    };
  }
  const frozen = whyFrozen(fleet, pool);
  if (frozen) return { phase: 'Blocked', reason: `pool ${name} is ${frozen}` };

  const { poolMax } = pool.spec.capacity;
  const waiting = `waiting for ${count(need, 'pod')}`;
  const wanted = claim.spec.replicas - claim.spec.release.length;
  if (wanted > poolMax)
    return {
      phase: 'Blocked',
      reason: `asks for ${count(wanted, 'pod')}, but pool ${name} is full at its poolMax of ${poolMax}`,
    };
  if (claim.source && mayGrowOutsideKubernetes(fleet, pool))
    return {
      phase: 'Blocked',
      reason: `a custom resource gets only pods on Kubernetes, and pool ${name} starts none for it without a podTemplate`,
    };
  const [idle] = claim.refusesRoot && countStanding(fleet, pool, 'cold') === 0 ? availablePods(fleet, pool) : [];
  if (idle?.mayBeRoot)
    return {
      phase: 'Blocked',
      reason: `the idle pods of pool ${name} run as root, which needs a token with --users root`,
    };
  if (isPoolFullFor(fleet, claim)) {
    return {
      phase: 'Pending',
      reason: `${waiting}: pool ${name} is full at its poolMax of ${poolMax}, until another claim gives pods back`,
    };
  }
  if (pool.reason !== '') return { phase: 'Pending', reason: `${waiting}: pool ${name} is ${pool.reason}` };
  const stranded = countStanding(fleet, pool, 'cold') === 0 && countOutOfReach(fleet, pool) > 0;
  return {
    phase: 'Pending',
    reason: `${waiting}: ${stranded ? `the idle pods of pool ${name} are on hosts that take no new work` : 'pods are starting'}`,
  };
}
