import { condemn, configureGroup } from '@muster/autoscaler';
import { isLive, type Plan, podsOnSlice, remove, scaleGroupView, type World } from '@muster/fleet';
import { MusterError, type ScaleGroupManifest, type Teardown } from '@muster/model';
import type { Command } from '../engine.ts';
import { joinHost } from './join.ts';
import { type Outcome, stored } from './outcome.ts';

export function applyScaleGroup(world: World, manifest: ScaleGroupManifest): Outcome {
  const existing = world.fleet.scaleGroups.get(manifest.metadata.name);
  return stored('scaleGroups', existing, configureGroup(world, manifest), (after, group) => ({
    resource: scaleGroupView(after, group),
    warnings: [],
  }));
}

export function removeScaleGroup(world: World, name: string): Plan {
  const slices = world.fleet.slicesByGroup.get(name);
  return [
    remove('scaleGroups', name),
    ...slices.flatMap((slice) => condemn(world, slice, 'its scale group was deleted')),
  ];
}

export function removeSlice(world: World, name: string): Plan {
  const slice = world.fleet.slices.get(name);
  return slice ? condemn(world, slice, 'an operator deleted it') : [];
}

/** Joins on the strength of a slice's own token. */
export function joinSlice(sliceId: string, name: string, credentialHash: string): Command<void> {
  return (world) => {
    const slice = world.fleet.slicesByWorker.get(name).find(({ id }) => id === sliceId);
    if (!slice)
      throw new MusterError('forbidden', `the join token of slice ${sliceId} does not admit a host named ${name}`);
    // A create that landed late has booted it. The pass would remove the host in the commit that acknowledges it.
    if (!isLive(slice) && slice.status?.gone) throw new MusterError('conflict', `slice ${sliceId} has been deleted`);
    return joinHost(name, credentialHash)(world);
  };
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
