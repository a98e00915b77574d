import type { Client } from '@muster/client';
import { count, type Fault, type Incident, type Job, limits, MusterError, type Pod } from '@muster/model';
import { note } from '../output.ts';
import { incidentsOf, podsOf } from '../owned.ts';
import { isLogMissing, podLabel, PodLog } from './pod-log.ts';
import { markFor, type Printer, printerFor } from './printer.ts';
import { podsInAttempt, ranksOf, type Selection } from './selection.ts';
import { printStoredTail } from './stored.ts';

/** Prints what an attempt's pods have written so far, rank by rank. One rank's missing log hides no other's. */
export async function showLogs(client: Client, job: Job, selection: Selection): Promise<void> {
  const { attempt = job.status.attempt } = selection;
  requireAttempt(job, attempt);
  const pods = podsInAttempt(await podsOf(client, job), attempt);
  const ranks = ranksOf(job, selection);
  let incidents: Incident[] | undefined;
  let missing = 0;

  for (const rank of ranks) {
    const pod = pods.get(rank);
    const printer = printerFor(markFor(job, rank, ranks.length));
    const why = pod
      ? await copySoFar(client, pod, printer)
      : `rank ${rank}, attempt ${attempt}: its pod is no longer kept`;
    if (why !== null) {
      const matches = (fault: Fault, hit: number): boolean =>
        pod ? fault.pod === pod.metadata.name : fault.rank === rank && hit === attempt;
      incidents ??= await incidentsOf(client, job);
      if (!(await printStoredTail(incidents, matches, { why, printer }))) {
        note(why);
        missing++;
      }
    }
    await printer.finish();
  }
  if (missing > 0) throw new MusterError('unavailable', `could not read the log of ${count(missing, 'rank')}`);
}

export function requireAttempt({ metadata: { name }, status }: Job, attempt: number): void {
  if (status.attempt === 0) throw new MusterError('notFound', `job ${name} has not started: ${status.reason}`);
  if (attempt > status.attempt) {
    throw new MusterError('notFound', `job ${name} has had only ${count(status.attempt, 'attempt')}`);
  }
}

/** Returns why the log could not be read, or null when it was. */
export async function copySoFar(client: Client, pod: Pod, printer: Printer): Promise<string | null> {
  const log = new PodLog(client, pod, printer);
  // A busy pod's log has no end to reach. One short or skipping read may be only a gap in the log, but a few mean that
  // this has caught up with the writer, or never will.
  let gapsLeft = 3;
  try {
    while (gapsLeft > 0) {
      const { sizeBytes, droppedBytes, ended } = await log.copyNext();
      if (ended || sizeBytes === 0) break;
      if (sizeBytes < limits.logChunkBytes || droppedBytes > 0) gapsLeft--;
    }
    return null;
  } catch (error) {
    if (!isLogMissing(error)) throw error;
    // Its host has yet to hear of it, so it has written nothing.
    if (error.code === 'notFound' && pod.status.phase === 'Pending') return null;
    return `${podLabel(pod)}: ${error.message}`;
  }
}
