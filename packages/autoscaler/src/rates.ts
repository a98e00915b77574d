import type { ScaleGroupRecord } from '@muster/fleet';
import { MINUTE_MS } from '@muster/model';

/** How often limits that ease with time alone are looked at again. */
export const RETHINK_MS = 10_000;
/** Google's own limit is said to be about 90. */
const PROJECT_CREATES_PER_MINUTE = 60;
const FEWEST_OUTCOMES = 3;

export interface Churn {
  /** Of the group's rate of creates. */
  readonly pace: number;
  readonly keepsIdle: boolean;
  readonly reason: string;
}

export function recent(times: readonly number[], now: number): number[] {
  return times.filter((at) => now - at < MINUTE_MS);
}

export function recentOutcomes({ outcomes, spec }: ScaleGroupRecord, now: number): ScaleGroupRecord['outcomes'] {
  return outcomes.filter(({ at }) => now - at < spec.timing.churnSeconds * 1000);
}

/** The more slices fail young, the slower new ones are made. */
export function churnOf(group: ScaleGroupRecord, now: number): Churn {
  const outcomes = recentOutcomes(group, now);
  const failures = outcomes.filter(({ ok }) => !ok).length;
  const share = outcomes.length < FEWEST_OUTCOMES ? 0 : failures / outcomes.length;
  const because = `${failures} of its last ${outcomes.length} slices failed to boot or died young`;
  if (share >= 0.8) return { pace: 0, keepsIdle: true, reason: `makes no slices and keeps idle ones, as ${because}` };
  if (share >= 0.5)
    return {
      pace: 0.1,
      keepsIdle: true,
      reason: `makes slices at a tenth of its rate and keeps idle ones, as ${because}`,
    };
  if (share >= 0.2) return { pace: 0.5, keepsIdle: false, reason: `makes slices at half its rate, as ${because}` };
  return { pace: 1, keepsIdle: false, reason: '' };
}

export function createsAllowed(group: ScaleGroupRecord, now: number): number {
  return Math.ceil(group.spec.createsPerMinute * churnOf(group, now).pace) - recent(group.creates, now).length;
}

export function projectCreatesAllowed(groups: readonly ScaleGroupRecord[], now: number): number {
  return PROJECT_CREATES_PER_MINUTE - groups.flatMap(({ creates }) => recent(creates, now)).length;
}

export function deletesAllowed({ spec, deletes }: ScaleGroupRecord, now: number): number {
  return spec.deletesPerMinute - recent(deletes, now).length;
}
