// Many seeds in a row, and what they add up to.
import { messageOf, MINUTE_MS } from '@muster/model';
import { CLOUD } from './cloud/realm.ts';
import { KUBERNETES } from './kubernetes/realm.ts';
import { HOSTS, type Realm } from './realm.ts';
import { whole } from './replay/summary.ts';
import { simulate } from './simulate.ts';

export const REALMS: readonly Realm[] = [HOSTS, KUBERNETES, CLOUD];

/** A fault costs more to simulate in a cluster or a cloud, so each has one seed in twenty. */
export function realmOf(seed: number): Realm {
  if (seed % 10 !== 0) return HOSTS;
  return seed % 20 === 0 ? CLOUD : KUBERNETES;
}

/** Rows of running totals, by name. */
type Totals = Map<string, number[]>;

function add(totals: Totals, name: string, ...amounts: number[]): void {
  const before = totals.get(name) ?? [];
  totals.set(
    name,
    amounts.map((amount, column) => amount + (before[column] ?? 0)),
  );
}

/** A run that fails adds only its failure. */
export class Batch {
  /** The seeds that failed. */
  readonly failures: number[] = [];
  /** How often each activity, fault and outcome occurred. */
  readonly counts: Totals = new Map();
  /** How many took effect. */
  faults = 0;
  readonly #byFault: Totals = new Map();
  readonly #byKindOfRun: Totals = new Map();
  #faultsOnWork = 0;

  /** Resolves to the seed's failure, or null. */
  async run(seed: number, realm = realmOf(seed)): Promise<string | null> {
    try {
      const { counts, faults, intensity, onSqlite, steps, simulatedMs } = await simulate({ seed, realm });
      const onWork = faults.filter((fault) => fault.onWork).length;
      this.faults += faults.length;
      this.#faultsOnWork += onWork;
      for (const fault of faults) add(this.#byFault, fault.name, 1, Number(fault.onWork));
      add(this.#byKindOfRun, `${realm.name}, ${intensity}`, faults.length, onWork, 1);
      if (onSqlite) add(this.#byKindOfRun, 'on SQLite, of all these', faults.length, onWork, 1);
      for (const [name, count] of counts) add(this.counts, name, count);
      add(this.counts, 'step checked', steps);
      add(this.counts, 'simulated minute', simulatedMs / MINUTE_MS);
      return null;
    } catch (error) {
      this.failures.push(seed);
      return messageOf(error);
    }
  }

  describe(): string {
    const row = (name: string, ...cells: string[]): string =>
      name.padEnd(40) + cells.map((cell) => cell.padStart(17)).join('');
    const rowsOf = (totals: [string, number[]][]): string[] =>
      totals.sort(([a], [b]) => a.localeCompare(b)).map(([name, amounts]) => row(name, ...amounts.map(whole)));
    return [
      row('WHAT HAPPENED', 'TIMES'),
      ...rowsOf([...this.counts].filter(([name]) => !this.#byFault.has(name))),
      '',
      row('FAULT', 'TOOK EFFECT', 'ON RUNNING WORK'),
      ...rowsOf([...this.#byFault]),
      row('all', whole(this.faults), whole(this.#faultsOnWork)),
      '',
      row('RUNS', 'FAULTS', 'ON RUNNING WORK', 'SEEDS'),
      ...rowsOf([...this.#byKindOfRun]),
    ].join('\n');
  }
}
