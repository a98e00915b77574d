import { systemClock } from '@muster/model';
import { describe, expect, test } from 'vitest';
import { type Machine, realMachine } from '../machine.ts';
import { parseInfo } from './info.ts';
import { Inventory } from './inventory.ts';
import { chipsIn, drawTable, HEAVY, type Layout, LAYOUTS } from './test-tables.ts';

/** An inventory whose npu-smi answers at once, and starts no process. */
function start(nodes: number[] = []) {
  const tool = { table: '', status: 0, mapping: async () => '' };
  const result = (stdout: string, status: number) => ({
    stdout,
    stderr: '',
    status,
    failure: status ? 'failed' : null,
  });
  const machine: Machine = {
    ...realMachine('/nonexistent'),
    names: () => nodes.map((id) => `davinci${id}`),
    tool: () => ({
      runOften: async () => result(tool.table, tool.status),
      run: async () => result(await tool.mapping(), 0),
      runEach: async () => [],
    }),
  };
  const inventory = new Inventory({
    root: '',
    clock: systemClock,
    logger: { info() {}, warn() {}, error() {} },
    timeoutMs: 100,
    machine,
  });
  const read = (table: string, status = 0) => (
    Object.assign(tool, { table, status }),
    inventory.read(new AbortController().signal)
  );
  return { tool, read };
}

const identityOf = ({ card, chip, logicId, physicalId, inferredPhysicalId, model, busId }) => ({
  card,
  chip,
  logicId,
  physicalId: physicalId ?? inferredPhysicalId,
  model,
  busId,
});
const working = (chips) => chips.filter(({ reportedHealth }) => reportedHealth === 'OK').map(identityOf);

const DAMAGE: Record<string, (rows: [string, string], layout: Layout) => string[]> = {
  'no name': ([first, second], { model }) => [first.replace(` ${model} `, ' '), second],
  'no first row': ([, second]) => [second],
  'no second row': ([first]) => [first],
  'card -1': ([first, second]) => [first.replace(/\d+/, '-1'), second],
  'card -1 and no second row': ([first]) => [first.replace(/\d+/, '-1')],
  'no health': ([first, second]) => [first.replace('OK', ''), second],
  'a garbled number': ([first, second]) => [first.replace('88.5', '8#.5'), second],
  'a garbled card': ([first, second]) => [first.replace(/\d+/, '?'), second],
  'half a row': ([first, second]) => [first.slice(0, 12), second],
  'swapped rows': ([first, second]) => [second, first],
  'an error for its first row': ([, second]) => ['get health failed. ret is -8006', second],
};

describe.each(Object.entries<Layout>(LAYOUTS))('in the table of a %s', (_name, layout) => {
  const indexes = chipsIn(layout).map(({ index }) => index);
  const sound = drawTable(layout);
  const withChip = (bad: number, edit: (typeof DAMAGE)[string]) =>
    drawTable(layout, (rows, { index }) => (index === bad ? edit(rows, layout) : rows));

  test.each(Object.entries(DAMAGE))('a chip with %s is UNKNOWN, and every id stays', async (_what, edit) => {
    for (const bad of indexes) {
      const { read } = start(indexes);
      const before = (await read(sound)).map(identityOf);
      for (const status of [0, 1]) {
        const after = await read(withChip(bad, edit), status);
        expect(after.map(identityOf), `chip ${bad}`).toEqual(before);
        expect(after.map(({ reportedHealth }) => reportedHealth)).toEqual(
          indexes.map((at) => (at === bad ? 'UNKNOWN' : 'OK')),
        );
      }
      expect(working(await read(sound))).toEqual(before);
    }
  });

  test.each(Object.entries(DAMAGE))('a chip with %s at first sight costs the others nothing', async (_what, edit) => {
    const all = working(await start(indexes).read(sound));
    for (const bad of indexes) {
      const chips = await start(indexes).read(withChip(bad, edit));
      expect(working(chips), `chip ${bad}`).toEqual(all.filter((_, at) => at !== bad));
      expect(new Set(chips.map(({ model }) => model))).toEqual(new Set([layout.model]));
    }
  });

  test('a chip with an error in place of its rows is missing, and the others keep their ids', async () => {
    for (const bad of indexes) {
      const { read } = start(indexes);
      const before = working(await read(sound));
      const table = withChip(bad, () => ['Failed to get device type.']).replace(/(Failed.*\n)\+.*\n/, '$1');
      expect((await read(table, 1)).map(identityOf)).toEqual(before.filter((_, at) => at !== bad));
    }
  });

  test('a line of text anywhere, or an error status, changes nothing', async () => {
    const { read } = start();
    const before = await read(sound);
    const lines = sound.split('\n');
    for (const at of lines.keys())
      expect(await read(lines.toSpliced(at, 0, 'query failed. ret is -8006').join('\n'), 1)).toEqual(before);
  });

  test.each(['seen before', 'at first sight'])('output that an error cuts short hides no chip, %s', async (when) => {
    const misread: string[] = [];
    for (let length = 0; length < sound.length; length += sound[length] === '+' || sound[length] === '\n' ? 1 : 17) {
      const { read } = start(when === 'seen before' ? [] : indexes);
      if (when === 'seen before') await read(sound);
      const chips = await read(sound.slice(0, length), 1).catch(() => null);
      if (chips && working(chips).length < indexes.length) misread.push(sound.slice(0, length));
    }
    expect(misread).toEqual([]);
  });
});

