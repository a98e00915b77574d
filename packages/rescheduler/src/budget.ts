// A program often crashes from a hardware fault before any probe has seen that fault. So a crash is charged
// provisionally, and the charge is settled once each host involved has been read again or lost.
import {
  hasSucceeded,
  type IncidentRecord,
  type JobRecord,
  lookAgain,
  noted,
  type Plan,
  type PodRecord,
  put,
  type Witness,
  type World,
} from '@muster/fleet';
import { type Cause, crashedBeforeItsStop, externalCause, linkCause, passedCause } from './faults.ts';
import { blameHost } from './health/blame.ts';

/** How long a driver may take to show the fault behind a crash. */
const FAULT_SHOWS_WITHIN_MS = 3000;
/** How long the news of a crash may trail the reading that shows its chip well again. */
const CRASH_SHOWS_WITHIN_MS = 3000;
const VERDICT_WITHIN_MS = 30_000;
/** A request for a reading is lost if the host is between connections. */
const ASK_AGAIN_MS = 1000;

/** Decides what an incident costs, once; later faults and widening cost nothing more. `pods` is the attempt. */
export function charge(
  world: World,
  job: JobRecord,
  incident: IncidentRecord,
  pods: PodRecord[],
): { job: JobRecord; incident: IncidentRecord } {
  if (incident.charge !== null) return { job, incident };
  if (incident.external) return { job, incident: { ...incident, charge: 'Free' } };
  const witnesses = witnessesAmong(pods, incident);
  // Its hardware is still looked at: if a second fault caused this crash, that one excuses peers of its own.
  if (outlived(world, incident).some(({ external }) => external)) {
    return { job, incident: { ...incident, charge: 'Free', witnesses } };
  }
  return {
    job: { ...job, retriesLeft: job.retriesLeft - 1 },
    incident: { ...incident, charge: 'Provisional', witnesses },
  };
}

/** A rank that has finished cannot have caused the crash, and a later fault in its hardware would excuse every one. */
export function witnessesAmong(pods: readonly PodRecord[], { faultyPodIds }: IncidentRecord): Witness[] {
  const faulty = new Set(faultyPodIds);
  return pods
    .filter((pod) => !hasSucceeded(pod))
    .map(({ id, host, chips }) => ({ podId: id, host, chips, crashed: faulty.has(id) }));
}

/** The recent pod-level recoveries that the crashed pods ran through. Losing a peer may be what crashed them. */
function outlived({ fleet }: World, incident: IncidentRecord): IncidentRecord[] {
  // Counted from when the earlier incident closed, since its pod may have run on through a long grace period.
  return fleet.incidentsByJob
    .get(incident.jobId)
    .filter(({ number, stageSince }) => number < incident.number && incident.openedAt - stageSince <= VERDICT_WITHIN_MS)
    .filter(({ attempt }) => incident.faultyPodIds.every((id) => (fleet.pods.get(id)?.attempt ?? Infinity) <= attempt));
}

/** Its Kubernetes pod went before the watch had told how it ended, so it may have been the first to crash. */
function endedUnseen(pod: PodRecord | undefined): boolean {
  return !!pod?.kubernetes && pod.exit?.cause === 'exited' && pod.exit.code === null;
}

/** A fresh reading says nothing of a Kubernetes pod, whose crash comes by a watch that may lag. */
function mayHaveEndedUntold(pod: PodRecord | undefined): boolean {
  return !!pod?.kubernetes && pod.exit === null;
}

/** Whether it counts as the program's doing, so far. */
export function isCharged({ charge, external }: IncidentRecord): boolean {
  return !external && (charge === 'Provisional' || charge === 'Spent');
}

function isUndecided({ charge, witnesses }: IncidentRecord): boolean {
  return charge === 'Provisional' || witnesses.length > 0;
}

