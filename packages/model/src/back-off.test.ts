import { expect, it } from 'vitest';
import { backOffMs } from './back-off.ts';

it('doubles from the first delay to the longest', () => {
  expect([0, 1, 2, 3, 4].map((failures) => backOffMs(failures, 100, 500))).toEqual([100, 200, 400, 500, 500]);
});

it('stays at the longest delay when the doubling overflows', () => {
  expect(backOffMs(5000, 100, 500)).toBe(500);
});
