import { expect, it } from 'vitest';
import { SortedList } from './sorted-list.ts';

it('stays in order while it grows over many blocks and shrinks to nothing', () => {
  const size = 503;
  const scattered = (stride: number) => Array.from({ length: size }, (_, at) => (at * stride) % size);
  const list = new SortedList<number>((a, b) => a - b);
  const expected = new Set<number>();
  const check = () => expect([...list].join()).toBe([...expected].sort((a, b) => a - b).join());

  for (const item of scattered(389)) {
    list.add(item);
    expected.add(item);
    check();
  }
  for (const item of scattered(7)) {
    list.delete(item);
    expected.delete(item);
    check();
  }
  expect(list.isEmpty).toBe(true);
});
