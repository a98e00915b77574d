import {
  type FleetView,
  isLastChoice,
  jobAsSeenFrom,
  type JobRecord,
  latestByRank,
  type Plan,
  type PodRecord,
  podsHoldingName,
  put,
  stopped,
  type World,
} from '@muster/fleet';
import { groupBy } from '@muster/model';
import { type Attempt, startAttempt } from './attempt.ts';
import { seatGang, type Seating } from './blocks.ts';
import { bindingBlocks } from './domains.ts';
import { Draft } from './draft.ts';
import { explainGang, explainNamesakes } from './explain.ts';
import { requestOf } from './fit.ts';
import { fitsEmptyFleet } from './headroom.ts';
import { standbysOf } from './pools/spares.ts';
import { chooseVictims, leastHarmFirst } from './queue/preemption.ts';
import { chipsWanted, excessOf, explainQuota } from './queue/quotas.ts';
import { reservedBy, reserversAhead } from './queue/reservation.ts';
import { endingPods, possibleVictims, type Victim, wouldGoInCircles } from './queue/victims.ts';
import { isWithin, type RankedScope, type Scope, scopesFor } from './scopes.ts';
import type { Vacancy } from './seats.ts';
import { vacanciesOf } from './vacancies.ts';

export type GangPlacement =
  /** Fills every vacant rank. The caller stops the `victims` in the same plan, and the new pods wait for them. */
  | { plan: Plan; victims: JobRecord[] }
  | {
      explain: () => string;
      /** Whether only room is wanting. */
      lacksRoom?: boolean;
      /** When waiting alone will change the answer. */
      until?: number;
    };

interface Wanted {
  vacancies: Vacancy[];
  scopes: RankedScope[];
}

/** The jobs that give way, and the pods that count as gone because they are ending anyway. */
interface Clearance {
  victims: readonly Victim[];
  ending: readonly PodRecord[];
}

const NO_CLEARANCE: Clearance = { victims: [], ending: [] };

export function placeGang(world: World, job: JobRecord, { mayPreempt = false } = {}): GangPlacement {
  const { fleet, now } = world;
  const pods = fleet.podsByOwner.get(job.id);
  const stray = pods.find((pod) => pod.stray);
  if (stray) {
    return {
      explain: () => `waiting for ${stray.name} on ${stray.host}, a pod of this job that the database did not know`,
    };
  }
  const namesakes = podsHoldingName(fleet, job);
  if (namesakes.length > 0) return { explain: () => explainNamesakes(fleet, namesakes) };
  // Until its chips have been released, it would simply be given them again.
  if (job.heldUntil !== undefined && (now < job.heldUntil || predecessorsOf(fleet, job).length > 0)) {
    return { explain: () => 'letting others go first, as it was not ready in time', until: job.heldUntil };
  }

  const vacancies = vacanciesOf(fleet, job);
  const wanted = chipsWanted(fleet, job);
  const excess = excessOf(fleet, job.namespace, wanted);
  const scopes = scopesFor(fleet, job);
  const seating = excess === 0 ? bestSeating(world, job, { vacancies, scopes }) : undefined;
  if (seating) return start(world, job, seating, NO_CLEARANCE);
  const preempting =
    mayPreempt && fitsEmptyFleet(fleet, job) && seatPreempting(world, job, { vacancies, scopes }, excess);
  if (preempting) return preempting;
  if (excess > 0) return { explain: () => explainQuota(fleet, job.namespace, wanted) };
  return {
    explain: () => explainGang(fleet, job, (scope, gone) => draftFor(fleet, job, scope, gone), vacancies),
    lacksRoom: true,
  };
}

/** An abandoned pod may never end, so nothing is planned on what it holds. */
function predecessorsOf(fleet: FleetView, job: JobRecord): PodRecord[] {
  return fleet.podsByOwner
    .get(job.id)
    .filter((pod) => pod.holding && pod.stop !== null && (pod.state === 'ended' || !pod.abandoned));
}

/** The fleet as the job may use it: with its own stopped pods gone, and without the hosts reserved for jobs ahead. */
export function draftFor(fleet: FleetView, job: JobRecord, scope: Scope, alsoGone: readonly PodRecord[] = []): Draft {
  const predecessors = predecessorsOf(fleet, job);
  const ownHosts = new Set(predecessors.map(({ host }) => host));
  const whyReserved = reservedBy(reserversAhead(fleet, job), requestOf(job.spec), job.namespace);
  return Draft.within(fleet, job, scope, {
    gone: [...predecessors, ...alsoGone],
    whyBarred: (host) => (ownHosts.has(host) ? undefined : whyReserved(host)),
  });
}

