import {
  graceMsOf,
  historyOf,
  type IncidentRecord,
  isOpen,
  type JobRecord,
  lookAgain,
  noted,
  openIncident,
  type Plan,
  type PodRecord,
  put,
  runsInKubernetes,
  warn,
  wasStoppedFor,
  type World,
} from '@muster/fleet';
import { count, formatDuration } from '@muster/model';
import { subjectOf } from './wording.ts';

/** A process that outlives SIGKILL by this long is stuck in a driver. */
const ABANDON_AFTER_MS = 5000;

type Outcome = { killed: PodRecord } | { abandoned: PodRecord } | { dueAt: number };

/** Kills the owner's pods whose grace has run out, and abandons those that cannot be seen to end. */
export function escalate(world: World, ownerId: string): Plan {
  const { fleet } = world;
  const outcomes = fleet.stoppingByOwner.get(ownerId).flatMap((pod) => outcomeOf(world, pod));
  const killed = outcomes.flatMap((outcome) => ('killed' in outcome ? [outcome.killed] : []));
  const abandoned = outcomes.flatMap((outcome) => ('abandoned' in outcome ? [outcome.abandoned] : []));
  return [
    ...[...killed, ...abandoned].map((pod) => put('pods', pod)),
    ...outcomes.flatMap((outcome) => ('dueAt' in outcome ? [lookAgain(ownerId, outcome.dueAt)] : [])),
    ...(killed.length + abandoned.length > 0 ? report(world, ownerId, killed, abandoned) : []),
  ];
}

/** In the incident that the pods were stopped for. Without one, a kill is a warning, as it may have cost work. */
function report(world: World, ownerId: string, killed: PodRecord[], abandoned: PodRecord[]): Plan {
  const { fleet, now } = world;
  const job = fleet.jobs.get(ownerId);
  const [latest] = historyOf(fleet, ownerId);
  const [first] = killed;
  if (job && latest && (isOpen(latest) || killed.some((pod) => wasStoppedFor(latest, pod)))) {
    const incident = first ? withKills(world, job, latest, killed) : latest;
    const news = `${count(abandoned.length, 'pod')} abandoned, chips held until seen to end`;
    return [put('incidents', abandoned.length > 0 ? noted(incident, now, news) : incident)];
  }
  if (first?.owner.kind !== 'Job') return [];
  const message = describeKills(job, killed, job ? graceMsOf(job) : (first.stop?.graceMs ?? 0));
  return [warn({ kind: 'Job', namespace: first.namespace, name: first.owner.name }, 'Killed', message)];
}

function withKills({ now }: World, job: JobRecord, incident: IncidentRecord, pods: PodRecord[]): IncidentRecord {
  // These are forced out of Kubernetes, and may have ended long before.
  if (job.foreign) return noted(incident, now, `grace ran out: ${count(pods.length, 'pod')} killed`);
  const graceMs = graceMsOf(job, incident);
  const ranks = [...new Set([...(incident.killed?.ranks ?? []), ...pods.map(({ rank }) => rank)])].sort(
    (a, b) => a - b,
  );
  const message = describeKills(
    job,
    ranks.map((rank) => ({ rank })),
    graceMs,
  );
  return { ...noted(incident, now, describeKills(job, pods, graceMs)), killed: { at: now, ranks, message } };
}

function describeKills(job: JobRecord | undefined, pods: readonly { rank: number }[], graceMs: number): string {
  const fate = pods.length === 1 ? 'was killed before it finished' : 'were killed before they finished';
  return `${subjectOf(job, pods)} ${fate}, as ${formatDuration(graceMs)} of grace ran out`;
}

function outcomeOf({ fleet, now, contact, settings }: World, pod: PodRecord): Outcome[] {
  const { stop } = pod;
  if (!stop) return [];
  const killed = { ...pod, stop: { ...stop, killedAt: stop.killedAt ?? now } };
  if (pod.foreign) {
    // It holds nothing of Muster's, so it is never abandoned: it is forced until it is gone.
    const incident = openIncident(fleet, pod.owner.uid);
    if (!incident || stop.killedAt !== null || fleet.jobs.get(pod.owner.uid)?.foreign?.annotates) return [];
    const dueAt = incident.openedAt + stop.graceMs + 1;
    return [now >= dueAt || fleet.hosts.get(pod.host)?.nodeWord?.state === 'Gone' ? { killed } : { dueAt }];
  }
  if (fleet.hosts.get(pod.host)?.state === 'Lost') return [{ abandoned: { ...killed, abandoned: true } }];

  // A kubelet hears of a stop only once the API server has taken the deletion.
  const heardAt = runsInKubernetes(pod, fleet.hosts.get(pod.host)) ? pod.kubernetes?.deletedAt : stop.since;
  if (typeof heardAt !== 'number') return [];

  const job = fleet.jobs.get(pod.owner.uid);
  if (stop.killedAt === null) {
    const graceEndsAt = heardAt + (job ? graceMsOf(job, openIncident(fleet, job.id)) : stop.graceMs);
    return [
      now > graceEndsAt
        ? { killed: { ...killed, stop: { ...killed.stop, outOfGrace: true } } }
        : { dueAt: graceEndsAt + 1 },
    ];
  }
  // The order is sent again on each connection. If it never arrived, the pod's lease has to run out first.
  const patienceMs = Math.max(ABANDON_AFTER_MS, job?.spec.recovery.onDisconnect === 'stop' ? settings.lostAfterMs : 0);
  const abandonAt = Math.max(stop.killedAt, heardAt, contact.connectedAt(pod.host)) + patienceMs;
  return [now >= abandonAt ? { abandoned: { ...pod, abandoned: true } } : { dueAt: abandonAt }];
}
