import { expect, test } from 'vitest';
import { ascendTable, Followed, TestMachine } from '../test-machine.ts';
import { AscendProbe } from './probe.ts';
import { parseSharing } from './sharing.ts';

const chip = (id: number, state: string) => `\tDevice-share Status            : ${state}\n\tChip ID : ${id}\n\n`;

test.each([
  [chip(0, 'True') + chip(1, 'True'), true],
  [chip(0, 'True') + chip(1, 'False'), false],
  [`${chip(0, 'True')}\tChip ID : 1\nFailed to query npu chip: 1 info.\n`, false],
  ['This device does not support querying device-share.\n', undefined],
])('a card of two chips is in sharing mode only if both say so: %j', (output, expected) => {
  expect(parseSharing(`\tNPU ID : 3\n\tChip Count : 2\n\n${output}`, 2)).toBe(expected);
});

test("the probe reads each card's mode", async () => {
  const machine = new TestMachine();
  machine.tool('npu-smi', 'cat "$(echo "$*" | tr -d " -")"');
  machine.write('info', ascendTable({ 2: 'OK', 4: 'OK', 7: 'OK' }));
  machine.write('infotdevicesharei2', chip(0, 'True'));
  machine.write('infotdevicesharei4', chip(0, 'False'));
  const chips = await new Followed(new AscendProbe(machine)).readFully();
  expect(chips.map(({ deviceShare }) => deviceShare)).toEqual([true, false, undefined]);
});
