// The ends of failed pods' logs, which are stored with their incidents and so outlive the host.
import type { Client } from '@muster/client';
import { type Fault, type Incident, type Job, MusterError } from '@muster/model';
import { note, writeLog } from '../output.ts';
import { incidentsOf } from '../owned.ts';
import { faultLine } from '../views/incident.ts';
import type { Printer } from './printer.ts';
import type { Selection } from './selection.ts';

/** Prints the stored tail of the pod that `matches`, in place of a log that cannot be read. False if there is none. */
export async function printStoredTail(
  incidents: Incident[],
  matches: (fault: Fault, attempt: number) => boolean,
  { why, printer }: { why: string; printer: Printer },
): Promise<boolean> {
  for (const { metadata, spec, status } of incidents) {
    const tail = status.faults.find((fault) => matches(fault, spec.attempt))?.logTail ?? null;
    if (tail === null) continue;
    note(`${why}; showing the last lines, stored with incident ${metadata.name}`);
    await printer.print(Buffer.from(tail));
    return true;
  }
  return false;
}

export async function showFirstFailure(client: Client, job: Job, { attempt }: Selection): Promise<void> {
  const incidents = await incidentsOf(client, job);
  const incident = incidents.findLast(({ spec }) => attempt === undefined || spec.attempt === attempt);
  const fault = incident?.status.faults[0];
  if (incident === undefined || fault === undefined) {
    const where = attempt === undefined ? '' : ` in attempt ${attempt}`;
    throw new MusterError('notFound', `job ${job.metadata.name} has no failure on record${where}`);
  }
  const dropped = job.status.incidents > incidents.length && attempt === undefined ? ' still on record' : '';
  note(`first failure${dropped}, in attempt ${incident.spec.attempt}: ${faultLine(fault)}`);
  if (fault.logTail === null) {
    throw new MusterError(
      'notFound',
      `no log is stored for pod ${fault.pod}, because its host has not reported its end`,
    );
  }
  if (fault.logTail === '')
    note(fault.exitCode === 0 ? 'no log is stored for an exit with code 0' : 'the pod wrote nothing');
  await writeLog(Buffer.from(fault.logTail));
}
