// What operators do with scale groups.
import type { ScaleGroupRecord, SliceRecord } from '@muster/fleet';
import { type Activity, onAny, rowsOf } from '../activity.ts';
import type { Dice } from '../random.ts';
import { applySpec, deleteNamed } from '../requests.ts';
import type { World } from '../world/world.ts';
import { SLICE_TYPES } from './cloud.ts';

const GROUP_NAMES = 2;
/** Short enough for each to run out within a run. */
const TIMING = {
  idleSeconds: 15,
  quotaBackoffSeconds: 10,
  queueSeconds: 40,
  cloudReadySeconds: 40,
  agentsReadySeconds: 25,
  repairSeconds: 20,
  youngSeconds: 10,
  churnSeconds: 30,
};

export const GROUP_WORKLOAD: readonly Activity[] = [
  { name: 'create scale group', weight: 40, perform: createGroup },
  { name: 'edit scale group', weight: 2, perform: onAny(rowsOf('scaleGroups'), editGroup) },
  { name: 'delete scale group', weight: 0.5, perform: onAny(rowsOf('scaleGroups'), deleteGroup) },
  { name: 'delete slice', weight: 1.5, perform: onAny(rowsOf('slices'), deleteSlice) },
];

function randomSpec(dice: Dice): object {
  const maxSlices = dice.between(1, 3);
  return {
    zones: dice.pick([['east1-a'], ['east1-a', 'east1-b'], ['east1-b', 'west1-a']]),
    priority: dice.between(0, 1),
    minSlices: dice.pick([0, 1, maxSlices]),
    maxSlices,
    bufferSlices: dice.pick([0, 0, 1]),
    createsPerMinute: dice.pick([3, 16, 16]),
    deletesPerMinute: dice.pick([2, 32, 32]),
    template: {
      acceleratorVariant: dice.pick(SLICE_TYPES),
      capacityType: 'spot',
      gcp: { runtimeVersion: 'simulated', queued: dice.chance(0.3) },
    },
    timing: TIMING,
  };
}

function createGroup(world: World): boolean {
  const name = `group-${world.dice.between(1, GROUP_NAMES)}`;
  return !world.stored.scaleGroups.get(name) && applyGroup(world, name, randomSpec(world.dice));
}

function editGroup(world: World, { id, spec }: ScaleGroupRecord): boolean {
  const fresh = randomSpec(world.dice);
  return applyGroup(world, id, world.dice.chance(0.7) ? { ...fresh, template: spec.template } : fresh);
}

function applyGroup(world: World, name: string, spec: object): boolean {
  return applySpec(world, { kind: 'ScaleGroup', name }, spec, (fleet) => fleet.scaleGroups.get(name));
}

export function deleteGroup(world: World, { id }: ScaleGroupRecord): boolean {
  return deleteNamed(world, { kind: 'ScaleGroup', name: id }, (fleet) => !fleet.scaleGroups.get(id));
}

export function deleteSlice(world: World, { id, requestId }: SliceRecord): boolean {
  return deleteNamed(world, { kind: 'Slice', name: id }, (fleet) => {
    // A record with another request id is one that a stale listing brought back.
    const slice = fleet.slices.get(id);
    return slice?.requestId !== requestId || slice.state === 'DELETING';
  });
}
