import { type ChipReading, UNKNOWN_MODEL } from '@muster/model';
import { type Fault, healthOf } from './faults.ts';
import type { Gpu } from './identity.ts';
import { numberIn } from './query.ts';

/** `faults` are those that its own cells do not show. */
export function readingOf(gpu: Gpu, faults: Fault[]): ChipReading {
  const { index, uuid, name, busId = null, cells } = gpu;
  const doubleBit = numberIn(cells['ecc.errors.uncorrected.volatile.total']);
  return {
    vendor: 'nvidia',
    uuid,
    card: index,
    chip: null,
    logicId: index,
    physicalId: null,
    model: name?.replace(/^NVIDIA /, '').slice(0, 64) ?? UNKNOWN_MODEL,
    ...healthOf(gpu, faults),
    networkUp: null,
    simulated: false,
    ...(doubleBit !== null && { ecc: { doubleBit } }),
    busId,
    temperatureC: numberIn(cells['temperature.gpu']),
    powerW: numberIn(cells['power.draw']),
    utilizationPercent: numberIn(cells['utilization.gpu']),
    memoryUsedMb: numberIn(cells['memory.used']),
    memoryTotalMb: numberIn(cells['memory.total']),
  };
}