/** Spends or returns each of the job's provisional charges that can now be decided. */
export function settleCharges(world: World, job: JobRecord): Plan {
  const settlements = world.fleet.incidentsByJob
    .get(job.id)
    .filter(isUndecided)
    .map((incident) => ({ incident, ...settle(world, incident) }));
  const spent = settlements.find(({ outcome }) => outcome === 'Spent');
  const returned = settlements.filter(
    ({ outcome, incident }) => outcome === 'Returned' && incident.number > (job.refilledAfter ?? 0),
  ).length;
  // An edit may have lowered `retries` since.
  const retriesLeft = Math.min(job.retriesLeft + returned, job.spec.recovery.retries);
  return [
    ...settlements.flatMap(({ actions }) => actions),
    ...(spent ? blameHost(world, job, spent.incident) : []),
    ...(returned > 0 ? [put('jobs', { ...job, retriesLeft })] : []),
  ];
}

interface Settlement {
  outcome?: 'Spent' | 'Returned';
  actions: Plan;
}

function settle(world: World, incident: IncidentRecord): Settlement {
  const { fleet, now, contact } = world;
  const decide = (outcome: 'Spent' | 'Returned', message: string): Settlement => {
    const external = outcome === 'Returned';
    if (incident.charge === 'Free') return { actions: [put('incidents', { ...incident, external, witnesses: [] })] };
    // Once hardware explains the crash, a rank that had finished does not.
    const faults = incident.faults.filter(({ reason }) => !external || reason !== 'LeftEarly');
    const settled = { ...noted(incident, now, message), faults, charge: outcome, external, witnesses: [] };
    return { outcome, actions: [put('incidents', settled)] };
  };

  if (incident.external) return decide('Returned', 'the retry is returned: the program was not the only fault');
  // A crash that waited for word of its leader was known before its incident opened.
  const knownAt = ({ podId }: Witness): number => Math.min(incident.openedAt, fleet.pods.get(podId)?.exitedAt ?? now);
  const causeOf = (witness: Witness, crashed: boolean): Cause | undefined =>
    externalCause(fleet, { ...witness, crashed }) ??
    (crashed ? passedCause(fleet, witness, knownAt(witness) - CRASH_SHOWS_WITHIN_MS) : undefined);
  const causes = incident.witnesses.map((witness) => {
    const pod = fleet.pods.get(witness.podId);
    return causeOf(witness, witness.crashed || crashedBeforeItsStop(fleet, pod) || endedUnseen(pod));
  });
  const cause = causes.find(Boolean) ?? linkCause(fleet, incident.witnesses);
  if (cause) return decide('Returned', `the retry is returned: ${cause.reason}: ${cause.message}`);

  const earlier = incident.charge === 'Free' ? [] : outlived(world, incident);
  if (earlier.some(({ external }) => external)) return decide('Returned', 'the retry is returned: a fault took a peer');
  if (earlier.some(isUndecided)) return { actions: [] };

  // Time without a coordinator is time in which no host could answer, and in which the clock may have been set ahead.
  const since = Math.max(incident.finalExit?.at ?? incident.openedAt, contact.listeningSince);
  const notBefore = since + FAULT_SHOWS_WITHIN_MS;
  if (now < notBefore) return { actions: [lookAgain(incident.jobId, notBefore)] };
  const unread = [...new Set(incident.witnesses.map(({ host }) => host))].filter(
    (host) =>
      contact.readSince(host) < notBefore ||
      !fleet.hosts.get(host)?.judged ||
      fleet.hosts.get(host)?.probeError !== null,
  );
  const deadline = since + VERDICT_WITHIN_MS;
  const awaitsCrash =
    now < deadline &&
    incident.witnesses.some((witness) => mayHaveEndedUntold(fleet.pods.get(witness.podId)) && causeOf(witness, true));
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
    actions: [
      lookAgain(incident.jobId, Math.min(deadline, now + ASK_AGAIN_MS)),
      ...unread.map((host) => ({ type: 'readChips' as const, host, notBefore })),
    ],
  };
}
