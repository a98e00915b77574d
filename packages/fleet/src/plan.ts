import type { Random } from '@muster/model';
import type { EventAction } from './events.ts';
import type { Records, TableName } from './records/tables.ts';

type WriteTo<T extends TableName> = { type: 'write'; table: T; id: string; row: Records[T] | undefined };
export type Write = { [T in TableName]: WriteTo<T> }[TableName];

export type Action =
  | Write
  | EventAction
  /** Run a pass over this job, pool or claim at that time even if nothing changes. Holds for one pass only. */
  | { type: 'lookAgain'; id: string; at: number }
  /** Have the host's agent take a reading, unless it was asked at `notBefore` or later. */
  | { type: 'readChips'; host: string; notBefore: number };

/** What a planner wants done. Planners change nothing themselves. */
export type Plan = Action[];

export function put<T extends TableName>(table: T, row: Records[T]): Write {
  return { type: 'write', table, id: row.id, row } as Write;
}

export function remove(table: TableName, id: string): Write {
  return { type: 'write', table, id, row: undefined };
}

export function lookAgain(id: string, at: number): Action {
  return { type: 'lookAgain', id, at };
}

export function newId(random: Random): string {
  const half = (): string =>
    Math.floor(random() * 2 ** 32)
      .toString(16)
      .padStart(8, '0');
  return half() + half();
}

/** Nothing, if there is no such time. */
export function lookAgainAt(id: string, at: number | undefined): Plan {
  return at === undefined || at === Infinity ? [] : [lookAgain(id, at)];
}
