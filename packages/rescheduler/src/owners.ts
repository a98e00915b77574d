// How a recovery differs when Muster makes a job's pods, and when the owner of someone else's PodGroup does.
import { usableSparesOf } from '@muster/allocator';
import {
  awaitsRemoval,
  currentPods,
  type FaultRecord,
  type FleetView,
  type ForeignJobRecord,
  foreignPodsOf,
  gangOf,
  type GangPod,
  gangSizeOf,
  graceMsOf,
  type IncidentRecord,
  isStopping,
  isWarm,
  type JobRecord,
  modeOf,
  openIncident,
  type Plan,
  put,
  type Restart,
  stopped,
  warn,
  type World,
} from '@muster/fleet';
import { backOffMs, count, type FaultReason } from '@muster/model';
import { drainOf, faultOf, subHealthOf } from './faults.ts';
import { leaderAwaitedUntil } from './finished-ranks.ts';
import { describeIncident, describeStopping } from './wording.ts';

const RESTARTS_KEPT = 10;
/** Another scheduler does not know of a fault that only Muster sees, and may put each new pod back on it. */
const FIRST_WAIT_MS = 10_000;
const LONGEST_WAIT_MS = 300_000;
/** A deleted pod runs on through its grace period, which is 30 s by default. */
const PEER_MISSED_WITHIN_MS = 60_000;
const OF_THE_NODE: readonly FaultReason[] = ['NodeUnhealthy', 'CardUnhealthy', 'SubHealthFault'];

export interface Owner<Job extends JobRecord = JobRecord> {
  /** Whether Muster places the pods. If not, each pod that is stopped comes back wherever its scheduler likes. */
  readonly placesPods: boolean;
  /** Whether what is stored of the job can be acted on. */
  isUpToDate(job: Job): boolean;
  /** Whether its pods' faults count now. */
  isJudged(fleet: FleetView, job: Job): boolean;
  /** When these faults may be acted on. */
  actsAt(fleet: FleetView, job: Job, faults: readonly FaultRecord[]): number;
  /** Whether the job lost a pod outside any incident, shortly before this one's crash. */
  missedPeer(job: Job, incident: IncidentRecord, pods: GangPod[]): boolean;
  /** The moves that nothing forces, so that an instance can first leave its endpoints. */
  plannedMoves(fleet: FleetView, job: Job, pods: GangPod[]): FaultRecord[];
  stop(world: World, job: Job, incident: IncidentRecord, pods: GangPod[]): { job: Job; plan: Plan; message: string };
  /** Undefined while the stopped pods are still in the way. */
  howOldPodsWent(fleet: FleetView, job: Job, incident: IncidentRecord): string | undefined;
}

export function ownerOf({ foreign }: Pick<JobRecord, 'foreign'>): Owner {
  return foreign ? POD_GROUP : MUSTER;
}

const MUSTER: Owner = {
  placesPods: true,
  isUpToDate: () => true,
  isJudged: () => true,
  actsAt: leaderAwaitedUntil,
  missedPeer: () => false,

  plannedMoves(fleet, job, pods) {
    const { restart, onSubHealth } = job.spec.recovery;
    // A job that cannot restart is left to finish.
    const drained =
      restart === 'never' || fleet.drainingHosts.count() === 0 ? [] : pods.flatMap((pod) => drainOf(fleet, pod) ?? []);
    const ailing = onSubHealth === 'ignore' ? [] : pods.flatMap((pod) => subHealthOf(fleet, pod) ?? []);
    // Under `hotSwitch` they count as healthy until each has a warm spare to take over.
    const mayMove = onSubHealth !== 'hotSwitch' || usableSparesOf(fleet, job).filter(isWarm).length >= ailing.length;
    return mayMove ? [...drained, ...ailing] : drained;
  },

  stop({ now }, job, incident, pods) {
    const graceMs = graceMsOf(job, incident);
    const stops = pods.map((pod) => stopped(pod, { reason: describeIncident(incident), graceMs, now }));
    const how = stops.some(isStopping) ? `: ${describeStopping(job, stops, graceMs)}` : '';
    const message = `${job.retriesLeft < 0 ? 'ending' : 'restarting'} ${describeScope(incident, pods)}${how}`;
    return { job, message, plan: stops.map((pod) => put('pods', pod)) };
  },

  howOldPodsWent(fleet, job, incident) {
    if (gangOf(fleet, job).count('stopping') === 0) return 'the old pods have ended or been abandoned';
    // A killed pod on a silent host may run on, which only `onDisconnect: keep` allows.
    const mayOverlap = modeOf(job, incident) === 'force' && job.spec.recovery.onDisconnect === 'keep';
    return mayOverlap ? 'placing while the killed pods end' : undefined;
  },
};

