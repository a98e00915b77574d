import { hasEnded, type IncidentRecord, type InvolvedPod, isExternal, type JobRecord } from '@muster/fleet';
import type { WorldEvent } from '../world/events.ts';
import type { PodProcess } from '../world/pod-process.ts';
import { changesTo, type Checker } from './checker.ts';

const FAULT_SHOWS_WITHIN_MS = 3000;
const VERDICT_WITHIN_MS = 30_000;
/** By how many retries have been used, the latest included. */
const LEAST_BACK_OFFS_MS = [0, 0, 10_000, 30_000];

/** Only a program's own bug spends a retry, such a bug does, the budget adds up, and only repeated bugs back off. */
export const checkRetries: Checker = (world, fail) => {
  const { clock, coordinator, stored, processes } = world;
  /** When each incident really opened, whatever the coordinator's clock said. */
  const openingTimes = new Map<string, number>();
  const openingOf = ({ id }: IncidentRecord): number => openingTimes.get(id) ?? clock.now();
  /** By job and incident. The store keeps only the latest few. */
  const history = new Map<string, Map<string, IncidentRecord>>();
  /** For each host, a time before the start of the latest good reading that was heard. */
  const readSince = new Map<string, number>();
  /** By host and chip: when it was last stored as well again. */
  const clearedAt = new Map<string, number>();
  /** Their budget no longer counts, and an edit need not keep it in step. */
  const endedJobs = new Set<string>();
  const everStored = new Set<string | undefined>();
  const poweredOffAt = new Map<string, number>();
  /** By host: when a new boot of it was last stored. */
  const rebootedAt = new Map<string, number>();
  const lastCleared = (host: string, chips: readonly number[]): number =>
    Math.max(...chips.map((chip) => clearedAt.get(`${host} ${chip}`) ?? 0));

  const historyOf = (jobId: string): IncidentRecord[] => [...(history.get(jobId)?.values() ?? [])];
  const originsOf = ({ faultyPodIds }: IncidentRecord): PodProcess[] =>
    faultyPodIds.flatMap((id) => processes.get(id)?.ending?.origin ?? []);
  /** To finish while peers still need it is one too. */
  const isBug = ({ ending }: PodProcess): boolean => ending?.cause === 'bug' || ending?.cause === 'finished';

  /**
   * A program that dies with its peers cannot be restarted pod by pod: each replacement dies with the next survivor,
   * for ever. From the first replacement on, that is the program's failing and no longer the fault's.
   */
  function diedAsReplacement(podId: string): boolean {
    const { ending, order } = processes.get(podId) ?? {};
    if (ending?.cause !== 'peer' || !order) return false;
    const first = historyOf(order.identity.owner.uid).find(({ faultyPodIds }) =>
      faultyPodIds.includes(ending.origin.id),
    );
    return first?.scope === 'pod' && order.identity.attempt > first.attempt;
  }

  /**
   * Its chip had been well for 3 s when the crash was known, or was mended by a power cut before any reading, or its
   * host, though heard from, was not read in time.
   */
  function leftNoEvidence({ host, chips, ending }: PodProcess, incident: IncidentRecord): boolean {
    const openedAt = openingOf(incident);
    const cleared = lastCleared(host, chips);
    const repaired = cleared >= (ending?.at ?? 0) && cleared < openedAt - FAULT_SHOWS_WITHIN_MS;
    const wasNeverSeen =
      cleared < (ending?.at ?? 0) &&
      (poweredOffAt.get(host) ?? -1) >= (ending?.at ?? 0) &&
      !stored.hosts.get(host)?.chips.some(({ id, health }) => chips.includes(id) && health !== 'Healthy');
    const unread =
      stored.hosts.get(host)?.state === 'Ready' && (readSince.get(host) ?? 0) < openedAt + FAULT_SHOWS_WITHIN_MS;
    return (
      (ending?.cause === 'chip' && (repaired || wasNeverSeen)) ||
      (unread && clock.now() - openedAt >= VERDICT_WITHIN_MS)
    );
  }

  /** Someone else's pod can come and go while the watch is down. */
  function wasNeverListed({ id, ending }: PodProcess): boolean {
    return world.isForeign(id) && ending?.cause === 'signal' && !everStored.has(id);
  }

  function checkSpent(incident: IncidentRecord): void {
    // That is checked with the trails.
    if (incident.blame === 'Job') return;
    const origins = originsOf(incident);
    if (origins.some(isBug) || incident.faultyPodIds.some(diedAsReplacement)) return;
    if (origins.some((origin) => leftNoEvidence(origin, incident) || wasNeverListed(origin))) return;
    const causes = origins.map(({ name, ending }) => `${name}: ${ending?.cause}`).join(', ');
    fail(`${incident.jobName} spent a retry on incident ${incident.number} without a bug (${causes})`);
  }

  function wasTroubled({ podId, host: name, chips }: InvolvedPod, incident: IncidentRecord): boolean {
    if (lastCleared(name, chips) >= openingOf(incident) - FAULT_SHOWS_WITHIN_MS) return true;
    const host = stored.hosts.get(name);
    const cause = processes.get(podId)?.ending?.cause;
    if (!host || host.state === 'Lost' || stored.pods.get(podId)?.hostRemovedAt) return true;
    if (cause === 'lease' || cause === 'power') return true;
    if (stored.pods.get(podId)?.freezes && incident.openedAt - (host.frozenUntil ?? -Infinity) <= VERDICT_WITHIN_MS)
      return true;
    if (world.explains({ reason: 'NodeUnhealthy', podId, host: name })) return true;
    if (host.node && (rebootedAt.get(name) ?? -Infinity) >= openingOf(incident) - VERDICT_WITHIN_MS) return true;
    if (world.wasOusted(podId)) return true;
    // A clock that is set back makes old faults recent, and a foreign pod's record does not tell its age.
    const faults = host.chips.flatMap((chip) => (chips.includes(chip.id) ? chip.faults : []));
    const seemsRecent = faults.some((fault) => (fault.clearedAt ?? 0) >= incident.openedAt - FAULT_SHOWS_WITHIN_MS);
    if (seemsRecent && stored.jobs.get(incident.jobId)?.foreign) return true;
    const mayHaveHad = (id: number): boolean =>
      chips.includes(id) || (chips.length === 0 && world.isForeign(processes.get(podId)?.id ?? ''));
    return host.chips.some((chip) => mayHaveHad(chip.id) && (chip.health !== 'Healthy' || !chip.networkHealthy));
  }

  /** A bug goes free only when it cannot be told from other trouble that the job had at the time. */
  function checkForgiven(incident: IncidentRecord, involved: readonly InvolvedPod[]): void {
    if (incident.faults.some(isExternal) || !originsOf(incident).every(isBug)) return;
    // A restore has lost the readings that would tell.
    const { confirmedAt = -Infinity } = stored.jobs.get(incident.jobId) ?? {};
    if (stored.restoreHolds.get(incident.jobId) || incident.openedAt <= confirmedAt + FAULT_SHOWS_WITHIN_MS) return;
    if (world.lostPodUnjudged(incident.jobId)) return;
    const followsFault = historyOf(incident.jobId).some(
      ({ number, external, stageSince }) =>
        number < incident.number && external && incident.openedAt - stageSince <= VERDICT_WITHIN_MS,
    );
    const stillSilent =
      clock.now() - openingOf(incident) >= VERDICT_WITHIN_MS &&
      involved.some(({ host }) => stored.hosts.get(host)?.state === 'Suspect');
    if (!followsFault && !stillSilent && !involved.some((pod) => wasTroubled(pod, incident)))
      fail(`${incident.jobName} spent no retry on the bug of incident ${incident.number}`);
  }

  function sinceRefill({ id, refilledAfter = 0 }: JobRecord): IncidentRecord[] {
    return historyOf(id).filter(({ number }) => number > refilledAfter);
  }

  function madeFinalExit({ id, spec }: JobRecord): boolean {
    return historyOf(id).some(
      ({ charge, finalExit, faults: [first] }) =>
        charge === 'Spent' &&
        finalExit &&
        spec.recovery.failOn.includes(processes.get(first?.podId ?? '')?.status.exit?.code ?? 0),
    );
  }

  function checkRefill(before: JobRecord, { name, spec, refilledAfter = 0 }: JobRecord): void {
    // The same commit may charge a crash that came after the refill.
    const refilled = sinceRefill(before).filter(({ number }) => number <= refilledAfter);
    const charged = refilled.findLast(({ charge }) => charge === 'Spent' || charge === 'Provisional');
    const neededMs = spec.recovery.resetAfterSeconds * 1000 || Infinity;
    if (charged && coordinator.now() - charged.openedAt < neededMs) fail(`${name} had its retries refilled early`);
  }

  function checkBackOff(before: IncidentRecord | undefined, incident: IncidentRecord): void {
    const job = stored.jobs.get(incident.jobId);
    // When a foreign job's pods come back is up to their owner. Free restarts are checked with the trails.
    if (!job || job.foreign || incident.external || incident.stage === before?.stage) return;
    const isOwn = !incident.external && (incident.charge === 'Spent' || incident.charge === 'Provisional');
    const used = isOwn ? job.spec.recovery.retries - job.retriesLeft : 0;
    // A charge that this commit returned ends the back-off in the next.
    const wasOwn =
      incident.charge === 'Returned' || (isOwn && sinceRefill(job).some(({ charge }) => charge === 'Returned'));
    if (incident.stage === 'BackingOff' && used < 2 && !wasOwn) fail(`${job.name} backs off without a second bug`);
    const leastMs = LEAST_BACK_OFFS_MS[used] ?? 0;
    // Judged as it is queued, since a clock that is set back may move its opening while it waits for room.
    const isQueued = incident.stage === 'Placing' || (incident.stage === 'Starting' && before?.stage !== 'Placing');
    if (isQueued && coordinator.now() - incident.openedAt < leastMs)
      fail(`${job.name} did not back off after ${used} bugs`);
  }

  function checkBudget(jobId: string): void {
    const job = stored.jobs.get(jobId);
    if (!job || endedJobs.has(jobId)) return;
    const charges = sinceRefill(job).map(({ charge }) => charge);
    const spent = charges.filter((charge) => charge === 'Spent').length;
    const provisional = charges.filter((charge) => charge === 'Provisional').length;
    const { retries, restart } = job.spec.recovery;
    // A foreign job that has run out is left to its owner, who may go on with it.
    if (job.foreign?.exhausted && spent > retries) return;
    if (job.retriesLeft !== retries - spent - provisional) {
      fail(`${job.name} has ${job.retriesLeft} of ${retries} retries left after ${spent + provisional} charges`);
    }
    // That an instance's rank had exited is checked with the orders.
    const hasQuit = job.reason.endsWith('an instance must run on');
    const isFinal = hasQuit || madeFinalExit(job) || historyOf(jobId).some(({ blame }) => blame === 'Job');
    if (job.phase === 'Failed' && restart !== 'never' && spent <= retries && !isFinal)
      fail(`${job.name} failed with retries left`);
    if (job.phase === 'Running' && spent > retries) fail(`${job.name} runs on after its last retry`);
  }

  /** An old incident is dropped by the commit that settles it, and then only the job's budget shows the verdict. */
  function settledUnseen(incident: IncidentRecord | undefined, event: WorldEvent): IncidentRecord | undefined {
    if (incident?.charge !== 'Provisional' || !stored.jobs.get(incident.jobId)) return undefined;
    const ofJob = changesTo('incidents', event).filter(
      ({ before, after }) => (after ?? before)?.jobId === incident.jobId,
    );
    const isCharged = (each?: IncidentRecord): number =>
      Number(each?.charge === 'Spent' || each?.charge === 'Provisional');
    const seenCharges = ofJob.reduce(
      (sum, { before, after }) => sum + (after ? isCharged(after) - isCharged(before) : 0),
      0,
    );
    const job = changesTo('jobs', event).find(({ id }) => id === incident.jobId);
    const returned = (job?.after?.retriesLeft ?? 0) - (job?.before?.retriesLeft ?? 0) + seenCharges;
    const dropped = ofJob.filter(({ before, after }) => !after && before?.charge === 'Provisional');
    const isReturned = dropped.findIndex(({ id }) => id === incident.id) < returned;
    return { ...incident, charge: isReturned ? 'Returned' : 'Spent', external: isReturned };
  }

  return {
    ofStore: [history, endedJobs, everStored],
    observe(event) {
      for (const { id } of changesTo('pods', event)) everStored.add(processes.get(id)?.id);
      if (event.type === 'poweredOff') poweredOffAt.set(event.host, clock.now());
      for (const { id: host, before, after } of changesTo('hosts', event)) {
        if (before?.facts.bootId !== undefined && before.facts.bootId !== after?.facts.bootId)
          rebootedAt.set(host, clock.now());
        for (const { id, health } of before?.chips ?? []) {
          const isCleared =
            health !== 'Healthy' && after?.chips.some((chip) => chip.id === id && chip.health === 'Healthy');
          if (isCleared) clearedAt.set(`${host} ${id}`, clock.now());
        }
      }
      if (event.type === 'heard' && event.message.type === 'chips' && event.message.askedAt !== null) {
        readSince.set(event.host, event.message.askedAt - coordinator.now() + clock.now());
      }
      const incidents = changesTo('incidents', event).map((change) => ({
        ...change,
        after: change.after ?? settledUnseen(change.before, event),
      }));
      for (const { after } of incidents) {
        if (!after) continue;
        openingTimes.set(after.id, openingOf(after));
        const ofJob = history.get(after.jobId) ?? new Map<string, IncidentRecord>();
        history.set(after.jobId, ofJob.set(after.id, after));
      }
      for (const { before, after } of incidents) {
        if (after) checkBackOff(before, after);
        if (!after || after.charge === before?.charge) continue;
        if (after.charge === 'Spent') checkSpent(after);
        if (after.charge === 'Free' || after.charge === 'Returned') checkForgiven(after, before?.involved ?? []);
        checkBudget(after.jobId);
      }
      for (const { id, before, after } of changesTo('jobs', event)) {
        if (before && after && before.refilledAfter !== after.refilledAfter) checkRefill(before, after);
        checkBudget(id);
        if (after && hasEnded(after)) endedJobs.add(id);
      }
    },
  };
};
