import {
  type ChangedPods,
  type FaultRecord,
  type FleetView,
  gangOf,
  type GangPod,
  historyOf,
  type IncidentRecord,
  isGangPod,
  type JobRecord,
  noted,
  type PodRecord,
  wasStoppedFor,
  type World,
} from '@muster/fleet';
import { groupBy, signalOfExitCode } from '@muster/model';
import { crashedBeforeItsStop, faultRecord, FAULTS_KEPT } from './faults.ts';
import { withLeaver } from './finished-ranks.ts';
import { describeCrash, describeIncident } from './wording.ts';

const INCIDENTS_KEPT = 10;
/** Enough to read the log of each attempt that a kept incident names. */
const PODS_KEPT_PER_RANK = INCIDENTS_KEPT + 1;

/** The incidents that pods have since said more about, those that are too old, and the job's reason as it should read. */
export function historyChangesOf(
  world: World,
  job: JobRecord,
  changed: ChangedPods,
): { completed: IncidentRecord[]; expired: IncidentRecord[]; reason: string } {
  const history = historyOf(world.fleet, job.id);
  const expired = history.slice(INCIDENTS_KEPT).filter(({ charge }) => charge !== 'Provisional');
  let { reason } = job;
  const completed = history.flatMap((incident, age) => {
    if (expired.includes(incident)) return [];
    const late = age === 0 ? lateFaults(world, job, incident, changed) : [];
    const faults = [...completeFaults(world, incident), ...late].slice(0, FAULTS_KEPT);
    const filled = deathsWhileStopping(world, job, incident).reduce(
      (record, message) => noted(record, world.now, message),
      faults.some((fault, at) => fault !== incident.faults[at]) ? { ...incident, faults } : incident,
    );
    const explained = age === 0 ? withLeaver(world, job, filled, changed) : filled;
    if (explained === filled) return filled === incident ? [] : [filled];
    reason = reason.replace(describeIncident(incident), () => describeIncident(explained));
    return [noted(explained, world.now, describeIncident(explained))];
  });
  return { completed, expired, reason };
}

/** A pod that was still running when it was found faulty leaves its log tail only once it has ended. */
function completeFaults({ fleet }: World, { faults }: IncidentRecord): FaultRecord[] {
  return faults.map((fault) => {
    const exit = fault.logTail === null ? fleet.pods.get(fault.podId)?.exit : null;
    return exit ? { ...fault, exitCode: exit.code, logTail: exit.logTail } : fault;
  });
}

/** Of those same pods, the ones that a signal other than the stop's ended, perhaps in the middle of a save. */
function deathsWhileStopping({ fleet }: World, job: JobRecord, { faults }: IncidentRecord): string[] {
  return faults.flatMap(({ podId, logTail }) => {
    const pod = logTail === null ? fleet.pods.get(podId) : undefined;
    const died = pod?.exit && crashedBeforeItsStop(fleet, pod) && signalOfExitCode(pod.exit.code);
    return died ? [describeLateCrash(job, pod)] : [];
  });
}

function describeLateCrash(job: JobRecord, pod: PodRecord): string {
  return `${describeCrash(job, pod)} while being stopped`;
}

/** The rank whose error brought the others down is often slower to exit than they are. */
function lateFaults({ fleet }: World, job: JobRecord, incident: IncidentRecord, changed: ChangedPods): FaultRecord[] {
  const { faults, faultyPodIds } = incident;
  if (faults.length >= FAULTS_KEPT) return [];
  return (changed?.filter(isGangPod) ?? gangOf(fleet, job).pods('all'))
    .filter((pod) => pod.holding && wasStoppedFor(incident, pod) && crashedBeforeItsStop(fleet, pod))
    .filter(({ id }) => !faultyPodIds.includes(id) && !faults.some(({ podId }) => podId === id))
    .map((pod) => faultRecord(fleet, pod, { reason: 'pod-failed', message: describeLateCrash(job, pod) }));
}

export function oldPodsOf(fleet: FleetView, job: JobRecord): GangPod[] {
  const pods = job.attempt > PODS_KEPT_PER_RANK ? gangOf(fleet, job).pods('all') : [];
  const byRank = groupBy(pods, ({ role, rank }) => `${role} ${rank}`).values();
  return (
    [...byRank]
      .flatMap((ofRank) => ofRank.sort((a, b) => b.attempt - a.attempt).slice(PODS_KEPT_PER_RANK))
      // The pod of a removed host may come back with it, and must then be recognised.
      .filter(({ holding, hostRemovedAt }) => !holding && hostRemovedAt === undefined)
  );
}
