// A job's spares wait on other hosts, and the successors that `preload` gives it wait beside its ranks.
import { isDeepStrictEqual } from 'node:util';
import {
  type ChangedPods,
  chipsOf,
  currentPods,
  type FleetView,
  gangOf,
  type GangPod,
  gangSizeOf,
  hasEnded,
  historyOf,
  isCurrent,
  isOnOpenHost,
  isWaitingPod,
  isWarm,
  type JobRecord,
  type Launch,
  lookAgainAt,
  needsReplacing,
  NO_LAUNCH,
  oldestFirst,
  originOf,
  type Plan,
  type PodRecord,
  put,
  type SparePod,
  stopped,
  subHealthyChipOf,
  type SuccessorPod,
  type WaitingPod,
  whyOneContainerEach,
  type World,
  type Write,
} from '@muster/fleet';
import { limits } from '@muster/model';
import { failureAfter, whyReplaced } from '@muster/pools';
import { whyNotAdmitted } from './admission.ts';
import { byHost, Draft } from './draft.ts';
import { isUsable } from './fit.ts';
import { type Filled, fillRoom, whyBackingOff } from './launch.ts';
import { LEAST_WASTE, type MakePod, podMaker } from './pod-maker.ts';
import { isWithin, requestIn, spareScopeOf } from './scopes.ts';
import { spareDomainTest } from './topology.ts';
import { canTakeRank } from './vacancies.ts';

/** Loading the program again would compete with the ranks that are only just resuming. */
const REFILL_DELAY_MS = 1000;

const NOTHING = { chipShare: 0, milliCpu: 0, memoryMiB: 0 };

function mayKeepSpares(job: JobRecord): boolean {
  return job.attempt > 0 && !hasEnded(job) && !job.foreign && job.spec.recovery.restart !== 'never';
}

/** A hot switch needs one for each sub-healthy rank. */
function sparesWanted(fleet: FleetView, job: JobRecord): number {
  const { spares, recovery } = job.spec;
  if (recovery.onSubHealth !== 'hotSwitch') return spares;
  return Math.max(spares, currentPods(fleet, job).filter((pod) => subHealthyChipOf(fleet, pod)).length);
}

function rankHostsOf(fleet: FleetView, job: JobRecord): Set<string> {
  return new Set(currentPods(fleet, job).map(({ host }) => host));
}

function hasUsableChips(fleet: FleetView, job: JobRecord, pod: WaitingPod): boolean {
  return chipsOf(fleet, pod).every((chip) => isUsable(chip, { inGang: gangSizeOf(job) > 1 }));
}

/** One that is still loading is nearer to ready than a new pod would be. */
function warmestFirst(a: SparePod, b: SparePod): number {
  return Number(isWarm(b)) - Number(isWarm(a)) || oldestFirst(a, b);
}

/** Those that could take a rank now, best first. */
export function usableSparesOf(fleet: FleetView, job: JobRecord): SparePod[] {
  const { fromKubernetes } = originOf(fleet, job);
  const isFit = (pod: SparePod): boolean =>
    canTakeRank(fleet, pod) && hasUsableChips(fleet, job, pod) && !(fromKubernetes && pod.runtime === 'process');
  return fleet.sparesByJob.get(job.id).filter(isFit).sort(warmestFirst);
}

