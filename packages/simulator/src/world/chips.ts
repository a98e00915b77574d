import type { ChipReading, Clock } from '@muster/model';
import type { Probe } from '@muster/probes';
import { ServiceFaults } from '../faults/fault.ts';
import type { Context } from './events.ts';

const VENDORS: Record<string, ChipReading['vendor']> = { H100: 'nvidia', v5e: 'tpu' };

export interface ChipFault {
  /** What the vendor's tool shows. */
  readonly symptom: 'Critical' | 'Alarm' | 'missing' | 'linkDown';
  /** Shown beside the symptom. */
  readonly code?: string | undefined;
  /** Until then the tool shows a healthy chip. */
  readonly showsAt: number;
  readonly crashesPrograms: boolean;
}

/** The word and the code by which Muster knows it. */
export function signsOf({ symptom, code }: ChipFault): string[] {
  return [symptom === 'missing' ? 'Missing' : symptom, ...(code ? [code] : [])];
}

/** One machine's chips, and the vendor's tool that reads them. */
export class Chips {
  readonly count: number;
  readonly model: string;
  readonly vendor: ChipReading['vendor'];
  readonly faults = new Map<number, ChipFault>();
  /** Those that a reading has caught. */
  readonly faultsRead = new WeakSet<ChipFault>();
  readonly toolFaults = new ServiceFaults<'fails' | 'hangs'>();
  readonly #context: Context;

  constructor(context: Context, { count, model }: { count: number; model: string }) {
    this.#context = context;
    this.count = count;
    this.model = model;
    this.vendor = VENDORS[model] ?? 'ascend';
  }

  /** `agent` is the clock of the agent that runs the tool. */
  probe(agent: Clock): Probe {
    return {
      read: () =>
        new Promise((resolve, reject) => {
          // Sampled at the start, which is the least that a slow tool can know.
          const reading = this.#sample();
          const finish = (): void => {
            if (this.toolFaults.meet('hangs')) agent.after(1000, finish);
            else if (this.toolFaults.meet('fails')) reject(new Error('the driver does not answer'));
            else resolve(reading);
          };
          agent.after(this.#context.dice.spread(5, 700), finish);
        }),
    };
  }

  #sample(): ChipReading[] {
    return Array.from({ length: this.count }, (_, id) => id).flatMap((id) => {
      const fault = this.faults.get(id);
      const shown = fault && fault.showsAt <= this.#context.clock.now() ? fault : undefined;
      if (shown) this.faultsRead.add(shown);
      return shown?.symptom === 'missing' ? [] : [readingOf(id, this, shown)];
    });
  }
}

function readingOf(id: number, { vendor, model }: Chips, fault?: ChipFault): ChipReading {
  const symptom = fault?.symptom ?? 'OK';
  return {
    vendor,
    card: id,
    chip: 0,
    logicId: id,
    physicalId: id,
    model,
    reportedHealth: symptom === 'linkDown' ? 'OK' : symptom,
    ...(fault?.code && { codes: [{ code: fault.code, severity: null }] }),
    networkUp: symptom !== 'linkDown',
    simulated: true,
    busId: null,
    temperatureC: null,
    powerW: null,
    utilizationPercent: null,
    memoryUsedMb: null,
    memoryTotalMb: null,
  };
}
