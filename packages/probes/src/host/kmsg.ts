import { constants, openSync, readSync } from 'node:fs';
import { join } from 'node:path';
import { codeOf } from '@muster/model';

/** More than the kernel's buffer holds, so only a log that never pauses is cut off. */
const MOST_READS = 200_000;
/** The rest of a priority is its facility. The kernel's is 0, and it gives another to whatever a program writes. */
const LEVELS = 8;

export interface KernelRecord {
  sequence: number;
  /** Cut short, which bounds what a pattern can cost. */
  text: string;
}

export function openKernelLog(root: string): number {
  return openSync(join(root, 'dev/kmsg'), constants.O_RDONLY | constants.O_NONBLOCK);
}

export interface KernelRecords {
  /** Those since the last call, or since the oldest that the kernel has. */
  newRecords(): Iterable<KernelRecord>;
}

/** Reads what the kernel itself has logged, without waiting. */
export class Kmsg implements KernelRecords {
  readonly #descriptor: number;
  readonly #buffer = Buffer.alloc(8192);
  #partial = '';

  constructor(root: string) {
    this.#descriptor = openKernelLog(root);
  }

  /** A record is `priority,sequence,time,flags;text`, and the lines that follow it begin with a blank. */
  *newRecords(): Generator<KernelRecord> {
    for (let reads = 0; reads < MOST_READS; reads++) {
      let length: number;
      try {
        length = readSync(this.#descriptor, this.#buffer);
      } catch (error) {
        // EPIPE says that records were overwritten, and the next read gives the oldest that is left.
        if (codeOf(error) === 'EPIPE') continue;
        return;
      }
      if (length === 0) return;
      const lines = (this.#partial + this.#buffer.toString('utf8', 0, length)).split('\n');
      this.#partial = lines.pop()?.slice(0, this.#buffer.length) ?? '';
      for (const line of lines) {
        const [, priority, sequence, text] = /^(\d+),(\d{1,16}),[^;]*;(.{0,500})/.exec(line) ?? [];
        if (text === undefined || Number(priority) >= LEVELS) continue;
        yield { sequence: Number(sequence), text: text.replaceAll('\\x0a', ' ') };
      }
    }
  }
}
