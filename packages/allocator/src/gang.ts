// Where a job's vacant ranks go: `placeGang` says whether they may be placed now, and `chooseHosts` on which hosts.
import {
  type ChipModel,
  type FleetView,
  gangOf,
  isLastChoice,
  isStopping,
  isWithdrawn,
  type JobRecord,
  type Plan,
  type PodRecord,
  podsHoldingName,
  qualifiedName,
  runtimeOf,
  unknownPodsOf,
  type WaitingPod,
  type World,
} from '@muster/fleet';
import { sum } from '@muster/model';
import { answerOf, doubtAgainst, isShutOut, shareFor, whyNotAdmitted, withDoubtAsRefusal } from './admission.ts';
import { planAttempt } from './attempt.ts';
import { byHost, Draft, type DraftIn } from './draft.ts';
import { explainGang, explainNamesakes } from './explain.ts';
import { type Fit, requestOf } from './fit.ts';
import { waysToPreempt } from './queue/preemption.ts';
import { chipsWanted, excessOf, explainQuota } from './queue/quotas.ts';
import { reservedBy, reserversAhead } from './queue/reservation.ts';
import type { Victim } from './queue/victims.ts';
import { isWithin, type RankedScope, type Scope, scopesFor } from './scopes.ts';
import { usableSparesOf } from './spares.ts';
import { type ChooseHosts, type GangPlacement, placeBlocks } from './topology.ts';
import { type RankPlacement, vacanciesOf, type Vacancy } from './vacancies.ts';

/** A pod for every vacant rank. The `victims` must be stopped in the same plan, and the new pods wait for them. */
export interface Placed {
  readonly plan: Plan;
  readonly victims: JobRecord[];
  readonly chipModel: ChipModel | undefined;
  readonly summary: string;
}

export interface Refused {
  explain(this: void): string;
  /** Whether only room is wanting. */
  readonly lacksRoom?: boolean;
  /** When waiting alone will change the answer. */
  readonly until?: number;
  /** Others would give way, were the cluster known to admit it. */
  readonly asks?: boolean;
}

export function placeGang(world: World, job: JobRecord, { mayPreempt = false } = {}): Placed | Refused {
  const { fleet, now } = world;
  const [unknown] = unknownPodsOf(fleet, job);
  if (unknown) {
    return {
      explain: () => `waiting for ${unknown.name} on ${unknown.host}, a pod of this job that the database did not know`,
    };
  }
  const namesakes = podsHoldingName(fleet, job);
  if (namesakes.length > 0) return { explain: () => explainNamesakes(fleet, namesakes) };
  const leased = fleet.leasedByJobName.get(qualifiedName(job));
  const returned = leased.find(isStopping);
  if (returned) return { explain: () => `waiting for ${returned.name} to end, as its host has joined again` };
  // A start may have found the clock set ahead.
  const sinceStart = leased.length > 0 ? world.contact.listeningSince + world.settings.lostAfterMs : 0;
  const until = Math.max(
    ...leased.map(({ hostRemovedAt, mayRunUntil = 0 }) => (hostRemovedAt ? Math.max(mayRunUntil, sinceStart) : 0)),
  );
  if (now < until) return { explain: () => 'waiting for the lease of a removed host to run out', until };
  // Until its chips have been released, it would simply be given them again.
  if (job.yieldsUntil !== undefined && (now < job.yieldsUntil || predecessorsOf(fleet, job).length > 0)) {
    return { explain: () => 'letting others go first, as it was not ready in time', until: job.yieldsUntil };
  }

  const withdrawn = gangOf(fleet, job).pods('stopping').find(isWithdrawn);
  if (withdrawn) return { explain: () => whyNotAdmitted(job) ?? `waiting for ${withdrawn.name} to end` };

  const wanted = chipsWanted(fleet, job);
  const excess = excessOf(fleet, job.namespace, wanted);
  const isShut = isShutOut(fleet, job);
  const restraint = whyPreemptsNobody(job);
  const preempts = mayPreempt && restraint === undefined;
  const way = (isShut ? undefined : findWay(world, job, excess, preempts)) ?? findShare(world, job, excess, preempts);
  if (way) return takeWay(world, job, way);
  if (excess > 0) return { explain: () => explainQuota(fleet, job.namespace, wanted) };
  const explainRoom = (): string =>
    explainGang(fleet, job, (scope, gone) => draftFor(fleet, job, scope, gone), vacanciesOf(fleet, job));
  return {
    explain: () =>
      [whyNotAdmitted(job), !isShut && explainRoom(), job.spec.priority > 0 && restraint].filter(Boolean).join('; '),
    lacksRoom: !isShut,
  };
}

