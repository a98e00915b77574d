// Draws `npu-smi info` in each of the driver's layouts, for tests.

export interface Layout {
  model: string;
  cards: number[];
  chipsPerCard: number;
  header: [string, string];
  /** Null where it prints no process table. */
  processHeader: string | null;
  rowsOf(chip: DrawnChip): [string, string];
}

export interface DrawnChip {
  card: number;
  chip: number;
  index: number;
  model: string;
  busId: string;
}

export const HEAVY = '+==========+=========+==================+';
export const LIGHT = '+----------+---------+------------------+';
const USAGE = 'Power(W)    Temp(C)           Hugepages-Usage(page)';
const PROCESSES = '| NPU     Chip | Process id | Process name | Process memory(MB) |';
const firstRow = ({ card, model }: DrawnChip): string => `| ${card}     ${model}   | OK   | 88.5    44     0    / 0 |`;

const INFERENCE = {
  header: [`| NPU     Name | Health | ${USAGE} |`, '| Chip    Device | Bus-Id | AICore(%)    Memory-Usage(MB) |'],
  rowsOf: (each) => [firstRow(each), `| ${each.chip}    ${each.index} | ${each.busId} | 0    1500 / 21000 |`],
} satisfies Partial<Layout>;
const HBM = 'Memory-Usage(MB)  HBM-Usage(MB)';

export const LAYOUTS = {
  '310': { ...INFERENCE, model: '310', cards: [7, 215], chipsPerCard: 4, processHeader: null },
  '310P Duo': { ...INFERENCE, model: '310P3', cards: [1, 2, 5], chipsPerCard: 2, processHeader: PROCESSES },
  '910B': {
    model: '910B3',
    cards: [0, 1, 2, 3],
    chipsPerCard: 1,
    header: [`| NPU   Name | Health | ${USAGE} |`, `| Chip | Bus-Id | AICore(%)   ${HBM} |`],
    processHeader: PROCESSES,
    rowsOf: (each) => [firstRow(each), `| 0 | ${each.busId} | 0     0    / 0     3300 / 65536 |`],
  },
  A3: {
    model: 'Ascend910',
    cards: [0, 1, 2],
    chipsPerCard: 2,
    header: [`| NPU   Name | Health | ${USAGE} |`, `| Chip  Phy-ID | Bus-Id | AICore(%)   ${HBM} |`],
    processHeader: PROCESSES,
    rowsOf: (each) => [
      firstRow(each),
      `| ${each.chip}     ${each.index} | ${each.busId} | 0     0    / 0     3300 / 65536 |`,
    ],
  },
  '950': {
    model: 'Ascend950PR',
    cards: [0, 1, 2],
    chipsPerCard: 1,
    header: [`| NPU ID | Name | Health | ${USAGE} |`, `|  |  | Bus-Id | NPU Util(%) ${HBM} |`],
    processHeader: '| NPU ID | Process id | Process name | Process memory(MB) |',
    rowsOf: ({ card, model, busId }) => [
      `| ${card}     | ${model} | OK   | 88.5    44     0    / 0 |`,
      `|  |  | ${busId} | 0     0    / 0     3300 / 65536 |`,
    ],
  },
} satisfies Record<string, Layout>;

export function chipsIn({ cards, chipsPerCard, model }: Layout): DrawnChip[] {
  return cards
    .flatMap((card) => Array.from({ length: chipsPerCard }, (_, chip) => ({ card, chip })))
    .map((place, index) => ({ ...place, index, model, busId: `0000:${index + 10}:00.0` }));
}

/** `edit` may change any chip's rows. `processRows` replace the process table's, which are those of an idle host. */
export function drawTable(
  layout: Layout,
  edit: (rows: [string, string], chip: DrawnChip) => string[] = (rows) => rows,
  processRows = layout.cards.flatMap((card) => [`| No running processes found in NPU ${card} |`, HEAVY]),
): string {
  const chips = chipsIn(layout).flatMap((each) => [
    ...edit(layout.rowsOf(each), each),
    each.chip === layout.chipsPerCard - 1 ? HEAVY : LIGHT,
  ]);
  const processes = layout.processHeader === null ? [] : [LIGHT, layout.processHeader, HEAVY, ...processRows];
  return [LIGHT, ...layout.header, HEAVY, ...chips, ...processes, ''].join('\n');
}
