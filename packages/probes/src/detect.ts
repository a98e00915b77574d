import { type ChipFacts, quietly } from '@muster/model';
import { findNpuSmi } from './ascend/npu-smi.ts';
import type { Machine } from './machine.ts';
import { findNvidiaSmi } from './nvidia/probe.ts';
import { TpuDevices } from './tpu/devices.ts';

export const NO_VENDOR_FOUND = 'npu-smi and nvidia-smi are not on PATH, and no PCI device is a TPU';

/** Whose chips this host has; null when there is no sign of any. */
export function detectVendor(machine: Machine): ChipFacts['vendor'] | null {
  if (findNpuSmi(machine) !== null) return 'ascend';
  if (quietly(() => new TpuDevices(machine).scan().length > 0)) return 'tpu';
  return findNvidiaSmi(machine) === null ? null : 'nvidia';
}
