import { DAY_MS, every, type HostCondition, HOUR_MS, messageOf } from '@muster/model';
import * as z from 'zod';
import type { Machine } from '../machine.ts';
import { bridgesAbove } from '../pci.ts';
import type { HostCheck, ProbeContext } from '../probe.ts';
import { GuestDisks } from './guest-disks.ts';
import { faultIn, type Match, recoveriesIn, rowOf, topicOf } from './kernel-patterns.ts';
import type { KernelRecords } from './kmsg.ts';
import { loadState, saveState } from './state-file.ts';

/** Node cannot wait for this device without tying up a thread that would then delay its exit. */
const POLL_MS = 500;
/** One fault often prints its line hundreds of times. */
const REPEAT_MS = 10_000;
/** A report ends with the recovery, for which the kernel may wait a minute on a silent device. */
const REPORT_MS = 90_000;
const KEPT_PER_TOPIC = 4;
const MOST_KEPT = 256;
const KEPT_MS = DAY_MS;
const CONDITION_MS = { Degraded: 600_000, Note: HOUR_MS };

const lineSchema = z.object({
  id: z.string(),
  topic: z.string(),
  atMs: z.number(),
  text: z.string(),
  /** The PCI addresses or disks that it and the rest of its report name. */
  devices: z.array(z.string()).default([]),
  /** A `lasting` line is kept until it is `healed` or released. One `ofChips` is their fault, and not the host's. */
  standing: z.enum(['lasting', 'healed', 'ofChips']).optional(),
});
export type KernelLine = z.infer<typeof lineSchema>;

/** The lines are kept with the cursor, so that one which was read but not yet reported survives a restart. */
const stateSchema = z.object({ bootId: z.string(), sequence: z.number(), lines: z.array(lineSchema) });
type State = z.infer<typeof stateSchema>;

/**
 * Follows /dev/kmsg and keeps the lines of interest. Of those from before the first start with a `stateFile`, only hardware
 * faults that last until a reboot count. Without one they all do.
 */
export class KernelLog implements HostCheck {
  readonly name = 'kernel';
  /** Why the log cannot be read. */
  readonly #problem: string | null = null;
  readonly #context: ProbeContext;
  readonly #stateFile: string | undefined;
  readonly #state: State;
  readonly #kmsg: KernelRecords | undefined;
  readonly #guests: GuestDisks;
  /** The latest line of each name, repeats included, oldest first. */
  #reports: { name: string; topic: string; atMs: number }[] = [];
  readonly #onFaults: (() => void) | undefined;
  /** The names of the `Degraded` conditions, as last given or announced. */
  #faults = '';
  #onLines: (() => void) | undefined;

