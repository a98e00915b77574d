// What the coordinator stores about itself. Each table has one record.

export const LINEAGE_ID = 'lineage';

/** Which history the database holds, so that a revision from another one is known for what it is. */
export interface LineageRecord {
  readonly id: typeof LINEAGE_ID;
  /** The latest starts of the coordinator, oldest first. Each made the revisions up to the next one's `from`. */
  readonly runs: readonly { readonly id: string; readonly from: number }[];
  /** Goes up with each restore, and each rollback that is found. What earlier ones lost has been dealt with. */
  readonly generation: number;
  /** The generation that last had the token files replaced. */
  readonly tokenFilesSince: number;
}

export const CALENDAR_ID = 'calendar';

/** How the date stands to the coordinator's steady clock. */
export interface CalendarRecord {
  readonly id: typeof CALENDAR_ID;
  /** How far the wall clock is ahead of the steady one. */
  readonly wallAheadMs: number;
  /** The same for the date that is believed. It differs while a jump of the wall clock is in doubt. */
  readonly believedAheadMs: number;
  /** How far the date has jumped forward, which history's age leaves out, and the date of the latest jump. */
  readonly jumpedMs: number;
  readonly jumpedAt: number;
  /** When it was last stored, by the steady clock. */
  readonly notedAt: number;
}