/** Starts the spares and successors that the job lacks. */
export function launchSpares(world: World, job: JobRecord, changed: ChangedPods, roomGrew: boolean): Plan {
  const { fleet, now } = world;
  const launch = job.spareLaunch ?? NO_LAUNCH;
  const mayFindRoom = !launch.starved || roomGrew;
  if (changed && !(launch.starved && roomGrew) && !changed.some((pod) => leavesGap(fleet, pod))) return [];
  const wanted = mayKeepSpares(job) ? sparesWanted(fleet, job) : 0;
  const keepsSuccessors = mayKeepSpares(job) && job.spec.template.preload && !originOf(fleet, job).fromKubernetes;
  if (wanted === 0 && !keepsSuccessors) return job.spareLaunch ? [put('jobs', { ...job, spareLaunch: undefined })] : [];

  const unplaced = Math.max(wanted - fleet.sparesByJob.count(job.id), 0);
  const { uncovered, reason } = keepsSuccessors ? ranksWithoutSuccessor(fleet, job) : { uncovered: [], reason: '' };
  const pause =
    unplaced + uncovered.length === 0
      ? { reason, until: undefined }
      : (whyBackingOff(launch, now) ?? whyNotYet(world, job));
  if (pause) {
    const noted = noteLaunch(job, { unplaced, starved: false, reason: pause.reason });
    return [...noted, ...lookAgainAt(job.id, pause.until)];
  }

  const make = podMaker(world, { kind: 'Spares', name: job.name, uid: job.id }, job.namespace, job.spec.template);
  const successors = uncovered.flatMap(({ id: podId, host, chips }) => {
    const own = { kind: 'successor', succeeds: { podId, chips }, chips: [] as number[], demand: NOTHING } as const;
    const placement = 'waiting beside its predecessor';
    const pod = make<SuccessorPod>((id) => `next-${id.slice(0, 6)}`, { host, placement, ...own });
    return pod ? [put('pods', pod)] : [];
  });
  if (unplaced === 0) return [...successors, ...noteLaunch(job, { unplaced, starved: false, reason })];
  if (!mayFindRoom) return [...successors, ...noteLaunch(job, { unplaced })];
  const { pods, explain } = findSpares(fleet, job, unplaced, make);
  const missing = unplaced - pods.length;
  return [
    ...successors,
    ...pods.map((pod) => put('pods', pod)),
    ...noteLaunch(job, {
      unplaced: missing,
      starved: missing > 0,
      reason: missing > 0 ? (whyNotAdmitted(launch) ?? explain(missing)) : reason,
    }),
  ];
}

/** A spare yields to any job and counts towards no quota, so it may have whatever is idle. */
function findSpares(fleet: FleetView, job: JobRecord, wanted: number, make: MakePod): Filled<SparePod> {
  const scope = spareScopeOf(fleet, job);
  const asSpares = { ...job, admission: job.spareLaunch?.admission };
  const draft = Draft.within(fleet, asSpares, scope);
  const [rankHosts, isInDomain] = [rankHostsOf(fleet, job), spareDomainTest(fleet, job)];
  function* hosts(): Iterable<string> {
    // A lone pod's spare may be of any model of its vendor, but the pod's own is best.
    if (job.chipModel && gangSizeOf(job) === 1) yield* Draft.within(fleet, job, { chips: job.chipModel }).candidates();
    yield* draft.candidates();
  }
  return fillRoom(fleet, wanted, {
    request: requestIn(fleet, job, scope),
    hosts: hosts(),
    take(host) {
      if (rankHosts.has(host)) return { misfit: 'running one of the ranks' };
      return isInDomain(host) ? draft.take(host) : { misfit: "outside the ranks' domains" };
    },
    create: (host, chips) =>
      make<SparePod>((id) => `spare-${id.slice(0, 6)}`, { kind: 'spare', host, chips, placement: LEAST_WASTE }),
  });
}

function noteLaunch(job: JobRecord, fields: Partial<Launch>): Plan {
  const before = job.spareLaunch ?? NO_LAUNCH;
  const spareLaunch = { ...before, ...fields };
  return isDeepStrictEqual(spareLaunch, before) ? [] : [put('jobs', { ...job, spareLaunch })];
}

function whyNotYet({ fleet, now }: World, job: JobRecord): { reason: string; until: number } | undefined {
  const recoveredAt = job.phase === 'Recovering' ? Infinity : (historyOf(fleet, job.id)[0]?.recoveredAt ?? -Infinity);
  const until = recoveredAt + REFILL_DELAY_MS;
  return now < until ? { reason: 'waiting for the job to be running', until } : undefined;
}

/** Whether another spare or successor may have to be started in this one's place. */
function leavesGap(fleet: FleetView, pod: PodRecord): boolean {
  if (!isWaitingPod(pod) || isCurrent(pod)) return false;
  return pod.kind === 'spare' || lacksSuccessor(fleet, fleet.pods.get(pod.succeeds.podId));
}

