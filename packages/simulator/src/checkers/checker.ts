import { grantOf, isEarlyPod, type PodRecord, type Records, type TableName } from '@muster/fleet';
import type { WorldEvent } from '../world/events.ts';
import type { World } from '../world/world.ts';

export interface Checks {
  /** What it has learnt from commits, which goes back with the store in a restore. */
  readonly ofStore?: readonly (Map<unknown, unknown> | Set<unknown>)[];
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
  return after !== undefined && after.kind === 'rank' && before?.owner.kind !== 'Job';
}

/** A pod that is being restarted stays with the claim that gave it back, which is no grant. */
export function wasGranted({ before, after }: RowChange<'pods'>): boolean {
  return (
    after?.kind === 'pool' &&
    !!after.grant &&
    after.restartBy === null &&
    after.grant.claimId !== grantOf(before)?.claimId
  );
}

/** Whether it was put somewhere, unlike one that was found there or that only continues another for its next claim. */
export function wasPlaced({ before, after }: RowChange<'pods'>): boolean {
  return !before && !!after && after.kind !== 'unknown' && (after.kind !== 'pool' || after.restartBy === null);
}

export function evictionOf(pod: PodRecord): string | undefined {
  return isEarlyPod(pod) ? pod.evicted : undefined;
}
