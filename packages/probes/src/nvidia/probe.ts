import { type ChipEvent, type ChipReading, limits, messageOf } from '@muster/model';
import type { KernelLog } from '../host/kernel-log.ts';
import type { News, Probe, ProbeContext } from '../probe.ts';
import { RepeatedTool } from '../repeated-tool.ts';
import { SideQuery } from '../side-query.ts';
import { errorOutputOf, findTool, runTool } from '../tool.ts';
import { FIELDS, parseGpus, parseRemapping, REMAP_FIELDS } from './query.ts';
import { slotOf, xidIn } from './xid.ts';

const REMAPPING_EVERY_MS = 30_000;

export function findNvidiaSmi(): string | null {
  return findTool('nvidia-smi', ['/usr/bin', '/usr/local/nvidia/bin']);
}

/** Reads NVIDIA GPUs with one `nvidia-smi` query per round, and their Xid errors from the kernel log. */
export class NvidiaProbe implements Probe {
  readonly #kernelLog: KernelLog | undefined;
  readonly #remappingQuery: SideQuery;
  readonly #query = new RepeatedTool(queryOf(FIELDS), process.env, 'nvidia-smi');
  /** Lost ones stay, since the Xid that explains a loss may be read after it. */
  readonly #bySlot = new Map<string, ChipReading>();
  #gpus: ChipReading[] = [];
  #remapping = new Map<string, string>();
  #onNews: ((news: News) => void) | undefined;

  constructor(context: ProbeContext, kernelLog?: KernelLog) {
    this.#kernelLog = kernelLog;
    this.#remappingQuery = new SideQuery(context, {
      what: "the GPUs' remapped rows",
      everyMs: REMAPPING_EVERY_MS,
      run: async (signal) => {
        const { stdout } = await runTool(nvidiaSmiPath(), queryOf(REMAP_FIELDS), process.env, signal, 'nvidia-smi');
        this.#remapping = parseRemapping(stdout);
      },
      onEnd: () => this.#onNews?.({ chips: this.#readings() }),
    });
  }

  async read(signal: AbortSignal): Promise<ChipReading[]> {
    const result = await this.#query.run(nvidiaSmiPath(), signal);
    if (result.failure) throw new Error(`nvidia-smi ${result.failure}: ${errorOutputOf(result)}`);
    try {
      this.#gpus = parseGpus(result.stdout);
    } catch (error) {
      throw new Error(`nvidia-smi gave no reading: ${messageOf(error)}`, { cause: error });
    }
    for (const gpu of this.#gpus) this.#bySlot.set(slotOf(gpu.busId ?? ''), gpu);
    // The reading that follows a crash must come with the Xid that caused it.
    this.#kernelLog?.catchUp();
    this.#tellEvents();
    this.#remappingQuery.runIfDue();
    return this.#readings();
  }

  subscribe(_onChange: () => void, onNews: (news: News) => void): () => void {
    this.#onNews = onNews;
    const stopFollowing = this.#kernelLog?.follow(() => this.#tellEvents());
    return () => {
      this.#onNews = undefined;
      stopFollowing?.();
      this.#remappingQuery.abort();
    };
  }

  settle(): Promise<void> {
    return this.#remappingQuery.settle();
  }

  #readings(): ChipReading[] {
    return this.#gpus.map((gpu) => {
      const word = gpu.reportedHealth === 'UNKNOWN' ? undefined : this.#remapping.get(gpu.uuid ?? '');
      return { ...gpu, reportedHealth: word ?? gpu.reportedHealth };
    });
  }

  #tellEvents(): void {
    const events = (this.#kernelLog?.lines ?? []).flatMap(({ id, text }): ChipEvent[] => {
      const xid = xidIn(text);
      const gpu = xid && this.#bySlot.get(xid.slot);
      if (!gpu) return [];
      const { vendor, uuid, card, chip } = gpu;
      return [{ id, code: xid.code, severity: null, text: text.slice(0, 256), vendor, uuid, card, chip }];
    });
    this.#onNews?.({ events: events.slice(-limits.chipEvents) });
  }
}

function nvidiaSmiPath(): string {
  const path = findNvidiaSmi();
  if (path === null) throw new Error('nvidia-smi is not on PATH');
  return path;
}

function queryOf(fields: string): string[] {
  return [`--query-gpu=${fields}`, '--format=csv,noheader,nounits'];
}
