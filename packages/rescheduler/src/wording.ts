// How faults, and what is done about them, are put to people.
import {
  describeExit,
  type FaultRecord,
  type IncidentRecord,
  isExternal,
  isStopping,
  type JobRecord,
  type PodRecord,
} from '@muster/fleet';
import { count, formatDuration, nameRanks, processesPerPod } from '@muster/model';

export const AWAITING_VERDICT = 'no retries are left; checking whether hardware was the cause';
export const HELD =
  'the fault has struck other jobs too, so it gets no more hosts until the breaker closes or is reset';
export const AWAITING_BLAME = 'checking whether the fault follows the job, before it gets another host';
export const AWAITING_FINAL_VERDICT = 'it is not retried, unless hardware turns out to have been the cause';

export function describeFaults(faults: readonly FaultRecord[], total = faults.length): string {
  const first = faults.find(isExternal) ?? faults[0];
  return `${first?.reason}: ${first?.message}${total > 1 ? ` (and ${total - 1} more)` : ''}`;
}

/** An incident keeps only its first few faults, so the rest are counted by their pods. */
export function describeIncident({ faults, faultyPodIds }: IncidentRecord): string {
  return describeFaults(faults, faultyPodIds.length);
}

/** As the program numbers them. */
export function ranksOf(job: JobRecord | undefined, pods: readonly { rank: number }[]): string {
  return nameRanks(
    pods.map(({ rank }) => rank),
    job && processesPerPod(job.spec.template),
  );
}

export function describeCrash(job: JobRecord | undefined, pod: PodRecord, code = pod.exit?.code ?? null): string {
  const processRank = pod.exit?.processRank;
  const ranks = processRank === undefined ? subjectOf(job, [pod]) : `rank ${processRank}`;
  return `${ranks} on ${pod.host} ${describeExit({ code })}`;
}

/** For what befell whole pods, when it is not known of each of their processes. One pod is always singular. */
export function subjectOf(job: JobRecord | undefined, pods: readonly { rank: number }[]): string {
  const ranks = ranksOf(job, pods);
  if (!job || processesPerPod(job.spec.template) === 1) return ranks;
  return `${pods.length === 1 ? 'the pod' : 'the pods'} of ${ranks}`;
}

export function describeStopping({ spec }: JobRecord, stops: readonly PodRecord[], graceMs: number): string {
  const signals = graceMs === 0 ? 'SIGKILL' : `${spec.recovery.signal} and ${formatDuration(graceMs)} of grace`;
  return `stopping ${count(stops.filter(isStopping).length, 'pod')} with ${signals}`;
}
