// What pools, claims and spares must come to in a healed world.
import {
  type ClaimRecord,
  currentPods,
  hasEnded,
  heldBy,
  isCurrent,
  type JobRecord,
  type PodRecord,
  poolOf,
  type PoolRecord,
} from '@muster/fleet';
import { domainsFor, roomFor, unreserved } from './room.ts';
import type { World } from './world/world.ts';

export function whyPoolsUnsettled(world: World): string | null {
  const { stored } = world;
  const problems = [
    ...[...stored.pods.values()].map((pod) => [pod.name, whyLeaked(world, pod)]),
    ...[...stored.claims.values()].map((claim) => [claim.name, whyClaimUnsettled(world, claim)]),
    ...[...stored.pools.values()].map((pool) => [`${pool.name} (${pool.reason})`, whyPoolUnsettled(world, pool)]),
    ...[...stored.jobs.values()].map((job) => [job.name, whyStandbysUnsettled(world, job)]),
  ];
  return problems.find(([, problem]) => problem !== null)?.join(' ') ?? null;
}

function whyLeaked({ stored, processes }: World, pod: PodRecord): string | null {
  if (pod.owner.kind === 'Job' || !isCurrent(pod)) return null;
  if (!stored.pools.get(pod.owner.uid)) return 'has outlived its pool';
  const process = processes.get(pod.id);
  if (!pod.holder) {
    if (process?.ending !== null || !(pod.ready || pod.state === 'waiting')) return 'is idle but not warm';
    return pod.evicted === null ? null : 'is idle but not yet evicted';
  }
  const claim = stored.claims.get(pod.holder.claimId);
  if (!claim || !heldBy(claim).includes(pod.name)) return 'is held by no claim';
  if (process?.order.deferred !== false) return `has not been told of ${claim.name}`;
  return process.ending?.cause === 'finished' || (pod.ready && !process.ending) ? null : 'is held but does not run';
}

function shortfallOf({ spec, allocated }: ClaimRecord): number {
  return Math.max(spec.replicas - allocated.filter((name) => name !== null).length, 0);
}

function whyClaimUnsettled({ stored }: World, claim: ClaimRecord): string | null {
  if (claim.terminating || claim.spec.expireTime !== undefined) return 'has not gone';
  if (heldBy(claim).some((name) => claim.spec.release.includes(name))) return 'still holds a pod that it gave back';
  const pods = stored.podsByOwner.get(poolOf(stored, claim)?.id ?? '');
  const idle = pods.find((pod) => isCurrent(pod) && !pod.holder);
  return idle && shortfallOf(claim) > 0 ? `waits while ${idle.name} is idle` : null;
}

function whyPoolUnsettled(world: World, pool: PoolRecord): string | null {
  const { stored } = world;
  if (pool.jobId !== null) return stored.jobs.get(pool.jobId) ? null : 'has outlived its job';
  const { bufferMin, bufferMax, poolMin, poolMax } = pool.spec.capacity;
  const pods = stored.podsByOwner.get(pool.id).filter(isCurrent);
  const idle = pods.filter(({ holder }) => !holder);
  if (idle.length > bufferMax && pods.length > poolMin) return `has ${idle.length} idle pods, which is too many`;

  if (!unreserved(world).some((machine) => roomFor(machine, pool.spec.template, world.liveProcesses) > 0)) return null;
  if (idle.some(({ revision }) => revision !== pool.revision)) return 'keeps an idle pod of an old template';
  const waiting = [...stored.claims.values()].find((claim) => poolOf(stored, claim) === pool && shortfallOf(claim) > 0);
  const lacksPods = waiting !== undefined || idle.length < bufferMin || pods.length < poolMin;
  return lacksPods && pods.length < poolMax ? 'lacks pods that would fit' : null;
}

function whyStandbysUnsettled(world: World, job: JobRecord): string | null {
  const { stored, machines } = world;
  const { spares: wanted, template, recovery } = job.spec;
  const standbys = stored.poolsByJob.get(job.id).flatMap(({ id }) => stored.podsByOwner.get(id).filter(isCurrent));
  if (hasEnded(job) || recovery.restart === 'never') return standbys.length > 0 ? 'keeps standbys for nothing' : null;
  if (job.queued) return null;

  const ranks = currentPods(stored, job);
  const rankHosts = new Set(ranks.map(({ host }) => host));
  const spares = standbys.filter(({ succeeds }) => !succeeds);
  if (spares.some(({ host }) => rankHosts.has(host))) return 'has a spare beside a rank';
  if (spares.length > wanted) return 'has too many spares';
  const hasRoom = domainsFor(job, ranks, machines)
    .flat()
    .some((machine) => !rankHosts.has(machine.name) && roomFor(machine, template, world.liveProcesses) > 0);
  if (spares.length < wanted && hasRoom) return 'lacks a spare that would fit';

  const toCover = ranks.filter(({ exit }) => template.preload && !exit).map(({ id, host }) => `${id} ${host}`);
  const covered = standbys.flatMap(({ succeeds, host }) => (succeeds ? [`${succeeds.podId} ${host}`] : []));
  return toCover.sort().join() === covered.sort().join() ? null : 'does not have one successor beside each rank';
}
