// The conditions of Muster's own kinds, as kubectl and the tools that follow kstatus read them.
import type { SourcedKind } from '@muster/fleet';
import type { ResourceOf } from '@muster/model';
import { type Condition, condition, type Observed } from './dialect.ts';

export function conditionsOf({ object, view, objection }: Observed): Condition[] {
  const { generation = 1 } = object.metadata;
  const earlier = object.status?.conditions ?? [];
  const accepted = condition('Accepted', !objection, objection?.reason ?? 'Accepted', objection?.message);
  const states = view ? statesOf(view) : earlier.filter(({ type }) => ['Ready', 'Complete', 'Failed'].includes(type));
  // What runs is an earlier spec's, and `kubectl wait` passes over a condition of an earlier generation.
  const lastReady = earlier.find(({ type }) => type === 'Ready')?.observedGeneration ?? 0;
  const followed = objection ? Math.min(lastReady, generation - 1) : generation;
  return [accepted, ...states, ...progressOf(accepted, states)].map((each) => ({
    ...each,
    observedGeneration: each.type === 'Ready' ? followed : generation,
  }));
}

function statesOf(view: ResourceOf<SourcedKind>): Condition[] {
  if (view.kind === 'Job') {
    const { phase, reason, pods } = view.status;
    const ready = condition('Ready', phase === 'Running' && pods.every((pod) => pod.ready), phase, reason);
    return [
      // To kstatus, whatever has a false `Ready` is still on its way.
      ...(phase === 'Succeeded' ? [] : [ready]),
      condition('Complete', phase === 'Succeeded', phase),
      condition('Failed', phase === 'Failed', phase, phase === 'Failed' ? reason : ''),
    ];
  }
  if (view.kind === 'Claim')
    return [condition('Ready', view.status.phase === 'Ready', view.status.phase, view.status.reason)];
  const isReady = isFilled(view);
  return [condition('Ready', isReady, isReady ? 'Ready' : 'Pending', view.status.reason)];
}

function isFilled(view: ResourceOf<'InstanceSet' | 'Pool'>): boolean {
  if (view.kind === 'InstanceSet') {
    const { ready, updated, instances } = view.status;
    return [ready, updated, instances.length].every((count) => count === view.spec.instances);
  }
  const { available, allocated, total, updated } = view.status;
  const { poolMin, poolMax, bufferMin } = view.spec.capacity;
  // A claimed pod keeps its template until it is given back.
  const hasRolled = updated >= total - allocated;
  return hasRolled && available + allocated >= Math.min(Math.max(poolMin, allocated + bufferMin), poolMax);
}

/** `Stalled` if it needs a person, and `Reconciling` if it only needs time. Neither is shown while it is false. */
function progressOf(accepted: Condition, states: Condition[]): Condition[] {
  const has = (type: string, status: Condition['status']): Condition | undefined =>
    [accepted, ...states].find((each) => each.type === type && each.status === status);
  const cause = has('Accepted', 'False') ?? has('Failed', 'True') ?? has('Ready', 'False');
  if (!cause) return [];
  const needsTime = cause.type === 'Ready' || cause.reason === 'Recovering';
  return [condition(needsTime ? 'Reconciling' : 'Stalled', true, cause.reason, cause.message)];
}
