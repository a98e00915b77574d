// What goes wrong with chips, and with the tool that reads them.
import type { ChipFault } from '../world/chips.ts';
import type { Machine } from '../world/machine.ts';
import type { World } from '../world/world.ts';
import { type Fault, flap, type Mend } from './fault.ts';

/** The longest that a driver takes to show a fault that has already crashed a program. */
const SHOWS_WITHIN_MS = 2000;

export const CHIP_FAULTS: readonly Fault[] = [
  { name: 'chip failure', weight: 4, reach: 'chip', lastsMs: [3000, 40_000], inject: failChip },
  flapping('flapping chip', ['Critical', 'Alarm']),
  flapping('flapping chip link', ['linkDown']),
  { name: 'failing probe', weight: 1, lastsMs: [1000, 45_000], inject: breakTool('fails') },
  { name: 'hanging probe', weight: 1, lastsMs: [1000, 45_000], inject: breakTool('hangs') },
];

function breakTool(how: 'fails' | 'hangs'): Fault['inject'] {
  return (_, { chips: { toolFaults } }) =>
    toolFaults.has('fails') || toolFaults.has('hangs') ? null : toolFaults.begin(how);
}

/** It crashes no program: a crash from a fault that no reading catches cannot be told from a bug. */
function flapping(name: string, symptoms: [ChipFault['symptom'], ...ChipFault['symptom'][]]): Fault {
  return {
    name,
    weight: 1,
    reach: 'chip',
    lastsMs: [5000, 60_000],
    briefMs: [1000, 8000],
    inject(world, machine, forMs, chip) {
      const symptom = world.dice.pick(symptoms);
      const code = codeOf(world, symptom);
      return flap(world, forMs, () => {
        if (machine.chips.faults.has(chip)) return null;
        const fault = { symptom, code, showsAt: world.clock.now(), crashesPrograms: false };
        world.failChip(machine, chip, fault);
        return () => {
          world.repairChip(machine, chip);
          return machine.chips.faultsRead.has(fault);
        };
      });
    },
  };
}

function failChip(world: World, machine: Machine, _forMs: number, chip: number): Mend | null {
  const { dice } = world;
  // The last chip never drops off the bus: a tool that lists none is taken for a broken tool.
  const mayDrop = chip < machine.chips.count - 1;
  const symptom = dice.pick(['Critical', 'Critical', 'Alarm', mayDrop ? 'missing' : 'Critical'] as const);
  return breakChip(world, machine, chip, { symptom, code: codeOf(world, symptom), crashesPrograms: dice.chance(0.7) });
}

/** Were they all alike, dense faults would only ever open the breaker. */
function codeOf({ dice }: World, symptom: ChipFault['symptom']): string | undefined {
  return symptom === 'Critical' && dice.chance(0.8) ? `8FFF00${dice.between(10, 39)}` : undefined;
}

/** Null if it has a fault already. */
export function breakChip(world: World, machine: Machine, chip: number, how: Omit<ChipFault, 'showsAt'>): Mend | null {
  const { clock, dice } = world;
  const { name: host, chips } = machine;
  if (chips.faults.has(chip)) return null;
  const fault = { ...how, showsAt: clock.now() + dice.between(0, SHOWS_WITHIN_MS) };
  world.failChip(machine, chip, fault);

  // Nobody repairs a chip before Muster shows it as sick.
  return function repair(): void {
    if (chips.faults.get(chip) !== fault) return;
    const record = world.stored.hosts.get(host);
    const shown = record?.chips.find(({ id }) => id === chip);
    const unseen = shown ? shown.present && shown.reportedHealth === 'OK' : !record?.chips.length;
    if (unseen || !chips.faultsRead.has(fault)) clock.after(1000, repair);
    else world.repairChip(machine, chip);
  };
}
