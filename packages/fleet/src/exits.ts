import { type PodExit, processesPerPod, signalOfExitCode } from '@muster/model';
import { hasSucceeded } from './pods.ts';
import type { JobRecord, PodRecord } from './records.ts';

/** A program that saves its state and exits 0 when it is asked to stop has not. */
export function hasFinished(pod: PodRecord): boolean {
  return hasSucceeded(pod) && !pod.stop?.interrupted;
}

/** As its program numbers them. */
export function processRanksOf({ spec }: JobRecord, { rank }: PodRecord): number[] {
  const length = processesPerPod(spec.template);
  return Array.from({ length }, (_, index) => rank * length + index);
}

/** Those of them that have finished, the first at the front. */
export function finishedRanksOf(job: JobRecord, pod: PodRecord): readonly number[] {
  const early = pod.exit?.cause === 'vanished' ? [] : (pod.finishedProcesses?.ranks ?? []);
  return hasFinished(pod) ? [...new Set([...early, ...processRanksOf(job, pod)])] : early;
}

export function describeExit({ code }: Pick<PodExit, 'code'>): string {
  if (code === null) return 'was killed';
  const signal = signalOfExitCode(code);
  return signal ? `was killed by ${signal} (exit code ${code})` : `exited with code ${code}`;
}
