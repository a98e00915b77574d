import { createHash } from 'node:crypto';
import { watch } from 'node:fs';
import { basename, dirname } from 'node:path';
import { type ChipEvent, type ChipFacts, type ChipReading, hasNetworkLayers, limits, MusterError } from '@muster/model';
import type { News, Probe, UNMEASURED } from './probe.ts';
import { readFaults, type SimulatedFault, type SimulatedFaults } from './simulated-faults.ts';

/** The name of the fault file in an agent's data folder. */
export const SIMULATED_FAULTS_FILE = 'simulated-faults.json';

/**
 * Chips that do not exist, for demos and tests. `spec` is `MODEL:COUNT`. `faultFile` holds JSON from a chip's index
 * to what ails it; while there is no such file every chip is well.
 */
export function simulatedProbe(spec: string, faultFile?: string): Probe {
  const [, model, digits] = /^(\w[\w.-]{0,63}):(\d+)$/.exec(spec) ?? [];
  const count = Number(digits);
  if (model === undefined || count < 1 || count > limits.chipsPerHost) {
    throw new MusterError(
      'invalid',
      `cannot simulate ${JSON.stringify(spec)}: write MODEL:COUNT, such as 910b:8, with 1 to ${limits.chipsPerHost} chips`,
    );
  }
  // Makes the addresses of one simulated host differ from another's.
  const subnet = createHash('sha256')
    .update(faultFile ?? '')
    .digest()
    .subarray(0, 2)
    .join('.');
  const readings = (faults: SimulatedFaults['byChip']): ChipReading[] =>
    Array.from({ length: count }, (_, index) => index)
      .filter((index) => !faults.get(index)?.missing)
      .map((index) => readingOf(model, index, subnet, faults.get(index)));

  if (faultFile === undefined) return { read: () => Promise.resolve(readings(new Map())) };
  const events = new Map<string, ChipEvent>();
  let tell: ((news: News) => void) | undefined;
  return {
    async read() {
      const { byChip, version } = readFaults(faultFile, count);
      for (const [index, fault] of byChip) {
        const { vendor, card, chip } = readingOf(model, index, subnet);
        for (const [position, code] of fault.events.entries()) {
          const id = `${version}-${index}-${position}`;
          events.set(id, { id, code, severity: null, vendor, card, chip });
        }
      }
      tell?.({ events: [...events.values()].slice(-limits.chipEvents) });
      return readings(byChip);
    },
    subscribe(onChange, onNews) {
      tell = onNews;
      return watchByName(faultFile, onChange);
    },
  };
}

function readingOf(model: string, index: number, subnet: string, fault?: SimulatedFault): ChipReading {
  const vendor = vendorOf(model);
  const isAscend = vendor === 'ascend';
  // A loopback address, so that a program which takes it seriously reaches nobody.
  const address = `127.${subnet}.${index}`;
  return {
    vendor,
    card: index,
    chip: isAscend ? 0 : null,
    logicId: index,
    physicalId: isAscend ? index : null,
    model,
    reportedHealth: fault?.word ?? 'OK',
    networkUp: !fault?.linkDown,
    codes: (fault?.codes ?? []).map((code) => ({ code, severity: null })),
    ...(isAscend && { deviceIp: address }),
    ...(hasNetworkLayers(model) && {
      networkLayers: [{ layer: 3, addresses: [{ type: 'IPV4', address, ports: ['d2h'], plane: 'CLUSTER' }] }],
    }),
    simulated: true,
    busId: null,
    ...measurementsOf(index, Number(subnet)),
  };
}

/** Slow waves, apart for each chip and host, so that charts have something to show. No work affects them. */
function measurementsOf(index: number, hostPhase: number): Record<keyof typeof UNMEASURED, number> {
  const minutes = Date.now() / 60_000;
  const load = 0.7 + 0.15 * Math.sin(minutes + hostPhase) + 0.1 * Math.sin(3 * minutes + index);
  return {
    temperatureC: Math.round(38 + 36 * load),
    powerW: Math.round(90 + 260 * load),
    utilizationPercent: Math.round(100 * load),
    memoryUsedMb: Math.round(40_000 + 16_000 * load),
    memoryTotalMb: 65_536,
  };
}

function vendorOf(model: string): ChipFacts['vendor'] {
  if (/^(tpu|7x|8[it]$|v\d(?!\d))/i.test(model)) return 'tpu';
  return /^(gpu|nvidia|rtx|g?[abhv]\d\d|[lt]\d)/i.test(model) ? 'nvidia' : 'ascend';
}

/** Watches the folder, since the file may not exist yet or be replaced by a rename. Polling covers a failed watch. */
function watchByName(path: string, onChange: () => void): () => void {
  try {
    const watcher = watch(dirname(path), { persistent: false }, (_event, name) => {
      if (name === null || name === basename(path)) onChange();
    });
    watcher.on('error', () => watcher.close());
    return () => watcher.close();
  } catch {
    return () => {};
  }
}
