import {
  currentPods,
  hasEnded,
  hasSucceeded,
  historyOf,
  type JobRecord,
  noted,
  openIncident,
  type Plan,
  put,
  type World,
} from '@muster/fleet';
import { count, formatDuration } from '@muster/model';
import { faultOf } from './faults.ts';
import { reportFinishedRanks } from './finished-ranks.ts';
import { acquitHosts } from './health/blame.ts';
import { describeIncident } from './wording.ts';

/** Moves a placed job to `Running` once every rank is ready, and to `Succeeded` once every rank has exited 0. */
export function trackProgress(world: World, job: JobRecord): Plan {
  const { fleet, now } = world;
  if (hasEnded(job)) return [];
  // A foreign job's new pods may be ready while old ones are still there.
  if (job.foreign && (openIncident(fleet, job.id)?.stage ?? 'Starting') !== 'Starting') return [];
  const pods = currentPods(fleet, job);
  if (pods.length < job.spec.replicas) return [];
  const succeeded = pods.every(hasSucceeded);
  if (!succeeded && job.phase === 'Running') return reportFinishedRanks(world, job, pods);
  if (!pods.every((pod) => hasSucceeded(pod) || pod.ready) || pods.some((pod) => faultOf(fleet, pod))) return [];

  const [incident] = job.phase === 'Recovering' ? historyOf(fleet, job.id) : [];
  const plan = succeeded ? acquitHosts(fleet, pods) : [];
  let reason = `${count(pods.length, 'pod')} ready`;
  if (incident) {
    const took = formatDuration(now - incident.openedAt);
    reason = `recovered in ${took} from ${describeIncident(incident)}${incident.killed ? `; ${incident.killed.message}` : ''}`;
    plan.push(
      put('incidents', {
        ...noted(incident, now, `every rank is ready, after ${took}`, 'Recovered'),
        recoveredAt: now,
      }),
    );
  }
  const status = succeeded
    ? ({ phase: 'Succeeded', reason: 'every rank exited with code 0' } as const)
    : ({ phase: 'Running', reason } as const);
  return [...plan, put('jobs', { ...job, ...status, ...(job.partlyFinished && { partlyFinished: undefined }) })];
}
