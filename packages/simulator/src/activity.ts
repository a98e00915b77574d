import type { Records, TableName } from '@muster/fleet';
import type { Dice } from './random.ts';
import { commandOf, CRASH_CODES, type Program } from './world/program.ts';
import type { World } from './world/world.ts';

export interface Activity {
  readonly name: string;
  readonly weight: number;
  /** False when there was nothing to do it to. */
  perform(world: World): boolean;
}

export function onAny<T>(
  candidates: (world: World) => Iterable<T>,
  act: (world: World, target: T) => boolean,
): Activity['perform'] {
  return (world) => {
    const target = world.dice.pick([...candidates(world)]);
    return target !== undefined && act(world, target);
  };
}

/** The stored records of a table, or those that pass a test. */
export function rowsOf<T extends TableName>(
  table: T,
  test = (_row: Records[T]) => true,
): (world: World) => Records[T][] {
  return ({ stored }) => ([...stored[table].values()] as Records[T][]).filter(test);
}

/** What is yet to be parsed, with the fields that callers look at. */
type Draft<Known> = Known & Record<string, unknown>;
type TemplateDraft = Draft<{ preload: boolean }>;

export function randomTemplate(dice: Dice, program: Omit<Program, 'shutdownMs'>, preload: boolean): TemplateDraft {
  const sometimes = <T>(value: T): T | undefined => (dice.chance(0.2) ? value : undefined);
  return {
    command: commandOf({ ...program, shutdownMs: dice.chance(0.2) ? null : dice.spread(1, 8000) }),
    chips: dice.pick([0, 0.25, 0.5, 0.7, 1, 1, 1, 2, 2, 4]),
    cpu: sometimes(dice.pick(['500m', 4, 6])),
    memory: sometimes(dice.pick(['512Mi', '12Gi'])),
    chipModels: sometimes(['910B3']),
    hostSelector: sometimes({ rack: 'a' }),
    setup: sometimes('. /opt/toolkit/env.sh'),
    readiness: sometimes({ tcp: {} }),
    preload,
  };
}

export function randomJobSpec(
  dice: Dice,
  given: Partial<Program> = {},
): Draft<{ spares: number; template: TemplateDraft }> {
  const program = {
    runMs: dice.chance(0.5) ? null : dice.spread(100, 40_000),
    bugChance: dice.pick([0, 0, 0, 0.3, 1]),
    crashesAtStart: dice.chance(0.04),
    needsPeers: dice.chance(0.6),
    missesFinishedPeers: dice.chance(0.25),
    ...given,
  };
  return {
    replicas: dice.pick([1, 1, 2, 2, 3, 4]),
    priority: dice.pick([0, 0, 5]),
    spares: dice.pick([0, 0, 0, 1, 1, 2]),
    completion: dice.pick(['all', 'all', 'leader']),
    template: randomTemplate(dice, program, dice.chance(0.3)),
    topology: dice.chance(0.2) ? { domain: 'rack', required: dice.chance(0.7) } : undefined,
    // Long enough for any program here, unless a fault gets in the way.
    readyTimeoutSeconds: dice.pick([6, 1800]),
    recovery: {
      restart: dice.pick(['job', 'job', 'job', 'pod', 'pod', 'never']),
      widen: dice.chance(0.7),
      mode: dice.pick(['grace', 'force']),
      graceSeconds: dice.pick([0, 2, 5, 30]),
      retries: dice.pick([0, 1, 3]),
      // A bug strikes sooner than this, or its job would never end. Only one that comes and goes can lead to a refill.
      resetAfterSeconds: program.bugChance === 0.3 ? 25 : dice.pick([0, 25, 1800]),
      failOn: dice.chance(0.25) ? [dice.pick(CRASH_CODES)] : [],
      onDisconnect: dice.pick(['freeze', 'freeze', 'keep', 'stop']),
    },
  };
}
