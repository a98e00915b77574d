import { type PodExit, signalOfExitCode } from '@muster/model';
import { hasSucceeded } from './pods.ts';
import type { PodRecord } from './records.ts';

/** A program that saves its state and exits 0 when it is asked to stop has not. */
export function hasFinished(pod: PodRecord): boolean {
  return hasSucceeded(pod) && !pod.stop?.interrupted;
}

export function describeExit({ code }: Pick<PodExit, 'code'>): string {
  if (code === null) return 'was killed';
  const signal = signalOfExitCode(code);
  return signal ? `was killed by ${signal} (exit code ${code})` : `exited with code ${code}`;
}
