import { setImmediate } from 'node:timers/promises';
import { messageOf } from '@muster/model';
import type { Activity } from './activity.ts';
import type { Checker, Checks } from './checkers/checker.ts';
import { promiseOf } from './checkers/index.ts';
import type { Fault } from './faults.ts';
import type { MemoryStore } from './memory-store.ts';
import { Dice, seededRandom } from './random.ts';
import { HOSTS, type Realm } from './realm.ts';
import { talliesOf } from './tally.ts';
import { describeEvent } from './trace.ts';
import { type Intensity, startTurmoil } from './turmoil.ts';
import type { Disk } from './world/disk.ts';
import type { Tampering } from './world/tampering.ts';
import { STARTS_AT, type World } from './world/world.ts';

const SHARE_ON_SQLITE = 0.25;
/** Room for a queue of jobs that each use up their retries and their grace, one after another. */
const CONVERGE_WITHIN_MS = 1_200_000;
/** How long a converged engine must commit nothing and order nothing. */
const QUIET_MS = 5000;
/** Far more than any burst of real work, so only a loop gets there. */
const STEPS_PER_INSTANT = 10_000;

export interface SimulationOptions {
  seed: number;
  realm?: Realm;
  /** By default the seed picks one of the realm's. */
  intensity?: Intensity;
  /** For how much simulated time work and faults arrive. */
  turmoilMs?: number;
  /** How long the healed world has to settle. */
  convergeWithinMs?: number;
  workload?: readonly Activity[];
  faults?: readonly Fault[];
  checkers?: readonly Checker[];
  tampering?: Tampering;
  /** Gets an account of the run, one event at a time. */
  trace?: (line: string) => void;
}

export interface FaultCount {
  /** How many took effect. */
  readonly count: number;
  /** How many of those struck a chip, a host or a fleet on which a program was running. */
  readonly onWork: number;
}

export interface SimulationReport {
  readonly intensity: string;
  readonly onSqlite: boolean;
  readonly faults: ReadonlyMap<string, FaultCount>;
  readonly steps: number;
  readonly simulatedMs: number;
  /** How often each activity, fault and outcome occurred. */
  readonly counts: ReadonlyMap<string, number>;
}

/** Runs one seed: work and faults, then healing, then deleting everything. Rejects at the first broken promise. */
export async function simulate(options: SimulationOptions): Promise<SimulationReport> {
  // A run never yields to the event loop, which a long batch must not starve.
  await setImmediate();
  // Not before, so that packing and replaying traces do without the addon.
  const { Disk } = await import('./world/disk.ts');
  const simulation = new Simulation(options, (copy) => new Disk(copy));
  try {
    return await simulation.run();
  } catch (cause) {
    const failure = `seed ${options.seed} failed at ${simulation.timestamp}: ${messageOf(cause)}`;
    throw new Error(failure + howToReplay(options), { cause });
  } finally {
    simulation.close();
  }
}

/** The command knows only the seed, so it cannot replay a run whose world was changed. */
function howToReplay(options: SimulationOptions): string {
  const { seed, intensity, turmoilMs, convergeWithinMs, workload, faults, tampering, realm = HOSTS } = options;
  if (intensity ?? turmoilMs ?? convergeWithinMs ?? workload ?? faults ?? tampering) return '';
  return `\nreplay: npm run simulate -- --seed ${seed} --realm ${realm.name}`;
}

class Simulation {
  readonly #options: SimulationOptions;
  readonly #realm: Realm;
  readonly #intensity: Intensity;
  readonly #world: World;
  readonly #faults = new Map<string, FaultCount>();
  readonly #checks: Checks[];
  readonly #counts = new Map<string, number>();
  /** Not thrown where it is found, since the real code in between would catch it. */
  #violation: string | null = null;
  readonly #disk: Disk | undefined;
  #steps = 0;
  #busyAt = STARTS_AT;

