import { CALENDAR_ID, datesOf } from '@muster/fleet';
import { type CancelTimer, type Clock, DAY_MS, every } from '@muster/model';
import { BELIEVED_JUMP_MS, calendarBelieved, calendarNoted, doubtMsOf, hasStepped } from './calendar.ts';
import type { Engine } from './engine.ts';

const LOOK_EVERY_MS = 1000;
/** A clock that nobody has corrected by then is taken to be right. */
const LONGEST_DOUBT_MS = DAY_MS;

/** Watches the wall clock for steps, and settles a doubt about it by the hosts' clocks. */
export class CalendarKeeper {
  readonly stop: CancelTimer;
  readonly #engine: Engine;
  readonly #clock: Clock;
  /** By host, how far its clock is ahead of the steady one. */
  readonly #hostsAheadMs = new Map<string, number>();
  #doubtedSince: number | undefined;

  constructor(engine: Engine, clock: Clock) {
    this.#engine = engine;
    this.#clock = clock;
    this.stop = every(clock, LOOK_EVERY_MS, () => this.#look());
  }

  /** `sentAt` is by the host's clock. */
  heard(host: string, sentAt: number): void {
    if (this.#doubtedSince !== undefined) this.#hostsAheadMs.set(host, sentAt - this.#clock.now());
  }

  #look(): void {
    const { moment } = this.#engine;
    const { fleet, now } = moment;
    const calendar = fleet.calendars.get(CALENDAR_ID);
    if (!calendar) return;
    const { latest } = datesOf(moment);
    const notedDate = latest - (now - calendar.notedAt);
    // A start with a slow clock must know that the date has passed.
    const hasTokenExpired = [...fleet.tokens.values()].some(
      ({ expiresAt }) => expiresAt !== null && expiresAt > notedDate && expiresAt <= latest,
    );
    if (hasTokenExpired || hasStepped(moment)) return this.#engine.report('calendar noted', calendarNoted());

    if (doubtMsOf(calendar) === 0) {
      this.#doubtedSince = undefined;
      return this.#hostsAheadMs.clear();
    }
    this.#doubtedSince ??= now;
    const closeMs = Math.min(BELIEVED_JUMP_MS, Math.abs(doubtMsOf(calendar)) / 2);
    const agreeing = [...this.#hostsAheadMs.values()].filter((ms) => Math.abs(ms - calendar.wallAheadMs) < closeMs);
    if (agreeing.length > fleet.hosts.size / 2) this.#believe(calendar.wallAheadMs, "most hosts' clocks agree");
    else if (now - this.#doubtedSince >= LONGEST_DOUBT_MS)
      this.#believe(calendar.wallAheadMs, 'it has stood for a day');
  }

  #believe(wallAheadMs: number, why: string): void {
    this.#engine.report('calendar believed', calendarBelieved(wallAheadMs, why));
  }
}
