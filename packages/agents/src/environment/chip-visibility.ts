import type { ChipRecord } from '@muster/fleet';
import { type ChipFacts, GPU_ORDER, VISIBILITY_VARIABLES } from '@muster/model';

type Variables = Record<string, string>;
type Chip = Pick<ChipRecord, 'id' | 'vendor' | 'logicId' | 'uuid' | 'present' | 'reportedHealth' | 'codes'>;

/** Faults with which CUDA may not count a GPU that nvidia-smi lists. */
const UNCOUNTED = ['GPU_NEEDS_RESET', 'GPU_NEEDS_REBOOT', 'GPU_UNREADABLE'];

/** What confines a process to `chips`. Set even for a pod without any, which would otherwise see all of its host's. */
export function visibilityOf(chips: readonly number[], hostChips: readonly Chip[]): Variables {
  const vendors = new Set(hostChips.map(({ vendor }) => vendor));
  return Object.fromEntries(
    [...vendors].flatMap((vendor) => {
      const all = hostChips.filter((chip) => chip.vendor === vendor);
      const held = all.filter(({ id }) => chips.includes(id)).sort((a, b) => a.logicId - b.logicId);
      return Object.entries(variablesOf(vendor, held, all));
    }),
  );
}

/** The shape of a part of a TPU host. With these set, libtpu would take a host of a larger slice for a slice of its own. */
export function tpuBoundsOf(chips: readonly number[], hostChips: readonly Chip[]): Variables {
  const all = hostChips.filter(({ vendor }) => vendor === 'tpu');
  const held = all.filter(({ id }) => chips.includes(id)).length;
  if (held === 0 || held === all.length) return {};
  return { TPU_HOST_BOUNDS: '1,1,1', TPU_CHIPS_PER_HOST_BOUNDS: held === 4 ? '2,2,1' : `1,${held},1` };
}

function variablesOf(vendor: ChipFacts['vendor'], held: Chip[], all: Chip[]): Variables {
  if (vendor === 'nvidia') return { [VISIBILITY_VARIABLES.nvidia]: gpuNamesOf(held, all).join(','), ...GPU_ORDER };
  if (vendor === 'tpu' && held.length === all.length) return {};
  return { [VISIBILITY_VARIABLES[vendor]]: held.map(({ logicId }) => logicId).join(',') };
}

/**
 * Indexes, as launchers parse integers. But nvidia-smi keeps the number of a GPU that has fallen off the bus, while CUDA
 * counts those that it can open. Past such a gap an index could name another pod's GPU, and only a UUID is sure.
 */
function gpuNamesOf(held: Chip[], all: Chip[]): (string | number)[] {
  const answering = all.filter(
    ({ present, reportedHealth, codes = [] }) =>
      present && reportedHealth !== 'UNKNOWN' && !codes.some(({ code }) => UNCOUNTED.includes(code)),
  );
  const isSure = held.every(({ logicId }) => answering.filter((other) => other.logicId < logicId).length === logicId);
  return held.map(({ uuid, logicId }) => (isSure ? logicId : (uuid ?? logicId)));
}