const POD_GROUP: Owner<ForeignJobRecord> = {
  placesPods: false,
  isUpToDate: ({ foreign }) => foreign.seen,

  // A recovery takes the group out of `Running`, and so does a lost pod. A fault then still counts.
  isJudged(fleet, job) {
    const { seen, unprotected, running, ended } = job.foreign;
    if (!seen || unprotected !== null || ended) return false;
    return running || openIncident(fleet, job.id) !== undefined || currentPods(fleet, job).some(isMissed);
  },

  actsAt: (fleet, job, faults) =>
    faults.reduce((soonest, fault) => {
      const rounds = earlierRounds(fleet, job, fault);
      return Math.min(
        soonest,
        rounds[0] ? rounds[0].at + backOffMs(rounds.length - 1, FIRST_WAIT_MS, LONGEST_WAIT_MS) : 0,
      );
    }, Infinity),

  // As before it was first seen, in a recovery, or when its owner replaces the pod at once.
  missedPeer: (job, { faultyPodIds, openedAt }, pods) =>
    pods.length < gangSizeOf(job) ||
    pods.some(
      (pod) =>
        pod.kind === 'foreign' &&
        openedAt - (pod.lostPeerAt ?? -Infinity) <= PEER_MISSED_WITHIN_MS &&
        faultyPodIds.includes(pod.id),
    ),

  // No drain moves it, as its scheduler would only put it back.
  plannedMoves: (fleet, { spec: { recovery } }, pods) =>
    pods.flatMap((pod) => {
      if (pod.kind !== 'foreign' || recovery.onSubHealth === 'ignore') return [];
      if (recovery.onSubHealth === 'hotSwitch' && !pod.hasStandIn) return [];
      const mark =
        !pod.exit && pod.marked === 'SubHealth' ? `pod ${pod.name} is labelled fault-type: SubHealth` : undefined;
      return subHealthOf(fleet, pod, mark) ?? [];
    }),

  stop({ fleet, now }, job, incident, chosen) {
    const graceMs = graceMsOf(job, incident);
    // While a verdict was awaited, the owner may have restarted the job by itself.
    const isRestarted = chosen.every(
      ({ id, attempt }) => attempt > incident.attempt && !incident.faultyPodIds.includes(id),
    );
    const pods = isRestarted ? [] : chosen;
    const removals = pods.flatMap((pod) => {
      const fault = incident.faults.find(({ podId }) => podId === pod.id) ?? faultOf(fleet, pod) ?? incident.faults[0];
      const stopping = stopped(pod, { reason: describeIncident(incident), graceMs, now });
      return stopping.kind === 'foreign' ? [put('pods', { ...stopping, removal: fault?.reason ?? null })] : [];
    });
    const message = job.foreign.annotates
      ? `annotating ${count(pods.length, 'faulty pod')}`
      : `restarting ${describeScope(incident, pods)}: deleting ${count(pods.length, 'pod')} ${graceMs === 0 ? 'by force' : 'gracefully'}`;
    if (pods.length === 0) return { job, message, plan: [] };
    const repeat = incident.faults.findLast((fault) => earlierRounds(fleet, job, fault).length > 0);
    const advice = 'has failed this job before; if its scheduler keeps choosing it, cordon the node with kubectl';
    const warnings = repeat ? [warn({ kind: 'Job', ...job }, 'RepeatedFault', `host ${repeat.host} ${advice}`)] : [];
    return { job: withRound(fleet, job, incident, now), message, plan: [...warnings, ...removals] };
  },

  howOldPodsWent: (fleet, job) =>
    foreignPodsOf(fleet, job).some(awaitsRemoval)
      ? undefined
      : `the old pods are gone; waiting for ${job.foreign.owner.kind} ${job.foreign.owner.name} to replace them`,
};

function isMissed({ mustReplace, kubernetes }: GangPod): boolean {
  return mustReplace !== null && kubernetes?.deletedAt !== null;
}

function describeScope({ scope }: IncidentRecord, pods: readonly GangPod[]): string {
  return scope === 'job' ? 'the whole job' : count(pods.length, 'faulty pod');
}

/** The latest restarts, newest first, that this pod's forerunners had for the same reason on the same node. */
function earlierRounds(fleet: FleetView, { foreign }: ForeignJobRecord, { podId, reason }: FaultRecord): Restart[] {
  const pod = fleet.pods.get(podId);
  // Nobody deleted it, so its kubelet ended it, and may do the same to the next.
  const isKubeletsDoing = reason === 'PodDeleted' && pod?.kubernetes?.deletedAt === null;
  if (pod?.kind !== 'foreign' || !(OF_THE_NODE.includes(reason) || isKubeletsDoing)) return [];
  return foreign.history.restarts.filter(
    ({ at, faults }) => at < pod.createdAt && faults.some((each) => each.node === pod.node && each.reason === reason),
  );
}

/** Adds a round of deletions to the history that is published. */
function withRound(fleet: FleetView, job: ForeignJobRecord, incident: IncidentRecord, at: number): ForeignJobRecord {
  const { total, restarts } = job.foreign.history;
  const faults = incident.faults.map(({ reason, pod, podId, host }) => {
    const record = fleet.pods.get(podId);
    const known = record?.kind === 'foreign' ? record : restarts[0]?.faults.find((each) => each.pod === pod);
    return { reason, pod, node: known?.node ?? host, rankIndex: known?.rankIndex ?? '' };
  });
  const history = { total: total + 1, restarts: [{ at, faults }, ...restarts].slice(0, RESTARTS_KEPT) };
  return { ...job, foreign: { ...job.foreign, history } };
}
