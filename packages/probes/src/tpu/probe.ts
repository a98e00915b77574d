import { lstatSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import type { ChipReading } from '@muster/model';
import { type News, type Probe, type ProbeContext, UNMEASURED } from '../probe.ts';
import { SideQuery } from '../side-query.ts';
import { type TpuChip, TpuDevices } from './devices.ts';
import { findHolders, type Holder, stillHolds } from './holders.ts';

export const TPU_LOCKFILE = '/tmp/libtpu_lockfile';
const HOLDERS_EVERY_MS = 15_000;
/** A younger lockfile may be of a job that started while /proc was being read. */
const LOCKFILE_GRACE_MS = 5000;

export interface TpuOptions {
  /** Whether to remove a lockfile that a killed job left. */
  removesLockfile: boolean;
}

/** Reads TPUs without opening one: a chip admits a single process, so that would lock a job out. */
export class TpuProbe implements Probe {
  readonly #context: ProbeContext;
  readonly #options: TpuOptions;
  readonly #devices: TpuDevices;
  readonly #holdersQuery: SideQuery;
  #chips: TpuChip[] = [];
  #holders: Holder[] = [];
  #onNews: ((news: News) => void) | undefined;

  constructor(context: ProbeContext, options: TpuOptions) {
    this.#context = context;
    this.#options = options;
    this.#devices = new TpuDevices(context.machine);
    this.#holdersQuery = new SideQuery(context, {
      what: 'who holds the TPUs',
      everyMs: HOLDERS_EVERY_MS,
      run: () => this.#readHolders(),
      onEnd: () => this.#onNews?.({ chips: this.#readings() }),
    });
  }

  async read(signal: AbortSignal): Promise<ChipReading[]> {
    signal.throwIfAborted();
    this.#chips = this.#devices.scan();
    if (this.#chips.length === 0) throw new Error('no PCI device is a TPU');
    this.#holders = this.#holders.filter(stillHolds);
    this.#holdersQuery.runIfDue();
    return this.#readings();
  }

  subscribe(_onChange: () => void, onNews: (news: News) => void): () => void {
    this.#onNews = onNews;
    return () => (this.#onNews = undefined);
  }

  settle(): Promise<void> {
    return this.#holdersQuery.settle();
  }

  #readings(): ChipReading[] {
    return this.#chips.map((chip) => {
      const nodes = [...chip.nodes.values()];
      const holders = this.#holders.filter(({ path }) => nodes.includes(path));
      return {
        vendor: 'tpu',
        uuid: `pci-${chip.slot}`,
        card: chip.index,
        chip: null,
        logicId: chip.index,
        physicalId: null,
        model: chip.model,
        reportedHealth: this.#devices.lossOf(chip) === null ? 'OK' : 'UNKNOWN',
        networkUp: null,
        simulated: false,
        processes: holders.map(({ pid, name }) => ({ pid, name, memoryMb: null })),
        busId: [...chip.nodes.keys()][0] ?? null,
        ...UNMEASURED,
        memoryTotalMb: chip.hbmGiB && chip.hbmGiB * 1024,
      };
    });
  }

  async #readHolders(): Promise<void> {
    const { root, logger } = this.#context;
    const nodes = this.#chips.flatMap((chip) => [...chip.nodes.values()].filter((node) => node !== null));
    const beganAtMs = Date.now();
    const { holders, complete } = await findHolders(root, new Set([...nodes, TPU_LOCKFILE]));
    this.#holders = holders.filter(stillHolds);

    if (!this.#options.removesLockfile || !complete || holders.length > 0) return;
    const lockfile = join(root, TPU_LOCKFILE);
    const changedAtMs = lstatSync(lockfile, { throwIfNoEntry: false })?.mtimeMs ?? Infinity;
    if (changedAtMs > beganAtMs - LOCKFILE_GRACE_MS) return;
    rmSync(lockfile, { force: true });
    logger.info({ lockfile }, 'removed a lockfile that no process held');
  }
}
