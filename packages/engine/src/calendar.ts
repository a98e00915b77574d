// Timers run on the steady clock. The date is followed apart from it, since the wall clock may be wrong or be set.
import {
  CALENDAR_ID,
  type CalendarRecord,
  CLOCK_NOISE_MS,
  factType,
  FLEET,
  type FleetView,
  type Moment,
  type Plan,
  put,
  renewedUntil,
  tell,
  warn,
  type World,
} from '@muster/fleet';
import { formatDuration, MINUTE_MS } from '@muster/model';

/** A restart takes this long, and clocks that are kept differ by less. */
export const BELIEVED_JUMP_MS = 5 * MINUTE_MS;

const UNSET = { id: CALENDAR_ID, wallAheadMs: 0, believedAheadMs: 0, jumpedMs: 0, jumpedAt: 0 } as const;

/** A start cannot tell a long outage from a fast clock, so it carries the date on from the last commit. */
export const calendarOpened = factType('calendar opened', (world, committedAt: number) => {
  const { fleet, now } = world;
  const stored = fleet.calendars.get(CALENDAR_ID) ?? UNSET;
  const carriedAheadMs = committedAt === 0 ? 0 : committedAt + stored.believedAheadMs - now;
  const opened = { ...stored, wallAheadMs: 0, believedAheadMs: carriedAheadMs, notedAt: now };
  const wasAheadMs = committedAt + Math.max(stored.believedAheadMs, stored.wallAheadMs) - now;
  return [...follow(world, opened), ...keepTokensEnded(world, wasAheadMs, opened)];
});

/** Stores the date, and any step that the wall clock has taken. */
export const calendarNoted = factType('calendar noted', (world) => {
  const { fleet, now, wallNow = now } = world;
  const stored = { ...(fleet.calendars.get(CALENDAR_ID) ?? UNSET), notedAt: now };
  const stepMs = wallNow - now - stored.wallAheadMs;
  if (!hasStepped(world)) return [put('calendars', stored)];
  const stepped = { ...stored, wallAheadMs: wallNow - now };
  const wasAheadMs = Math.max(stored.wallAheadMs, stored.believedAheadMs);
  return [
    warn(
      FLEET,
      'ClockSet',
      `the clock was set ${stepMs > 0 ? 'forward' : 'back'} by ${formatDuration(Math.abs(stepMs))}`,
    ),
    // Someone has looked at the clock, and following it back ends no work.
    ...(stepMs < 0 && wasAheadMs === stored.believedAheadMs ? believe(world, stepped) : follow(world, stepped)),
    ...keepTokensEnded(world, wasAheadMs, stepped),
    ...putOffRenewals(fleet, stepped.wallAheadMs - wasAheadMs),
  ];
});

export const calendarBelieved = factType('calendar believed', (world, wallAheadMs: number, why: string) =>
  world.fleet.calendars.get(CALENDAR_ID)?.wallAheadMs === wallAheadMs ? believeClock(world, why) : [],
);

export function believeClock(world: World, why: string): Plan {
  const stored = world.fleet.calendars.get(CALENDAR_ID);
  if (!stored || doubtMsOf(stored) === 0) return [];
  return [...believe(world, stored), tell(FLEET, 'ClockBelieved', `the clock is taken to be right, as ${why}`)];
}

export function isClockInDoubt(fleet: FleetView): boolean {
  return doubtMsOf(fleet.calendars.get(CALENDAR_ID)) !== 0;
}

export function hasStepped({ fleet, now, wallNow = now }: Moment): boolean {
  return Math.abs(wallNow - now - (fleet.calendars.get(CALENDAR_ID)?.wallAheadMs ?? 0)) >= CLOCK_NOISE_MS;
}

/** How far the wall clock is ahead of the date that is believed. */
export function doubtMsOf(calendar: CalendarRecord | undefined): number {
  return calendar ? calendar.wallAheadMs - calendar.believedAheadMs : 0;
}

