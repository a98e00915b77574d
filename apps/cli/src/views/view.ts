import type { Client } from '@muster/client';
import { formatDuration, type Resource } from '@muster/model';
import { indent, table } from '../output.ts';

export type Columns<T> = Record<string, (row: T) => string | number>;

export const LIST_FILTERS = ['job', 'pool'] as const;
type ListFilter = (typeof LIST_FILTERS)[number];

/** How the commands show one kind of resource, and what `wait` may wait for. */
export interface View<R> {
  /** The columns of `get`, after the name. */
  columns: Columns<R>;
  /** The state in one line, for `watch` and for the messages of `wait`. */
  summary(resource: R): string;
  /** The lines of `describe`. */
  describe(resource: R, client: Client): string[] | Promise<string[]>;
  /** What a dry run shows of the resource as it would be. */
  preview?(resource: R): string[];
  /** The options that can narrow a list of these. */
  filters?: readonly ListFilter[];
  wait: {
    states: readonly string[];
    byDefault: string;
    /** States that the resource never leaves. */
    final?: readonly string[];
    /** Whether one that does not exist may still appear without the user doing anything. */
    mayAppear?: boolean;
    statesOf(resource: R): string[];
  };
}

/** No rows give no lines, not even the heading. */
export function tableOf<T>(columns: Columns<T>, rows: T[]): string[] {
  if (rows.length === 0) return [];
  const cells = Object.values(columns);
  return table([Object.keys(columns), ...rows.map((row) => cells.map((cell) => cell(row)))]);
}

/** The head of a description: the metadata, then the given fields, leaving out those that are empty. */
export function fields({ metadata }: Resource, more: Record<string, string | number | null | undefined>): string[] {
  const all = {
    Name: metadata.name,
    Namespace: metadata.namespace,
    Labels: pairs(metadata.labels),
    Created: `${metadata.createdAt} (${age({ metadata })} ago)`,
    ...more,
  };
  return table(
    Object.entries(all).flatMap(([name, value = null]) =>
      value === null || value === '' ? [] : [[`${name}:`, value]],
    ),
  );
}

export function section(title: string, lines: string[]): string[] {
  return lines.length === 0 ? [] : ['', `${title}:`, ...indent(lines)];
}

export function tailLines(logTail: string | null): string[] {
  if (!logTail) return [];
  // Progress bars redraw themselves with carriage returns.
  return logTail
    .trimEnd()
    .split(/\r*\n|\r/)
    .map((line) => `| ${line}`);
}

export function pairs(record: Record<string, string | number>): string {
  return Object.entries(record)
    .map(([key, value]) => `${key}=${value}`)
    .join(', ');
}

export function age({ metadata }: Pick<Resource, 'metadata'>): string {
  return since(metadata.createdAt);
}

export function since(time: string): string {
  return formatDuration(Math.max(0, Date.now() - Date.parse(time)));
}

/** `job/default/train`, for anything that events and problems can be about. */
export function subjectPath({ kind, namespace, name }: { kind: string; namespace?: string; name: string }): string {
  return [kind.toLowerCase(), namespace, name].filter(Boolean).join('/');
}

export function withReason(state: string, reason: string): string {
  return reason === '' ? state : `${state}: ${reason}`;
}

export function markSimulated(text: string, simulated: boolean): string {
  return simulated ? `${text} (simulated)` : text;
}

/** `0-3,6 (simulated)`. */
export function chipList({ chips, simulated }: { chips: number[]; simulated: boolean }): string {
  if (chips.length === 0) return 'none';
  const runs: { first: number; last: number }[] = [];
  for (const chip of chips) {
    const run = runs.at(-1);
    if (run?.last === chip - 1) run.last = chip;
    else runs.push({ first: chip, last: chip });
  }
  return markSimulated(
    runs.map(({ first, last }) => (first === last ? first : `${first}-${last}`)).join(','),
    simulated,
  );
}
