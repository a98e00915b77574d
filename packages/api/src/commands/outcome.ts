import { isDeepStrictEqual } from 'node:util';
import { type FleetView, type Plan, put, type Records, type TableName } from '@muster/fleet';
import type { Applied, Problem, Resource } from '@muster/model';

interface Accepted {
  plan: Plan;
  reply(fleet: FleetView): Applied;
}

/** What comes of applying one manifest. Problems have paths within it. */
export type Outcome = Accepted | { problems: Problem[] };

/** Stores the record if it differs from `before`. `view` and `warningsOf` are given it as it is after the pass. */
export function stored<T extends TableName, View extends Resource>(
  table: T,
  before: Records[T] | undefined,
  record: Records[T],
  view: (fleet: FleetView, record: Records[T]) => View,
  warningsOf: (fleet: FleetView, record: Records[T], resource: View) => string[] = () => [],
): Accepted {
  const unchanged = isDeepStrictEqual(before, record);
  const outcome = unchanged ? 'unchanged' : before ? 'configured' : 'created';
  return {
    plan: unchanged ? [] : [put(table, record)],
    reply(fleet) {
      const after = (fleet[table].get(record.id) as Records[T] | undefined) ?? record;
      const resource = view(fleet, after);
      return { outcome, resource, warnings: warningsOf(fleet, after, resource) };
    },
  };
}

export function refused(path: Problem['path'], message: string): Outcome {
  return { problems: [{ path, message }] };
}
