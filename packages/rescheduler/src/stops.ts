import {
  fencedAt,
  graceMsOf,
  historyOf,
  type HostRecord,
  type IncidentRecord,
  isKnownDown,
  isOpen,
  isStopping,
  jobOfRank,
  type JobRecord,
  noted,
  openIncident,
  type Plan,
  type PodRecord,
  RUNTIMES,
  type StopOrder,
  warn,
  wasStoppedFor,
  type World,
} from '@muster/fleet';
import { count, formatDuration } from '@muster/model';
import { subjectOf } from './wording.ts';

/** A process that outlives SIGKILL by this long is stuck in a driver. */
const ABANDON_AFTER_MS = 5000;

/** The pods whose grace has run out, those that cannot be seen to end, and when the next of the others will be due. */
export function overdueAmong(
  world: World,
  pods: readonly PodRecord[],
): { killed: PodRecord[]; abandoned: PodRecord[]; dueAt: number } {
  const overdue = { killed: [] as PodRecord[], abandoned: [] as PodRecord[], dueAt: Infinity };
  for (const pod of pods) {
    const next = pod.stop && isStopping(pod) ? nextStepOf(world, pod, pod.stop) : undefined;
    if (next && world.now < next.at) overdue.dueAt = Math.min(overdue.dueAt, next.at);
    else if (next) overdue[next.pod.abandoned ? 'abandoned' : 'killed'].push(next.pod);
  }
  return overdue;
}

/** What becomes of a pod that does not end, and when. */
function nextStepOf(world: World, pod: PodRecord, stop: StopOrder): { at: number; pod: PodRecord } | undefined {
  const { fleet, now, contact, settings } = world;
  const job = jobOfRank(fleet, pod);
  const incident = job && openIncident(fleet, job.id);
  const host = fleet.hosts.get(pod.host);
  const kill = { ...stop, killedAt: stop.killedAt ?? now };
  if (pod.kind === 'foreign') {
    // It holds nothing of Muster's, so it is never abandoned: it is forced until it is gone.
    if (stop.killedAt !== null || job?.foreign?.annotates) return undefined;
    const forced = { ...pod, stop: kill };
    if (incident && host?.nodeStatus?.state === 'Gone') return { at: now, pod: forced };
    // Its grace begins with its deletion, which an outage may have delayed, or with the order if someone deleted it first.
    const deletedAt = pod.kubernetes?.deletedAt ?? null;
    return deletedAt === null ? undefined : { at: Math.max(deletedAt, stop.since) + stop.graceMs + 1, pod: forced };
  }
  // A job that is gone may have had `stop`, and a later one of its name may be waiting.
  const asked = job?.spec.recovery.onDisconnect ?? (pod.kind === 'rank' ? 'stop' : 'keep');
  const onDisconnect = pod.freezes ? 'freeze' : asked;
  if (host?.state === 'Lost') {
    const at = onDisconnect === 'freeze' ? stilledAt(world, host, pod) : now;
    return at === undefined ? undefined : { at, pod: { ...pod, stop: kill, abandoned: true } };
  }
  const heardAt = RUNTIMES[pod.runtime].stopHeardAt(pod);
  if (heardAt === undefined) return undefined;
  if (stop.killedAt === null) {
    const graceMs = job ? graceMsOf(job, incident) : stop.graceMs;
    return { at: heardAt + graceMs + 1, pod: { ...pod, stop: { ...kill, outOfGrace: true } } };
  }
  // The order may never have arrived. Witnesses can then keep the pod running for ever, and a lease of its own for a time.
  if (onDisconnect === 'freeze' && !(pod.freezes ? stop.killConfirmed : host?.state === 'Ready')) return undefined;
  const patienceMs = Math.max(ABANDON_AFTER_MS, pod.freezes || onDisconnect === 'keep' ? 0 : settings.lostAfterMs);
  return {
    at: Math.max(stop.killedAt, heardAt, contact.connectedAt(pod.host)) + patienceMs,
    pod: { ...pod, abandoned: true },
  };
}

/** From when a pod on a lost host is known not to run. One that should freeze and cannot needs a person's word. */
function stilledAt({ now, contact, settings }: World, host: HostRecord, pod: PodRecord): number | undefined {
  if (pod.stop?.killConfirmed) return now;
  if (!pod.freezes) return isKnownDown(host) ? now : undefined;
  const at = fencedAt(host);
  // The last coordinator may have renewed the lease and died before it stored that the host was back.
  return at === undefined ? undefined : Math.max(at, contact.listeningSince + settings.lostAfterMs);
}

/** It goes in the incident that the ranks were stopped for. Without one, a kill is a warning, as it may have cost work. */
export function accountOfStops(
  world: World,
  ownerId: string,
  ...pods: [killed: PodRecord[], abandoned: PodRecord[]]
): { incident?: IncidentRecord; warnings: Plan } {
  const [killed = [], abandoned = []] = pods.map((some) => some.filter(({ owner }) => owner.kind === 'Job'));
  if (killed.length + abandoned.length === 0) return { warnings: [] };
  const job = world.fleet.jobs.get(ownerId);
  const [latest] = historyOf(world.fleet, ownerId);
  const [first] = killed;
  if (job && latest && (isOpen(latest) || killed.some((pod) => wasStoppedFor(latest, pod)))) {
    const incident = first ? withKills(world, job, latest, killed) : latest;
    const news = `${count(abandoned.length, 'pod')} abandoned, chips held until seen to end`;
    return { incident: abandoned.length > 0 ? noted(incident, world.now, news) : incident, warnings: [] };
  }
  if (!first) return { warnings: [] };
  const message = describeKills(job, killed, job ? graceMsOf(job) : (first.stop?.graceMs ?? 0));
  return { warnings: [warn({ kind: 'Job', namespace: first.namespace, name: first.owner.name }, 'Killed', message)] };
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
