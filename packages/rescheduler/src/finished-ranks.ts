// A rank that exits 0 is never faulty. But the ranks that run on may be waiting for it, or crash for lack of it.
import {
  type ChangedPods,
  currentPods,
  describeFinishedRanks,
  type FaultRecord,
  finishedRanksOf,
  type FleetView,
  gangOf,
  type GangPod,
  hasFinishedInPart,
  type IncidentRecord,
  isCurrent,
  isGangPod,
  type JobRecord,
  lookAgain,
  OVERDUE_AFTER_MS,
  type Plan,
  put,
  warn,
  wasStoppedFor,
  type World,
} from '@muster/fleet';
import { MINUTE_MS, signalOfExitCode } from '@muster/model';
import { faultRecord, FAULTS_KEPT } from './faults.ts';
/** A little over the half hour that gloo and HCCL wait for a peer by default. */
const MISSED_WITHIN_MS = 35 * MINUTE_MS;
/** No program dies of these for lack of a peer. */
const OF_ITS_OWN: unknown[] = ['SIGKILL', 'SIGSEGV', 'SIGBUS', 'SIGILL', 'SIGFPE'];
/** How long a program may take to exit once it has closed the connections that its peers then crash on. */
const EXIT_TRAILS_BY_MS = 3000;

/** Notes that only some ranks of a running job have finished, and warns once that has lasted. */
export function reportFinishedRanks({ fleet, now }: World, job: JobRecord, changed: ChangedPods): Plan {
  const gang = gangOf(fleet, job);
  // Which ranks they are is worked out when the job is shown, so only the first of them is news.
  if (gang.count('done') === 0 || (changed && job.partlyFinished)) return [];
  const since = gang.pods('done').reduce((first, pod) => Math.min(first, firstFinishOf(pod) ?? pod.createdAt), now);
  const partlyFinished = now >= since + OVERDUE_AFTER_MS ? 'Overdue' : 'Lately';
  const reason = describeFinishedRanks(fleet, { ...job, partlyFinished });
  if (reason === undefined) return [];
  const noting = partlyFinished === job.partlyFinished ? [] : [put('jobs', { ...job, reason, partlyFinished })];
  if (partlyFinished === 'Lately') return [...noting, lookAgain(job.id, since + OVERDUE_AFTER_MS)];
  return noting.length > 0 ? [...noting, warn({ kind: 'Job', ...job }, 'PartlyFinished', reason)] : [];
}

function firstFinishOf({ finishedProcesses, exitedAt }: GangPod): number | undefined {
  return finishedProcesses?.since ?? exitedAt;
}

/** The same incident, unless its crash or hang followed the leaving of a rank. That then comes first. */
export function withLeaver(
  { fleet }: World,
  job: JobRecord,
  incident: IncidentRecord,
  changed?: ChangedPods,
): IncidentRecord {
  const { faults, openedAt, external, finalExit } = incident;
  const [first] = faults;
  if (external || finalExit || (first?.reason !== 'pod-failed' && first?.reason !== 'Hung')) return incident;
  const peer = fleet.pods.get(first.podId);
  if (!peer || (first.reason === 'pod-failed' && OF_ITS_OWN.includes(signalOfExitCode(first.exitCode))))
    return incident;

  // Strictly after, as a clock that is set back makes all earlier times one.
  const earliest = Math.max(peer.createdAt + 1, openedAt - MISSED_WITHIN_MS);
  const leftAt = (pod: GangPod): number => firstFinishOf(pod) ?? -Infinity;
  const [leaver] = (changed?.filter(isGangPod) ?? gangOf(fleet, job).pods('finished'))
    .filter((pod) => hasFinishedInPart(pod) && pod.attempt <= incident.attempt && leftAt(pod) >= earliest)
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

/** With `completion: leader`, the pod whose rank 0 has finished. */
export function finishedLeaderOf(fleet: FleetView, job: JobRecord): GangPod | undefined {
  const leaders = job.spec.completion === 'leader' ? gangOf(fleet, job).pods('leaders') : [];
  return leaders.find((pod) => finishedRanksOf(job, pod).includes(0) && (pod.holding || !pod.stop));
}

/** When these faults may be acted on. Ranks crash as their leader leaves, and to stop it then would undo a finished job. */
export function leaderAwaitedUntil(fleet: FleetView, job: JobRecord, faults: readonly FaultRecord[]): number {
  if (job.spec.completion !== 'leader' || faults.some(({ reason }) => reason !== 'pod-failed')) return 0;
  const [leader] = currentPods(fleet, job);
  // The exit of its pod may be that of another process.
  if (leader?.rank !== 0 || (leader.exit && !leader.exit.processRank)) return 0;
  return (
    faults.reduce((first, { podId }) => Math.min(first, fleet.pods.get(podId)?.exitedAt ?? 0), Infinity) +
    EXIT_TRAILS_BY_MS
  );
}
