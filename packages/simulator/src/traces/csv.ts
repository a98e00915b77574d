import { messageOf, MusterError } from '@muster/model';
import { type Info, type Options, parse } from 'csv-parse/sync';

const DELIMITERS = [',', ';', '\t'];
/** A title may stand above the header. */
const LENIENT_HEAD = { to: 20, relax_quotes: true, skip_records_with_error: true };

interface Line {
  record: string[];
  info: Info;
}

/** One line of a table. Each method throws an error that names the file, the line and the column. */
class Row {
  readonly #where: string;
  readonly #cells: readonly string[];
  readonly #positions: ReadonlyMap<string, number>;

  constructor(where: string, cells: readonly string[], positions: ReadonlyMap<string, number>) {
    this.#where = where;
    this.#cells = cells;
    this.#positions = positions;
  }

  /** Empty if the cell is, or the column is missing. */
  optional(column: string): string {
    return this.#cells[this.#positions.get(column) ?? -1] ?? '';
  }

  text(column: string): string {
    return this.optional(column) || this.refuse(`${column} is empty`);
  }

  /** Refuses `64.000` and `64,000`, which mean different numbers in different countries. */
  wholeNumber(column: string, most = Number.MAX_SAFE_INTEGER): number {
    const cell = this.text(column);
    const digits = /^(\d+)([.,]00?)?$/.exec(cell)?.[1] ?? digitsOfScientific(cell);
    if (digits === undefined) {
      this.refuse(`${column} must be a whole number without separators, not ${JSON.stringify(cell.slice(0, 40))}`);
    }
    const number = Number(digits);
    return number <= most ? number : this.refuse(`${column} must be at most ${most}, not ${cell.slice(0, 40)}`);
  }

  refuse(problem: string): never {
    throw new MusterError('invalid', `${this.#where}: ${problem}`);
  }
}

/** A spreadsheet saves a number as it shows it, so `2.62E+05` has lost digits, while `2.62144E+05` has not. */
function digitsOfScientific(cell: string): string | undefined {
  const [, first = '', rest = '', exponent] = /^(\d)[.,](\d+)E\+?(\d+)$/i.exec(cell) ?? [];
  const places = Number(exponent);
  return rest.length >= places && /^0*$/.test(rest.slice(places)) ? first + rest.slice(0, places) : undefined;
}

/** The rows below the header, which is the first line to name all of `columns`, in any order and case. */
export function readTable(file: string, bytes: Buffer, columns: readonly string[]): Row[] {
  const namesOf = (cells: string[]): string[] => cells.map((cell) => cell.toLowerCase());
  const missingFrom = (cells: string[]): string[] => columns.filter((column) => !namesOf(cells).includes(column));
  const isHeader = ({ record }: Line): boolean => missingFrom(record).length === 0;
  const delimiter =
    DELIMITERS.find((each) => parseCsv(bytes, { ...LENIENT_HEAD, delimiter: each }).some(isHeader)) ?? ',';
  const lines = parseLines(file, bytes, delimiter);
  const at = lines.findIndex(isHeader);
  const header = lines[at]?.record;
  if (!header) {
    const missing = missingFrom(lines[0]?.record ?? []).join(', ');
    throw new MusterError('invalid', `${file}: the header lacks ${missing}; it needs ${columns.join(', ')}`);
  }
  const names = namesOf(header);
  const positions = new Map(names.map((name, index) => [name, index]));
  const repeated = names.find((name, index) => name !== '' && positions.get(name) !== index);
  if (repeated) throw new MusterError('invalid', `${file}: the header has ${repeated} twice`);

  return lines.slice(at + 1).map(({ record, info }) => {
    const row = new Row(`${file}, line ${info.lines}`, record, positions);
    if (record.slice(names.length).some(Boolean)) row.refuse(`it has more cells than the header's ${names.length}`);
    return row;
  });
}

function parseLines(file: string, bytes: Buffer, delimiter: string): Line[] {
  try {
    return parseCsv(bytes, { delimiter });
  } catch (cause) {
    throw new MusterError('invalid', `${file} cannot be read as CSV: ${messageOf(cause)}`, { cause });
  }
}

function parseCsv(bytes: Buffer, options: Options): Line[] {
  // The library's types do not follow its `info` option.
  return parse(bytes, {
    bom: true,
    record_delimiter: ['\r\n', '\n', '\r'],
    trim: true,
    info: true,
    relax_column_count: true,
    skip_records_with_empty_values: true,
    ...options,
  }) as unknown as Line[];
}
