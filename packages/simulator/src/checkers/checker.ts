import type { Records, TableName } from '@muster/fleet';
import type { WorldEvent } from '../world/events.ts';
import type { World } from '../world/world.ts';

export interface Checks {
  /** Called as the event happens, in the middle of a step. */
  observe?(event: WorldEvent): void;
  afterStep?(): void;
}

/** Watches one run for one family of promises. It changes nothing and rolls no dice. */
export type Checker = (world: World, fail: (violation: string) => void) => Checks;

export interface RowChange<T extends TableName> {
  id: string;
  before?: Records[T];
  after?: Records[T];
}

const NONE: readonly never[] = [];

/** What the event changed in one table; nothing unless it is a commit. */
export function changesTo<T extends TableName>(table: T, event: WorldEvent): readonly RowChange<T>[] {
  return event.type === 'committed'
    ? (event.changes.filter((change) => change.table === table) as RowChange<T>[])
    : NONE;
}

/** Whether a new pod, a spare or a successor was given a rank. */
export function wasGivenRank({ before, after }: RowChange<'pods'>): boolean {
  return after?.owner.kind === 'Job' && !after.stray && before?.owner.kind !== 'Job';
}

/** A pod that is being restarted stays with the claim that gave it back, which is no grant. */
export function wasGranted({ before, after }: RowChange<'pods'>): boolean {
  return !!after?.holder && after.restartBy === null && after.holder.claimId !== before?.holder?.claimId;
}
