import type { ComponentChildren, VNode } from 'preact';
import { useState } from 'preact/hooks';
import { number } from '../format.ts';
import { Card, Empty, Loading } from './layout.tsx';

/** A `wide` column wraps, and takes the room that the others leave. */
export type Column<T> = [heading: string, cell: (row: T) => ComponentChildren, style?: 'wide' | 'number'];

interface TableProps<T> {
  /** Undefined while they load. */
  rows: readonly T[] | undefined;
  /** Why they have not loaded. */
  error?: string | undefined;
  columns: Column<T>[];
  empty: VNode;
  /** How many rows to show before asking. */
  first?: number;
}

export function Table<T>({ rows, error, columns, empty, first = 50 }: TableProps<T>): VNode {
  const [shown, setShown] = useState(first);
  if (rows === undefined) return <Loading error={error} />;
  if (rows.length === 0) return empty;
  return (
    <div class="table">
      <table>
        <thead>
          <tr>
            {columns.map(([heading, , style]) => (
              <th class={style}>{heading}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.slice(0, shown).map((row) => (
            <tr>
              {columns.map(([, cell, style]) => (
                <td class={style}>{cell(row)}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {rows.length > shown && (
        <button class="quiet more" onClick={() => setShown(shown + 200)}>
          Show more ({number(rows.length - shown)} left)
        </button>
      )}
    </div>
  );
}

type TableCardProps<T> = TableProps<T> & { title: string; aside?: string; search?: string };

/** A card that holds only a table. `search` is what has narrowed its rows. */
export function TableCard<T>({ title, aside, search, empty, ...table }: TableCardProps<T>): VNode {
  return (
    <Card title={title} aside={aside}>
      <Table {...table} empty={search ? <Empty title="None matches" /> : empty} />
    </Card>
  );
}
