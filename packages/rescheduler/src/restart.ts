import {
  currentPods,
  graceMsOf,
  type IncidentRecord,
  isStopping,
  type JobRecord,
  noted,
  openIncident,
  type Plan,
  type PodRecord,
  put,
  stopped,
  type World,
} from '@muster/fleet';
import { count } from '@muster/model';
import { charge } from './budget.ts';
import { failJob } from './fail.ts';
import { withFinalExit } from './final-exits.ts';
import { isJudged } from './foreign.ts';
import { afterStopping } from './incidents.ts';
import { AWAITING_VERDICT, describeIncident, describeSignals } from './wording.ts';

/** Stops the pods that a newly detected fault calls for, and charges the job if its program is to blame. */
export function restart(world: World, job: JobRecord): Plan {
  const { fleet, now } = world;
  const incident = openIncident(fleet, job.id);
  if (incident?.stage !== 'Detected' || !isJudged(world, job)) return [];
  const reason = describeIncident(incident);
  if (job.spec.recovery.restart === 'never') return failJob(world, job, `${reason}; recovery.restart is never`);

  const pods = currentPods(fleet, job);
  const faulty = new Set(incident.faultyPodIds);
  const graceMs = graceMsOf(job, incident);
  const stops = pods
    .filter((pod) => incident.scope === 'job' || faulty.has(pod.id))
    .map((pod) => stopped(pod, { reason, graceMs, now }));

  const charged = charge(world, job, incident, pods);
  const recovering: JobRecord = { ...charged.job, phase: 'Recovering', reason };
  // To delete a foreign pod is to restart it, so that waits until it is known to be paid for.
  if (job.foreign && recovering.retriesLeft < 0) {
    return [
      put('jobs', recovering),
      put('incidents', noted(charged.incident, now, AWAITING_VERDICT, 'AwaitingVerdict')),
    ];
  }
  const stopping = noted(
    withFinalExit(world, job, charged.incident),
    now,
    describeStops(recovering, incident, stops, graceMs),
    'Stopping',
  );
  const stillRunning = [...stops.filter(isStopping), ...fleet.stoppingByOwner.get(job.id)];
  return [
    ...stops.map((pod) => put('pods', pod)),
    put('jobs', recovering),
    put('incidents', stopping),
    // Going on within this pass lets the stop and the next attempt share one commit.
    ...(job.foreign ? [] : afterStopping(world, recovering, stopping, stillRunning)),
  ];
}

function describeStops(job: JobRecord, { scope }: IncidentRecord, stops: PodRecord[], graceMs: number): string {
  const { foreign } = job;
  if (foreign?.annotates) return `annotating ${count(stops.length, 'faulty pod')}`;
  const what = scope === 'job' ? 'the whole job' : count(stops.length, 'faulty pod');
  if (foreign)
    return `restarting ${what}: deleting ${count(stops.length, 'pod')} ${graceMs === 0 ? 'by force' : 'gracefully'}`;
  const running = stops.filter(isStopping).length;
  const verb = job.retriesLeft < 0 ? 'ending' : 'restarting';
  return `${verb} ${what}${running > 0 ? `: stopping ${count(running, 'pod')} with ${describeSignals(job, graceMs)}` : ''}`;
}
