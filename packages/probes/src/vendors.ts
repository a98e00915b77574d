import type { ChipFacts } from '@muster/model';
import { AscendProbe } from './ascend/probe.ts';
import { ForeignHolders, type Occupancy } from './foreign-holders.ts';
import { NvidiaProbe } from './nvidia/probe.ts';
import { amending, type Probe, type ProbeContext } from './probe.ts';
import { TpuProbe } from './tpu/probe.ts';

export interface VendorOptions {
  occupancy: Occupancy;
  /** Starts a process that calls `watchDcmi`. */
  dcmiCommand?: string[] | undefined;
  /** Whether to remove the TPU lockfile that a killed job left. */
  removesLockfile?: boolean;
}

export function vendorProbe(vendor: ChipFacts['vendor'], context: ProbeContext, options: VendorOptions): Probe {
  const { occupancy, dcmiCommand, removesLockfile = false } = options;
  const probes = {
    ascend: () => new AscendProbe(context, dcmiCommand),
    tpu: () => new TpuProbe(context, { removesLockfile }),
    nvidia: () => new NvidiaProbe(context),
  };
  const holders = new ForeignHolders(context.clock, occupancy);
  return amending(probes[vendor](), (chips) => holders.mark(chips));
}
