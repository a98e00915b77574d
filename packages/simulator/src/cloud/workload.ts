// What operators do with scale groups.
import { applyManifests, deleteResource } from '@muster/engine';
import type { ScaleGroupRecord, SliceRecord } from '@muster/fleet';
import { API_VERSION, parse, scaleGroupManifestSchema } from '@muster/model';
import { type Activity, onAny } from '../activity.ts';
import type { Dice } from '../random.ts';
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
  { name: 'edit scale group', weight: 2, perform: onAny(groups, editGroup) },
  { name: 'delete scale group', weight: 0.5, perform: onAny(groups, deleteGroup) },
  { name: 'delete slice', weight: 1.5, perform: onAny(({ stored }) => stored.slices.values(), deleteSlice) },
];

function groups({ stored }: World): Iterable<ScaleGroupRecord> {
  return stored.scaleGroups.values();
}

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
  return applyGroup(world, id, {
    ...randomSpec(world.dice),
    ...(world.dice.chance(0.7) && { template: spec.template }),
  });
}

function applyGroup({ coordinator }: World, name: string, spec: object): boolean {
  const document = { apiVersion: API_VERSION, kind: 'ScaleGroup', metadata: { name }, spec };
  const manifest = parse(scaleGroupManifestSchema, document);
  const text = JSON.stringify(manifest.spec);
  return coordinator.request(
    {
      summary: `apply scale group ${name} ${text}`,
      subject: `scale group ${name}`,
      holds: (fleet) => JSON.stringify(fleet.scaleGroups.get(name)?.spec) === text,
    },
    applyManifests([manifest]),
  );
}

export function deleteGroup({ coordinator }: World, { id }: ScaleGroupRecord): boolean {
  return coordinator.request(
    { summary: `delete scale group ${id}`, subject: `scale group ${id}`, holds: (fleet) => !fleet.scaleGroups.get(id) },
    deleteResource({ kind: 'ScaleGroup', name: id }),
  );
}

export function deleteSlice({ coordinator }: World, { id, requestId }: SliceRecord): boolean {
  return coordinator.request(
    {
      summary: `delete slice ${id}`,
      subject: `slice ${id}`,
      holds(fleet) {
        // A record with another request id is one that a stale listing brought back.
        const slice = fleet.slices.get(id);
        return slice?.requestId !== requestId || slice.state === 'DELETING';
      },
    },
    deleteResource({ kind: 'Slice', name: id }),
  );
}