/** Those of each rank's latest pod, and those that the job left after a fault. */
function usedHosts(fleet: FleetView, job: JobRecord): Set<string> {
  const faults = fleet.incidentsByJob.get(job.id).flatMap((incident) => incident.faults);
  return new Set([...latestByRank(fleet.podsByOwner.get(job.id)).values(), ...faults].map(({ host }) => host));
}

/** In the first tier that has room: the first seating with no drawback, or else the one with the least. */
function bestSeating(world: World, job: JobRecord, { vacancies, scopes }: Wanted): Seating | undefined {
  let best: { seating: Seating; tier: number; drawbacks: number } | undefined;
  for (const scope of scopes) {
    if (best && (best.drawbacks === 0 || scope.tier > best.tier)) break;
    const seating = seat(world, job, { vacancies, scope }, NO_CLEARANCE);
    if (!seating) continue;
    const drawbacks = scopes.length > 1 ? drawbacksOf(world.fleet, seating) : 0;
    if (!best || drawbacks < best.drawbacks) best = { seating, tier: scope.tier, drawbacks };
  }
  return best?.seating;
}

/** Weighed as within one scope: a preferred domain comes before others' spares, and those before doubtful hosts. */
function drawbacksOf(fleet: FleetView, { seats, draft, isSpread = false }: Seating): number {
  const doubtful = seats.flatMap(({ host }) => fleet.hosts.get(host) ?? []).filter(isLastChoice);
  return 4 * Number(isSpread) + 2 * Number(draft.displaced.size > 0) + doubtful.length / seats.length;
}

function seatPreempting(
  world: World,
  job: JobRecord,
  { vacancies, scopes }: Wanted,
  excess: number,
): GangPlacement | undefined {
  const { fleet } = world;
  const candidates = possibleVictims(world, job);
  if (candidates.length === 0) return undefined;
  const ending = endingPods(fleet);
  const gone = [...ending, ...fleet.spares()];
  const blocks = bindingBlocks(fleet, job, vacancies);
  const ways = scopes.flatMap((scope) => {
    const victims = chooseVictims({ fleet, job, draft: draftFor(fleet, job, scope, gone), blocks, excess }, candidates);
    return victims && !wouldGoInCircles(fleet, job, victims) ? [{ scope, victims }] : [];
  });
  // With none, what is ending anyway will make the room.
  if (ways.some(({ victims }) => victims.length === 0)) return undefined;
  for (const { scope, victims } of ways.sort((a, b) => leastHarmFirst(a.victims, b.victims))) {
    const seating = seat(world, job, { vacancies, scope }, { victims, ending });
    if (seating) return start(world, job, seating, { victims, ending });
  }
  return undefined;
}

function goneBy({ victims, ending }: Clearance): PodRecord[] {
  return [...ending, ...victims.flatMap(({ pods }) => pods)];
}

function seat(
  { fleet, settings }: World,
  job: JobRecord,
  { vacancies, scope }: { vacancies: Vacancy[]; scope: Scope },
  clearance: Clearance,
): Seating | null {
  const spares = standbysOf(fleet, job).spares.filter((spare) => isWithin(fleet, spare, scope));
  return seatGang(fleet, job, draftFor(fleet, job, scope, goneBy(clearance)), vacancies, {
    usedHosts: usedHosts(fleet, job),
    preferPreviousHost: settings.preferPreviousHost,
    spares,
    otherSparesByHost: () =>
      groupBy(
        fleet.spares().filter((spare) => !spares.includes(spare)),
        ({ host }) => host,
      ),
  });
}

function start(world: World, job: JobRecord, seating: Seating, clearance: Clearance): GangPlacement {
  const { fleet, now } = world;
  const displaced = [...seating.draft.displaced];
  const attempt: Attempt = {
    seats: seating.seats,
    inTheWay: [...predecessorsOf(fleet, job), ...goneBy(clearance), ...displaced].filter(
      ({ state }) => state !== 'ended',
    ),
    victims: clearance.victims.filter(({ isRunning }) => isRunning).map((victim) => victim.job),
  };
  const started = startAttempt(world, job, attempt);
  if ('outOfPortsOn' in started) return { explain: () => `waiting for a free pod port on ${started.outOfPortsOn}` };
  const yielded = displaced.map((spare) =>
    stopped(spare, { reason: `it yielded to ${jobAsSeenFrom(spare.namespace, job)}`, graceMs: 0, now }),
  );
  const plan = [...yielded.map((spare) => put('pods', spare)), ...started.plan];
  return { plan, victims: attempt.victims };
}
