import { describe, expect, it } from 'vitest';
import { TestMachine } from '../test-machine.ts';
import { inferPhysicalIds, logicIdsOf, mappedAs, parseMapping } from './mapping.ts';

const HEADER = 'NPU ID    Chip ID    Chip Logic ID    Chip Name\n';
const chip = (card: number, position: number | null = 0, reportedHealth = 'OK') => ({
  card,
  chip: position,
  reportedHealth,
});

const idsOf = (chips: ReturnType<typeof chip>[], output: string) =>
  logicIdsOf(chips, (each) => mappedAs(parseMapping(output), each)?.logicId);

describe('the logic id mapping', () => {
  it('follows the headings and skips controllers', () => {
    const output = [
      'a log line',
      '\tChip Name    Chip Logic ID    Chip Phy-ID    Chip ID    NPU ID',
      '\tAscend 910    5    9    1    2',
      '\tMcu    -    -    2    2',
      '\tAscend 910    4    8    0    2',
    ].join('\r\n');
    expect(idsOf([chip(2, 0), chip(2, 1)], output)).toEqual([4, 5]);
  });

  it('reads columns that one blank parts', () => {
    expect(idsOf([chip(8)], 'NPU ID Chip ID Chip Logic ID Chip Name\n8 0 3 Ascend 910B\n8 1 - Mcu')).toEqual([3]);
  });

  it('matches by card alone when the table has no chip ids', () => {
    expect(idsOf([chip(3, null)], `${HEADER}3  0  6  Ascend950PR\n3  1  -  Mcu`)).toEqual([6]);
  });

  it('numbers a lost chip after those that the driver still counts', () => {
    const output = `${HEADER}0  0  0  910B\n1  0  -  910B\n2  0  1  910B`;
    expect(idsOf([chip(0), chip(1, 0, 'UNKNOWN'), chip(2)], output)).toEqual([0, 2, 1]);
  });

  it.each([
    ['has no header', '0  0  0  910B\n1  0  1  910B'],
    ['leaves a chip out', `${HEADER}0  0  0  910B`],
    ['gives two chips one id', `${HEADER}0  0  0  910B\n1  0  0  910B`],
    ['gives one chip two ids', `${HEADER}0  0  0  910B\n0  0  2  910B\n1  0  1  910B`],
    ['has an id out of range', `${HEADER}0  0  0  910B\n1  0  4294967295  910B`],
  ])('is unusable when it %s', (_what, output) => {
    expect(idsOf([chip(0), chip(1)], output)).toBeNull();
  });
});

it.each([
  ['910B3', [0, 2]],
  ['310P3', []],
])('with a card gone and its node left, the physical ids of %s chips are %j', (model, ids) => {
  const host = new TestMachine();
  for (const node of [0, 1, 2]) host.write(`dev/davinci${node}`, '');
  const chips = [0, 2].map((card, logicId) => ({ card, logicId, model }));
  expect(inferPhysicalIds(chips, 2, host.machine)).toEqual(ids);
});
