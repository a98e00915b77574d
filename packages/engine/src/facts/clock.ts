// A running coordinator's clock is steady, but the next one starts from the wall clock, which may have been set back.
// Times that then lie in the future would put off every SIGKILL, verdict and back-off by as much.
import { isDeepStrictEqual } from 'node:util';
import { put, type ScaleGroupRecord, TABLE_NAMES } from '@muster/fleet';
import type { Fact } from '../engine.ts';

const MOMENTS_PAST =
  `at since createdAt warmAt killedAt deletedAt stalledSince keptSince leavingSince openedAt stageSince
  recoveredAt raisedAt clearedAt releasedAt startedAt exitedAt endedAt readyAt phaseSince idleSince troubleSince`.split(
    /\s+/,
  );
const LONGEST_PAUSE_MS = 60_000;

/** How far ahead of now each stored time can be. Those that users set, such as a claim's end, stay as they are. */
const MOST_AHEAD_MS = new Map([
  ...MOMENTS_PAST.map((field) => [field, 0] as const),
  ['retryAt', LONGEST_PAUSE_MS],
  ['heldUntil', LONGEST_PAUSE_MS],
]);
/** Users name what is in these. */
const NOT_OURS = new Set(['spec', 'labels', 'facts', 'namedPorts']);

export const futureTimesBroughtBack: Fact = {
  plan: ({ fleet, now }) =>
    TABLE_NAMES.flatMap((table) =>
      [...fleet[table].values()].flatMap((row) => {
        const mended = broughtBack(
          table === 'scaleGroups' ? withPausesBroughtBack(row as ScaleGroupRecord, now) : row,
          now,
        );
        return mended === row ? [] : [put(table, mended)];
      }),
    ),
};

function withPausesBroughtBack(group: ScaleGroupRecord, now: number): ScaleGroupRecord {
  const latestUnblock = now + group.spec.timing.quotaBackoffSeconds * 1000;
  const mended = {
    ...group,
    creates: group.creates.map((at) => Math.min(at, now)),
    deletes: group.deletes.map((at) => Math.min(at, now)),
    blocks: group.blocks.map((block) => ({ ...block, until: Math.min(block.until, latestUnblock) })),
  };
  return isDeepStrictEqual(mended, group) ? group : mended;
}

/** Goes to just before the limit, so that what was stored still precedes the news that shares this commit. */
function keptWithin(at: number, latest: number): number {
  return at > latest ? latest - 1 : at;
}

/** The same object when nothing in it is ahead. */
function broughtBack<T extends object>(record: T, now: number): T {
  let mended = record;
  for (const field in record) {
    const value: unknown = record[field];
    let next = value;
    if (typeof value === 'number') next = keptWithin(value, now + (MOST_AHEAD_MS.get(field) ?? Infinity));
    else if (typeof value === 'object' && value !== null && !NOT_OURS.has(field)) next = broughtBack(value, now);
    if (next !== value) mended = Object.assign(Array.isArray(mended) ? [] : {}, mended, { [field]: next });
  }
  return mended;
}
