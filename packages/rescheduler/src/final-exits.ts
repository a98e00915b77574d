// An exit with a code of `recovery.failOn` fails the job, but only once hardware has been ruled out as its cause.
import {
  historyOf,
  type IncidentRecord,
  isCurrent,
  hasEnded,
  type JobRecord,
  noted,
  type Plan,
  type PodRecord,
  put,
  wasStoppedFor,
  type World,
} from '@muster/fleet';
import { isCharged, witnessesAmong } from './budget.ts';
import { failJob } from './fail.ts';
import { crashedBeforeItsStop, faultRecord, FAULTS_KEPT } from './faults.ts';
import { describeCrash } from './wording.ts';

/** Notes a final exit that is reported late, and fails the job for one whose charge stands. */
export function judgeFinalExits(world: World, job: JobRecord): Plan {
  if (hasEnded(job)) return [];
  const history = historyOf(world.fleet, job.id);
  // An edit lifts it for good, or a later one would fail a job that has recovered.
  const lifted = history.filter(({ finalExit }) => finalExit && !job.spec.recovery.failOn.includes(finalExit.code));
  if (lifted.length > 0) return lifted.map(({ finalExit: _lifted, ...incident }) => put('incidents', incident));
  const proven = history.find((incident) => incident.charge === 'Spent' && finalExitOf(job, incident));
  if (proven) return failJob(world, job, `pod-failed: ${finalExitOf(job, proven)}`);
  const [latest] = history;
  const judged = latest && withFinalExit(world, job, latest);
  return judged && judged !== latest ? [put('incidents', judged)] : [];
}

/** The words for the exit that stands between the incident and a restart, if one does. An edit can lift it. */
export function finalExitOf({ spec }: JobRecord, incident: IncidentRecord): string | undefined {
  const { finalExit } = incident;
  return finalExit && isCharged(incident) && spec.recovery.failOn.includes(finalExit.code)
    ? finalExit.message
    : undefined;
}

/** The same incident, unless one of its pods is newly seen to have made a final exit. That then comes first. */
export function withFinalExit({ fleet, now }: World, job: JobRecord, incident: IncidentRecord): IncidentRecord {
  const { failOn } = job.spec.recovery;
  if (failOn.length === 0 || incident.finalExit || !isCharged(incident)) return incident;
  const faulty = new Set(incident.faultyPodIds);
  const pods = fleet.podsByOwner
    .get(job.id)
    .filter((pod) => pod.holding && !pod.abandoned && (isCurrent(pod) || wasStoppedFor(incident, pod)));
  // The rank that brought its peers down may be reported after them, when it has been told to stop. No hang does that.
  const wasCrash = incident.faults.every(({ reason }) => reason !== 'Hung');
  const endedByItself = (pod: PodRecord): boolean =>
    pod.stop?.interrupted ? wasCrash && crashedBeforeItsStop(fleet, pod) : faulty.has(pod.id);
  const pod = pods.find(
    (each) => each.exit?.cause === 'exited' && failOn.includes(each.exit.code ?? 0) && endedByItself(each),
  );
  if (!pod?.exit?.code) return incident;

  const crash = describeCrash(job, pod);
  const message = `${crash}, which recovery.failOn makes final`;
  const others = incident.faults.filter(({ podId }) => podId !== pod.id);
  return {
    ...noted(incident, now, message),
    finalExit: { at: now, code: pod.exit.code, message },
    faults: [faultRecord(fleet, pod, { reason: 'pod-failed', message: crash }), ...others].slice(0, FAULTS_KEPT),
    // Readings from before this exit do not clear the hardware of it.
    ...(incident.charge === 'Spent' && { charge: 'Provisional', witnesses: witnessesAmong(pods, incident) }),
  };
}