const B = LAYOUTS['910B'];

test('a table that ends at a rule is cut short if it used to go on to the processes', async () => {
  const { read } = start();
  await read(drawTable(B));
  await expect(read(drawTable({ ...B, cards: [0, 1], processHeader: null }))).rejects.toThrow(
    'breaks off after card 1',
  );
  expect(await read(drawTable({ ...B, cards: [0, 1] }))).toHaveLength(2);
});

test('the only chip of a board is UNKNOWN when it prints its second row alone, without a bus', async () => {
  const board = { ...LAYOUTS['310'], model: '310B1', cards: [0], chipsPerCard: 1 };
  const { read } = start();
  await read(drawTable(board));
  const table = drawTable(board, ([, second]) => [second.replace('0000:10:00.0', 'NA')]);
  expect(await read(table)).toMatchObject([{ card: 0, chip: 0, model: '310B1', reportedHealth: 'UNKNOWN' }]);
});

test('a 950 without a heartbeat, whose row is all zeros and so OK, is UNKNOWN', async () => {
  const { read } = start();
  await read(drawTable(LAYOUTS['950']));
  const zeros = ['| 1 | Ascend950PR | OK | 0.0   0   0 / 0 |', '|  |  | 0000:00:00.0 | 0   0 / 0   0 / 0 |'];
  const chips = await read(drawTable(LAYOUTS['950'], (rows, { card }) => (card === 1 ? zeros : rows)));
  expect(chips[1]).toMatchObject({ reportedHealth: 'UNKNOWN', busId: '0000:11:00.0' });
});

test('a board that leaves a measurement blank is as healthy as it says', async () => {
  const chips = await start().read(drawTable(B).replaceAll('88.5', ''));
  expect(chips[0]).toMatchObject({ reportedHealth: 'OK', powerW: null, temperatureC: null, memoryTotalMb: 65_536 });
});

test('a mapping that hangs, or has zeros for a lost chip, costs neither the reading nor an id', async () => {
  const { tool, read } = start();
  const mapping = (...rows: string[]) => ['NPU ID  Chip ID  Chip Logic ID  Chip Name', ...rows].join('\n');
  const rows = B.cards.map((card) => `${card}  0  ${3 - card}  Ascend 910B3`);
  const logicIdsWith = async (bad: number) => {
    const chips = await read(drawTable(B, (each, { card }) => (card === bad ? each.slice(1) : each)));
    return chips.map(({ logicId }) => logicId);
  };
  tool.mapping = async () => mapping(...rows);
  expect(await logicIdsWith(-1)).toEqual([3, 2, 1, 0]);
  tool.mapping = async () => mapping(...rows.with(1, '1  0  0'));
  expect(await logicIdsWith(1)).toEqual([3, 2, 1, 0]);
  tool.mapping = () => new Promise(() => {});
  expect(await logicIdsWith(2)).toEqual([3, 2, 1, 0]);
});

describe('the process table', () => {
  const processesIn = (layout: Layout, ...rows: string[]) =>
    parseInfo(drawTable(layout, undefined, rows)).chips.map(({ processes }) => processes);
  const python = { pid: 4242, name: 'python', memoryMb: 512 };

  test('gives each chip its own, and says nothing of a card that it does not name', () => {
    const rows = ['| 0   1 | 4242 | python | 512 |', '| 0   1 | 7 |  | NA |', '| 0   1 | 8 | a|b c | 1 |', HEAVY];
    expect(processesIn(LAYOUTS.A3, ...rows, '| No running processes found in NPU 1 |', HEAVY)).toEqual([
      [],
      [python, { pid: 7, name: '', memoryMb: null }, { pid: 8, name: 'a|b c', memoryMb: 1 }],
      [],
      [],
      undefined,
      undefined,
    ]);
  });

  test("is read without chip ids, in bytes, and by the host's pid where there are two", () => {
    expect(processesIn(LAYOUTS['950'], '| 0 | 4242 | python | 512 |', HEAVY)[0]).toEqual([python]);
    const processHeader = '| NPU  Chip | Process id | Process name | Process memory(B) | Process id in container |';
    expect(processesIn({ ...B, processHeader }, `| 0  0 | 4242 | python | ${2 ** 29} | 17 |`, HEAVY)[0]).toEqual([
      python,
    ]);
  });

  test('is left out where there is none', () => {
    expect(parseInfo(drawTable(LAYOUTS['310'])).chips[0]).not.toHaveProperty('processes');
  });

  test('costs, when damaged or cut, only what it no longer says', () => {
    const rows = ['| 0   0 | 4242 | python | 512 |', '| 0   1 | 4#', HEAVY, '| 1   0 | 9 | python | 1 |'];
    expect(processesIn(LAYOUTS.A3, ...rows)).toEqual([[python], ...Array.from({ length: 5 })]);
    const table = drawTable(B);
    for (let length = table.lastIndexOf('+---') + 2; length < table.length; length++)
      expect(
        parseInfo(table.slice(0, length))
          .chips.map(({ reportedHealth }) => reportedHealth)
          .join(),
      ).toBe('OK,OK,OK,OK');
  });
});
