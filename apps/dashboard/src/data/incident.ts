import type { Fault, FaultReason, Incident, IncidentStage } from '@muster/model';
import { newerFirst } from '../format.ts';

export const HARDWARE: readonly FaultReason[] = ['NodeUnhealthy', 'CardUnhealthy', 'SubHealthFault'];
const PROGRAM: readonly FaultReason[] = ['pod-failed', 'LeftEarly', 'Hung'];

export type Blame = 'Hardware' | 'Program' | 'Undecided' | 'Neither';

/** The fault that explains the others: a program's crash often only follows from one. */
export function causeOf({ status: { faults } }: Incident): Fault | undefined {
  return (
    faults.find(({ reason }) => HARDWARE.includes(reason)) ??
    faults.find(({ reason }) => !PROGRAM.includes(reason)) ??
    faults[0]
  );
}

export function blameOf(incident: Incident): { blame: Blame; verdict: string } {
  const { charge, stage } = incident.status;
  const reason = causeOf(incident)?.reason ?? 'pod-failed';
  if (stage === 'JobSucceeded') return { blame: 'Neither', verdict: "The job's leader had finished." };
  if (charge === 'Spent') return { blame: 'Program', verdict: 'The program was to blame, and one retry was spent.' };
  if (HARDWARE.includes(reason)) return { blame: 'Hardware', verdict: 'Hardware was to blame, so no retry was spent.' };
  if (!PROGRAM.includes(reason))
    return { blame: 'Neither', verdict: 'Neither hardware nor the program was to blame, so no retry was spent.' };
  if (charge === 'Provisional' || stage === 'Detected')
    return { blame: 'Undecided', verdict: 'The program stopped, and hardware has not yet been ruled out.' };
  if (charge === 'Free' && stage === 'JobFailed')
    return { blame: 'Undecided', verdict: 'The job does not restart, so hardware was not checked.' };
  return { blame: 'Hardware', verdict: 'The program stopped because of a fault outside it, so no retry was spent.' };
}

const MILESTONES: [string, ...IncidentStage[]][] = [
  ['Stopped', 'BackingOff', 'Placing'],
  ['Placed', 'Starting'],
  ['Ready', 'Recovered'],
];

/** How long after detection each was reached. A further fault, or a wider restart, begins them again. */
export function milestonesOf({
  metadata,
  status: { timeline, recoveryMs },
}: Incident): { label: string; afterMs: number | undefined }[] {
  const detectedAt = timeline.findLastIndex(({ stage }) => stage === 'Detected');
  const latest = timeline.slice(Math.max(0, detectedAt));
  return MILESTONES.map(([label, ...reached]) => {
    if (reached.includes('Recovered')) return { label, afterMs: recoveryMs ?? undefined };
    const line = latest.find(({ stage }) => reached.includes(stage));
    return { label, afterMs: line && Date.parse(line.at) - Date.parse(metadata.createdAt) };
  });
}

export function newestFirst(a: Incident, b: Incident): number {
  return newerFirst(a, b) || b.spec.number - a.spec.number;
}
