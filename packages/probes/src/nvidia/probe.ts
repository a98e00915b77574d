import { type ChipReading, messageOf } from '@muster/model';
import type { Machine, Tool } from '../machine.ts';
import type { News, Probe, ProbeContext } from '../probe.ts';
import { SideQuery } from '../side-query.ts';
import { errorOutputOf } from '../tool.ts';
import { FIELDS, parseGpus, parseRemapping, REMAP_FIELDS } from './query.ts';

const REMAPPING_EVERY_MS = 30_000;

export function findNvidiaSmi(machine: Machine): Tool | null {
  return machine.tool('nvidia-smi', ['/usr/bin', '/usr/local/nvidia/bin']);
}

/** Reads NVIDIA GPUs with one `nvidia-smi` query per round. */
export class NvidiaProbe implements Probe {
  readonly #machine: Machine;
  readonly #remappingQuery: SideQuery;
  #gpus: ChipReading[] = [];
  #remapping = new Map<string, string>();
  #onNews: ((news: News) => void) | undefined;

  constructor(context: ProbeContext) {
    this.#machine = context.machine;
    this.#remappingQuery = new SideQuery(context, {
      what: "the GPUs' remapped rows",
      everyMs: REMAPPING_EVERY_MS,
      run: async (signal) => {
        const { stdout } = await this.#tool().run(queryOf(REMAP_FIELDS), signal);
        this.#remapping = parseRemapping(stdout);
      },
      onEnd: () => this.#onNews?.({ chips: this.#readings() }),
    });
  }

  async read(signal: AbortSignal): Promise<ChipReading[]> {
    const result = await this.#tool().runOften(queryOf(FIELDS), signal);
    if (result.failure) throw new Error(`nvidia-smi ${result.failure}: ${errorOutputOf(result)}`);
    try {
      this.#gpus = parseGpus(result.stdout);
    } catch (error) {
      throw new Error(`nvidia-smi gave no reading: ${messageOf(error)}`, { cause: error });
    }
    this.#remappingQuery.runIfDue();
    return this.#readings();
  }

  subscribe(_onChange: () => void, onNews: (news: News) => void): () => void {
    this.#onNews = onNews;
    return () => {
      this.#onNews = undefined;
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

  #tool(): Tool {
    const tool = findNvidiaSmi(this.#machine);
    if (tool === null) throw new Error('nvidia-smi is not on PATH');
    return tool;
  }
}

function queryOf(fields: string): string[] {
  return [`--query-gpu=${fields}`, '--format=csv,noheader,nounits'];
}
