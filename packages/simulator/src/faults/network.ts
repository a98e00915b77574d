// What goes wrong between the agents and the coordinator.
import type { Machine } from '../world/machine.ts';
import type { Route } from '../world/network.ts';
import type { World } from '../world/world.ts';
import { all, type Fault, flap, type Mend } from './fault.ts';

/** For how long a fault of one message waits for a message. */
const IN_WAIT = { lastsMs: [2000, 20_000], briefMs: [1000, 5000] } as const;

export const NETWORK_FAULTS: readonly Fault[] = [
  {
    name: 'delayed message',
    weight: 4,
    ...IN_WAIT,
    inject: (world, machine) => eitherRoute(world, machine).trap({ delayMs: world.dice.spread(5, 1500), copies: 1 }),
  },
  {
    name: 'repeated message',
    weight: 4,
    ...IN_WAIT,
    inject: (world, machine) => eitherRoute(world, machine).trap({ delayMs: 0, copies: world.dice.between(2, 3) }),
  },
  {
    name: 'connection reset',
    weight: 2,
    lastsMs: [1, 1],
    inject: (_, machine) => (machine.resetConnection() ? () => true : null),
  },
  {
    name: 'congestion',
    weight: 2,
    lastsMs: [2000, 30_000],
    inject: ({ dice }, machine, forMs) =>
      all(routesOf(machine).map((route) => route.congest(dice.spread(20, Math.min(20 + forMs, 4000))))),
  },
  { name: 'partition', weight: 2, lastsMs: [1000, 40_000], inject: (_, machine) => cut(routesOf(machine)) },
  {
    name: 'one-way partition',
    weight: 2,
    lastsMs: [1000, 40_000],
    inject: (world, machine) => eitherRoute(world, machine).cut(),
  },
  {
    name: 'flapping network',
    weight: 1,
    lastsMs: [5000, 60_000],
    inject: (world, machine, forMs) => flap(world, forMs, () => cut(routesOf(machine))),
  },
  {
    name: 'mass partition',
    weight: 1,
    reach: 'fleet',
    lastsMs: [5000, 40_000],
    inject({ dice, machines }) {
      const share = dice.pick([0.4, 0.7, 1]);
      return cut(machines.filter(() => dice.chance(share)).flatMap(routesOf));
    },
  },
  {
    name: "report on another host's pod",
    weight: 0.5,
    reach: 'fleet',
    lastsMs: [1, 1],
    inject({ dice, liveProcesses }, machine) {
      const process = dice.pick([...liveProcesses].filter(({ host }) => host !== machine.name));
      return process && machine.reportEndOf(process.id) ? () => true : null;
    },
  },
];

function routesOf({ uplink, downlink }: Machine): [Route, Route] {
  return [uplink, downlink];
}

function eitherRoute({ dice }: World, machine: Machine): Route {
  return dice.pick(routesOf(machine));
}

function cut(routes: Route[]): Mend {
  return all(routes.map((route) => route.cut()));
}
