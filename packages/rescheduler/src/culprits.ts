// Whether the hardware faults that a job keeps meeting are its own doing.
import { isDeepStrictEqual } from 'node:util';
import {
  chipsOf,
  type FleetView,
  gangOf,
  type GangPod,
  historyOf,
  type IncidentRecord,
  type JobRecord,
  wasStoppedFor,
  type World,
} from '@muster/fleet';
import { struckIn, suspectsJobs, type Trail, trailsOf } from '@muster/health';
import { isUndecided } from './budget.ts';

/** With the host where it began, these are three. */
const FOLLOWS_TO_HOSTS = 2;
/** A fault that takes hours to follow is likelier to be chance. */
const FOLLOWS_SLOWLY_TO_HOSTS = 3;
/** Time for other hosts' probes to show that the fault is not the job's alone. */
const OTHERS_SHOW_WITHIN_MS = 3000;
/** Other ranks' hosts may show the fault a little after the first. */
const TRACED_FOR_MS = 30_000;
const HOSTS_NAMED = 5;

/** The recent incidents for which more is now known of what struck their hosts. */
export function tracedIncidents(world: World, job: JobRecord): IncidentRecord[] {
  const { fleet, now } = world;
  const isRecent = ({ stageSince, settledAt = 0 }: IncidentRecord): boolean =>
    now - Math.max(stageSince, settledAt) <= TRACED_FOR_MS;
  const isDue = (each: IncidentRecord): boolean => each.external && !each.blame && isRecent(each);
  const history = historyOf(fleet, job.id);
  if (!history.some(isDue) || job.foreign || !suspectsJobs(fleet)) return [];
  const all = gangOf(fleet, job).pods('all');

  const traced: IncidentRecord[] = [];
  for (const incident of history.toReversed())
    traced.unshift(isDue(incident) ? withTrace(world, incident, traced, all) : incident);
  return traced.filter((incident) => !history.includes(incident));
}

function withTrace(world: World, incident: IncidentRecord, earlier: IncidentRecord[], all: GangPod[]): IncidentRecord {
  const faulty = new Set(incident.faultyPodIds);
  const pods = all.filter(
    (pod) => faulty.has(pod.id) || (pod.attempt <= incident.attempt && wasStoppedFor(incident, pod)),
  );
  const struck = struckIn(world, incident, earlier, pods, all);
  if (struck.length > 0) return isDeepStrictEqual(struck, incident.struck) ? incident : { ...incident, struck };
  const isDrill = pods.some((pod) => chipsOf(world.fleet, pod).some(({ drill }) => drill !== null));
  return isDrill && !incident.drill ? { ...incident, drill: true } : incident;
}

/** The trails that are long enough to stop the job, and when they can be judged. */
export function accusationOf(
  { fleet, contact }: World,
  job: JobRecord,
): { trails: [Trail, ...Trail[]]; dueAt: number } | undefined {
  const [trail, ...others] = trailsIn(fleet, job).filter(isLong);
  if (!trail) return undefined;
  return {
    trails: [trail, ...others],
    dueAt: Math.max(trail.last.openedAt, contact.listeningSince) + OTHERS_SHOW_WITHIN_MS,
  };
}

function isLong({ hosts }: Trail): boolean {
  const followed = hosts.filter(({ shows }) => shows === 'Followed');
  return (
    followed.length >= FOLLOWS_SLOWLY_TO_HOSTS || followed.filter(({ isSlow }) => !isSlow).length >= FOLLOWS_TO_HOSTS
  );
}

/** Whether it gets no more hosts for now. A crash that is yet to be explained may have been the end of a trail. */
export function isUnderSuspicion(world: World, job: JobRecord): boolean {
  const undecided = world.fleet.incidentsByJob.get(job.id).filter(isUndecided).length;
  const mayBeLong = ({ hosts }: Trail): boolean => hosts.length + undecided > FOLLOWS_TO_HOSTS;
  return (undecided > 0 && trailsIn(world.fleet, job).some(mayBeLong)) || accusationOf(world, job) !== undefined;
}

function trailsIn(fleet: FleetView, job: JobRecord): Trail[] {
  return job.incidentCount > 1 && suspectsJobs(fleet) ? [...trailsOf(historyOf(fleet, job.id)).values()] : [];
}

export function describeTrail({ cause, hosts }: Trail): string {
  const names = (shown: string): string => {
    const all = hosts.filter(({ shows }) => shows === shown).map(({ host }) => host);
    return (
      all.slice(0, HOSTS_NAMED).join(', ') + (all.length > HOSTS_NAMED ? ` and ${all.length - HOSTS_NAMED} more` : '')
    );
  };
  const what = cause.startsWith('check ') ? `the failure of ${cause}` : `fault ${cause}`;
  return `${what} followed the job from ${names('Began')} to ${names('Followed')}`;
}
