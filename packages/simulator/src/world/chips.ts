import type { ChipReading, Clock } from '@muster/model';
import type { Probe } from '@muster/probes';
import type { Context } from './events.ts';

export interface ChipFault {
  /** What the vendor's tool shows. */
  readonly symptom: 'Critical' | 'Alarm' | 'missing' | 'linkDown';
  /** Until then the tool shows a healthy chip. */
  readonly showsAt: number;
  readonly crashesPrograms: boolean;
}

/** One machine's chips, and the vendor's tool that reads them. */
export class Chips {
  readonly count: number;
  readonly model: string;
  readonly vendor: 'ascend' | 'nvidia';
  readonly faults = new Map<number, ChipFault>();
  readonly #context: Context;
  readonly #faultsRead = new WeakSet<ChipFault>();
  #trouble: { how: 'fails' | 'hangs'; met: boolean } | null = null;

  constructor(context: Context, { count, model }: { count: number; model: string }) {
    this.#context = context;
    this.count = count;
    this.model = model;
    this.vendor = model === 'H100' ? 'nvidia' : 'ascend';
  }

  wasRead(fault: ChipFault): boolean {
    return this.#faultsRead.has(fault);
  }

  /** Returns how to mend the tool, which tells whether a reading met the trouble. */
  breakTool(how: 'fails' | 'hangs'): (() => boolean) | null {
    if (this.#trouble) return null;
    const trouble = (this.#trouble = { how, met: false });
    return () => {
      this.#trouble = null;
      return trouble.met;
    };
  }

  /** `agent` is the clock of the agent that runs the tool. */
  probe(agent: Clock): Probe {
    return {
      read: () =>
        new Promise((resolve, reject) => {
          // Sampled at the start, which is the least that a slow tool can know.
          const reading = this.#sample();
          const finish = (): void => {
            if (!this.#trouble) return resolve(reading);
            this.#trouble.met = true;
            if (this.#trouble.how === 'hangs') agent.after(1000, finish);
            else reject(new Error('the driver does not answer'));
          };
          agent.after(this.#context.dice.spread(5, 700), finish);
        }),
    };
  }

  #sample(): ChipReading[] {
    const readings: ChipReading[] = [];
    for (let id = 0; id < this.count; id++) {
      const fault = this.faults.get(id);
      const shown = fault && fault.showsAt <= this.#context.clock.now() ? fault : undefined;
      if (shown) this.#faultsRead.add(shown);
      if (shown?.symptom !== 'missing') readings.push(readingOf(id, this, shown?.symptom ?? 'OK'));
    }
    return readings;
  }
}

function readingOf(id: number, { vendor, model }: Chips, symptom: string): ChipReading {
  return {
    vendor,
    card: id,
    chip: 0,
    logicId: id,
    physicalId: id,
    model,
    reportedHealth: symptom === 'linkDown' ? 'OK' : symptom,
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
