import type { Command } from '@muster/engine';
import { isEarlyPod, put, qualifiedName, type Rights, withRights, type World } from '@muster/fleet';
import { MusterError, type Pod, type PoolManifest, type Reference } from '@muster/model';
import { configurePool } from '@muster/pools';
import { findPod } from '../resources.ts';
import { poolView } from '../views/pools.ts';
import { podView } from '../views/views.ts';
import { type Outcome, stored } from './outcome.ts';

export function applyPool(
  world: World,
  { metadata: { namespace, name, labels }, spec }: PoolManifest,
  { unprivileged }: Rights,
): Outcome {
  const [existing] = world.fleet.poolsByName.get(qualifiedName({ namespace, name }));
  const configured = configurePool(world, existing, { namespace, name, labels, spec });
  const wanted = configured.revision === existing?.revision ? configured : withRights(configured, { unprivileged });
  return stored('pools', existing, wanted, poolView, (_after, pool) => (pool.starved ? [pool.reason] : []));
}

export function evictPod(reference: Reference): Command<Pod> {
  return ({ fleet }) => {
    const pod = findPod(fleet, reference);
    if (!isEarlyPod(pod)) throw new MusterError('invalid', `pod ${pod.name} is in no pool; delete it instead`);
    const evicted = { ...pod, evicted: pod.evicted ?? 'evicted; to be replaced once idle' };
    return { plan: [put('pods', evicted)], reply: (after) => podView(after, after.pods.get(pod.id) ?? evicted) };
  };
}
