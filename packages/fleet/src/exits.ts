import { type PodExit, processesPerPod, signalOfExitCode } from '@muster/model';
import type { JobRecord } from './records/jobs.ts';
import { type GangPod, hasFinished, type PodRecord } from './records/pods.ts';

/** As its program numbers them. */
export function processRanksOf({ spec }: JobRecord, { rank }: PodRecord): number[] {
  const length = processesPerPod(spec.template);
  return Array.from({ length }, (_, index) => rank * length + index);
}

/** Those of them that have finished, the first at the front. */
export function finishedRanksOf(job: JobRecord, pod: GangPod): readonly number[] {
  const early = pod.exit?.cause === 'vanished' ? [] : (pod.finishedProcesses?.ranks ?? []);
  return hasFinished(pod) ? [...new Set([...early, ...processRanksOf(job, pod)])] : early;
}

export function describeExit({ code }: Pick<PodExit, 'code'>): string {
  if (code === null) return 'was killed';
  const signal = signalOfExitCode(code);
  return signal ? `was killed by ${signal} (exit code ${code})` : `exited with code ${code}`;
}
