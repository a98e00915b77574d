// A running coordinator's clock is steady, but the next one starts from the wall clock, which may have been set back.
// Times that then lie in the future would put off every SIGKILL, verdict and back-off by as much.
import { CALENDAR_ID, factType, put, TABLE_NAMES } from '@muster/fleet';

/** In 2001. No count or size that Muster stores comes near it, so a larger number is a time, whatever its field. */
const LEAST_TIME = 1e12;
/** Dates, such as a claim's end or a token's, are not by the steady clock. Nor is what agents say of their hosts. */
const NOT_OURS = new Set(['tokens', 'calendars', 'keptSince', 'spec', 'facts']);

/** `committedAt` is the earlier clock's last word. What had happened by then is past, and what was to come is as far off. */
export const clockChanged = factType('clock changed', ({ fleet, now }, committedAt: number) => {
  // The wall clock was set by this much while the last coordinator ran. Left out, it would cut every grace period short.
  const setByMs = fleet.calendars.get(CALENDAR_ID)?.wallAheadMs ?? 0;
  if (setByMs === 0 && now >= committedAt) return [];
  const shift = (at: number): number => (at > LEAST_TIME ? at + setByMs : at);
  // Just before now, so that what was stored still precedes the news that shares this commit.
  const mend = (at: number): number =>
    at <= LEAST_TIME || shift(at) <= now || shift(committedAt) <= now
      ? shift(at)
      : now - 1 + Math.max(at - committedAt, 0);
  return TABLE_NAMES.filter((table) => !NOT_OURS.has(table)).flatMap((table) =>
    [...fleet[table].values()].flatMap((row) => {
      const mended = withNumbers(row, table === 'pauses' ? shift : mend);
      return mended === row ? [] : [put(table, mended)];
    }),
  );
});

/** The same object when no number in it changes. */
function withNumbers<T extends object>(record: T, edit: (value: number) => number): T {
  let mended = record;
  for (const field in record) {
    const value: unknown = record[field];
    let next = value;
    if (NOT_OURS.has(field)) continue;
    if (typeof value === 'number') next = edit(value);
    else if (typeof value === 'object' && value !== null) next = withNumbers(value, edit);
    if (next !== value) mended = Object.assign(Array.isArray(mended) ? [] : {}, mended, { [field]: next });
  }
  return mended;
}
