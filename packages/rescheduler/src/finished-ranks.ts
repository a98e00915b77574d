// A rank that exits 0 is never faulty. But the ranks that run on may be waiting for it, or crash for lack of it.
import {
  finishedRanksOf,
  type IncidentRecord,
  isCurrent,
  type JobRecord,
  lookAgain,
  type Plan,
  type PodRecord,
  processRanksOf,
  put,
  warn,
  wasStoppedFor,
  type World,
} from '@muster/fleet';
import { formatDuration, MINUTE_MS, signalOfExitCode } from '@muster/model';
import { faultRecord, FAULTS_KEPT } from './faults.ts';
import { ranksThat } from './wording.ts';

/** Ranks seldom end together, as one may still be saving the result. */
const OVERDUE_AFTER_MS = 3 * MINUTE_MS;
/** A little over the half hour that gloo and HCCL wait for a peer by default. */
const MISSED_WITHIN_MS = 35 * MINUTE_MS;
/** No program dies of these for lack of a peer. */
const OF_ITS_OWN: unknown[] = ['SIGKILL', 'SIGSEGV', 'SIGBUS', 'SIGILL', 'SIGFPE'];
/** How long a program may take to exit once it has closed the connections that its peers then crash on. */
export const EXIT_TRAILS_BY_MS = 3000;

/** Keeps the reason of a running job true while only some of its ranks have finished, and warns once that has lasted. */
export function reportFinishedRanks({ now }: World, job: JobRecord, pods: readonly PodRecord[]): Plan {
  const leavers = pods.filter((pod) => finishedRanksOf(job, pod).length > 0);
  if (job.foreign || leavers.length === 0) return [];
  const finished = new Set(leavers.flatMap((pod) => finishedRanksOf(job, pod)));
  const running = pods
    .flatMap((pod) => (pod.exit ? [] : processRanksOf(job, pod)))
    .filter((rank) => !finished.has(rank));
  if (running.length === 0) return [];
  const since = leavers.reduce((first, pod) => Math.min(first, firstFinishOf(pod) ?? pod.createdAt), now);
  const isOverdue = now >= since + OVERDUE_AFTER_MS;
  const done = ranksThat([...finished], 'has finished', 'have finished');
  const reason = isOverdue
    ? `${done}, and ${ranksThat(running, 'has', 'have')} run on for over ${formatDuration(OVERDUE_AFTER_MS)}${adviceFor(finished)}`
    : `${done}, and ${ranksThat(running, 'runs', 'run')} on`;
  const partlyFinished = isOverdue ? 'Overdue' : 'Lately';
  const isNew = partlyFinished !== job.partlyFinished;
  return [
    ...(isNew || reason !== job.reason ? [put('jobs', { ...job, reason, partlyFinished })] : []),
    ...(isOverdue && isNew ? [warn({ kind: 'Job', ...job }, 'PartlyFinished', reason)] : []),
    ...(isOverdue ? [] : [lookAgain(job.id, since + OVERDUE_AFTER_MS)]),
  ];
}

function firstFinishOf({ finishedProcesses, exitedAt }: PodRecord): number | undefined {
  return finishedProcesses?.since ?? exitedAt;
}

function adviceFor(finished: ReadonlySet<number>): string {
  return finished.has(0) ? '; if the job is done, set completion: leader' : ', perhaps waiting for a rank that left';
}

/** The same incident, unless its crash or hang followed the leaving of a rank. That then comes first. */
export function withLeaver({ fleet }: World, job: JobRecord, incident: IncidentRecord): IncidentRecord {
  const { faults, openedAt, external, finalExit } = incident;
  const [first] = faults;
  if (job.foreign || external || finalExit || (first?.reason !== 'pod-failed' && first?.reason !== 'Hung'))
    return incident;
  const peer = fleet.pods.get(first.podId);
  if (!peer || (first.reason === 'pod-failed' && OF_ITS_OWN.includes(signalOfExitCode(first.exitCode))))
    return incident;

  // Strictly after, as a clock that is set back makes all earlier times one.
  const earliest = Math.max(peer.createdAt + 1, openedAt - MISSED_WITHIN_MS);
  const leftAt = (pod: PodRecord): number => firstFinishOf(pod) ?? -Infinity;
  const [leaver] = fleet.podsByOwner
    .get(job.id)
    .filter((pod) => finishedRanksOf(job, pod).length > 0 && pod.attempt <= incident.attempt && leftAt(pod) >= earliest)
    // A hung rank may have exited 0 since, but it did not wait for itself.
    .filter((pod) => pod.id !== peer.id || pod.finishedProcesses !== undefined)
    .filter((pod) => wasStoppedFor(incident, pod) || (isCurrent(pod) && leftAt(pod) <= openedAt + EXIT_TRAILS_BY_MS))
    .sort((a, b) => leftAt(a) - leftAt(b));
  if (!leaver) return incident;
  const [rank = leaver.rank] = finishedRanksOf(job, leaver);
  const message = `rank ${rank} on ${leaver.host} exited with code 0 while others ran on, and ${first.message}`;
  const fault = faultRecord(fleet, leaver, { reason: 'LeftEarly', message });
  // Its pod's exit may be that of another process.
  const own = fault.processes === undefined ? fault : { ...fault, processRank: rank, exitCode: 0, logTail: '' };
  return { ...incident, faults: [own, ...faults].slice(0, FAULTS_KEPT) };
}
