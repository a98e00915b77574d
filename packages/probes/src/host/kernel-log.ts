import { constants, openSync, readSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { type CancelTimer, codeOf, DAY_MS, type HostCondition, HOUR_MS, messageOf, parseJson } from '@muster/model';
import * as z from 'zod';
import { textOf } from '../files.ts';
import type { HostCheck, Surroundings } from '../probe.ts';
import { signIn, topicOf } from './kernel-signs.ts';

/** Node cannot wait for this device without tying up a thread that would then hold up its exit. */
const POLL_MS = 500;
/** One fault often prints its line hundreds of times. */
const REPEAT_MS = 10_000;
const KEPT_PER_TOPIC = 4;
const KEPT_MS = DAY_MS;
const CONDITION_MS = { Degraded: 600_000, Note: HOUR_MS };
/** More than the kernel's buffer holds, so only a log that never pauses is cut off. */
const MOST_READS = 200_000;

const lineSchema = z.object({ id: z.string(), topic: z.string(), atMs: z.number(), text: z.string() });
export type KernelLine = z.infer<typeof lineSchema>;

/** The lines are kept with the cursor, so that one which was read but not yet reported survives a restart. */
const memorySchema = z.object({ bootId: z.string(), sequence: z.number(), lines: z.array(lineSchema) });
type Memory = z.infer<typeof memorySchema>;

/** Follows /dev/kmsg and keeps the lines of interest. Those from before the first start with `memoryFile` never count. */
export class KernelLog implements HostCheck {
  readonly name = 'kernel';
  /** Why the log cannot be read. */
  readonly #problem: string | null = null;
  readonly #surroundings: Surroundings;
  readonly #memoryFile: string;
  readonly #memory: Memory;
  readonly #buffer = Buffer.alloc(8192);
  readonly #descriptor: number | null = null;
  #partial = '';
  #onLines: (() => void) | undefined;

  constructor(surroundings: Surroundings, memoryFile: string) {
    this.#surroundings = surroundings;
    this.#memoryFile = memoryFile;
    const bootId = textOf(join(surroundings.root, 'proc/sys/kernel/random/boot_id')) ?? '';
    const stored = memorySchema.safeParse(parseJson(textOf(memoryFile))).data;
    this.#memory = stored?.bootId === bootId ? stored : { bootId, sequence: -1, lines: [] };
    try {
      this.#descriptor = openKernelLog(surroundings.root);
    } catch (error) {
      this.#problem = `the kernel log cannot be read: ${messageOf(error)}`;
      return;
    }
    if (stored !== undefined) return;
    for (const { sequence } of this.#records()) this.#memory.sequence = sequence;
    this.#remember();
  }

  /** Oldest first. */
  get lines(): KernelLine[] {
    const nowMs = this.#surroundings.clock.now();
    return this.#memory.lines.filter(({ atMs }) => nowMs - atMs < KEPT_MS);
  }

  /** Calls back soon after each line of interest. Returns how to stop. */
  follow(onLines: () => void): () => void {
    let cancel: CancelTimer | undefined;
    const poll = (): void => {
      cancel = this.#surroundings.clock.after(POLL_MS, poll);
      this.catchUp();
    };
    this.#onLines = onLines;
    if (this.#descriptor !== null) poll();
    return () => {
      this.#onLines = undefined;
      cancel?.();
    };
  }

  catchUp(): void {
    const memory = this.#memory;
    const before = memory.lines;
    const atMs = this.#surroundings.clock.now();
    for (const { sequence, text } of this.#records()) {
      if (sequence <= memory.sequence) continue;
      memory.sequence = sequence;
      const topic = topicOf(text);
      if (topic !== null) this.#keep({ id: `${memory.bootId}/${sequence}`, topic, text, atMs });
    }
    if (memory.lines === before) return;
    this.#remember();
    this.#onLines?.();
  }

  async run(): Promise<HostCondition[]> {
    if (this.#problem !== null) return [{ name: this.name, severity: 'Note', message: this.#problem }];
    this.catchUp();
    const nowMs = this.#surroundings.clock.now();
    const conditions = new Map<string, HostCondition>();
    for (const { text, atMs } of this.lines) {
      const sign = signIn(text);
      if (sign === undefined || nowMs - atMs >= CONDITION_MS[sign.severity]) continue;
      conditions.set(sign.name, { name: sign.name, severity: sign.severity, message: text });
    }
    return [...conditions.values()];
  }

  #keep(line: KernelLine): void {
    const { lines } = this;
    const alike = lines.filter(({ topic }) => topic === line.topic);
    // The cursor moves on past a repeat too, or a restarted agent would count it.
    const isRepeat = line.atMs - (alike.at(-1)?.atMs ?? -Infinity) < REPEAT_MS;
    this.#memory.lines = isRepeat ? lines : [...lines.filter((each) => each !== alike.at(-KEPT_PER_TOPIC)), line];
  }

  /** A record is `priority,sequence,time,flags;text`, and the lines that follow it begin with a blank. */
  *#records(): Generator<{ sequence: number; text: string }> {
    for (let reads = 0; this.#descriptor !== null && reads < MOST_READS; reads++) {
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
        const [, sequence, text] = /^\d+,(\d+),[^;]*;(.{0,500})/.exec(line) ?? [];
        if (text !== undefined) yield { sequence: Number(sequence), text: text.replaceAll('\\x0a', ' ') };
      }
    }
  }

  #remember(): void {
    try {
      writeFileSync(`${this.#memoryFile}.partial`, JSON.stringify(this.#memory));
      renameSync(`${this.#memoryFile}.partial`, this.#memoryFile);
    } catch (error) {
      this.#surroundings.logger.warn({ reason: messageOf(error) }, 'cannot remember how far the kernel log is read');
    }
  }
}

export function openKernelLog(root: string): number {
  return openSync(join(root, 'dev/kmsg'), constants.O_RDONLY | constants.O_NONBLOCK);
}
