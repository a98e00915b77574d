// A program often crashes from a hardware fault before any probe has seen that fault. So a crash is charged
// provisionally, and the charge is settled once each host involved has been read again or lost.
import {
  type ChangedPods,
  type GangPod,
  hasRestoreHold,
  hasSucceeded,
  type IncidentRecord,
  type InvolvedPod,
  type JobRecord,
  lookAgain,
  noted,
  type Plan,
  type PodRecord,
  RUNTIMES,
  type World,
} from '@muster/fleet';
import { type Cause, externalCause, involvementOf, linkCause, passedCause } from '@muster/health';
import { crashedBeforeItsStop } from './faults.ts';
import { ownerOf } from './owners.ts';

/** How long a driver may take to show the fault behind a crash. */
const FAULT_SHOWS_WITHIN_MS = 3000;
/** How long the news of a crash may trail the reading that shows its chip well again. */
const CRASH_SHOWS_WITHIN_MS = 3000;
const VERDICT_WITHIN_MS = 30_000;
/** A request for a reading is lost if the host is between connections. */
const ASK_AGAIN_MS = 1000;

/** What an incident costs is decided once; later faults and widening cost nothing more. `pods` is the attempt. */
export function withCharge(world: World, job: JobRecord, incident: IncidentRecord, pods: GangPod[]): IncidentRecord {
  if (incident.charge !== null) return incident;
  if (incident.external) return { ...incident, charge: 'Free' };
  if (ownerOf(job).missedPeer(job, incident, pods)) {
    const excused = noted(incident, world.now, 'no retry is spent: the job had lost a pod before the crash');
    return { ...excused, charge: 'Free', external: true };
  }
  const isExcused = outlived(world, incident).some(({ external }) => external);
  // Its hardware is looked at even if it is excused: a second fault behind this crash excuses peers of its own.
  return { ...incident, charge: isExcused ? 'Free' : 'Provisional', involved: involvedAmong(pods, incident) };
}

/** A rank that has finished cannot have caused the crash, and a later fault in its hardware would excuse every one. */
export function involvedAmong(pods: readonly PodRecord[], { faultyPodIds }: IncidentRecord): InvolvedPod[] {
  const faulty = new Set(faultyPodIds);
  return pods.filter((pod) => !hasSucceeded(pod)).map((pod) => involvementOf(pod, faulty.has(pod.id)));
}

/** The recent pod-level recoveries that the crashed pods ran through. Losing a peer may be what crashed them. */
function outlived({ fleet }: World, incident: IncidentRecord): IncidentRecord[] {
  // Its pods may have run on through a long grace period, or, if they were abandoned, long after it closed.
  const endOf = ({ stageSince, faultyPodIds }: IncidentRecord): number =>
    faultyPodIds.reduce((last, id) => Math.max(last, fleet.pods.get(id)?.exitedAt ?? 0), stageSince);
  return fleet.incidentsByJob
    .get(incident.jobId)
    .filter((earlier) => earlier.number < incident.number && incident.openedAt - endOf(earlier) <= VERDICT_WITHIN_MS)
    .filter(({ attempt }) => incident.faultyPodIds.every((id) => (fleet.pods.get(id)?.attempt ?? Infinity) <= attempt));
}

/** It went before its runtime had told how it ended, so it may have been the first to crash. */
function endedUnseen(pod: PodRecord | undefined): boolean {
  if (!pod || !RUNTIMES[pod.runtime].mayReportLate(pod)) return false;
  return pod.exit ? pod.exit.cause === 'exited' && pod.exit.code === null : pod.state === 'ended';
}

/** A fresh reading says nothing of a pod whose crash comes by a watch that may lag. */
function mayHaveEndedUntold(pod: PodRecord | undefined): boolean {
  return pod?.exit === null && RUNTIMES[pod.runtime].mayReportLate(pod);
}

/** What took a peer behind its runtime's back, which a watch may tell after the crash that it caused, or never. */
function untoldCause({ fleet }: World, { podId, host, crashed }: InvolvedPod, openedAt: number): Cause | undefined {
  const pod = fleet.pods.get(podId);
  if (pod?.runtime !== 'kubernetes' || crashed) return undefined;
  if (pod.ousted) return { reason: 'PodDeleted', message: `pod ${pod.name} was deleted in Kubernetes` };
  const { rebootedAt = -Infinity } = fleet.hosts.get(host) ?? {};
  const wasRunning = pod.kind === 'foreign' || pod.createdAt <= rebootedAt;
  return wasRunning && rebootedAt >= openedAt - VERDICT_WITHIN_MS
    ? { reason: 'NodeUnhealthy', message: `host ${host} restarted under ${pod.name}` }
    : undefined;
}

/** Whether it counts as the program's doing, so far. */
export function isCharged({ charge, external }: IncidentRecord): boolean {
  return !external && (charge === 'Provisional' || charge === 'Spent');
}

