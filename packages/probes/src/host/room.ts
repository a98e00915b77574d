const LOW_SHARE = 0.1;
/** A tenth of a large disk is plenty, so a disk is short only once one of these is reached too. */
const FEWEST = { bytes: 5 * 2 ** 30, inodes: 50_000 };

export interface Room {
  bytes: number;
  inodes: number;
}

export function isLow(free: number, total: number): boolean {
  return free < total * LOW_SHARE;
}

/** What a disk must gain to take new work. Zero or less when it has that much. */
export function shortfallOf(free: Room, total: Room): Room {
  const of = (unit: keyof Room): number => Math.min(total[unit] * LOW_SHARE, FEWEST[unit]) - free[unit];
  return { bytes: of('bytes'), inodes: of('inodes') };
}
