// A program can break the chips that it runs on. That shows as a trail: one fault, on each host that the job moves to.
// A large job meets the same code many times by chance, but hardly ever on just the host that it has newly been given.
import {
  type ChipFault,
  chipsInUse,
  type FleetView,
  type GangPod,
  type HostRecord,
  hostSubject,
  type IncidentRecord,
  type Plan,
  type PodRecord,
  put,
  type Struck,
  tell,
  type World,
} from '@muster/fleet';
import { DAY_MS, groupBy, HOUR_MS, LEVELS } from '@muster/model';
import { LINK_DOWN } from './ascend-codes.ts';
import { excused, stoodFor } from './condemnations.ts';
import { rulesOf } from './rules.ts';

/** For each host that is struck, how long the job's new hosts may have run it between them. */
const FOLLOWS_WITHIN_MS = { soon: HOUR_MS, slowly: DAY_MS };
/** How long after a pod's end its fault may show, unless the verdict on its crash takes longer. */
const SHOWS_WITHIN_MS = 5000;
/** A host elsewhere may have shown a shared cause a round of checks before the job met it. */
const SAME_TIME_MS = 60_000;
/** In a large fleet a few hosts have any common fault by chance. */
const CHANCE_SHARE = 0.01;

export interface Trail {
  readonly cause: string;
  /** The incident that began it, and the last one that added to it. */
  readonly first: IncidentRecord;
  readonly last: IncidentRecord;
  readonly hosts: readonly Struck[];
}

export function suspectsJobs(fleet: FleetView): boolean {
  return rulesOf(fleet).policy.suspectJobs !== false;
}

/** By cause, from a job's incidents, newest first. */
export function trailsOf(history: readonly IncidentRecord[]): Map<string, Trail> {
  const trails = new Map<string, Trail>();
  for (const last of history.toReversed()) {
    const evidence = (last.struck ?? []).filter(({ shows }) => shows !== 'Nothing');
    for (const [cause, hosts] of groupBy(evidence, (struck) => struck.cause)) {
      const earlier = hosts[0]?.shows === 'Followed' ? trails.get(cause) : undefined;
      // Its beginning is no longer kept.
      if (!earlier && hosts[0]?.shows === 'Followed') continue;
      const known = earlier?.hosts ?? [];
      const added = hosts.filter(({ host }) => !known.some((each) => each.host === host));
      trails.set(cause, { cause, first: earlier?.first ?? last, last, hosts: [...known, ...added] });
    }
    if (last.blame === 'Shared') trails.clear();
  }
  return trails;
}

/**
 * The faults that arose under `pods`, which were running when the incident opened. `all` are the job's pods so far,
 * and `earlier` its incidents before this one, newest first.
 */
export function struckIn(
  world: World,
  incident: IncidentRecord,
  earlier: readonly IncidentRecord[],
  pods: readonly PodRecord[],
  all: readonly GangPod[],
): Struck[] {
  const shown = pods.flatMap((pod) => faultsUnder(world, pod, incident));
  const showing = new Set(shown.map(({ host }) => host));
  // A host may have gone since, as a slice's do.
  const found = [...shown, ...(incident.struck ?? []).filter(({ host }) => !showing.has(host))];
  const trails = trailsOf(earlier);

  return [...groupBy(found, ({ cause }) => cause)].flatMap(([cause, ofCause]) => {
    const struck = [...groupBy(ofCause, ({ host }) => host).values()].flatMap(([first]) => first ?? []);
    const trail = trails.get(cause);
    const fresh = struck.filter(({ host, isRepeat }) => !isRepeat && !trail?.hosts.some((each) => each.host === host));
    // The hosts that it had when the trail began may share a rack, a power supply or a bad batch with the first.
    const had = hostsAt(all, trail?.first.attempt ?? 0);
    const stays = new Map(trail ? [...staysAt(all, incident, earlier)].filter(([host]) => !had.has(host)) : []);
    const followed = fresh.filter(({ host }) => stays.has(host));
    const ranMs = [...stays.values()].reduce((sum, since) => sum + incident.openedAt - since, 0);
    const isWithin = (ms: number): boolean => followed.length > 0 && ranMs <= ms * followed.length;
    const [evidence, shown] = isWithin(FOLLOWS_WITHIN_MS.slowly)
      ? ([new Set(followed), { shows: 'Followed', isSlow: !isWithin(FOLLOWS_WITHIN_MS.soon) }] as const)
      : ([new Set(fresh), { shows: 'Began' }] as const);
    return struck.map((each) => {
      const { isSlow: _earlier, ...rest } = each;
      return { ...rest, ...(evidence.has(each) ? shown : { shows: 'Nothing' }) };
    });
  });
}

/** Where the job's ranks were in that attempt, with a pod of each host. */
function hostsAt(pods: readonly GangPod[], attempt: number): Map<string, GangPod> {
  const byRank = new Map<string, GangPod>();
  for (const pod of pods.filter((each) => each.attempt <= attempt).sort((a, b) => a.attempt - b.attempt))
    byRank.set(`${pod.role} ${pod.rank}`, pod);
  return new Map([...byRank.values()].map((pod) => [pod.host, pod]));
}