function whyPreemptsNobody({ admission, exclusions }: JobRecord): string | undefined {
  if (admission?.gated) return 'it preempts nobody, as its pods must pass a scheduling gate';
  return exclusions?.inDoubt ? 'it preempts nobody, as its last pods were not bound' : undefined;
}

/** A place for every vacant rank, once the pods that are `gone` have ended. */
interface Way {
  readonly placement: GangPlacement;
  readonly victims: readonly Victim[];
  readonly gone: readonly PodRecord[];
}

/** In free room if there is any, and otherwise at the least harm. `going` give way in any case. */
function findWay(
  world: World,
  job: JobRecord,
  excess: number,
  mayPreempt: boolean,
  going: readonly Victim[] = [],
): Way | undefined {
  const { fleet } = world;
  const vacancies = vacanciesOf(fleet, job);
  const scopes = scopesFor(fleet, job).filter(({ runtime }) => going.length === 0 || runtime !== 'process');
  const leaving = going.flatMap(({ pods }) => pods);
  const draftsOf =
    (as: JobRecord): DraftIn =>
    (scope, gone = []) =>
      draftFor(fleet, as, scope, [...leaving, ...gone]);
  const placeIn = (scope: Scope, gone?: readonly PodRecord[]): GangPlacement | null =>
    placeBlocks(fleet, job, draftsOf(job)(scope, gone), vacancies, hostChooser(world, job, scope));

  const best = excess === 0 && bestPlacement(fleet, scopes, placeIn);
  if (best) return { placement: best, victims: going, gone: leaving };
  const need = { vacancies, scopes, excess, going, draftIn: draftsOf(withDoubtAsRefusal(job)) };
  for (const { scope, victims, gone } of mayPreempt ? waysToPreempt(world, job, need) : []) {
    const placement = placeIn(scope, gone);
    if (placement) return { placement, victims: [...going, ...victims], gone: [...leaving, ...gone] };
  }
  return undefined;
}

/** For a job that lacks only a share of a quota or a queue, which others can give up. */
function findShare(world: World, job: JobRecord, excess: number, mayPreempt: boolean): Way | undefined {
  const share = shareFor(world, job, mayPreempt);
  if (!share) return undefined;
  const freed = sum(share.victims.map(({ job: { namespace }, chips }) => (namespace === job.namespace ? chips : 0)));
  const way = findWay(world, { ...job, admission: undefined }, Math.max(excess - freed, 0), mayPreempt, share.victims);
  for (const spare of share.spares) way?.placement.draft.displaced.add(spare);
  return way;
}

/** Nobody gives way on Kubernetes before the cluster has said that it would admit the job. */
function takeWay(world: World, job: JobRecord, { placement, victims, gone }: Way): Placed | Refused {
  const { fleet } = world;
  const isOnKubernetes = runtimeOf(fleet.hosts.get(placement.ranks[0]?.host ?? '')) === 'kubernetes';
  const harmsOthers = isOnKubernetes && victims.length + placement.draft.displaced.size > 0;
  const doubt = doubtAgainst(job, victims);
  if (harmsOthers && doubt) return { explain: () => doubt };
  const answer = isOnKubernetes && !world.isTrial ? answerOf(world, job) : 'fresh';
  if (answer === 'overtaken' || (harmsOthers && answer === 'old'))
    return { explain: () => 'waiting for Kubernetes to say whether it would be admitted', asks: true };
  return planAttempt(world, job, placement, [...predecessorsOf(fleet, job), ...gone], victims);
}

