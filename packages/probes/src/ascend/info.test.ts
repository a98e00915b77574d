import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { parseInfo } from './info.ts';

const chipsIn = (text: string) => parseInfo(text).chips;

const RULE = '+============+==============+=========================================+';
const HEADER = [
  RULE,
  '| NPU   Name | Health       | Power(W)   Temp(C)                      |',
  '| Chip       | Bus-Id       | AICore(%)  Memory-Usage(MB)  HBM-Usage(MB) |',
  RULE,
];
const rowsOf = (card: number) => [
  `| ${card}     910B3 | OK           | 90.5       41                           |`,
  '| 0          | 0000:1A:00.0 | 7          0    / 0          51200/ 65536  |',
  RULE,
];
const table = (...rows: string[]) => `${[...HEADER, ...rows].join('\n')}\n`;
const TWO_CHIPS = table(...rowsOf(0), ...rowsOf(1));

const measurement = fc.option(fc.nat(99_999));
const chipArbitrary = fc.record({
  card: fc.nat(40_000),
  chip: fc.nat(3),
  physicalId: fc.nat(255),
  model: fc.constantFrom('910B4-1', '310', 'Ascend950PR'),
  reportedHealth: fc.constantFrom('OK', 'Warning', 'Alarm', 'Critical', 'UNKNOWN', 'Resetting'),
  busId: fc.constantFrom('0000:1A:00.0', null),
  temperatureC: fc.option(fc.integer({ min: -20, max: 120 })),
  powerW: fc.option(fc.nat(4000).map((tenths) => tenths / 10)),
  utilizationPercent: fc.option(fc.nat(100)),
  memoryUsedMb: measurement,
  memoryTotalMb: fc.option(fc.integer({ min: 1, max: 99_999 })),
});
type Chip = typeof chipArbitrary extends fc.Arbitrary<infer T> ? T : never;

interface TestColumn {
  headings: string[];
  fields: (keyof Chip)[];
  constant?: string;
}
const REQUIRED: TestColumn[] = [
  { headings: ['NPU', 'NPU ID'], fields: ['card'] },
  { headings: ['Name'], fields: ['model'] },
  { headings: ['Health'], fields: ['reportedHealth'] },
];
const OPTIONAL: TestColumn[] = [
  { headings: ['Chip', 'Chip ID'], fields: ['chip'] },
  { headings: ['Phy-ID'], fields: ['physicalId'] },
  { headings: ['Bus-Id'], fields: ['busId'] },
  { headings: ['Temp(C)', 'Temp (C)'], fields: ['temperatureC'] },
  { headings: ['Power(W)'], fields: ['powerW'] },
  { headings: ['AICore(%)', 'NPU Util(%)'], fields: ['utilizationPercent'] },
  { headings: ['HBM-Usage(MB)', 'Memory-Usage(MB)'], fields: ['memoryUsedMb', 'memoryTotalMb'] },
  { headings: ['Hugepages-Usage(page)'], fields: [], constant: '15   / 970' },
  { headings: ['Fan Speed(%)', 'HBM Temp(C)', 'Device', 'Chip Count'], fields: [], constant: '63' },
];

/** Columns in any order, each with its own heading and padding, on either row and in any cell. */
const layoutArbitrary = fc
  .subarray(OPTIONAL)
  .chain((optional) =>
    fc.shuffledSubarray([...REQUIRED, ...optional], { minLength: REQUIRED.length + optional.length }),
  )
  .chain((columns) =>
    fc.tuple(
      ...columns.map((column) =>
        fc.record({
          column: fc.constant(column),
          heading: fc.constantFrom(...column.headings),
          slash: fc.constantFrom('/', '/ ', '   / '),
          padding: fc.integer({ min: 2, max: 9 }),
          row: fc.nat(1),
          cell: fc.nat(2),
        }),
      ),
    ),
  );

