import { describe, expect, it } from 'vitest';
import { revisionOf } from './lifecycle.ts';
import { limitOf } from '@muster/model';
import { sizePool } from './sizing.ts';

function size([bufferMin, bufferMax], [poolMin, poolMax], { live = 0, all = live, ...census } = {}) {
  const capacity = { bufferMin, bufferMax, poolMin, poolMax };
  return sizePool(capacity, { maxUnavailable: '25%' }, { live, all, claimed: 0, unready: 0, shortfall: 0, ...census });
}

describe('sizing', () => {
  it('aims an empty pool at the middle of its buffer, and stops at the first size inside it', () => {
    expect(size([2, 5], [0, 10])).toEqual({ desired: 3, create: 1, remove: 0 });
    expect(size([2, 5], [0, 10], { live: 2 })).toEqual({ desired: 2, create: 0, remove: 0 });
  });

  it('starts a quarter of poolMin, and no more until one is ready', () => {
    expect(size([0, 0], [10, 20]).create).toBe(3);
    expect(size([0, 0], [10, 20], { live: 3, unready: 3 }).create).toBe(0);
    expect(size([0, 0], [10, 20], { live: 3, unready: 2 }).create).toBe(1);
  });

  it('grows for waiting claims, up to poolMax', () => {
    const census = { live: 4, claimed: 4, shortfall: 2 };
    expect(size([1, 3], [0, 10], census)).toEqual({ desired: 8, create: 2, remove: 0 });
    expect(size([1, 3], [0, 4], census)).toMatchObject({ create: 0, remove: 0 });
  });

  it('shrinks to the middle of its buffer, but not below poolMin', () => {
    expect(size([1, 3], [0, 10], { live: 8, claimed: 2 })).toEqual({ desired: 4, create: 0, remove: 4 });
    expect(size([1, 3], [7, 10], { live: 8, claimed: 2 }).remove).toBe(1);
  });

  it('does not order a second pod for a claim whose pod is starting', () => {
    const census = { live: 101, claimed: 100, unready: 1, shortfall: 1 };
    expect(size([0, 10], [0, 200], census)).toEqual({ desired: 101, create: 0, remove: 0 });
  });

  it('lets poolMax win over poolMin, counts stopping pods against it, and removes nothing for it', () => {
    expect(size([0, 0], [20, 4], { live: 3 }).create).toBe(1);
    expect(size([0, 0], [20, 4], { live: 3, all: 4 }).create).toBe(0);
    expect(size([0, 10], [0, 2], { live: 8 })).toMatchObject({ create: 0, remove: 0 });
  });

  it.each([
    [0, 10, 1],
    [4, 10, 4],
    ['0%', 10, 1],
    ['20%', 10, 2],
    ['25%', 10, 3],
  ])('lets maxUnavailable %s of %i pods be %i', (maxUnavailable, base, limit) => {
    expect(limitOf({ maxUnavailable }, base)).toBe(limit);
  });
});

it("takes a template's revision from its JSON, with the keys sorted", () => {
  const revision = revisionOf({ env: { B: '2', A: '1' }, command: ['b', 'a'] });
  expect(revision).toBe('7b6967899ce531ab');
  expect(revisionOf({ command: ['b', 'a'], env: { A: '1', B: '2' } })).toBe(revision);
  expect(revisionOf({ command: ['a', 'b'], env: { A: '1', B: '2' } })).not.toBe(revision);
});
