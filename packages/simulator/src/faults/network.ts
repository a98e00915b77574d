// What goes wrong between the agents and the coordinator, and among the agents.
import type { Machine } from '../world/machine.ts';
import type { Route } from '../world/network.ts';
import type { World } from '../world/world.ts';
import { type Fault, flap, instant, type Mend } from './fault.ts';

/** For how long a fault of one message waits for a message. */
const NEXT_MESSAGE = { lastsMs: [2000, 20_000], briefMs: [1000, 5000] } as const;

export const NETWORK_FAULTS: readonly Fault[] = [
  { name: 'delayed message', weight: 4, ...NEXT_MESSAGE, inject: delayMessage },
  { name: 'repeated message', weight: 4, ...NEXT_MESSAGE, inject: repeatMessage },
  { name: 'connection reset', weight: 2, lastsMs: [1, 1], inject: (_, machine) => instant(machine.resetConnection()) },
  { name: 'congestion', weight: 2, lastsMs: [2000, 30_000], inject: congest },
  { name: 'partition', weight: 2, lastsMs: [1000, 40_000], inject: (world, machine) => isolate(world, [machine]) },
  { name: 'coordinator out of reach', weight: 1, lastsMs: [1000, 40_000], inject: (_, machine) => cutOff([machine]) },
  {
    name: 'blocked peer port',
    weight: 1,
    lastsMs: [1000, 60_000],
    inject: ({ peers }, machine) => peers.isolate([machine]),
  },
  { name: 'split network', weight: 1, lastsMs: [5000, 40_000], reach: 'fleet', inject: splitNetwork },
  { name: 'one-way partition', weight: 2, lastsMs: [1000, 40_000], inject: cutOneWay },
  { name: 'flapping network', weight: 1, lastsMs: [5000, 60_000], inject: flapNetwork },
  { name: 'mass partition', weight: 1, lastsMs: [5000, 40_000], reach: 'fleet', inject: cutOffMany },
  { name: "report on another host's pod", weight: 0.5, lastsMs: [1, 1], reach: 'fleet', inject: reportFalsely },
];

function delayMessage({ dice }: World, machine: Machine): Mend {
  return dice.pick(routesOf(machine)).disturbNextMessage({ delayMs: dice.spread(5, 1500), copies: 1 });
}

function repeatMessage({ dice }: World, machine: Machine): Mend {
  return dice.pick(routesOf(machine)).disturbNextMessage({ delayMs: 0, copies: dice.between(2, 3) });
}

function congest({ dice }: World, machine: Machine, forMs: number): Mend {
  return all(routesOf(machine).map((route) => route.congest(dice.spread(20, Math.min(20 + forMs, 4000)))));
}

function cutOneWay({ dice }: World, machine: Machine): Mend {
  return dice.pick(routesOf(machine)).cut();
}

function flapNetwork(world: World, machine: Machine, forMs: number): Mend {
  return flap(world, forMs, () => cutOff([machine]));
}

function cutOffMany({ dice, machines }: World): Mend {
  const share = dice.pick([0.4, 0.7, 1]);
  return cutOff(machines.filter(() => dice.chance(share)));
}

function splitNetwork(world: World, machine: Machine): Mend {
  const share = world.dice.pick([0.2, 0.5]);
  return isolate(
    world,
    world.machines.filter((other) => other === machine || world.dice.chance(share)),
  );
}

/** They still reach each other. */
function isolate({ peers }: World, machines: Machine[]): Mend {
  const [mendRoutes, mendPeers] = [cutOff(machines), peers.isolate(machines)];
  return () => {
    mendPeers();
    return mendRoutes();
  };
}

function reportFalsely(world: World, machine: Machine): Mend | null {
  const others = [...world.liveProcesses].filter(({ id, host }) => host !== machine.name && !world.isForeign(id));
  const process = world.dice.pick(others);
  return instant(process !== undefined && machine.reportEndOf(process.id));
}

function routesOf({ uplink, downlink }: Machine): [Route, Route] {
  return [uplink, downlink];
}

function all(mends: Mend[]): Mend {
  return () => mends.map((mend) => mend()).some((tookEffect) => tookEffect !== false);
}

function cutOff(machines: Machine[]): Mend {
  return all(machines.flatMap(routesOf).map((route) => route.cut()));
}
