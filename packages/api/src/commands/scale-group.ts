import { condemn, configureGroup } from '@muster/autoscaler';
import type { Command } from '@muster/engine';
import { podsOnSlice, put, remove, workersOf, type World } from '@muster/fleet';
import { MusterError, type ScaleGroupManifest, type Slice, sliceStatus, type Teardown } from '@muster/model';
import { scaleGroupView, sliceView } from '../views/slices.ts';
import { type Outcome, stored } from './outcome.ts';

export function applyScaleGroup(world: World, manifest: ScaleGroupManifest): Outcome {
  const existing = world.fleet.scaleGroups.get(manifest.metadata.name);
  return stored('scaleGroups', existing, configureGroup(world, manifest), scaleGroupView);
}

/** The operator's word stands in for that of a provider that cannot be asked, as when the project has been deleted. */
export function forgetSlice(id: string): Command<Slice> {
  return ({ fleet }) => {
    const slice = fleet.slices.get(id);
    if (!slice) throw new MusterError('notFound', `slice ${id} not found`);
    if (slice.callError === null)
      throw new MusterError('conflict', `slice ${id} is within its provider's reach; delete it without --forget`);
    const alive = workersOf(slice).find((host) => fleet.hosts.get(host)?.state === 'Ready');
    if (alive) throw new MusterError('conflict', `slice ${id} still exists: ${alive} is connected`);
    const reason = 'an operator said that it is gone';
    const status = sliceStatus({ state: 'DELETING', detail: reason, gone: true });
    const shown = sliceView(fleet, slice);
    const gone = put('slices', { ...slice, state: 'DELETING', reason, status, createUnanswered: false });
    return { plan: [gone], reply: () => shown };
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
