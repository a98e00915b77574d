// Taking a job's chips away when nothing is wrong with them. It goes back to the queue, at no cost in retries.
import {
  currentPods,
  graceMsOf,
  hasEnded,
  hasSucceeded,
  isStopping,
  jobAsSeenFrom,
  type JobRecord,
  lookAgain,
  noted,
  openIncident,
  type Plan,
  type PodRecord,
  put,
  stopped,
  type World,
} from '@muster/fleet';
import { count, type FaultReason, formatDuration } from '@muster/model';
import { newIncident } from './detect.ts';
import { failJob } from './fail.ts';
import { faultRecord } from './faults.ts';
import { describeFaults, describeSignals } from './wording.ts';

/** The longest that a job which was not ready in time sits out before it tries again. */
const HELD_AT_MOST_MS = 60_000;

export function preempt(world: World, victim: JobRecord, by: JobRecord): Plan {
  const why = by.spec.priority > victim.spec.priority ? `has priority ${by.spec.priority}` : 'is within its quota';
  const message = `it gave way to ${jobAsSeenFrom(victim.namespace, by)}, which ${why}`;
  return interrupt(world, victim, { reason: 'Preempted', message }, []);
}

/** Stops a gang that holds chips and has not become ready in time. */
export function timeOutStart(world: World, job: JobRecord): Plan {
  const { fleet, now, contact } = world;
  const { readyTimeoutSeconds, template, replicas, recovery } = job.spec;
  const isStarting = job.startsAt !== undefined && job.phase !== 'Running' && !hasEnded(job) && !job.queued;
  if (!isStarting || template.chips === 0 || readyTimeoutSeconds === 0) return [];
  const timeoutMs = readyTimeoutSeconds * 1000;
  // Time without a coordinator is time in which no pod could report.
  const deadline = Math.max(job.startsAt, contact.listeningSince) + timeoutMs;
  if (now < deadline) return [lookAgain(job.id, deadline)];

  const pods = currentPods(fleet, job);
  const late = pods.filter((pod) => !pod.ready && !hasSucceeded(pod));
  if (pods.length < replicas || late.length === 0) return [];
  const message = `${late.length} of ${count(replicas, 'rank')} not ready after ${formatDuration(timeoutMs)}`;
  if (recovery.restart === 'never') return failJob(world, job, `NotReady: ${message}; recovery.restart is never`);
  const held = { ...job, heldUntil: now + Math.min(timeoutMs, HELD_AT_MOST_MS) };
  return interrupt(world, held, { reason: 'NotReady', message }, late);
}

/** The next attempt avoids the hosts of the `suspects`. */
function interrupt(
  world: World,
  job: JobRecord,
  cause: { reason: FaultReason; message: string },
  suspects: PodRecord[],
): Plan {
  const { fleet, now } = world;
  const pods = currentPods(fleet, job);
  const [first] = [...suspects, ...pods];
  if (!first) return [];
  const faults = [faultRecord(fleet, first, cause)];
  const reason = describeFaults(faults);
  const graceMs = graceMsOf(job);
  const stops = pods.map((pod) => stopped(pod, { reason, graceMs, now }));
  const message = `${reason}; stopping ${count(stops.filter(isStopping).length, 'pod')} with ${describeSignals(job, graceMs)}`;
  const open = openIncident(fleet, job.id);
  const incident = noted(newIncident(world, job), now, message, 'Stopping');
  return [
    ...(open ? [put('incidents', noted(open, now, reason, 'Interrupted'))] : []),
    put('incidents', { ...incident, scope: 'job', faults, faultyPodIds: suspects.map(({ id }) => id), charge: 'Free' }),
    ...stops.map((pod) => put('pods', pod)),
    put('jobs', { ...job, phase: 'Recovering', reason, queued: false, incidentCount: incident.number }),
  ];
}
