import { causeOf, chipsOf, historyOf, type IncidentRecord, isExternal, type JobRecord } from '@muster/fleet';
import { CODE_OF_A_JOB } from '../faults/wide.ts';
import { signsOf } from '../world/chips.ts';
import { changesTo, type Checker, wasGivenRank } from './checker.ts';

const IN_A_ROW_MS = 120_000;
const THIRD_WAITS_MS = 10_000;
const ON_PURPOSE = ['Drained', 'PodDeleted', 'Preempted', 'NotReady'];

/**
 * A job is blamed only for a fault that really struck it on three hosts, which are then excused, and one that is seen to
 * break its chips gets no fourth. Free restarts back off from the third in a row, and never for drills.
 */
export const checkTrails: Checker = (world, fail) => {
  const { stored, coordinator } = world;
  /** By host and chip, the codes that it really had. */
  const reallyHad = new Map<string, Set<string>>();
  /** By job, the chips that it has been given. */
  const given = new Map<string, { host: string; chip: number }[]>();
  /** By incident, the host on which a program's own code was seen while the incident was open or undecided. */
  const broken = new Map<string, { host: string; code: string }>();

  function checkBlamed({ jobId, jobName }: IncidentRecord): void {
    const code = /^fault (\w+) followed/.exec(stored.jobs.get(jobId)?.reason ?? '')?.[1] ?? '';
    const struck = given.get(jobId)?.filter(({ host, chip }) => reallyHad.get(`${host} ${chip}`)?.has(code));
    const hosts = new Set(struck?.map(({ host }) => host));
    if (hosts.size < 3) fail(`${jobName} was blamed for ${code}, which struck it on ${hosts.size} hosts`);
    for (const { host } of historyOf(stored, jobId)
      .flatMap(({ id }) => broken.get(id) ?? [])
      .filter((each) => each.code === code))
      if (wasAllSeen(jobId, code) && stored.hosts.get(host)?.strikes.some(({ causes }) => causes?.includes(code)))
        fail(`${code} still counts against ${host}, though ${jobName} was blamed for it`);
  }

  function hostsBrokenBy(jobId: string, code: string): Set<string> {
    const seen = historyOf(stored, jobId).flatMap(({ id }) => broken.get(id) ?? []);
    return new Set(seen.flatMap((each) => (each.code === code ? each.host : [])));
  }

  /** A fault that showed only after the job had gone looks like one that needs no job. */
  function wasAllSeen(jobId: string, code: string): boolean {
    const seen = hostsBrokenBy(jobId, code);
    return [...reallyHad].every(([chip, codes]) => !codes.has(code) || seen.has(chip.split(' ')[0] ?? ''));
  }

  function noteBroken({ id, external, faultyPodIds: [podId = ''] }: IncidentRecord): void {
    const pod = stored.pods.get(podId);
    const fault = (pod && external ? chipsOf(stored, pod) : [])
      .flatMap(({ faults }) => faults)
      .find(({ code, raisedAt }) => code.startsWith(CODE_OF_A_JOB) && raisedAt >= (pod?.createdAt ?? 0));
    if (pod && fault) broken.set(id, { host: pod.host, code: fault.code });
  }

  function checkPlaced({ id, name, spec }: JobRecord): void {
    const history = historyOf(stored, id);
    // The other ranks of a gang have hosts that are not new to it.
    if (spec.replicas > 1) return;
    for (const code of new Set(history.flatMap((incident) => broken.get(incident.id)?.code ?? []))) {
      const { size } = hostsBrokenBy(id, code);
      if (size >= 3 && wasAllSeen(id, code)) fail(`${name} was placed again after it broke ${size} hosts with ${code}`);
    }
  }

  function checkBackOff(before: IncidentRecord | undefined, incident: IncidentRecord): void {
    const history = historyOf(stored, incident.jobId);
    if (!incident.external || incident.stage === before?.stage || stored.jobs.get(incident.jobId)?.foreign) return;
    const isOfDrill = ({ faults, struck }: IncidentRecord): boolean =>
      !struck && faults.length > 0 && faults.every(({ message }) => message.includes('drill'));
    const faults = history.filter((each) => each.external && !isOfDrill(each) && !ON_PURPOSE.includes(causeOf(each)));
    // A charge that this commit returned ends the back-off in the next.
    const mayWait = (faults.length >= 3 && faults[0]?.id === incident.id) || incident.charge === 'Returned';
    if (incident.stage === 'BackingOff' && !mayWait && history.length < 10)
      fail(`${incident.jobName} backs off without a third fault`);

    const isQueued = incident.stage === 'Placing' || (incident.stage === 'Starting' && before?.stage !== 'Placing');
    const inARow = history.slice(0, 3).filter((each, at) => {
      const earlier = history[at + 1];
      const isFault =
        each.external && !each.drill && each.faults.some(isExternal) && !ON_PURPOSE.includes(causeOf(each));
      const isNew = (id: string): boolean => (stored.pods.get(id)?.attempt ?? 0) > (earlier?.attempt ?? Infinity);
      const isSoon = each.openedAt - (earlier?.stageSince ?? 0) <= IN_A_ROW_MS && each.faultyPodIds.some(isNew);
      return isFault && (at === 2 || isSoon);
    });
    if (isQueued && inARow.length === 3 && coordinator.now() - incident.openedAt < THIRD_WAITS_MS)
      fail(`${incident.jobName} did not back off after three faults in a row`);
  }

  return {
    ofStore: [broken],
    observe(event) {
      const fault = event.type === 'chipFailed' && world.machine(event.host)?.chips.faults.get(event.chip);
      if (fault) {
        const chip = `${event.host} ${event.chip}`;
        reallyHad.set(chip, new Set([...(reallyHad.get(chip) ?? []), ...signsOf(fault)]));
      }
      // To the coordinator, the job has then run well for a day.
      if (event.type === 'clockStepped') broken.clear();
      for (const change of changesTo('pods', event)) {
        const job = stored.jobs.get(change.after?.owner.uid ?? '');
        if (!change.after || !job || change.after.kind !== 'rank' || change.before?.kind === 'rank') continue;
        const { host, chips } = change.after;
        given.set(job.id, [...(given.get(job.id) ?? []), ...chips.map((chip) => ({ host, chip }))]);
        if (wasGivenRank(change)) checkPlaced(job);
      }
      for (const { before, after } of changesTo('incidents', event)) {
        if (!after) continue;
        if (after.external && (!before?.external || before.stage === 'Stopping')) noteBroken(after);
        if (after.blame === 'Job' && !before?.blame) checkBlamed(after);
        checkBackOff(before, after);
      }
    },
  };
};
