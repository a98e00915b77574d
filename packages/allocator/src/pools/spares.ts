// A job's spares are a pool that it owns. That pool also keeps the successors that `preload` puts beside each rank.
import {
  currentPods,
  type FleetView,
  hasEnded,
  historyOf,
  isSchedulable,
  isWarm,
  type JobRecord,
  needsReplacing,
  oldestFirst,
  type Plan,
  type PodRecord,
  podsStanding,
  type PoolRecord,
  put,
  subHealthyChipOf,
  type World,
} from '@muster/fleet';
import { limits, type PoolSpec } from '@muster/model';
import { isUsable, requestOf } from '../fit.ts';
import { isWithin, spareScopeOf } from '../scopes.ts';
import { configurePool, removePool, stopPods } from './lifecycle.ts';

/** Loading the program again would compete with the ranks that are only just resuming. */
const REFILL_DELAY_MS = 1000;

function poolSpecOf(fleet: FleetView, job: JobRecord): PoolSpec {
  const { template } = job.spec;
  const spares = sparesWanted(fleet, job);
  const allAtOnce = { maxUnavailable: '100%' };
  return {
    template,
    capacity: { bufferMin: spares, bufferMax: spares, poolMin: 0, poolMax: limits.podsPerPool },
    recycle: 'Delete',
    restart: { retryIntervalSeconds: 30, maxRetries: 3 },
    scaleStrategy: allAtOnce,
    updateStrategy: allAtOnce,
    // Neither a spare nor a successor has done anything worth saving.
    graceSeconds: 0,
  };
}

/** Gives a placed job the pool that it should have, and stops the standbys that no longer cover anything. */
export function syncSpares(world: World, jobId: string): Plan {
  const { fleet } = world;
  const job = fleet.jobs.get(jobId);
  const [pool] = fleet.poolsByJob.get(jobId);
  // Between attempts, every standby may be about to get a rank.
  if (job && pool && !hasEnded(job) && currentPods(fleet, job).length < job.spec.replicas) return [];
  if (!job || !wantsStandbys(fleet, job)) return pool ? removePool(world, pool, 'its job no longer needs it') : [];

  const { namespace, name } = job;
  const wanted = configurePool(world, pool, { namespace, name, labels: {}, spec: poolSpecOf(fleet, job), jobId });
  if (wanted.generation !== pool?.generation) return [put('pools', wanted)];

  const request = requestOf(job.spec);
  const ranks = currentPods(fleet, job);
  const rankHosts = new Set(ranks.map(({ host }) => host));
  const running = new Set(ranks.filter(({ exit }) => exit?.code !== 0).map(({ id }) => id));
  const scope = spareScopeOf(fleet, job);
  const isUseless = (spare: PodRecord): boolean =>
    rankHosts.has(spare.host) ||
    !isWithin(fleet, spare, scope) ||
    (fleet.hosts.get(spare.host)?.chips.some((chip) => spare.chips.includes(chip.id) && !isUsable(chip, request)) ??
      false);
  return [
    ...stopPods(
      world,
      pool,
      podsStanding(fleet, pool, 'warm', 'cold').filter(isUseless),
      'it shares a host with a rank, or its chips or address cannot serve one',
    ),
    ...stopPods(
      world,
      pool,
      podsStanding(fleet, pool, 'successor').filter(({ succeeds }) => !running.has(succeeds?.podId ?? '')),
      'its predecessor is gone',
    ),
  ];
}

function wantsStandbys(fleet: FleetView, job: JobRecord): boolean {
  const { template, recovery } = job.spec;
  if (job.attempt === 0 || hasEnded(job) || recovery.restart === 'never') return false;
  return template.preload || sparesWanted(fleet, job) > 0;
}

/** A hot switch needs a stand-in for each sub-healthy rank. */
function sparesWanted(fleet: FleetView, job: JobRecord): number {
  const { spares, recovery } = job.spec;
  if (recovery.onSubHealth !== 'hotSwitch' || job.foreign) return spares;
  return Math.max(spares, currentPods(fleet, job).filter((pod) => subHealthyChipOf(fleet, pod)).length);
}

/** Those that could take a rank now: spares with the warm ones first, and successors by their predecessor's id. */
export function standbysOf(
  fleet: FleetView,
  job: JobRecord,
): { spares: PodRecord[]; successors: Map<string, PodRecord> } {
  const [pool] = fleet.poolsByJob.get(job.id);
  const request = requestOf(job.spec);
  const isFit = (pod: PodRecord): boolean => {
    const host = fleet.hosts.get(pod.host);
    return (
      host !== undefined &&
      isSchedulable(host) &&
      !needsReplacing(pod) &&
      host.chips.every((chip) => !pod.chips.includes(chip.id) || isUsable(chip, request))
    );
  };
  const spares = pool ? podsStanding(fleet, pool, 'warm', 'cold').filter(isFit) : [];
  const successors = pool ? podsStanding(fleet, pool, 'successor').filter(isFit) : [];
  return {
    // One that is still loading is nearer to ready than a new pod would be.
    spares: spares.sort((a, b) => Number(isWarm(b)) - Number(isWarm(a)) || oldestFirst(a, b)),
    successors: new Map(successors.map((pod) => [pod.succeeds?.podId ?? '', pod])),
  };
}

export function ranksWithoutSuccessor(fleet: FleetView, job: JobRecord, pool: PoolRecord): PodRecord[] {
  if (!job.spec.template.preload) return [];
  const covered = new Set(podsStanding(fleet, pool, 'successor').map(({ succeeds }) => succeeds?.podId));
  const added = new Map<string, number>();
  return currentPods(fleet, job).filter(({ id, exit, host: name }) => {
    const host = fleet.hosts.get(name);
    if (exit || covered.has(id) || !host || !isSchedulable(host)) return false;
    added.set(name, (added.get(name) ?? 0) + 1);
    return fleet.capacity.usage(name).pods + (added.get(name) ?? 0) <= limits.podsPerHost;
  });
}

/** When the job's pool may start pods; null while the job recovers. */
export function refillAt(fleet: FleetView, job: JobRecord): number | null {
  if (job.phase === 'Recovering') return null;
  return (historyOf(fleet, job.id)[0]?.recoveredAt ?? -Infinity) + REFILL_DELAY_MS;
}
