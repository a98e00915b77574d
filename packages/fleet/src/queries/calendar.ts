// The wall clock may be wrong in either direction, so each use of the date takes the side that does no harm.
import { CALENDAR_ID, type CalendarRecord } from '../records/coordinator.ts';
import type { World } from '../world.ts';

/** A smaller difference between two clocks is only noise. */
export const CLOCK_NOISE_MS = 1000;

export type Moment = Pick<World, 'fleet' | 'now' | 'wallNow'>;

/**
 * What date it may be. Work ends when `earliest` says so and tokens when `latest` does, and they differ only while a
 * jump of the wall clock is in doubt.
 */
export function datesOf({ fleet, now, wallNow = now }: Moment): { earliest: number; latest: number } {
  const { wallAheadMs = 0, believedAheadMs = 0 } = fleet.calendars.get(CALENDAR_ID) ?? {};
  // A step counts before it is stored.
  const wall = Math.abs(wallNow - now - wallAheadMs) < CLOCK_NOISE_MS ? now + wallAheadMs : wallNow;
  const dates = [wall, now + wallAheadMs, now + believedAheadMs];
  return { earliest: Math.min(...dates), latest: Math.max(...dates) };
}

/** What is dated before this has surely been kept for `keepMs`. Time that the clock jumped over may never have passed. */
export function keptLongEnoughBefore(moment: Moment, keepMs: number): number {
  const { jumpedMs = 0, jumpedAt = 0 } = moment.fleet.calendars.get(CALENDAR_ID) ?? {};
  const before = datesOf(moment).earliest - keepMs;
  return before >= jumpedAt ? before : before - jumpedMs;
}

export function isSameDate(a: CalendarRecord | undefined, b: CalendarRecord | undefined): boolean {
  return a?.wallAheadMs === b?.wallAheadMs && a?.believedAheadMs === b?.believedAheadMs;
}
