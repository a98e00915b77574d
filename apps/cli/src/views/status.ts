import { count, type FleetProblem, type FleetStatus, formatDuration, type Incident } from '@muster/model';
import { table } from '../output.ts';
import { age, markSimulated, section, subjectPath, withReason } from './view.ts';

/** One screen. `listed` bounds each of its lists. */
export function statusLines(status: FleetStatus, listed: number): string[] {
  const { hosts, chips, jobs, automation, problems, problemCount, needingPerson, incidents } = status;
  const amount = (chipCount: number): number => Number(chipCount.toFixed(1));
  const forPerson = problems.filter(({ needsPerson }) => needsPerson);
  const others = problems.filter(({ needsPerson }) => !needsPerson);
  const list = (some: FleetProblem[], total: number): string[] => [
    ...table(some.slice(0, listed).map((problem) => [subjectOf(problem), problem.message])),
    ...(total > listed ? [`and ${total - listed} more`] : []),
  ];
  return [
    needingPerson > 0 ? `${count(needingPerson, 'problem')} for a person` : 'Nothing needs a person',
    ...(automation.state === 'Running' ? [] : [withReason(`Automation is ${automation.state}`, automation.reason)]),
    '',
    ...table([
      ['Hosts', tally(hosts)],
      ['Chips', markSimulated(tally(chips.health), chips.simulated > 0)],
      ['Use', `${amount(chips.allocated)} allocated, ${amount(chips.free)} free`],
      ['Jobs', tally(jobs)],
    ]),
    ...section('Needs a person', list(forPerson, needingPerson)),
    ...section('Also wrong', list(others, problemCount - needingPerson)),
    ...section('What Muster did in the last day', table(incidents.slice(0, listed).map(incidentRow))),
  ];
}

function tally(counts: Record<string, number>): string {
  const some = Object.entries(counts).filter(([, amount]) => amount > 0);
  return some.map(([name, amount]) => `${amount} ${name}`).join(', ') || 'none';
}

function subjectOf(problem: FleetProblem): string {
  return problem.kind === 'Fleet' ? problem.name : subjectPath(problem);
}

function incidentRow({ metadata, spec, status: { stage, recoveryMs, faults, killed } }: Incident): string[] {
  const outcome = recoveryMs === null ? stage : `recovered in ${formatDuration(recoveryMs)}`;
  const story = [faults[0]?.message, killed?.message].filter(Boolean).join('; ');
  return [`${age({ metadata })} ago`, `job/${metadata.namespace}/${spec.job}`, outcome, story];
}
