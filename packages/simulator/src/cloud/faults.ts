// What goes wrong in a cloud, besides all that goes wrong with hosts.
import { sliceKindOf } from '@muster/model';
import type { Fault, Mend } from '../faults.ts';
import type { CloudSlice } from './cloud-slice.ts';
import type { Cloud } from './cloud.ts';
import type { Ailment } from './project.ts';

const endsByItself: Mend = () => undefined;

function ailing(name: string, weight: number, ailment: Ailment): Fault {
  return {
    name,
    weight,
    reach: 'fleet',
    lastsMs: [2000, 60_000],
    inject: (world) => (world as Cloud).project.ailments.begin(ailment),
  };
}

function striking(name: string, weight: number, strike: (slice: CloudSlice, cloud: Cloud) => Mend | void): Fault {
  return {
    name,
    weight,
    lastsMs: [2000, 40_000],
    inject(world, machine) {
      const cloud = world as Cloud;
      const ready = [...cloud.project.slices.values()].filter(({ state }) => state === 'READY');
      const slice = ready.find(({ machines }) => machines.includes(machine)) ?? cloud.dice.pick(ready);
      return slice ? (strike(slice, cloud) ?? endsByItself) : null;
    },
  };
}

export const CLOUD_FAULTS: readonly Fault[] = [
  ailing('no quota', 3, 'no quota'),
  ailing('stockout', 3, 'no stock'),
  ailing('cloud outage', 2, 'down'),
  ailing('slow cloud', 2, 'slow'),
  ailing('hanging cloud calls', 1, 'hangs'),
  ailing('cloud calls without an answer', 4, 'loses answers'),
  ailing('late creates', 3, 'creates late'),
  ailing('refused creates', 1, 'refuses creates'),
  ailing('failed deletes', 3, 'refuses deletes'),
  ailing('stale lists', 3, 'lists stale'),
  ailing('partial lists', 2, 'lists in part'),
  ailing('workers that never join', 2, 'workers never join'),
  striking('slice preempted', 2, (slice) => slice.end('FAILED')),
  striking('slice deleted by someone else', 1, (slice, { project }) => project.remove(slice)),
  striking('slice under repair', 1, (slice) => {
    slice.state = 'REPAIRING';
    for (const machine of slice.machines) machine.powerOff();
    return () => {
      if (slice.state === 'REPAIRING') slice.state = 'READY';
      for (const machine of slice.machines) machine.powerOn();
    };
  }),
  {
    name: 'slice unknown to the database',
    weight: 0.3,
    reach: 'fleet',
    lastsMs: [1, 1],
    inject(world) {
      const { project, stored, dice, clock } = world as Cloud;
      const group = dice.pick([...stored.scaleGroups.values()]);
      const isAnyForeign = [...project.slices.values()].some(({ isForeign }) => isForeign);
      if (!group || isAnyForeign || project.ailments.has('no quota')) return null;
      const { template, zones } = group.spec;
      const place = { zone: zones[0] ?? '', kind: sliceKindOf(template), scaleGroup: group.id };
      project.create({ id: `unknown-${clock.now()}`, template, ...place }, { isForeign: true });
      return endsByItself;
    },
  },
];
