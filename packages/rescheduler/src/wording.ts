// How faults, and what is done about them, are put to people.
import { type FaultRecord, type IncidentRecord, isExternal } from '@muster/fleet';
import { formatDuration, type PodExit } from '@muster/model';

export const AWAITING_VERDICT = 'no retries are left; checking whether hardware was the cause';

export function describeFaults(faults: readonly FaultRecord[], total = faults.length): string {
  const first = faults.find(isExternal) ?? faults[0];
  return `${first?.reason}: ${first?.message}${total > 1 ? ` (and ${total - 1} more)` : ''}`;
}

/** An incident keeps only its first few faults, so the rest are counted by their pods. */
export function describeIncident({ faults, faultyPodIds }: IncidentRecord): string {
  return describeFaults(faults, faultyPodIds.length);
}

export function describeExit({ code }: Pick<PodExit, 'code'>): string {
  return code === null ? 'was killed' : `exited with code ${code}`;
}

export function describeSignals(graceMs: number): string {
  return graceMs === 0 ? 'SIGKILL' : `SIGTERM and ${formatDuration(graceMs)} of grace`;
}
