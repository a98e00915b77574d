import { setImmediate } from 'node:timers/promises';
import { countEach, messageOf } from '@muster/model';
import type { Activity } from './activity.ts';
import type { Checker } from './checkers/checker.ts';
import { startCheckers } from './checkers/index.ts';
import { type Intensity, startFaultPhase } from './fault-phase.ts';
import type { Fault } from './faults/fault.ts';
import { Dice, seededRandom } from './random.ts';
import { HOSTS, type Realm } from './realm.ts';
import { describeEvent, talliesOf } from './trace.ts';
import { STARTS_AT, type Tampering, type World } from './world/world.ts';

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
  faultPhaseMs?: number;
  /** How long the healed world has to settle. */
  convergeWithinMs?: number;
  workload?: readonly Activity[];
  faults?: readonly Fault[];
  checkers?: readonly Checker[];
  tampering?: Tampering;
  /** Gets an account of the run, one event at a time. */
  trace?: (line: string) => void;
}

interface SimulationReport {
  readonly intensity: string;
  readonly onSqlite: boolean;
  /** Those that took effect, and whether a program was running on the chip, host or fleet that each struck. */
  readonly faults: readonly { name: string; onWork: boolean }[];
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
  const { openDisk } = await import('./world/disk.ts');
  const { seed, realm = HOSTS, tampering, trace } = options;
  const { workload = realm.workload, faults = realm.faults, checkers = realm.checkers } = options;
  const dice = new Dice(seededRandom(seed));
  const intensity = options.intensity ?? dice.pick(realm.intensities);
  // A planted bug wraps the store, and is not to be undone by a second one.
  const onSqlite = dice.chance(SHARE_ON_SQLITE) && !tampering;
  const world = realm.build(dice, tampering ?? {});
  const { clock } = world;
  const disk = onSqlite ? (world.coordinator.store = openDisk(world.store)) : undefined;
  const timestamp = (): string => `${((clock.now() - STARTS_AT) / 1000).toFixed(3)} s`;
  const tallies: string[] = [];
  const struck: { name: string; onWork: boolean }[] = [];
  let busyAt = STARTS_AT;
  let steps = 0;

  world.listen((event) => {
    const line = trace && describeEvent(event);
    if (line) trace(`${timestamp()} ${line}`);
    tallies.push(...talliesOf(event));
    if (event.type === 'tookEffect') struck.push(event);
    if (event.type === 'committed' || (event.type === 'sent' && event.message.type !== 'ack')) busyAt = clock.now();
  });
  const checkStep = startCheckers(world, checkers);

  async function runFor(durationMs: number): Promise<void> {
    const deadline = clock.now() + durationMs;
    let instant = { at: clock.now(), firstStep: steps };
    while (clock.step(deadline)) {
      // A tick comes only once every promise that the step settled has run its course.
      await new Promise((resolve) => process.nextTick(resolve));
      checkStep();
      if (clock.now() > instant.at) instant = { at: clock.now(), firstStep: steps };
      if (++steps - instant.firstStep > STEPS_PER_INSTANT) throw new Error('something loops without waiting');
    }
  }

  async function converge(whyNot: (world: World) => string | null, operate: (world: World) => void): Promise<void> {
    const deadline = clock.now() + (options.convergeWithinMs ?? CONVERGE_WITHIN_MS);
    for (;;) {
      operate(world);
      await runFor(1000);
      const problem = whyNot(world) ?? (clock.now() - busyAt < QUIET_MS ? 'the engine is never quiet' : null);
      if (problem === null) return;
      if (clock.now() >= deadline) throw new Error(`the healed world does not converge: ${problem}`);
    }
  }

  try {
    world.coordinator.start();
    for (const machine of world.machines) machine.startAgent();
    const heal = startFaultPhase(world, workload, faults, intensity);
    await runFor(options.faultPhaseMs ?? intensity.faultPhaseMs);
    heal();
    await converge(realm.whyUnsettled, realm.tidyUp);
    await converge(realm.whyNotEmpty, realm.deleteEverything);
  } catch (cause) {
    throw new Error(`seed ${seed} failed at ${timestamp()}: ${messageOf(cause)}${howToReplay(options)}`, { cause });
  } finally {
    disk?.close();
  }
  const simulatedMs = clock.now() - STARTS_AT;
  return { intensity: intensity.name, onSqlite, faults: struck, steps, simulatedMs, counts: countEach(tallies) };
}

/** The command knows only the seed, so it cannot replay a run whose world was changed. */
function howToReplay(options: SimulationOptions): string {
  const { seed, intensity, faultPhaseMs, convergeWithinMs, workload, faults, tampering, realm = HOSTS } = options;
  if (intensity ?? faultPhaseMs ?? convergeWithinMs ?? workload ?? faults ?? tampering) return '';
  return `\nreplay: npm run simulate -- --seed ${seed} --realm ${realm.name}`;
}
