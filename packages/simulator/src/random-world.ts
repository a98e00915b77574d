import { resolveSettings } from '@muster/fleet';
import type { Dice } from './random.ts';
import type { MachineSpec } from './world/machine.ts';
import type { WorldSpec } from './world/world.ts';

/** Small fleets, so that jobs contend for chips. Only in the largest can three silent hosts be under 30%. */
export function randomWorld(dice: Dice, { withGpus = false } = {}): WorldSpec {
  const timers = dice.chance(0.15) ? { suspectAfterMs: 2400, lostAfterMs: 6000 } : {};
  return {
    settings: resolveSettings({ ...timers, preferPreviousHost: dice.chance(0.8) }),
    machines: Array.from({ length: dice.pick([2, 3, 3, 4, 4, 5, 6, 11]) }, (_, index) =>
      randomMachine(dice, index, withGpus),
    ),
  };
}

function randomMachine(dice: Dice, index: number, withGpus: boolean): MachineSpec {
  return {
    name: `host-${index}`,
    chips: {
      count: dice.pick([2, 4, 4, 8]),
      model: dice.pick(['910B3', '910B3', withGpus && index % 3 === 2 ? 'H100' : '910B4']),
    },
    facts: {
      agentVersion: 'simulated',
      address: `192.0.2.${index + 1}`,
      labels: { rack: dice.pick(['a', 'b']) },
      milliCpu: dice.pick([8000, 16_000]),
      memoryMiB: dice.pick([16_384, 32_768]),
    },
  };
}