/** An abandoned pod may never end, so nothing is planned on what it holds. */
function predecessorsOf(fleet: FleetView, job: JobRecord): PodRecord[] {
  return gangOf(fleet, job)
    .pods('all')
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

/** In the first tier that has room: the first placement with no drawback, or else the one with the least. */
function bestPlacement(
  fleet: FleetView,
  scopes: RankedScope[],
  placeIn: (scope: Scope) => GangPlacement | null,
): GangPlacement | undefined {
  let best: { placement: GangPlacement; tier: number; drawbacks: number } | undefined;
  for (const scope of scopes) {
    if (best && (best.drawbacks === 0 || scope.tier > best.tier)) break;
    const placement = placeIn(scope);
    if (!placement) continue;
    const drawbacks = scopes.length > 1 ? drawbacksOf(fleet, placement) : 0;
    if (!best || drawbacks < best.drawbacks) best = { placement, tier: scope.tier, drawbacks };
  }
  return best?.placement;
}

/** Weighed as within one scope: a preferred domain comes before others' spares, and those before doubtful hosts. */
function drawbacksOf(fleet: FleetView, { ranks, draft, isSpread = false }: GangPlacement): number {
  const doubtful = ranks.flatMap(({ host }) => fleet.hosts.get(host) ?? []).filter(isLastChoice);
  return 4 * Number(isSpread) + 2 * Number(draft.displaced.size > 0) + doubtful.length / ranks.length;
}

function hostChooser({ fleet, settings: { preferPreviousHost } }: World, job: JobRecord, scope: Scope): ChooseHosts {
  const spares = usableSparesOf(fleet, job).filter((spare) => isWithin(fleet, spare, scope));
  const faults = fleet.incidentsByJob.get(job.id).flatMap((incident) => incident.faults);
  // Those of each rank's latest pod, and those that the job left after a fault.
  const usedHosts = new Set([...gangOf(fleet, job).latest(), ...faults].map(({ host }) => host));

  // The pods are alike, so no order of choosing can leave a rank out that another order would place.
  return function chooseHosts(draft, vacancies, { within, nearby = [], earlier = [] }) {
    const isAllowed = (host: string): boolean => within?.has(host) ?? true;
    const faultyHosts = new Set(vacancies.filter(({ wasFaulty }) => wasFaulty).map(({ previous }) => previous?.host));
    const placed = new Map<Vacancy, RankPlacement>();
    const unplaced = (): Vacancy[] => vacancies.filter((vacancy) => !placed.has(vacancy));
    const place = (vacancy: Vacancy, host: string, chips: number[], reason: string, waiting?: WaitingPod): void =>
      void placed.set(vacancy, { vacancy, host, chips, reason, waiting });

    const sendBack = (ranks: Vacancy[]): void => {
      for (const vacancy of ranks) {
        const { previous, successor } = vacancy;
        if (!previous || !isAllowed(previous.host)) continue;
        const result = (preferPreviousHost || successor) && draft.take(previous.host, previous.chips);
        if (!result || 'misfit' in result) continue;
        // A successor was started with its predecessor's chips visible, and may not look again.
        const waiting = successor?.succeeds.chips.join() === result.chips.join() ? successor : undefined;
        const reason = waiting ? 'took over from its predecessor' : 'placed back on its previous host';
        place(vacancy, previous.host, result.chips, reason, waiting);
      }
    };
    const fill = (hosts: Iterable<string>, take: (host: string) => Fit | false, reason: string): void => {
      const ranks = unplaced().reverse();
      for (const host of ranks.length > 0 ? hosts : []) {
        for (let next = ranks.at(-1); next; next = ranks.at(-1)) {
          const result = isAllowed(host) && take(host);
          if (!result || 'misfit' in result) break;
          place(next, host, result.chips, `placed ${reason}`);
          ranks.pop();
        }
        if (ranks.length === 0) return;
      }
    };

    // 1. A rank that had no fault goes back to its host.
    sendBack(vacancies.filter(({ wasFaulty }) => !wasFaulty));
    // 2. The job's spares take ranks, warmest first, and then the successors beside faulty ranks.
    const ready = spares.filter((spare) => isAllowed(spare.host) && !earlier.some(({ waiting }) => waiting === spare));
    for (const vacancy of unplaced()) {
      const spare = ready.shift();
      if (spare) place(vacancy, spare.host, spare.chips, 'took over as a spare', spare);
    }
    sendBack(unplaced().filter(({ successor }) => successor));
    // 3. A host that is new to the job: a nearby one, or else the one where the pod wastes least.
    const avoided = preferPreviousHost ? usedHosts : faultyHosts;
    const takeNew = (host: string): Fit | false => !avoided.has(host) && draft.take(host);
    fill(nearby, takeNew, 'in one of few domains, as none had room for all');
    fill(draft.candidates(within), takeNew, 'where it wastes least');
    // 4. A host that it has used: the rank's own, then one without a fault, then any.
    sendBack(unplaced());
    const takeSound = (host: string): Fit | false => !faultyHosts.has(host) && draft.take(host);
    const takeFaulty = (host: string): Fit | false => faultyHosts.has(host) && draft.take(host);
    fill(usedHosts, takeSound, 'on a host that the job already used, as no other had room');
    fill(usedHosts, takeFaulty, 'on a host that had a fault, as no other had room');
    // 5. Other jobs' spares yield.
    if (placed.size < vacancies.length) {
      const others = byHost(fleet.spares().filter((spare) => !spares.includes(spare)));
      fill(
        others.keys(),
        (host) => draft.takeDisplacing(host, others.get(host) ?? []),
        "in place of another job's spare",
      );
    }
    return placed.size === vacancies.length ? vacancies.flatMap((vacancy) => placed.get(vacancy) ?? []) : null;
  };
}
