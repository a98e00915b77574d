import { expect, it } from 'vitest';
import { nameRanks } from './ranks.ts';

it.each([
  [[3], 1, 'rank 3'],
  [[1, 0], 1, 'ranks 0 and 1'],
  [[0, 1, 2, 3, 8, 9], 1, 'ranks 0-3, 8 and 9'],
  [[0, 2, 4, 6, 8, 10, 11], 1, 'ranks 0, 2, 4, 6 and 3 more'],
  [[1], 2, 'ranks 2 and 3'],
  [[1, 2], 8, 'ranks 8-23'],
])('names the pods %j of %i processes as %s', (podRanks, processes, name) => {
  expect(nameRanks(podRanks, processes)).toBe(name);
});