/** What a person should know of the clock. */
export function clockProblemOf(fleet: FleetView): { message: string; needsPerson: boolean } | undefined {
  const calendar = fleet.calendars.get(CALENDAR_ID);
  if (!calendar) return undefined;
  const doubtMs = doubtMsOf(calendar);
  // A jump forward is most often an outage.
  if (Math.abs(doubtMs) > BELIEVED_JUMP_MS) return { message: doubtOf(calendar), needsPerson: doubtMs < 0 };
  const { wallAheadMs } = calendar;
  if (Math.abs(wallAheadMs) < MINUTE_MS) return undefined;
  const gap = `${formatDuration(Math.abs(wallAheadMs))} ${wallAheadMs > 0 ? 'early' : 'late'}`;
  const message = `its clock was set after it started, so the times of jobs, pods and hosts read ${gap} until it restarts`;
  return { message, needsPerson: false };
}

function doubtOf(calendar: CalendarRecord): string {
  const doubtMs = doubtMsOf(calendar);
  const gap = `its clock is ${formatDuration(Math.abs(doubtMs))} ${doubtMs > 0 ? 'ahead of' : 'behind'} the last date that it trusted`;
  return `${gap}; claims end by the earlier date and tokens by the later, until it is corrected, the hosts' clocks agree or an admin runs "muster confirm clock"`;
}

function follow(world: World, calendar: CalendarRecord): Plan {
  const doubtMs = doubtMsOf(calendar);
  if (doubtMs >= 0 && doubtMs <= BELIEVED_JUMP_MS)
    return [put('calendars', { ...calendar, believedAheadMs: calendar.wallAheadMs })];
  if (Math.abs(doubtMs) < CLOCK_NOISE_MS) return believe(world, calendar);
  return [put('calendars', calendar), warn(FLEET, 'ClockInDoubt', doubtOf(calendar))];
}

function believe({ fleet, now }: World, calendar: CalendarRecord): Plan {
  const doubtMs = doubtMsOf(calendar);
  const believed = {
    ...calendar,
    believedAheadMs: calendar.wallAheadMs,
    jumpedMs: Math.max(calendar.jumpedMs + doubtMs, 0),
    jumpedAt: doubtMs > 0 ? now + calendar.wallAheadMs : calendar.jumpedAt + doubtMs,
  };
  // Each token keeps the time that it had left, so none that has expired comes back.
  return [put('calendars', believed), ...(doubtMs < 0 ? shiftTokens(fleet, doubtMs, -Infinity) : [])];
}

/** For when the later of the two dates goes back from `wasAheadMs`. */
function keepTokensEnded({ fleet, now }: World, wasAheadMs: number, calendar: CalendarRecord): Plan {
  const { wallAheadMs, believedAheadMs } = calendar;
  const isAheadMs = Math.max(wallAheadMs, believedAheadMs);
  if (isAheadMs >= wasAheadMs) return [];
  if (wasAheadMs - isAheadMs <= BELIEVED_JUMP_MS) return shiftTokens(fleet, isAheadMs - wasAheadMs, -Infinity);
  // A fast clock has been corrected. What it made goes back to the believed date, so that an outage counts against it.
  return shiftTokens(fleet, believedAheadMs - wasAheadMs, now + isAheadMs);
}

/** A claim that was renewed by a slow clock keeps the time that it had left. */
function putOffRenewals(fleet: FleetView, byMs: number): Plan {
  return [...(byMs > 0 ? fleet.claims.values() : [])].flatMap((claim) => {
    const end = claim.renewedUntil;
    return end && end === claim.spec.expireTime ? [put('claims', renewedUntil(claim, Date.parse(end) + byMs))] : [];
  });
}

function shiftTokens(fleet: FleetView, byMs: number, madeAfter: number): Plan {
  return [...fleet.tokens.values()].flatMap((token) =>
    token.expiresAt === null || token.createdAt <= madeAfter
      ? []
      : [put('tokens', { ...token, createdAt: token.createdAt + byMs, expiresAt: token.expiresAt + byMs })],
  );
}
