import { escapeForTerminal } from '@muster/model';
import { plain } from '@muster/service';

/** Resolves once the output is written, so a slow reader slows the command and a closed pipe ends it. */
export function write(data: string | Uint8Array): Promise<void> {
  return new Promise((resolve, reject) => process.stdout.write(data, (error) => (error ? reject(error) : resolve())));
}

const logDecoder = new TextDecoder();

/** A pod's output: as it is into a file or a pipe, and as text alone on a terminal. */
export function writeLog(bytes: Uint8Array): Promise<void> {
  if (!process.stdout.isTTY) return write(bytes);
  return write(logDecoder.decode(bytes, { stream: true }).replace(/[^\t\n\r]+/g, plain));
}

/** Writes lines for a person to read. */
export function print(lines: string[]): Promise<void> {
  return write(lines.map((line) => `${plain(line)}\n`).join(''));
}

/** Tells the user something on standard error, apart from the command's result. */
export function note(message: string): void {
  process.stderr.write(`${message.split('\n').map(plain).join('\n')}\n`);
}

export type DataFormat = 'json' | 'yaml';

export async function printData(value: unknown, format: DataFormat): Promise<void> {
  if (format === 'json') return write(`${escapeForTerminal(JSON.stringify(value, null, 2))}\n`);
  const { Document, visit } = await import('yaml');
  // Quoting for YAML 1.1 as well keeps "no" and "1:30" text for the many tools that still read it.
  const document = new Document(value, { compat: 'yaml-1.1' });
  visit(document, {
    Scalar(_key, scalar) {
      if (typeof scalar.value === 'string' && escapeForTerminal(scalar.value) !== scalar.value)
        scalar.type = 'QUOTE_DOUBLE';
    },
  });
  return write(escapeForTerminal(document.toString({ lineWidth: 0 })));
}

/** Aligns rows of cells in columns. */
export function table(rows: (string | number)[][]): string[] {
  const cells = rows.map((row) => row.map((cell) => plain(String(cell))));
  const widths: number[] = [];
  for (const row of cells) row.forEach((cell, column) => (widths[column] = Math.max(widths[column] ?? 0, cell.length)));
  return cells.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join('  ')
      .trimEnd(),
  );
}

export function indent(lines: string[]): string[] {
  return lines.map((line) => `  ${line}`);
}
