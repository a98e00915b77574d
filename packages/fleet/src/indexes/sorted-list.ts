/** The index of the first item of a sorted list for which `isBefore` is false. */
export function insertionPoint<T>(items: readonly T[], isBefore: (item: T) => boolean): number {
  let low = 0;
  for (let high = items.length; low < high;) {
    const middle = (low + high) >>> 1;
    if (isBefore(items[middle] as T)) low = middle + 1;
    else high = middle;
  }
  return low;
}

const LONGEST_BLOCK = 128;

/** Items in order, none equal to another. They are kept in short blocks, so a change moves few however many there are. */
export class SortedList<T> {
  readonly #blocks: T[][] = [];
  readonly #compare: (a: T, b: T) => number;

  constructor(compare: (a: T, b: T) => number) {
    this.#compare = compare;
  }

  get isEmpty(): boolean {
    return this.#blocks.length === 0;
  }

  *[Symbol.iterator](): Iterator<T> {
    for (const block of this.#blocks) yield* block;
  }

  add(item: T): void {
    const { blockAt, block, at } = this.#find(item);
    if (this.isEmpty) this.#blocks.push(block);
    block.splice(at, 0, item);
    if (block.length > LONGEST_BLOCK) this.#blocks.splice(blockAt + 1, 0, block.splice(LONGEST_BLOCK / 2));
  }

  /** The item must be there. */
  delete(item: T): void {
    const { blockAt, block, at } = this.#find(item);
    block.splice(at, 1);
    if (block.length === 0) this.#blocks.splice(blockAt, 1);
  }

  /** Up to `count` of those after the item and as many before it, the nearest first on each side. */
  around(item: T, count: number): T[] {
    const { blockAt, block, at } = this.#find(item);
    const before = block.slice(Math.max(at - count, 0), at).reverse();
    const after = block.slice(at, at + count + 1).filter((other) => this.#compare(other, item) !== 0);
    for (let next = blockAt + 1; after.length < count && next < this.#blocks.length; next++)
      after.push(...(this.#blocks[next] ?? []).slice(0, count));
    for (let next = blockAt - 1; before.length < count && next >= 0; next--)
      before.push(...(this.#blocks[next] ?? []).slice(-count).reverse());
    return [...after.slice(0, count), ...before.slice(0, count)];
  }

  /** Where the item is or belongs. */
  #find(item: T): { blockAt: number; block: T[]; at: number } {
    const isBefore = (other: T): boolean => this.#compare(other, item) < 0;
    const firstNotBefore = insertionPoint(this.#blocks, (block) => isBefore(block.at(-1) as T));
    const blockAt = Math.min(firstNotBefore, Math.max(this.#blocks.length - 1, 0));
    const block = this.#blocks[blockAt] ?? [];
    return { blockAt, block, at: insertionPoint(block, isBefore) };
  }
}
