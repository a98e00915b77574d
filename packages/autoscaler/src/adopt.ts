import { isDeepStrictEqual } from 'node:util';
import { type Plan, put, type SliceRecord, tell, warn, type World } from '@muster/fleet';
import type { ProviderName } from '@muster/model';
import { newSlice } from './new-slice.ts';
import { subjectOf } from './tend.ts';

/** Its template has as much as the listing shows of how it was made. */
export type ListedSlice = Pick<
  SliceRecord,
  'id' | 'kind' | 'zone' | 'scaleGroup' | 'template' | 'createdAt' | 'status' | 'origin'
>;

export interface Inventory {
  /** Every managed slice, in any state. */
  readonly slices: readonly ListedSlice[];
  /** Where there may be more. A null zone stands for all of them. */
  readonly gaps: readonly { readonly zone: string | null; readonly message: string }[];
}

/** Stores the slices that only the provider knew. A listing drops none: each is read by itself until it is gone. */
export function adoptSlices(world: World, provider: ProviderName, { slices, gaps }: Inventory): Plan {
  const { fleet } = world;
  const adoptions = slices.filter(({ id }) => !fleet.slices.get(id)).flatMap((found) => adopt(world, provider, found));
  const groups = [...fleet.scaleGroups.values()].filter(({ spec }) => spec.provider === provider);
  const listings = groups.flatMap((group) => {
    const zones = group.unlisted ? Object.keys(group.unlisted) : group.spec.zones;
    const unlisted = Object.fromEntries(
      zones.flatMap((zone) => {
        const gap = gaps.find((each) => (each.zone ?? zone) === zone);
        return gap ? [[zone, `its slices cannot be listed: ${gap.message}`]] : [];
      }),
    );
    return isDeepStrictEqual(unlisted, group.unlisted) ? [] : [put('scaleGroups', { ...group, unlisted })];
  });
  return [...adoptions, ...listings];
}

function adopt(world: World, provider: ProviderName, found: ListedSlice): Plan {
  const { id, kind, zone, scaleGroup, createdAt, status, origin } = found;
  const group = world.fleet.scaleGroups.get(scaleGroup);
  const template = { ...found.template, hostLabels: group?.spec.template.hostLabels ?? {} };
  const place = { id, provider, kind, zone, ...(origin && { origin }) };
  const slice = newSlice(world, { ...place, scaleGroup, template, createdAt, status, accepted: true });
  const unknown = `found in ${zone}, but there is no scale group "${scaleGroup}"; "muster delete slice ${id}" deletes it`;
  return [
    put('slices', slice),
    group
      ? tell(subjectOf(slice), 'SliceAdopted', `found in ${zone}, though the database did not know it`)
      : warn(subjectOf(slice), 'SliceOrphaned', unknown),
  ];
}
