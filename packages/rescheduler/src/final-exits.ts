// An exit with a code of `recovery.failOn` fails the job, but only once hardware has been ruled out as its cause.
import {
  type ChangedPods,
  gangOf,
  type IncidentRecord,
  isCurrent,
  isGangPod,
  type JobRecord,
  noted,
  type PodRecord,
  wasStoppedFor,
  type World,
} from '@muster/fleet';
import { involvedAmong, isCharged } from './budget.ts';
import { crashedBeforeItsStop, faultRecord, FAULTS_KEPT } from './faults.ts';
import { describeCrash } from './wording.ts';

/** The words for the exit that stands between the incident and a restart, if one does. An edit can lift it. */
export function finalExitOf({ spec }: JobRecord, incident: IncidentRecord): string | undefined {
  const { finalExit } = incident;
  return finalExit && isCharged(incident) && spec.recovery.failOn.includes(finalExit.code)
    ? finalExit.message
    : undefined;
}

/** The same incident, unless one of its pods is newly seen to have made a final exit. That then comes first. */
export function withFinalExit(
  { fleet, now }: World,
  job: JobRecord,
  incident: IncidentRecord,
  changed?: ChangedPods,
): IncidentRecord {
  const { failOn } = job.spec.recovery;
  if (failOn.length === 0 || incident.finalExit || !isCharged(incident)) return incident;
  const ofAttempt = (pods: readonly PodRecord[] = gangOf(fleet, job).pods('all')): PodRecord[] =>
    pods.filter(
      (pod) => isGangPod(pod) && pod.holding && !pod.abandoned && (isCurrent(pod) || wasStoppedFor(incident, pod)),
    );
  // The rank that brought its peers down may be reported after them, when it has been told to stop. No hang does that.
  const wasCrash = incident.faults.every(({ reason }) => reason !== 'Hung');
  const endedByItself = (pod: PodRecord): boolean =>
    pod.stop?.interrupted ? wasCrash && crashedBeforeItsStop(fleet, pod) : incident.faultyPodIds.includes(pod.id);
  const pod = ofAttempt(changed).find(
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
    ...(incident.charge === 'Spent' && { charge: 'Provisional', involved: involvedAmong(ofAttempt(), incident) }),
  };
}
