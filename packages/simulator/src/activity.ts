import type { Dice } from './random.ts';
import { commandOf, type Program } from './world/program.ts';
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

const texts = new WeakMap<object, string>();

/** As JSON. Every spec is compared after every commit, and few of them change. */
export function textOf(spec: object | undefined): string | undefined {
  if (spec && !texts.has(spec)) texts.set(spec, JSON.stringify(spec));
  return spec && texts.get(spec);
}

export function randomTemplate(dice: Dice, program: Omit<Program, 'shutdownMs'>, preload: boolean): unknown {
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