/** The job's hosts when the incident opened, each with the start of its unbroken stay there. A restart in place is no break. */
function staysAt(
  pods: readonly GangPod[],
  incident: IncidentRecord,
  earlier: readonly IncidentRecord[],
): Map<string, number> {
  const attempts = [...new Set(pods.map(({ attempt }) => attempt))].filter((attempt) => attempt <= incident.attempt);
  let stays = new Map<string, number>();
  for (const attempt of attempts.sort((a, b) => a - b)) {
    const before = stays;
    // A spare is older than its work.
    const neededAt = earlier.find((each) => each.attempt < attempt)?.openedAt ?? 0;
    stays = new Map(
      [...hostsAt(pods, attempt)].map(([host, { createdAt }]) => [
        host,
        before.get(host) ?? Math.max(createdAt, neededAt),
      ]),
    );
  }
  return stays;
}

function faultsUnder({ fleet, now }: World, pod: PodRecord, { settledAt = 0 }: IncidentRecord): Struck[] {
  const host = fleet.hosts.get(pod.host);
  if (!host) return [];
  const { createdAt: since, exitedAt = now } = pod;
  const until = Math.max(exitedAt + SHOWS_WITHIN_MS, settledAt);
  const isUnder = (at: number): boolean => at >= since && at <= until;
  const struck = (cause: string, isRepeat: boolean): Struck => ({
    host: host.id,
    cause,
    since,
    isRepeat,
    shows: 'Nothing',
  });
  const ofChips = chipsInUse(host, pod.chips, pod).flatMap(({ faults }) => {
    const old = faults.filter(({ excused, raisedAt }) => !excused && raisedAt < since && since - raisedAt < DAY_MS);
    return faults
      .filter(
        (fault) => isUnder(fault.raisedAt) && costsItsChip(fault) && !faults.some((code) => stoodFor(fault, code)),
      )
      .map(({ code }) =>
        struck(
          code,
          old.some((each) => each.code === code),
        ),
      );
  });
  const ofChecks = (host.condemnations ?? [])
    .filter(({ chip, since: at }) => chip === null && isUnder(at))
    .flatMap(({ causes }) => causes.map((cause) => struck(cause, false)));
  return [...ofChips.sort((a, b) => Number(a.isRepeat) - Number(b.isRepeat)), ...ofChecks];
}

function costsItsChip({ code, level }: ChipFault): boolean {
  return code !== LINK_DOWN && (LEVELS[level].health === 'Unhealthy' || LEVELS[level].health === 'Degraded');
}

/** The entries of any job for a fault that began on the host at that time. */
function struckAt(fleet: FleetView, host: string, cause: string, at: number): Struck[] {
  return fleet.incidentsByStruckHost
    .get(host)
    .filter(
      ({ openedAt, settledAt = 0, blame }) => blame !== 'Shared' && at <= Math.max(openedAt + SAME_TIME_MS, settledAt),
    )
    .flatMap(({ struck = [] }) =>
      struck.filter((each) => each.host === host && each.cause === cause && each.since <= at),
    );
}

export function followedAJob(fleet: FleetView, host: string, cause: string, at: number): boolean {
  return struckAt(fleet, host, cause, at).some(({ shows, isSlow }) => shows === 'Followed' && !isSlow);
}

/** Whether the fault has struck other jobs on other hosts, more than chance explains. A bad driver follows every job. */
export function struckOtherJobs(fleet: FleetView, { cause, first, hosts }: Trail): boolean {
  const signs = fleet.condemnedHosts().flatMap(({ id, condemnations = [] }) => {
    const latest = condemnations.findLast(({ causes }) => causes.includes(cause));
    if (!latest || hosts.some(({ host }) => host === id)) return [];
    const isWithheld = latest.state === 'Withheld';
    const isMeanwhile = isWithheld || latest.since >= first.openedAt - SAME_TIME_MS;
    return fleet.incidentsByStruckHost
      .get(id)
      .filter(({ jobId, blame }) => jobId !== first.jobId && (isMeanwhile || blame === 'Shared'))
      .filter(({ jobId }) => !fleet.incidentsByJob.get(jobId).some(({ blame }) => blame === 'Job'))
      .flatMap(({ struck = [] }) => struck.filter((each) => each.host === id && each.cause === cause))
      .map(({ shows }) => ({ id, isStrong: isWithheld || shows === 'Followed' }));
  });
  return (
    fleet.heldJobs().some(({ held }) => held?.cause === cause) ||
    signs.some(({ isStrong }) => isStrong) ||
    new Set(signs.map(({ id }) => id)).size >= fleet.hosts.size * CHANCE_SHARE
  );
}

/** The hosts that got the same fault meanwhile without a job bringing it, if they are more than chance explains. */
export function bystandersOf(fleet: FleetView, { cause, first, hosts }: Trail): HostRecord[] {
  const bystanders = fleet
    .condemnedHosts()
    .filter(
      ({ id, condemnations = [] }) =>
        !hosts.some(({ host }) => host === id) &&
        condemnations.some(
          ({ causes, since }) =>
            causes.includes(cause) &&
            since >= first.openedAt - SAME_TIME_MS &&
            !struckAt(fleet, id, cause, since).length,
        ),
    );
  return bystanders.length >= fleet.hosts.size * CHANCE_SHARE ? bystanders : [];
}

/** Takes back what was held against the hosts that a job has broken. */
export function excuseHosts(fleet: FleetView, trails: readonly Trail[]): Plan {
  const struck = trails.flatMap(({ hosts }) => hosts);
  return [...groupBy(struck, ({ host }) => host)].flatMap(([name, ofHost]) => {
    const host = fleet.hosts.get(name);
    if (!host) return [];
    const causes = ofHost.map(({ cause }) => cause);
    return [
      put('hosts', { ...excused(host, causes, Math.min(...ofHost.map(({ since }) => since))), judged: false }),
      // Every namespace can read a host.
      tell(hostSubject(host), 'Excused', `${causes.join(', ')} came with a job`),
    ];
  });
}
