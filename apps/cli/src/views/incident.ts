import {
  type Charge,
  type Fault,
  formatDuration,
  type Incident,
  incidentStageSchema,
  ranksOfFault,
} from '@muster/model';
import { indent, table } from '../output.ts';
import { age, fields, tailLines, type View, withReason } from './view.ts';

const CHARGES: Record<Charge, string> = {
  Free: 'no retry spent',
  Provisional: 'one retry, unless a hardware fault turns up',
  Spent: 'one retry',
  Returned: 'the retry was given back',
};

export const incidentView: View<Incident> = {
  columns: {
    JOB: ({ spec }) => spec.job,
    ATTEMPT: ({ spec }) => spec.attempt,
    STAGE: ({ status }) => status.stage,
    CHARGE: ({ status }) => status.charge,
    RECOVERY: ({ status }) => (status.recoveryMs === null ? '-' : formatDuration(status.recoveryMs)),
    AGE: age,
    'FIRST FAULT': firstFault,
  },
  summary: (incident) => withReason(`${stage(incident)}, charge ${incident.status.charge}`, firstFault(incident)),
  describe: (incident) => [...fields(incident, { Job: incident.spec.job }), '', ...incidentLines(incident)],
  filters: ['job'],
  wait: {
    states: incidentStageSchema.options,
    byDefault: 'Recovered',
    final: ['Recovered', 'Interrupted', 'Expired', 'JobFailed', 'JobSucceeded'],
    mayAppear: true,
    statesOf: ({ status }) => [status.stage],
  },
};

export function incidentLines(incident: Incident): string[] {
  const { spec, status } = incident;
  return [
    ...table([
      ['Stage:', stage(incident)],
      ['Detected:', incident.metadata.createdAt],
      ['Attempt hit:', spec.attempt],
      ['Scope:', status.scope],
      ['Charge:', `${status.charge} (${CHARGES[status.charge]})`],
      ...(status.killed ? [['Killed:', `${status.killed.message} at ${status.killed.at}`]] : []),
    ]),
    'Timeline:',
    ...indent(timelineLines(incident)),
    'Faults:',
    ...indent(status.faults.flatMap((fault) => [faultLine(fault), ...indent(tailLines(fault.logTail))])),
  ];
}

export function timelineLines({ status }: Incident): string[] {
  const startMs = Date.parse(status.timeline[0]?.at ?? '');
  return table(status.timeline.map(({ at, message }) => [`+${formatDuration(Date.parse(at) - startMs)}`, message]));
}

export function faultLine(fault: Fault): string {
  return `${ranksOfFault(fault)} on ${fault.host} (${fault.reason}): ${fault.message}`;
}

function stage({ status }: Incident): string {
  if (status.backOffUntil !== undefined) return `${status.stage} until ${status.backOffUntil}`;
  return status.recoveryMs === null ? status.stage : `${status.stage} in ${formatDuration(status.recoveryMs)}`;
}

function firstFault({ status: { faults } }: Incident): string {
  return faults[0] ? faultLine(faults[0]) : '';
}
