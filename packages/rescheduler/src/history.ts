import {
  type FaultRecord,
  historyOf,
  type IncidentRecord,
  type JobRecord,
  type Plan,
  type PodRecord,
  noted,
  put,
  remove,
  wasStoppedFor,
  type World,
} from '@muster/fleet';
import { signalOfExitCode } from '@muster/model';
import { crashedBeforeItsStop, faultRecord, FAULTS_KEPT } from './faults.ts';
import { withLeaver } from './finished-ranks.ts';
import { describeCrash, describeIncident } from './wording.ts';

const INCIDENTS_KEPT = 10;
/** Enough to read the log of each attempt that a kept incident names. */
const PODS_KEPT_PER_RANK = INCIDENTS_KEPT + 1;

/** Completes and trims the history of a job, and forgets that of one that is gone. */
export function syncHistory(world: World, jobId: string): Plan {
  const history = historyOf(world.fleet, jobId);
  const job = world.fleet.jobs.get(jobId);
  if (!job) return history.map(({ id }) => remove('incidents', id));
  return [
    ...history.flatMap((incident, age) => {
      if (age >= INCIDENTS_KEPT && incident.charge !== 'Provisional') return [remove('incidents', incident.id)];
      const late = age === 0 ? lateFaults(world, job, incident) : [];
      const faults = [...completeFaults(world, incident), ...late].slice(0, FAULTS_KEPT);
      const completed = deathsWhileStopping(world, job, incident).reduce(
        (record, message) => noted(record, world.now, message),
        faults.some((fault, at) => fault !== incident.faults[at]) ? { ...incident, faults } : incident,
      );
      const explained = age === 0 ? withLeaver(world, job, completed) : completed;
      if (explained === completed) return completed === incident ? [] : [put('incidents', completed)];
      const reason = job.reason.replace(describeIncident(incident), () => describeIncident(explained));
      return [
        put('incidents', noted(explained, world.now, describeIncident(explained))),
        put('jobs', { ...job, reason }),
      ];
    }),
    ...(job.attempt > PODS_KEPT_PER_RANK ? oldPods(world.fleet.podsByOwner.get(jobId)) : []).map(({ id }) =>
      remove('pods', id),
    ),
  ];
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
function lateFaults({ fleet }: World, job: JobRecord, incident: IncidentRecord): FaultRecord[] {
  const { jobId, faults, faultyPodIds } = incident;
  if (faults.length >= FAULTS_KEPT) return [];
  const known = new Set([...faultyPodIds, ...faults.map(({ podId }) => podId)]);
  return fleet.podsByOwner
    .get(jobId)
    .filter(
      (pod) => pod.holding && wasStoppedFor(incident, pod) && crashedBeforeItsStop(fleet, pod) && !known.has(pod.id),
    )
    .map((pod) => faultRecord(fleet, pod, { reason: 'pod-failed', message: describeLateCrash(job, pod) }));
}

function oldPods(pods: PodRecord[]): PodRecord[] {
  const newerByRank = new Map<number, number>();
  return pods
    .sort((a, b) => b.attempt - a.attempt)
    .filter(({ rank, holding, writtenOff }) => {
      const newer = newerByRank.get(rank) ?? 0;
      newerByRank.set(rank, newer + 1);
      // A written-off pod may come back with its host, and must then be recognised.
      return newer >= PODS_KEPT_PER_RANK && !holding && !writtenOff;
    });
}
