import { SortedList } from './sorted-list.ts';

interface Row {
  readonly id: string;
}

export interface IndexView<R> {
  get(key: string): R[];
  has(key: string): boolean;
  count(key: string): number;
  first(key: string): R | undefined;
  /** Those that have a row. */
  keys(): Iterable<string>;
}

export interface OrderedIndexView<R> {
  /** Valid until the next write. */
  inOrder(key: string): Iterable<R>;
  /** Up to `count` rows on each side of where this one is or would be. */
  around(key: string, row: R, count: number): R[];
}

export interface Subset<R> {
  (): R[];
  count(): number;
}

export interface TableView<R> {
  get(id: string): R | undefined;
  values(): IterableIterator<R>;
  readonly size: number;
}

/** Rows by id, with indexes that follow every write. */
export class Table<R extends Row> implements TableView<R> {
  readonly #rows = new Map<string, R>();
  readonly #indexes: Pick<Index<R>, 'move'>[] = [];

  get size(): number {
    return this.#rows.size;
  }

  get(id: string): R | undefined {
    return this.#rows.get(id);
  }

  values(): IterableIterator<R> {
    return this.#rows.values();
  }

  /** Files each row under every key that `keysOf` gives for it. Call before the first write. */
  index(keysOf: (row: R) => string[]): IndexView<R> {
    const index = new Index(keysOf);
    this.#indexes.push(index);
    return index;
  }

  /** Files each row under one key or none, and keeps each key's rows in order. */
  orderedIndex(keyOf: (row: R) => string | undefined, compare: (a: R, b: R) => number): OrderedIndexView<R> {
    const index = new OrderedIndex(keyOf, (a, b) => compare(a, b) || Number(a.id > b.id) - Number(a.id < b.id));
    this.#indexes.push(index);
    return index;
  }

  /** The rows that pass `test`. Call before the first write. */
  subset(test: (row: R) => boolean): Subset<R> {
    const index = this.index((row) => (test(row) ? [''] : []));
    return Object.assign(() => index.get(''), { count: () => index.count('') });
  }

  /** The rows of one kind, as a table that follows this one. Writes of other rows cost its indexes nothing. */
  part<Kind extends R>(isOfKind: (row: R) => row is Kind): Table<Kind> {
    const part = new Table<Kind>();
    this.#indexes.push({
      move(id, before, after) {
        if (after && isOfKind(after)) part.set(id, after);
        else if (before && isOfKind(before)) part.set(id, undefined);
      },
    });
    return part;
  }

  /** Returns the row that was there. */
  set(id: string, row: R | undefined): R | undefined {
    const before = this.#rows.get(id);
    if (row) this.#rows.set(id, row);
    else this.#rows.delete(id);
    for (const index of this.#indexes) index.move(id, before, row);
    return before;
  }
}

class Index<R extends Row> implements IndexView<R> {
  /** Most keys have one row, and a map for each would take more memory than the rows do. */
  readonly #groups = new Map<string, R | Map<string, R>>();
  readonly #keysOf: (row: R) => string[];

  constructor(keysOf: (row: R) => string[]) {
    this.#keysOf = keysOf;
  }

  get(key: string): R[] {
    const group = this.#groups.get(key);
    if (!group) return [];
    return group instanceof Map ? [...group.values()] : [group];
  }

  has(key: string): boolean {
    return this.#groups.has(key);
  }

  count(key: string): number {
    const group = this.#groups.get(key);
    return group instanceof Map ? group.size : Number(group !== undefined);
  }

  first(key: string): R | undefined {
    const group = this.#groups.get(key);
    return group instanceof Map ? group.values().next().value : group;
  }

  keys(): Iterable<string> {
    return this.#groups.keys();
  }

  move(id: string, before: R | undefined, after: R | undefined): void {
    const keys = after ? this.#keysOf(after) : [];
    const kept = keys.length > 1 ? new Set(keys) : undefined;
    for (const key of before ? this.#keysOf(before) : []) {
      if (!(kept?.has(key) ?? key === keys[0])) this.#remove(key, id);
    }
    if (after) for (const key of keys) this.#add(key, after);
  }

  #add(key: string, row: R): void {
    const group = this.#groups.get(key);
    if (group instanceof Map) group.set(row.id, row);
    else if (!group || group.id === row.id) this.#groups.set(key, row);
    else this.#groups.set(key, new Map<string, R>().set(group.id, group).set(row.id, row));
  }

  #remove(key: string, id: string): void {
    const group = this.#groups.get(key);
    if (group instanceof Map ? group.delete(id) && group.size === 0 : group?.id === id) this.#groups.delete(key);
  }
}

class OrderedIndex<R> implements OrderedIndexView<R> {
  readonly #groups = new Map<string, SortedList<R>>();
  readonly #keyOf: (row: R) => string | undefined;
  readonly #compare: (a: R, b: R) => number;

  constructor(keyOf: (row: R) => string | undefined, compare: (a: R, b: R) => number) {
    this.#keyOf = keyOf;
    this.#compare = compare;
  }

  inOrder(key: string): Iterable<R> {
    return this.#groups.get(key) ?? [];
  }

  around(key: string, row: R, count: number): R[] {
    return this.#groups.get(key)?.around(row, count) ?? [];
  }

  move(_id: string, before: R | undefined, after: R | undefined): void {
    if (before) this.#edit(before, 'delete');
    if (after) this.#edit(after, 'add');
  }

  #edit(row: R, edit: 'add' | 'delete'): void {
    const key = this.#keyOf(row);
    if (key === undefined) return;
    const rows = this.#groups.get(key) ?? new SortedList(this.#compare);
    rows[edit](row);
    if (rows.isEmpty) this.#groups.delete(key);
    else this.#groups.set(key, rows);
  }
}
