// What goes wrong with the agents, the coordinator, their machines and their pods.
import { DAY_MS } from '@muster/model';
import type { Dice } from '../random.ts';
import type { Lifetime } from '../world/lifetime.ts';
import type { Machine } from '../world/machine.ts';
import type { World } from '../world/world.ts';
import type { Fault, Mend } from './fault.ts';

export const PROGRAM_FAULTS: readonly Fault[] = [
  {
    name: 'unkillable process',
    weight: 3,
    lastsMs: [5000, 60_000],
    briefMs: [1000, 10_000],
    inject: ({ dice, liveProcesses }, { name }) =>
      dice.pick([...liveProcesses].filter(({ host }) => host === name))?.wedge() ?? null,
  },
  {
    name: 'power loss',
    isOutage: true,
    weight: 1,
    lastsMs: [1000, 80_000],
    inject(_, machine) {
      if (!machine.powered) return null;
      machine.powerOff();
      return () => machine.powerOn();
    },
  },
  { name: 'agent crash', weight: 1, lastsMs: [50, 20_000], inject: (_, machine) => restartAgent(machine) },
  {
    name: 'agent crash within a step',
    weight: 2,
    lastsMs: [2000, 20_000],
    inject({ dice }, machine) {
      const disarm = machine.agent?.dieAtEffect(dice.between(1, 6), () => machine.crashAgent());
      return disarm ? restartIfDead(disarm, () => machine.startAgent()) : null;
    },
  },
  { name: 'agent stall', weight: 2, lastsMs: [500, 20_000], inject: stallAgent },
  {
    name: 'agent clock jump',
    weight: 0.5,
    lastsMs: [50, 5000],
    inject({ dice }, machine) {
      if (machine.agent) machine.clockErrorMs += randomJumpMs(dice);
      return restartAgent(machine);
    },
  },
  {
    name: 'coordinator crash',
    isOutage: true,
    weight: 0.3,
    reach: 'fleet',
    lastsMs: [100, 40_000],
    inject: restartCoordinator,
  },
  {
    name: 'coordinator crash within a step',
    isOutage: true,
    weight: 0.5,
    reach: 'fleet',
    lastsMs: [1000, 10_000],
    inject({ dice, coordinator }) {
      const disarm = coordinator.serving?.lifetime.dieAtEffect(dice.between(1, 6), () => coordinator.crash());
      return disarm ? restartIfDead(disarm, () => coordinator.start()) : null;
    },
  },
  {
    name: 'coordinator stall',
    weight: 1,
    reach: 'fleet',
    lastsMs: [200, 40_000],
    inject({ coordinator }, _, forMs) {
      const lifetime = coordinator.serving?.lifetime;
      return lifetime && coordinator.stall(forMs) ? whetherAnythingWaited(lifetime) : null;
    },
  },
  {
    name: 'coordinator clock jump',
    isOutage: true,
    weight: 0.2,
    reach: 'fleet',
    lastsMs: [100, 5000],
    inject(world) {
      const mend = restartCoordinator(world);
      if (mend) world.coordinator.stepClock(randomJumpMs(world.dice));
      return mend;
    },
  },
  {
    name: 'failing commits',
    weight: 2,
    reach: 'fleet',
    lastsMs: [200, 40_000],
    inject({ store }) {
      if (store.failing) return null;
      const { refusals } = store;
      store.failing = true;
      return () => {
        store.failing = false;
        return store.refusals > refusals;
      };
    },
  },
];

/** Both programs read the wall clock once, as they start, so a jump takes effect only with a restart. */
function randomJumpMs(dice: Dice): number {
  return dice.pick([-1, 1]) * dice.spread(500, DAY_MS);
}

function restartAgent(machine: Machine): Mend | null {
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
  if (!agent || agent.stalled) return null;
  agent.stall(forMs);
  return whetherAnythingWaited(agent);
}

function whetherAnythingWaited(lifetime: Lifetime): Mend {
  const { waits } = lifetime;
  return () => lifetime.waits > waits;
}
