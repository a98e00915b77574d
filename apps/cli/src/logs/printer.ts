import { type Job, markOfRank, MIB } from '@muster/model';
import { writeLog } from '../output.ts';

const NEWLINE = 0x0a;
/** A longer line is broken, so that output with no line ends cannot fill memory. */
const LONGEST_LINE_BYTES = MIB;

/** Takes one pod's log in pieces. */
export interface Printer {
  print(bytes: Buffer): Promise<void>;
  /** Writes what is still buffered. */
  finish(): Promise<void>;
}

/** Gives a line the mark that tells its pod from others. */
type Mark = (line: string) => string;

/** None for a pod that is shown alone. With a process for each chip, those have marked their own lines. */
export function markFor({ spec }: Job, rank: number, ranksShown: number): Mark | undefined {
  if (ranksShown === 1) return undefined;
  if (spec.template.processes !== 'perChip') return (line) => markOfRank(rank) + line;
  return (line) => (/^\[rank \d+\] /.test(line) ? line : `[pod ${rank}] ${line}`);
}

/** Without a mark, bytes pass through untouched. With one, lines are kept whole. */
export function printerFor(mark?: Mark, output: (bytes: Buffer) => Promise<void> = writeLog): Printer {
  if (!mark) return { print: output, finish: () => Promise.resolve() };
  let buffered = Buffer.alloc(0);

  const release = async (length: number): Promise<void> => {
    if (length === 0) return;
    // Latin-1 maps each byte to one character and back, whatever the log's real encoding.
    const lines = buffered.toString('latin1', 0, length).replace(/\n$/, '').split('\n');
    buffered = buffered.subarray(length);
    await output(Buffer.from(lines.map((line) => `${mark(line)}\n`).join(''), 'latin1'));
  };

  return {
    async print(bytes) {
      buffered = Buffer.concat([buffered, bytes]);
      await release(buffered.lastIndexOf(NEWLINE) + 1);
      if (buffered.length > LONGEST_LINE_BYTES) await release(buffered.length);
    },
    finish: () => release(buffered.length),
  };
}
