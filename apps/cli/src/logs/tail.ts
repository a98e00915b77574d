import { setTimeout as sleep } from 'node:timers/promises';
import type { MusterError, PodStatus } from '@muster/model';
import { type Patience, patiently } from '../outage.ts';
import { isLogMissing, type PodLog } from './pod-log.ts';

export const POLL_MS = 250;
/** How long an ended pod's host gets to return, as it does after a restart of its agent or the coordinator. */
const HOST_RETURN_MS = 5000;

/** Undefined once the pod is no longer kept. */
type Phase = PodStatus['phase'] | undefined;
const LIVE_PHASES: Phase[] = ['Pending', 'Waiting', 'Running', 'Stopping'];

/** Prints a log as it is written, until its pod ends. Returns why the rest could not be read, or null when it was. */
export async function tail(
  log: PodLog,
  phaseNow: () => Phase | Promise<Phase>,
  patience: Patience,
): Promise<MusterError | null> {
  const { signal } = patience;
  let pollsLeft = HOST_RETURN_MS / POLL_MS;
  for (;;) {
    // Taken before the read, so that no output can come between the last read and the pod's end.
    const phase = await phaseNow();
    const live = LIVE_PHASES.includes(phase);
    try {
      const { sizeBytes, ended } = await patiently(() => log.copyNext(signal), patience);
      if (ended || (sizeBytes === 0 && !live)) return null;
      if (sizeBytes > 0) continue;
    } catch (error) {
      if (!isLogMissing(error)) throw error;
      if (!live && (error.code === 'notFound' || phase === 'Abandoned' || pollsLeft-- === 0)) return error;
    }
    await sleep(POLL_MS, undefined, { signal });
  }
}
