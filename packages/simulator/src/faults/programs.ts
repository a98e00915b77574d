// What goes wrong with the agents, the coordinator, their machines and their pods.
import { DAY_MS } from '@muster/model';
import type { Dice } from '../random.ts';
import type { Machine } from '../world/machine.ts';
import type { World } from '../world/world.ts';
import type { Fault, Mend } from './fault.ts';

const FLEET_OUTAGE = { reach: 'fleet', isOutage: true } as const;

export const PROGRAM_FAULTS: readonly Fault[] = [
  { name: 'unkillable process', weight: 3, lastsMs: [5000, 60_000], briefMs: [1000, 10_000], inject: makeUnkillable },
  { name: 'power loss', weight: 1, lastsMs: [1000, 80_000], isOutage: true, inject: cutPower },
  { name: 'agent crash', weight: 1, lastsMs: [50, 20_000], inject: restartAgent },
  { name: 'agent crash within a step', weight: 2, lastsMs: [2000, 20_000], inject: crashAgentMidStep },
  { name: 'agent stall', weight: 2, lastsMs: [500, 20_000], inject: stallAgent },
  { name: 'agent clock jump', weight: 0.5, lastsMs: [50, 5000], inject: stepAgentClock },
  { name: 'coordinator crash', weight: 0.3, lastsMs: [100, 40_000], ...FLEET_OUTAGE, inject: restartCoordinator },
  {
    name: 'coordinator crash within a step',
    weight: 0.5,
    lastsMs: [1000, 10_000],
    ...FLEET_OUTAGE,
    inject: crashMidStep,
  },
  { name: 'coordinator stall', weight: 1, lastsMs: [200, 40_000], reach: 'fleet', inject: stallCoordinator },
  { name: 'failing commits', weight: 2, lastsMs: [200, 40_000], reach: 'fleet', inject: failCommits },
];

function makeUnkillable(world: World, { name }: Machine): Mend | null {
  return world.dice.pick(world.processesOn(name))?.makeUnkillable() ?? null;
}

function cutPower(_: World, machine: Machine): Mend | null {
  if (!machine.powered) return null;
  machine.powerOff();
  return () => machine.powerOn();
}

function failCommits({ store }: World): Mend | null {
  if (store.failing) return null;
  const { refusals } = store;
  store.failing = true;
  return () => {
    store.failing = false;
    return store.refusals > refusals;
  };
}

function crashAgentMidStep({ dice }: World, machine: Machine): Mend | null {
  const disarm = machine.agent?.dieAtEffect(dice.between(1, 6), () => machine.crashAgent());
  return disarm ? restartIfDead(disarm, () => machine.startAgent()) : null;
}

function crashMidStep({ dice, coordinator }: World): Mend | null {
  const disarm = coordinator.serving?.lifetime.dieAtEffect(dice.between(1, 6), () => coordinator.crash());
  return disarm ? restartIfDead(disarm, () => coordinator.start()) : null;
}

function stepAgentClock(world: World, machine: Machine): Mend | null {
  if (machine.agent) machine.clockErrorMs += randomJumpMs(world.dice);
  return restartAgent(world, machine);
}

/** An agent reads the wall clock once, as it starts, so a jump takes effect only with a restart. */
function randomJumpMs(dice: Dice): number {
  return dice.pick([-1, 1]) * dice.spread(500, DAY_MS);
}

function restartAgent(_: World, machine: Machine): Mend | null {
  if (!machine.agent) return null;
  machine.crashAgent();
  return () => machine.startAgent();
}

function restartCoordinator({ coordinator }: World): Mend | null {
  if (!coordinator.serving) return null;
  coordinator.crash();
  return () => coordinator.start();
}

function restartIfDead(disarm: () => boolean, start: () => void): Mend {
  return () => {
    const died = disarm();
    if (died) start();
    return died;
  };
}

function stallAgent(_: World, { agent }: Machine, forMs: number): Mend | null {
  return agent?.stall(forMs) ?? null;
}

function stallCoordinator(world: World, _: Machine, forMs: number): Mend | null {
  const mend = world.coordinator.serving?.lifetime.stall(forMs) ?? null;
  if (mend) world.emit({ type: 'coordinatorStalled', forMs });
  return mend;
}