function lacksSuccessor(fleet: FleetView, pod: PodRecord | undefined): boolean {
  return !!pod && isCurrent(pod) && !pod.exit && !fleet.successorsByPredecessor.has(pod.id) && isOnOpenHost(fleet, pod);
}

/** Those that can have one, and why others cannot. A successor opens its rank's chips as soon as it loads their library. */
function ranksWithoutSuccessor(fleet: FleetView, job: JobRecord): { uncovered: GangPod[]; reason: string } {
  const lacking = currentPods(fleet, job).filter((pod) => lacksSuccessor(fleet, pod));
  const causes = lacking.map((pod) => whyOneContainerEach(chipsOf(fleet, pod), job.spec.template));
  const uncovered = [...byHost(lacking.filter((_, at) => causes[at] === null))].flatMap(([host, pods]) =>
    pods.slice(0, Math.max(limits.podsPerHost - fleet.capacity.usage(host).pods, 0)),
  );
  const cause = causes.find(Boolean);
  return { uncovered, reason: cause ? `no successor waits where ${cause}` : '' };
}

/** It has done nothing worth saving, so it gets no grace. */
export function stopWaitingPod({ now }: World, pod: PodRecord, reason = 'its job no longer needs it'): Write {
  return put('pods', stopped(pod, { reason, graceMs: 0, now }));
}

/** Stops the job's spares and successors that have failed, or that cover nothing. */
export function reviewSpares(world: World, job: JobRecord, changed: ChangedPods): Plan {
  const { fleet, now } = world;
  const affectedBy = (pod: PodRecord): WaitingPod[] =>
    isWaitingPod(pod) ? [pod] : fleet.successorsByPredecessor.get(pod.id);
  const pods = changed
    ? [...new Set(changed.flatMap(affectedBy))].filter(isCurrent)
    : [...fleet.sparesByJob.get(job.id), ...fleet.successorsByJob.get(job.id)];
  if (pods.length === 0) return [];
  if (!mayKeepSpares(job)) return pods.map((pod) => stopWaitingPod(world, pod));
  // They may hold the very share that their job lacks.
  const yielding = job.admission?.refusal ? pods.filter(({ runtime }) => runtime === 'kubernetes') : [];
  if (yielding.length > 0) return yielding.map((pod) => stopWaitingPod(world, pod, 'its job is not admitted'));

  let { failure } = job.spareLaunch ?? NO_LAUNCH;
  const plan = pods.filter(needsReplacing).map((pod) => {
    const { reason, failed } = whyReplaced(fleet, pod);
    if (failed) failure = failureAfter(failure, pod, reason, now);
    return stopWaitingPod(world, pod, reason);
  });
  // Between attempts, any of them may be about to get a rank.
  const sound = gangOf(fleet, job).vacant > 0 ? [] : pods.filter((pod) => !needsReplacing(pod));
  for (const pod of sound) {
    if (pod.kind !== 'successor') continue;
    const predecessor = fleet.pods.get(pod.succeeds.podId);
    const isAlone = !predecessor || !isCurrent(predecessor) || predecessor.exit?.code === 0;
    if (isAlone) plan.push(stopWaitingPod(world, pod, 'its predecessor is gone'));
  }
  const spares = changed ? [] : sound.filter((pod) => pod.kind === 'spare');
  return [...plan, ...(spares.length > 0 ? stopNeedless(world, job, spares) : []), ...noteLaunch(job, { failure })];
}

function stopNeedless(world: World, job: JobRecord, spares: SparePod[]): Plan {
  const { fleet } = world;
  const rankHosts = rankHostsOf(fleet, job);
  const scope = spareScopeOf(fleet, job);
  const isUseful = (spare: SparePod): boolean =>
    !rankHosts.has(spare.host) && isWithin(fleet, spare, scope) && hasUsableChips(fleet, job, spare);
  const useless = 'it shares a host with a rank, or its chips or address cannot serve one';
  return [
    ...spares.filter((spare) => !isUseful(spare)).map((spare) => stopWaitingPod(world, spare, useless)),
    ...spares
      .filter(isUseful)
      .sort(warmestFirst)
      .slice(sparesWanted(fleet, job))
      .map((spare) => stopWaitingPod(world, spare)),
  ];
}