  constructor(options: SimulationOptions, openDisk: (copy: MemoryStore) => Disk) {
    const { seed, realm = HOSTS, checkers = realm.checkers, tampering, trace } = options;
    const dice = new Dice(seededRandom(seed));
    this.#options = options;
    this.#realm = realm;
    this.#intensity = options.intensity ?? dice.pick(realm.intensities);
    const onSqlite = dice.chance(SHARE_ON_SQLITE);
    const world = (this.#world = realm.build(dice, tampering ?? {}));
    // A planted bug wraps the store, and is not to be undone by a second one.
    if (onSqlite && !tampering) world.coordinator.store = this.#disk = openDisk(world.store);
    this.#checks = checkers.map((checker) =>
      checker(world, (violation) => (this.#violation ??= `${promiseOf(checker)}${violation}`)),
    );
    world.listen((event) => {
      const line = trace && describeEvent(event);
      if (line) trace(`${this.timestamp} ${line}`);
      for (const name of talliesOf(event)) this.#counts.set(name, (this.#counts.get(name) ?? 0) + 1);
      if (event.type === 'tookEffect') this.#countFault(event);
      for (const checks of this.#checks) checks.observe?.(event);
      const busy = event.type === 'committed' || (event.type === 'sent' && event.message.type !== 'ack');
      if (busy) this.#busyAt = world.clock.now();
    });
  }

  get timestamp(): string {
    return `${((this.#world.clock.now() - STARTS_AT) / 1000).toFixed(3)} s`;
  }

  async run(): Promise<SimulationReport> {
    const world = this.#world;
    const [realm, intensity] = [this.#realm, this.#intensity];
    const { turmoilMs = intensity.turmoilMs, workload = realm.workload, faults = realm.faults } = this.#options;
    world.coordinator.start();
    for (const machine of world.machines) machine.startAgent();

    const heal = startTurmoil(world, { workload, faults, intensity });
    await this.#runFor(turmoilMs);
    heal();
    await this.#converge(realm.whyUnsettled, realm.tidyUp);
    await this.#converge(realm.whyNotEmpty, realm.deleteEverything);
    return {
      intensity: intensity.name,
      onSqlite: this.#disk !== undefined,
      faults: this.#faults,
      steps: this.#steps,
      simulatedMs: world.clock.now() - STARTS_AT,
      counts: this.#counts,
    };
  }

  close(): void {
    this.#disk?.close();
  }

  #countFault(fault: { name: string; onWork: boolean }): void {
    const { count = 0, onWork = 0 } = this.#faults.get(fault.name) ?? {};
    this.#faults.set(fault.name, { count: count + 1, onWork: onWork + Number(fault.onWork) });
  }

  async #converge(whyNot: (world: World) => string | null, operate: (world: World) => void): Promise<void> {
    const { clock } = this.#world;
    const deadline = clock.now() + (this.#options.convergeWithinMs ?? CONVERGE_WITHIN_MS);
    for (;;) {
      operate(this.#world);
      await this.#runFor(1000);
      const problem =
        whyNot(this.#world) ?? (clock.now() - this.#busyAt < QUIET_MS ? 'the engine is never quiet' : null);
      if (problem === null) return;
      if (clock.now() >= deadline) throw new Error(`the healed world does not converge: ${problem}`);
    }
  }

  async #runFor(durationMs: number): Promise<void> {
    const { clock } = this.#world;
    const deadline = clock.now() + durationMs;
    let instant = { at: clock.now(), firstStep: this.#steps };
    while (clock.step(deadline)) {
      // A tick comes only once every promise that the step settled has run its course.
      await new Promise((resolve) => process.nextTick(resolve));
      for (const checks of this.#checks) checks.afterStep?.();
      if (this.#violation !== null) throw new Error(this.#violation);
      if (clock.now() > instant.at) instant = { at: clock.now(), firstStep: this.#steps };
      if (++this.#steps - instant.firstStep > STEPS_PER_INSTANT) throw new Error('something loops without waiting');
    }
  }
}
