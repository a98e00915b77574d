// What a job is called when its gang's name was made from a UID, and so is known to nobody.
import type { V1Pod } from '@kubernetes/client-node';
import {
  type FleetView,
  type ForeignJobRecord,
  gangNameOf,
  isForeign,
  type JobRecord,
  qualifiedName,
} from '@muster/fleet';
import { labelOf } from '../objects.ts';
import type { Gang } from './gang.ts';

interface Naming {
  name: string;
  /** The job that had the name, and what that is called from now on. */
  displaced?: { job: ForeignJobRecord; name: string };
}

/** The first that is free of its Deployment's name, its owner's and its gang's. A newcomer takes that of its forerunner. */
export function namingOf(fleet: FleetView, gang: Gang, pods: readonly V1Pod[], known?: ForeignJobRecord): Naming {
  const { namespace, owner } = gang;
  if (owner.uid === '' || !gang.name.endsWith(owner.uid)) return { name: gang.name };
  if (known && pods.length === 0) return { name: known.name };
  const holderOf = (name: string): JobRecord | undefined =>
    fleet.jobsByName.get(qualifiedName({ namespace, name })).find(({ id }) => id !== known?.id);
  const hash = `-${labelOf(pods[0] ?? {}, 'pod-template-hash')}`;
  const best =
    owner.kind === 'ReplicaSet' && owner.name.endsWith(hash) ? owner.name.slice(0, -hash.length) : owner.name;
  if (gang.controlled && owner.kind !== 'ReplicaSet')
    return { name: holderOf(gang.controlled.title) ? gang.name : gang.controlled.title };
  const holder = holderOf(best);
  if (!holder) return { name: best };
  // A ReplicaSet's group may have been seen before its pods, or be left from before a rollback.
  const isNewcomer = !known || (fleet.podsByOwner.count(known.id) === 0 && pods.some(({ spec }) => spec?.nodeName));
  const hasBorrowed = isForeign(holder) && holder.name !== gangNameOf(holder);
  if (!isNewcomer || !hasBorrowed || holder.foreign.owner.kind !== owner.kind)
    return { name: holderOf(owner.name) ? gang.name : owner.name };
  const { name: next } = holder.foreign.owner;
  return { name: best, displaced: { job: holder, name: holderOf(next) ? gangNameOf(holder) : next } };
}