  /** `onFaults` says that `run` would now stop new work, or no longer would, so that it need not wait for its turn. */
  constructor(context: ProbeContext, stateFile?: string, onFaults?: () => void) {
    this.#onFaults = onFaults;
    this.#context = context;
    this.#stateFile = stateFile;
    this.#guests = new GuestDisks(context.machine);
    const bootId = context.machine.text('/proc/sys/kernel/random/boot_id') ?? '';
    const stored = loadState(stateFile, stateSchema);
    this.#state = stored?.bootId === bootId ? stored : { bootId, sequence: -1, lines: [] };
    try {
      this.#kmsg = context.machine.kernelLog();
    } catch (error) {
      this.#problem = `the kernel log cannot be read: ${messageOf(error)}`;
      return;
    }
    if (stored !== undefined || stateFile === undefined) return;
    this.#readOn();
    this.#state.lines = this.lines.filter(
      ({ standing, topic }) => standing === 'lasting' && !rowOf(topic)?.ofFileSystem,
    );
    // Their age is not known, so no new line may be taken for a part of one.
    this.#reports = [];
    this.#save();
  }

  get machine(): Machine {
    return this.#context.machine;
  }

  /** Oldest first. */
  get lines(): KernelLine[] {
    const nowMs = this.#context.clock.now();
    return this.#state.lines.filter(({ atMs, standing }) => standing === 'lasting' || nowMs - atMs < KEPT_MS);
  }

  /** Calls back soon after each line of interest. Returns how to stop. */
  follow(onLines: () => void): () => void {
    this.#onLines = onLines;
    const cancel = this.#kmsg && every(this.#context.clock, POLL_MS, () => this.catchUp());
    this.catchUp();
    return () => {
      this.#onLines = undefined;
      cancel?.();
    };
  }

  catchUp(): void {
    const before = this.#state.lines;
    this.#readOn();
    if (this.#state.lines === before) return;
    this.#save();
    this.#onLines?.();
    this.#announce();
  }

  #readOn(): void {
    const state = this.#state;
    const atMs = this.#context.clock.now();
    for (const { sequence, text } of this.#kmsg?.newRecords() ?? []) {
      this.#guests.observe(text);
      if (sequence <= state.sequence) continue;
      state.sequence = sequence;
      const topic = topicOf(text);
      if (topic !== null) this.#take({ id: `${state.bootId}/${sequence}`, topic, text, atMs, devices: [] });
      else for (const recovery of recoveriesIn(text)) this.#heal(recovery);
    }
  }

  /** The line has become a fault of some chips, so the rest of the host may go on taking work. */
  leaveToChips(line: KernelLine): void {
    if (line.standing === 'ofChips') return;
    this.#amend(line, { standing: 'ofChips' });
    this.#save();
    this.#announce();
  }

  async run(): Promise<HostCondition[]> {
    return this.peek();
  }

  peek(): HostCondition[] {
    if (this.#problem !== null) return [{ name: this.name, severity: 'Note', message: this.#problem }];
    this.catchUp();
    const conditions = this.#conditions();
    this.#faults = faultsAmong(conditions);
    return conditions;
  }

  /** A condition shows only the latest of its lines, and the earlier ones go with it. */
  release(releaseId: string): void {
    const { lines } = this;
    const at = lines.findIndex(({ id }) => id === releaseId);
    const row = rowOf(lines[at]?.topic ?? '');
    if (row === undefined) return;
    this.#state.lines = lines.filter(({ topic }, index) => index > at || rowOf(topic) !== row);
    this.#save();
  }

  #conditions(): HostCondition[] {
    const nowMs = this.#context.clock.now();
    const conditions = new Map<string, HostCondition>();
    for (const { id, topic, text: message, atMs, standing } of this.lines) {
      const row = rowOf(topic);
      if (row === undefined || standing === 'ofChips') continue;
      const { name, severity } = row;
      if (standing === 'lasting' || nowMs - atMs < CONDITION_MS[severity])
        conditions.set(name, { name, severity, message, ...(severity !== 'Note' && { releaseId: id }) });
    }
    return [...conditions.values()];
  }

  /** In a later turn, by when the chips have taken their lines, and a `run` that is under way has ended. */
  #announce(): void {
    this.#context.clock.after(0, () => {
      const before = this.#faults;
      this.#faults = faultsAmong(this.#conditions());
      if (this.#faults !== before) this.#onFaults?.();
    });
  }

  #take(line: KernelLine): void {
    const { topic, atMs } = line;
    const match = faultIn(line.text);
    if (match === undefined) return this.#keep(line);
    const { name, partOf, lasting } = match.row;
    const devices = match.device === undefined ? [] : [match.device];
    if (devices.some((device) => this.#guests.has(device))) return;
    const report = this.#reports.findLast((each) => partOf?.includes(each.name) && atMs - each.atMs < REPORT_MS);
    if (report === undefined) {
      this.#reports = [...this.#reports.filter((each) => each.name !== name), { name, topic, atMs }];
      return this.#keep({ ...line, devices, ...(lasting && { standing: 'lasting' }) });
    }
    const first = this.lines.findLast((each) => each.topic === report.topic);
    if (first) this.#amend(first, { devices: [...new Set([...first.devices, ...devices])].slice(0, MOST_KEPT) });
  }

  #keep(line: KernelLine): void {
    const { lines } = this;
    const alike = lines.filter(({ topic }) => topic === line.topic);
    const last = alike.at(-1);
    if (last && last.standing !== 'healed' && line.atMs - last.atMs < REPEAT_MS) {
      // The cursor moves on past a repeat too, or a restarted agent would count it.
      this.#state.lines = lines;
      return;
    }
    // What is only noted goes first, so that a storm of corrected errors pushes out no fault.
    const spare = (): KernelLine | undefined =>
      lines.find((each) => rowOf(each.topic)?.severity === 'Note') ?? lines[0];
    const dropped = alike.at(-KEPT_PER_TOPIC) ?? (lines.length < MOST_KEPT ? undefined : spare());
    this.#state.lines = [...lines.filter((each) => each !== dropped), line];
  }

  /** The kernel reports a recovery on the bridge above the device. */
  #heal({ row, device: healed = '' }: Match): void {
    const isMeant = (device: string): boolean =>
      device === healed || bridgesAbove(this.#context.machine, device).includes(healed);
    for (const line of this.lines) {
      if (line.standing === 'lasting' && rowOf(line.topic) === row && line.devices.some(isMeant))
        this.#amend(line, { standing: 'healed' });
    }
  }

  #amend({ id }: KernelLine, fields: Partial<KernelLine>): void {
    this.#state.lines = this.#state.lines.map((line) => (line.id === id ? { ...line, ...fields } : line));
  }

  #save(): void {
    if (this.#stateFile !== undefined) saveState(this.#stateFile, this.#state, this.#context.logger);
  }
}

function faultsAmong(conditions: HostCondition[]): string {
  return conditions.flatMap(({ name, severity }) => (severity === 'Note' ? [] : name)).join();
}
