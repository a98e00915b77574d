// What goes wrong in a cloud, besides all that goes wrong with hosts.
import { sliceKindOf } from '@muster/model';
import { type Fault, instant, type Mend } from '../faults/fault.ts';
import type { World } from '../world/world.ts';
import type { Cloud } from './cloud.ts';
import { API_FAULTS, type ApiFault, type CloudSlice } from './project.ts';

function onApi([name, weight]: [string, number]): Fault {
  const inject: Fault['inject'] = (world) => (world as Cloud).project.faults.begin(name as ApiFault);
  return { name, weight, reach: 'fleet', lastsMs: [2000, 60_000], inject };
}

function onSlice(name: string, weight: number, strike: (slice: CloudSlice, cloud: Cloud) => Mend | void): Fault {
  return {
    name,
    weight,
    lastsMs: [2000, 40_000],
    inject(world, machine) {
      const cloud = world as Cloud;
      const ready = [...cloud.project.slices.values()].filter(({ state }) => state === 'READY');
      const slice = ready.find(({ machines }) => machines.includes(machine)) ?? cloud.dice.pick(ready);
      return slice ? (strike(slice, cloud) ?? instant(true)) : null;
    },
  };
}

export const CLOUD_FAULTS: readonly Fault[] = [
  ...Object.entries(API_FAULTS).map(onApi),
  onSlice('slice preempted', 2, (slice) => slice.end('FAILED')),
  onSlice('slice deleted by someone else', 1, (slice, { project }) => project.remove(slice)),
  onSlice('slice under repair', 1, (slice) => {
    slice.state = 'REPAIRING';
    for (const machine of slice.machines) machine.powerOff();
    return () => {
      if (slice.state === 'REPAIRING') slice.state = 'READY';
      for (const machine of slice.machines) machine.powerOn();
    };
  }),
  { name: 'slice unknown to the database', weight: 0.3, reach: 'fleet', lastsMs: [1, 1], inject: createUnknownSlice },
];

function createUnknownSlice(world: World): Mend | null {
  const { project, stored, dice, clock } = world as Cloud;
  const group = dice.pick([...stored.scaleGroups.values()]);
  const isAnyForeign = [...project.slices.values()].some(({ isForeign }) => isForeign);
  if (!group || isAnyForeign || project.faults.has('no quota')) return null;
  const { template, zones } = group.spec;
  const place = { zone: zones[0] ?? '', kind: sliceKindOf(template), scaleGroup: group.id };
  project.create({ id: `unknown-${clock.now()}`, template, ...place }, { isForeign: true });
  return instant(true);
}
