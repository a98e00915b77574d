import {
  type FleetView,
  jobAsSeenFrom,
  type JobRecord,
  latestByRank,
  type Plan,
  type PodRecord,
  put,
  type RuntimeName,
  stopped,
  type World,
} from '@muster/fleet';
import { groupBy } from '@muster/model';
import { type Attempt, startAttempt } from './attempt.ts';
import { seatGang } from './blocks.ts';
import { bindingBlocks } from './domains.ts';
import { Draft } from './draft.ts';
import { explainGang } from './explain.ts';
import { requestOf } from './fit.ts';
import { runtimesFor, whyOtherRuntime } from './gang-runtime.ts';
import { fitsEmptyFleet } from './headroom.ts';
import { standbysOf } from './pools/spares.ts';
import { chooseVictims } from './queue/preemption.ts';
import { chipsWanted, excessOf, explainQuota } from './queue/quotas.ts';
import { reservedBy, reserversAhead } from './queue/reservation.ts';
import { endingPods, possibleVictims, type Victim, wouldGoInCircles } from './queue/victims.ts';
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
  runtime: RuntimeName | undefined;
}

export function placeGang(world: World, job: JobRecord, { mayPreempt = false } = {}): GangPlacement {
  const { fleet, now } = world;
  const pods = fleet.podsByOwner.get(job.id);
  const stray = pods.find((pod) => pod.stray);
  if (stray) {
    return {
      explain: () => `waiting for ${stray.name} on ${stray.host}, a pod of this job that the database did not know`,
    };
  }
  // Until its chips have been released, it would simply be given them again.
  if (job.heldUntil !== undefined && (now < job.heldUntil || predecessorsOf(fleet, job).length > 0)) {
    return { explain: () => 'letting others go first, as it was not ready in time', until: job.heldUntil };
  }

  const vacancies = vacanciesOf(fleet, job);
  const wanted = chipsWanted(fleet, job);
  const excess = excessOf(fleet, job.namespace, wanted);
  const runtimes = runtimesFor(fleet, job);
  for (const runtime of excess === 0 ? runtimes : []) {
    const placement = seat(world, job, { vacancies, runtime }, []);
    if (placement) return placement;
  }
  for (const runtime of mayPreempt && fitsEmptyFleet(fleet, job) ? runtimes : []) {
    const placement = seatPreempting(world, job, { vacancies, runtime }, excess);
    if (placement) return placement;
  }
  if (excess > 0) return { explain: () => explainQuota(fleet, job.namespace, wanted) };
  return { explain: () => explainGang(fleet, job, draftFor(fleet, job), vacancies), lacksRoom: true };
}

/** An abandoned pod may never end, so nothing is planned on what it holds. */
function predecessorsOf(fleet: FleetView, job: JobRecord): PodRecord[] {
  return fleet.podsByOwner
    .get(job.id)
    .filter((pod) => pod.holding && pod.stop !== null && (pod.state === 'ended' || !pod.abandoned));
}

/** The fleet as the job may use it: with its own stopped pods gone, and without the hosts reserved for jobs ahead. */
export function draftFor(
  fleet: FleetView,
  job: JobRecord,
  alsoGone: readonly PodRecord[] = [],
  runtime?: RuntimeName,
): Draft {
  const [first, ...others] = runtimesFor(fleet, job);
  const only = runtime ?? (others.length === 0 ? first : undefined);
  const request = requestOf(job.spec);
  const predecessors = predecessorsOf(fleet, job);
  const ownHosts = new Set(predecessors.map(({ host }) => host));
  const whyReserved = reservedBy(reserversAhead(fleet, job), request, job.namespace);
  return new Draft(fleet, request, {
    gone: [...predecessors, ...alsoGone],
    whyBarred: (host) => whyOtherRuntime(fleet, host, only) ?? (ownHosts.has(host) ? undefined : whyReserved(host)),
  });
}

/** Those of each rank's latest pod, and those that the job left after a fault. */
function usedHosts(fleet: FleetView, job: JobRecord): Set<string> {
  const faults = fleet.incidentsByJob.get(job.id).flatMap((incident) => incident.faults);
  return new Set([...latestByRank(fleet.podsByOwner.get(job.id)).values(), ...faults].map(({ host }) => host));
}

function seatPreempting(world: World, job: JobRecord, wanted: Wanted, excess: number): GangPlacement | undefined {
  const { vacancies, runtime } = wanted;
  const { fleet } = world;
  const candidates = possibleVictims(world, job);
  if (candidates.length === 0) return undefined;
  const ending = endingPods(fleet);
  const draft = draftFor(fleet, job, [...ending, ...fleet.spares()], runtime);
  const victims = chooseVictims(
    { fleet, job, draft, blocks: bindingBlocks(fleet, job, vacancies), excess },
    candidates,
  );
  // With none, what is ending anyway will make the room.
  if (!victims?.length || wouldGoInCircles(fleet, job, victims)) return undefined;
  return seat(world, job, wanted, victims, ending);
}

function seat(
  world: World,
  job: JobRecord,
  { vacancies, runtime }: Wanted,
  victims: readonly Victim[],
  ending: readonly PodRecord[] = [],
): GangPlacement | undefined {
  const { fleet, settings, now } = world;
  const gone = [...ending, ...victims.flatMap(({ pods }) => pods)];
  const spares = standbysOf(fleet, job).spares.filter(({ host }) => !whyOtherRuntime(fleet, host, runtime));
  const seating = seatGang(fleet, job, draftFor(fleet, job, gone, runtime), vacancies, {
    usedHosts: usedHosts(fleet, job),
    preferPreviousHost: settings.preferPreviousHost,
    spares,
    otherSparesByHost: () =>
      groupBy(
        fleet.spares().filter((spare) => !spares.includes(spare)),
        ({ host }) => host,
      ),
  });
  if (!seating) return undefined;

  const displaced = [...seating.draft.displaced];
  const attempt: Attempt = {
    seats: seating.seats,
    inTheWay: [...predecessorsOf(fleet, job), ...gone, ...displaced].filter(({ state }) => state !== 'ended'),
    victims: victims.filter(({ isRunning }) => isRunning).map((victim) => victim.job),
  };
  const started = startAttempt(world, job, attempt);
  if ('outOfPortsOn' in started) return { explain: () => `waiting for a free pod port on ${started.outOfPortsOn}` };
  const yielded = displaced.map((spare) =>
    stopped(spare, { reason: `it yielded to ${jobAsSeenFrom(spare.namespace, job)}`, graceMs: 0, now }),
  );
  const plan = [...yielded.map((spare) => put('pods', spare)), ...started.plan];
  return { plan, victims: attempt.victims };
}
