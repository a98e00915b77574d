import { constants, openSync, readSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { codeOf, DAY_MS, every, type HostCondition, HOUR_MS, messageOf, parseJson } from '@muster/model';
import * as z from 'zod';
import { textOf } from '../files.ts';
import type { HostCheck, ProbeContext } from '../probe.ts';
import { patternIn, topicOf } from './kernel-patterns.ts';

/** Node cannot wait for this device without tying up a thread that would then delay its exit. */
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
const stateSchema = z.object({ bootId: z.string(), sequence: z.number(), lines: z.array(lineSchema) });
type State = z.infer<typeof stateSchema>;

/** Follows /dev/kmsg and keeps the lines of interest. Those from before the first start with `stateFile` never count. */
export class KernelLog implements HostCheck {
  readonly name = 'kernel';
  /** Why the log cannot be read. */
  readonly #problem: string | null = null;
  readonly #context: ProbeContext;
  readonly #stateFile: string;
  readonly #state: State;
  readonly #buffer = Buffer.alloc(8192);
  readonly #descriptor: number | null = null;
  #partial = '';
  #onLines: (() => void) | undefined;

  constructor(context: ProbeContext, stateFile: string) {
    this.#context = context;
    this.#stateFile = stateFile;
    const bootId = textOf(join(context.root, 'proc/sys/kernel/random/boot_id')) ?? '';
    const stored = stateSchema.safeParse(parseJson(textOf(stateFile))).data;
    this.#state = stored?.bootId === bootId ? stored : { bootId, sequence: -1, lines: [] };
    try {
      this.#descriptor = openKernelLog(context.root);
    } catch (error) {
      this.#problem = `the kernel log cannot be read: ${messageOf(error)}`;
      return;
    }
    if (stored !== undefined) return;
    for (const { sequence } of this.#records()) this.#state.sequence = sequence;
    this.#save();
  }

  /** Oldest first. */
  get lines(): KernelLine[] {
    const nowMs = this.#context.clock.now();
    return this.#state.lines.filter(({ atMs }) => nowMs - atMs < KEPT_MS);
  }

  /** Calls back soon after each line of interest. Returns how to stop. */
  follow(onLines: () => void): () => void {
    this.#onLines = onLines;
    const cancel = this.#descriptor === null ? undefined : every(this.#context.clock, POLL_MS, () => this.catchUp());
    this.catchUp();
    return () => {
      this.#onLines = undefined;
      cancel?.();
    };
  }

  catchUp(): void {
    const state = this.#state;
    const before = state.lines;
    const atMs = this.#context.clock.now();
    for (const { sequence, text } of this.#records()) {
      if (sequence <= state.sequence) continue;
      state.sequence = sequence;
      const topic = topicOf(text);
      if (topic !== null) this.#keep({ id: `${state.bootId}/${sequence}`, topic, text, atMs });
    }
    if (state.lines === before) return;
    this.#save();
    this.#onLines?.();
  }

  async run(): Promise<HostCondition[]> {
    if (this.#problem !== null) return [{ name: this.name, severity: 'Note', message: this.#problem }];
    this.catchUp();
    const nowMs = this.#context.clock.now();
    const conditions = new Map<string, HostCondition>();
    for (const { text, atMs } of this.lines) {
      const match = patternIn(text);
      if (match === undefined || (!match.lasting && nowMs - atMs >= CONDITION_MS[match.severity])) continue;
      conditions.set(match.name, { name: match.name, severity: match.severity, message: text });
    }
    return [...conditions.values()];
  }

  #keep(line: KernelLine): void {
    const { lines } = this;
    const alike = lines.filter(({ topic }) => topic === line.topic);
    // The cursor moves on past a repeat too, or a restarted agent would count it.
    const isRepeat = line.atMs - (alike.at(-1)?.atMs ?? -Infinity) < REPEAT_MS;
    this.#state.lines = isRepeat ? lines : [...lines.filter((each) => each !== alike.at(-KEPT_PER_TOPIC)), line];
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

  #save(): void {
    try {
      writeFileSync(`${this.#stateFile}.partial`, JSON.stringify(this.#state));
      renameSync(`${this.#stateFile}.partial`, this.#stateFile);
    } catch (error) {
      this.#context.logger.warn({ reason: messageOf(error) }, 'cannot remember how far the kernel log is read');
    }
  }
}

export function openKernelLog(root: string): number {
  return openSync(join(root, 'dev/kmsg'), constants.O_RDONLY | constants.O_NONBLOCK);
}