describe('the npu-smi info parser', () => {
  it('reads any arrangement of columns by their headings', () => {
    fc.assert(
      fc.property(
        layoutArbitrary,
        fc.uniqueArray(chipArbitrary, { minLength: 1, maxLength: 6, selector: ({ card }) => card }),
        fc.constantFrom('\n', '\r\n', ' \n'),
        fc.subarray(['[INFO] a | b | c', '| npu-smi 99.1   Version: 99.1 |']),
        fc.constantFrom([], ['| NPU  Chip | Process id | Process name |', RULE, '| 77777  0 | 4242 |  |', RULE]),
        (layout, chips, newline, before, after) => {
          const draw = (textOf: (place: (typeof layout)[number]) => string) => [
            ...[0, 1].map((row) => {
              const cells = [0, 1, 2].map((cell) =>
                layout
                  .filter((place) => place.row === row && place.cell === cell)
                  .map((place) => textOf(place) + ' '.repeat(place.padding))
                  .join(''),
              );
              return `| ${cells.join('| ')}|`;
            }),
            RULE,
          ];
          // A header line that names nothing known is a banner, so the first line must have a real column.
          fc.pre(layout.some(({ row, column }) => row === 0 && column.fields.length > 0));
          const body = chips.flatMap((chip) =>
            draw(({ column, slash }) => column.constant ?? column.fields.map((key) => chip[key] ?? 'NA').join(slash)),
          );
          const text = [...before, RULE, ...draw(({ heading }) => heading), ...body, ...after, ''].join(newline);

          const shown = new Set<string>(layout.flatMap(({ column }) => column.fields));
          const expected = chips.map((chip) =>
            Object.fromEntries(Object.entries(chip).map(([key, value]) => [key, shown.has(key) ? value : null])),
          );
          expect(chipsIn(text)).toEqual(expected);
        },
      ),
      { numRuns: 500 },
    );
  });

  it('reads a table with one row a chip, single blanks and colours', () => {
    const text = [RULE, '| NPU Name | Health Temp(C) |', RULE, '| 2 910B | \u001b[31mAlarm\u001b[0m 70 |', RULE].join(
      '\n',
    );
    expect(chipsIn(text)).toMatchObject([{ card: 2, model: '910B', reportedHealth: 'Alarm', temperatureC: 70 }]);
  });

  it('keeps a name with a blank in it whole', () => {
    expect(chipsIn(TWO_CHIPS.replace('910B3', 'Ascend 910B'))[0]?.model).toBe('Ascend 910B');
  });

  it('converts the units of a heading, and drops a measurement whose unit it does not know', () => {
    const [chip] = chipsIn(TWO_CHIPS.replace('HBM-Usage(MB)', 'HBM-Usage(KB)').replace('Temp(C)', 'Temp(Q)'));
    expect(chip).toMatchObject({ memoryUsedMb: 50, memoryTotalMb: 64, temperatureC: null });
  });

  it('takes memory from HBM only where the chip has some', () => {
    const text = TWO_CHIPS.replaceAll('0    / 0', '10 / 20').replace('51200/ 65536', '0 / 0');
    expect(chipsIn(text).map((chip) => chip.memoryTotalMb)).toEqual([20, 65_536]);
  });

  it.each([
    ['| 0  NA | UNKNOWN | NA  NA |', '| 1 | NA | NA  NA / NA  N/A / N/A |'],
    ['| 0  NA | UNKNOWN | NA |', '| NA | NA | NA |'],
    ['| 0  - | UNKNOWN | |', '| | | |'],
  ])('keeps the identity of an UNKNOWN chip that shows nothing else: %s', (first, second) => {
    expect(chipsIn(table(...rowsOf(0), first, second, RULE))[1]).toEqual({
      card: 0,
      chip: 1,
      physicalId: null,
      model: 'unknown',
      reportedHealth: 'UNKNOWN',
      busId: null,
      temperatureC: null,
      powerW: null,
      utilizationPercent: null,
      memoryUsedMb: null,
      memoryTotalMb: null,
    });
  });

  it('ignores a harmless log line after the table', () => {
    expect(chipsIn(`${TWO_CHIPS}[INFO] done\n`)).toHaveLength(2);
  });

  it('trusts neither of two chips that claim one identity', () => {
    expect(chipsIn(table(...rowsOf(2), ...rowsOf(3), ...rowsOf(3)))).toMatchObject([
      { card: 2, reportedHealth: 'OK' },
      { card: 3, reportedHealth: 'UNKNOWN' },
    ]);
  });

  const [first = '', second = ''] = rowsOf(1);
  it.each([
    ['no output', '', 'no chip rows'],
    ['a header alone', table(), 'no chip rows'],
    ['a cut inside a row', table(...rowsOf(0), '| 1   91'), 'breaks off'],
    ['a cut between rows', table(...rowsOf(0), first), 'breaks off'],
    ['a cut before the closing rule', table(...rowsOf(0), first, second), 'breaks off'],
    ['a cut at a junction of a rule', `${table(first, second)}+============+`, 'breaks off'],
    ['rows that are all garbled', TWO_CHIPS.replaceAll('90.5', '9#.5'), 'does not fit the header'],
    ['no health column', TWO_CHIPS.replace('Health', 'Mood'), 'no Health column'],
    ['too many chips', table(...Array.from({ length: 257 }, (_, card) => rowsOf(card)).flat()), 'more than 256'],
  ])('fails on %s', (_what, text, message) => {
    expect(() => chipsIn(text)).toThrow(message);
  });
});
