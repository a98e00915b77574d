import { condemn, configureGroup } from '@muster/autoscaler';
import type { Command } from '@muster/engine';
import { podsOnSlice, remove, type World } from '@muster/fleet';
import type { ScaleGroupManifest, Teardown } from '@muster/model';
import { scaleGroupView } from '../views/slices.ts';
import { type Outcome, stored } from './outcome.ts';

export function applyScaleGroup(world: World, manifest: ScaleGroupManifest): Outcome {
  const existing = world.fleet.scaleGroups.get(manifest.metadata.name);
  return stored('scaleGroups', existing, configureGroup(world, manifest), scaleGroupView);
}

/** Deletes every scale group and every slice, orphans too, all at once. */
export function tearDown(): Command<Omit<Teardown, 'unlisted'>> {
  return (world) => {
    const { fleet } = world;
    const scaleGroups = [...fleet.scaleGroups.values()].map(({ id }) => id);
    const all = [...fleet.slices.values()];
    const slices = all.map((slice) => ({ name: slice.id, zone: slice.zone, pods: podsOnSlice(fleet, slice).length }));
    return {
      plan: [
        ...scaleGroups.map((name) => remove('scaleGroups', name)),
        ...all.flatMap((slice) => condemn(world, slice, 'the cluster is being torn down')),
      ],
      reply: () => ({ scaleGroups, slices }),
    };
  };
}
