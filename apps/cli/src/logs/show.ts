import type { Client } from '@muster/client';
import { count, type Fault, type Incident, type Job, MusterError } from '@muster/model';
import { note } from '../output.ts';
import { incidentsOf, podsOf } from '../owned.ts';
import { PodLog } from './pod-log.ts';
import { markFor, printerFor } from './printer.ts';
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
      ? await new PodLog(client, pod, printer).copySoFar()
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
