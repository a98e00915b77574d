import { backOffMs, type CancelTimer, type Clock } from '@muster/model';
import type { Prepare } from './pod-runner.ts';

const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 10_000;

export interface Preparation {
  isReady: boolean;
  /** For a pod that will not start after all. */
  abandon: CancelTimer;
}

/** Tries until a pod has what it needs to start. The pod has not run, so a failure here spends none of its retries. */
export function startPreparation(
  clock: Clock,
  prepare: Prepare,
  onResult: (trouble: string | null) => void,
): Preparation {
  let failures = 0;
  const preparation: Preparation = { isReady: false, abandon: prepare(settle) };
  function settle(trouble: string | null): void {
    if (trouble === null) preparation.isReady = true;
    else {
      const retryMs = backOffMs(failures++, FIRST_RETRY_MS, LONGEST_RETRY_MS);
      preparation.abandon = clock.after(retryMs, () => (preparation.abandon = prepare(settle)));
    }
    onResult(trouble);
  }
  return preparation;
}
