// Many seeds in a row, and what they add up to.
import { messageOf } from '@muster/model';
import { CLOUD } from './cloud/realm.ts';
import { KUBERNETES } from './kubernetes/realm.ts';
import { HOSTS, type Realm } from './realm.ts';
import { type FaultCount, simulate } from './simulate.ts';

export const REALMS: readonly Realm[] = [HOSTS, KUBERNETES, CLOUD];

/** A fault costs more to simulate in a cluster or a cloud, so each has one seed in twenty. */
export function realmOf(seed: number): Realm {
  if (seed % 10 !== 0) return HOSTS;
  return seed % 20 === 0 ? CLOUD : KUBERNETES;
}

/** A run that fails adds only its failure. */
export class Batch {
  /** The seeds that failed. */
  readonly failures: number[] = [];
  readonly counts = new Map<string, number>();
  readonly #faults = new Map<string, FaultCount>();
  readonly #runs = new Map<string, FaultCount & { seeds: number }>();
  #steps = 0;
  #simulatedMs = 0;

  get faults(): number {
    return totalOf(this.#faults.values()).count;
  }

  /** Resolves to the seed's failure, or null. */
  async run(seed: number, realm = realmOf(seed)): Promise<string | null> {
    try {
      const { counts, faults, intensity, onSqlite, steps, simulatedMs } = await simulate({ seed, realm });
      for (const [name, count] of counts) this.counts.set(name, (this.counts.get(name) ?? 0) + count);
      for (const [name, count] of faults) this.#faults.set(name, totalOf([count, this.#faults.get(name)]));
      for (const kind of [`${realm.name}, ${intensity}`, ...(onSqlite ? ['on SQLite, of all these'] : [])]) {
        const runs = this.#runs.get(kind);
        this.#runs.set(kind, { ...totalOf([...faults.values(), runs]), seeds: (runs?.seeds ?? 0) + 1 });
      }
      this.#steps += steps;
      this.#simulatedMs += simulatedMs;
      return null;
    } catch (error) {
      this.failures.push(seed);
      return messageOf(error);
    }
  }

  describe(): string {
    const row = (name: string, ...cells: (string | number)[]): string =>
      name.padEnd(40) + cells.map((cell) => cell.toLocaleString('en').padStart(17)).join('');
    const faultRow = (name: string, { count, onWork }: FaultCount): string => row(name, count, onWork);
    const sorted = <T>(map: Map<string, T>): [string, T][] => [...map].sort(([a], [b]) => a.localeCompare(b));
    return [
      row('FAULT', 'TOOK EFFECT', 'ON RUNNING WORK'),
      ...sorted(this.#faults).map(([name, count]) => faultRow(name, count)),
      faultRow('all', totalOf(this.#faults.values())),
      '',
      row('RUNS', 'FAULTS', 'ON RUNNING WORK', 'SEEDS'),
      ...sorted(this.#runs).map(([name, { count, onWork, seeds }]) => row(name, count, onWork, seeds)),
      '',
      row('WHAT FOLLOWED', 'TIMES'),
      ...OUTCOMES_SHOWN.map((name) => row(name, this.counts.get(name) ?? 0)),
      row('step checked', this.#steps),
      row('simulated minute', Math.round(this.#simulatedMs / 60_000)),
    ].join('\n');
  }
}

const OUTCOMES_SHOWN = [
  'incident opened',
  'incident Recovered',
  'charge Spent',
  'charge Returned',
  'host Lost',
  'pod abandoned',
  'process started',
  'commit',
  'commit failed',
];

function totalOf(counts: Iterable<FaultCount | undefined>): FaultCount {
  const total = { count: 0, onWork: 0 };
  for (const each of counts) {
    total.count += each?.count ?? 0;
    total.onWork += each?.onWork ?? 0;
  }
  return total;
}
