// A running coordinator's clock is steady, but the next one starts from the wall clock, which may have been set back.
// Times that then lie in the future would put off every SIGKILL, verdict and back-off by as much.
import { factType, put, TABLE_NAMES } from '@muster/fleet';

/** In 2001. No count or size that Muster stores comes near it, so a larger number is a time, whatever its field. */
const LEAST_TIME = 1e12;
/** What users set, such as a claim's end or a token's, stays as they set it. So does what agents say of their hosts. */
const NOT_OURS = new Set(['tokens', 'pauses', 'spec', 'facts']);

/** `committedAt` is the earlier clock's last word. What had happened by then is past, and what was to come is as far off. */
export const clockSetBack = factType('clock set back', ({ fleet, now }, committedAt: number) => {
  // Just before now, so that what was stored still precedes the news that shares this commit.
  const mend = (at: number): number => (at <= Math.max(now, LEAST_TIME) ? at : now - 1 + Math.max(at - committedAt, 0));
  return TABLE_NAMES.filter((table) => !NOT_OURS.has(table)).flatMap((table) =>
    [...fleet[table].values()].flatMap((row) => {
      const mended = withNumbers(row, mend);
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
    if (typeof value === 'number') next = edit(value);
    else if (typeof value === 'object' && value !== null && !NOT_OURS.has(field)) next = withNumbers(value, edit);
    if (next !== value) mended = Object.assign(Array.isArray(mended) ? [] : {}, mended, { [field]: next });
  }
  return mended;
}