export function isUndecided({ charge, involved }: IncidentRecord): boolean {
  return charge === 'Provisional' || involved.length > 0;
}

/** Either the incident with its charge decided, or what has to be waited for. */
interface Verdict {
  outcome?: 'Spent' | 'Returned';
  settled?: IncidentRecord;
  waits?: Plan;
}

/** One for each of the job's incidents that is undecided. A pod's report can only show that hardware was the cause. */
export function verdictsOf(world: World, job: JobRecord, changed: ChangedPods): Verdict[] {
  const { fleet } = world;
  const undecided = fleet.incidentsByJob.get(job.id).filter(isUndecided);
  const mayExplain = (pod: PodRecord): boolean =>
    (externalCause(fleet, involvementOf(pod, true)) ?? passedCause(fleet, involvementOf(pod, true), 0)) !== undefined;
  if (undecided.length === 0 || changed?.some(mayExplain) === false) return [];
  return undecided.map((incident) => verdictOn(world, incident));
}

function verdictOn(world: World, incident: IncidentRecord): Verdict {
  const { fleet, now, contact } = world;
  const decide = (outcome: 'Spent' | 'Returned', message: string): Verdict => {
    const external = outcome === 'Returned';
    const decided = { external, involved: [], settledAt: now };
    if (incident.charge === 'Free') return { settled: { ...incident, ...decided } };
    // Once hardware explains the crash, a rank that had finished does not.
    const faults = incident.faults.filter(({ reason }) => !external || reason !== 'LeftEarly');
    return { outcome, settled: { ...noted(incident, now, message), faults, charge: outcome, ...decided } };
  };

  if (incident.external) return decide('Returned', 'the retry is returned: the program was not the only fault');
  // A pod's exit is told just after its host has listed it, and may be from long before.
  const { confirmedAt = -Infinity } = fleet.jobs.get(incident.jobId) ?? {};
  if (hasRestoreHold(fleet, incident.jobId) || incident.openedAt <= confirmedAt + CRASH_SHOWS_WITHIN_MS)
    return decide('Returned', 'the retry is returned: what its hosts reported after the backup is lost');
  // A crash that waited for word of its leader was known before its incident opened.
  const knownAt = ({ podId }: InvolvedPod): number =>
    Math.min(incident.openedAt, fleet.pods.get(podId)?.exitedAt ?? now);
  const causeOf = (each: InvolvedPod, crashed: boolean): Cause | undefined =>
    externalCause(fleet, { ...each, crashed }) ??
    (crashed ? passedCause(fleet, each, knownAt(each) - CRASH_SHOWS_WITHIN_MS) : undefined);
  const causes = incident.involved.map((each) => {
    const pod = fleet.pods.get(each.podId);
    const crashed = each.crashed || crashedBeforeItsStop(fleet, pod) || endedUnseen(pod);
    return causeOf(each, crashed) ?? untoldCause(world, each, incident.openedAt);
  });
  const cause = causes.find(Boolean) ?? linkCause(fleet, incident.involved, incident.openedAt);
  if (cause) return decide('Returned', `the retry is returned: ${cause.reason}: ${cause.message}`);

  const earlier = incident.charge === 'Free' ? [] : outlived(world, incident);
  if (earlier.some(({ external }) => external)) return decide('Returned', 'the retry is returned: a fault took a peer');
  if (earlier.some(isUndecided)) return {};

  // Time without a coordinator is time in which no host could answer, and in which the clock may have been set ahead.
  const since = Math.max(incident.finalExit?.at ?? incident.openedAt, contact.listeningSince);
  const notBefore = since + FAULT_SHOWS_WITHIN_MS;
  if (now < notBefore) return { waits: [lookAgain(incident.jobId, notBefore)] };
  const unread = [...new Set(incident.involved.map(({ host }) => host))].filter(
    (host) =>
      contact.readSince(host) < notBefore ||
      !fleet.hosts.get(host)?.judged ||
      fleet.hosts.get(host)?.probeError !== null,
  );
  const deadline = since + VERDICT_WITHIN_MS;
  const awaitsCrash =
    now < deadline &&
    incident.involved.some((each) => mayHaveEndedUntold(fleet.pods.get(each.podId)) && causeOf(each, true));
  if (unread.length === 0 && !awaitsCrash)
    return decide('Spent', 'one retry is spent: fresh readings show no hardware fault');

  if (now >= deadline) {
    // The breaker, or the wait after a restart, can keep a dead host from being called lost in time.
    const silent = unread.find((host) => fleet.hosts.get(host)?.state !== 'Ready');
    return silent === undefined
      ? decide('Spent', `one retry is spent: no fault was found, though ${unread[0]} sent no reading`)
      : decide('Returned', `the retry is returned: host ${silent} is still silent`);
  }
  return {
    waits: [
      lookAgain(incident.jobId, Math.min(deadline, now + ASK_AGAIN_MS)),
      ...unread.map((host) => ({ type: 'readChips' as const, host, notBefore })),
    ],
  };
}
