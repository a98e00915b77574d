import type { ChipProcess, ChipReading } from '@muster/model';
import type { Machine, Tool } from '../machine.ts';
import type { News, Probe, ProbeContext } from '../probe.ts';
import { settleWithin, SideQuery } from '../side-query.ts';
import { FabricManager } from './fabric-manager.ts';
import type { Gpu } from './identity.ts';
import { numberIn } from './query.ts';
import { readingOf } from './reading.ts';
import { RollCall } from './roll-call.ts';
import { parseProcesses, parseRemapping, PROCESS_QUERY, REMAP_QUERY } from './side-queries.ts';
import { Slowdowns } from './slowdowns.ts';

const REMAPPING_EVERY_MS = 30_000;
const PROCESSES_EVERY_MS = 15_000;
/** About the least that a CUDA program takes. */
const MEMORY_STEP_MB = 128;
/** The part of its time that the first reading waits for side queries, so that one which hangs does not fail it. */
const FIRST_WAIT_SHARE = 0.1;

export function findNvidiaSmi(machine: Machine): Tool | null {
  return machine.tool('nvidia-smi', ['/usr/bin', '/usr/local/nvidia/bin', '/usr/sbin', '/usr/lib/wsl/lib']);
}

/** Reads NVIDIA GPUs with one `nvidia-smi` query per round. */
export class NvidiaProbe implements Probe {
  readonly #context: ProbeContext;
  readonly #rollCall: RollCall;
  readonly #fabricManager: FabricManager;
  readonly #slowdowns = new Slowdowns();
  readonly #remappingQuery: SideQuery;
  readonly #processQuery: SideQuery;
  #gpus: Gpu[] = [];
  #remapping = new Map<string, Gpu['cells']>();
  #processes = new Map<string, ChipProcess[]>();
  /** The GPUs as they were when their processes were last asked for. */
  #gpusAsked: Gpu[] = [];
  #onNews: ((news: News) => void) | undefined;

  constructor(context: ProbeContext) {
    this.#context = context;
    this.#rollCall = new RollCall(context.machine);
    this.#fabricManager = new FabricManager(context.machine);
    const onEnd = (): void => this.#onNews?.({ chips: this.#readings() });
    this.#remappingQuery = new SideQuery(context, {
      what: "the GPUs' remapped rows",
      everyMs: REMAPPING_EVERY_MS,
      run: async (signal) => {
        this.#remapping = parseRemapping((await this.#tool().run(REMAP_QUERY, signal)).stdout);
      },
      onEnd,
    });
    this.#processQuery = new SideQuery(context, {
      what: "the GPUs' processes",
      everyMs: PROCESSES_EVERY_MS,
      run: (signal) => this.#readProcesses(signal),
      onEnd,
    });
  }

  async read(signal: AbortSignal): Promise<ChipReading[]> {
    const { clock, timeoutMs } = this.#context;
    const rollCall = this.#rollCall;
    const isFirst = this.#gpus.length === 0;
    this.#gpus = await rollCall.take(this.#tool(), signal);
    this.#slowdowns.observe(this.#gpus, clock.now());
    this.#fabricManager.look(clock.now());

    if (!rollCall.knows('remapped_rows.pending') || !rollCall.knows('remapped_rows.failure')) {
      this.#remappingQuery.runIfDue();
    }
    if (this.#hasMemoryMoved()) this.#processQuery.makeDue();
    this.#processQuery.runIfDue();
    // A job may be placed as soon as the first reading arrives.
    if (isFirst) await settleWithin(clock, timeoutMs * FIRST_WAIT_SHARE, this.settle());
    return this.#readings();
  }

  subscribe(_onChange: () => void, onNews: (news: News) => void): () => void {
    this.#onNews = onNews;
    return () => {
      this.#onNews = undefined;
      this.#remappingQuery.abort();
      this.#processQuery.abort();
    };
  }

  async settle(): Promise<void> {
    await Promise.all([this.#remappingQuery.settle(), this.#processQuery.settle()]);
  }

  #hasMemoryMoved(): boolean {
    const usedMb = (gpu?: Gpu): number => numberIn(gpu?.cells['memory.used']) ?? 0;
    return this.#gpus.some((gpu, at) => Math.abs(usedMb(gpu) - usedMb(this.#gpusAsked[at])) >= MEMORY_STEP_MB);
  }

  /** An old list would name processes that have ended, so a failure leaves none. */
  async #readProcesses(signal: AbortSignal): Promise<void> {
    this.#gpusAsked = this.#gpus;
    const uuids = this.#gpus.flatMap(({ uuid }) => uuid ?? []);
    try {
      this.#processes = parseProcesses(await this.#tool().run(PROCESS_QUERY, signal), uuids);
    } catch (error) {
      this.#processes = new Map();
      throw error;
    }
  }

  #readings(): ChipReading[] {
    // A GPU that has never told its name is most likely what all its neighbours are.
    const [usualName, otherName] = new Set(this.#gpus.flatMap(({ name }) => name ?? []));
    return this.#gpus.map((gpu) => {
      const { uuid = '', name = otherName === undefined ? usualName : undefined } = gpu;
      const cells = { ...this.#remapping.get(uuid), ...gpu.cells };
      const processes = this.#processes.get(uuid);
      const faults = [...this.#fabricManager.faults, ...this.#slowdowns.faultsOf(gpu)];
      return { ...readingOf({ ...gpu, name, cells }, faults), ...(processes && { processes }) };
    });
  }

  #tool(): Tool {
    const tool = findNvidiaSmi(this.#context.machine);
    if (tool === null) throw new Error('nvidia-smi is not on PATH');
    return tool;
  }
}
