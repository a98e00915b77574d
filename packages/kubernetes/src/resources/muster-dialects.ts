// Muster's own kinds, whose spec and status are those of the API.
import type { SourcedKind } from '@muster/fleet';
import { API_VERSION, kinds, podNamesSchema, type ResourceOf } from '@muster/model';
import { type ClaimFormat, type Condition, condition, type Dialect, type Observed, type Status } from './dialect.ts';

/** Keeps the object of a very large job within what etcd stores. */
const ITEMS_LISTED = 1000;

const CLAIM_FORMAT: ClaimFormat = {
  allocated: 'muster.dev/allocated',
  released: 'muster.dev/released',
  finalizer: 'muster.dev/pods',
  poolOf: ({ spec }) => String((spec?.pool as string | number | undefined) ?? ''),
  releaseOf: ({ spec }) => podNamesSchema.parse(spec?.release ?? []),
};

function conditionsOf(view: ResourceOf<SourcedKind>): Condition[] {
  if (view.kind === 'Job') {
    const { phase, reason, pods } = view.status;
    return [
      condition('Ready', phase === 'Running' && pods.every(({ ready }) => ready), phase, reason),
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
  const { available, allocated } = view.status;
  const { poolMin, poolMax, bufferMin } = view.spec.capacity;
  return available + allocated >= Math.min(Math.max(poolMin, allocated + bufferMin), poolMax);
}

function statusOf({ object, view, objection }: Observed): Status {
  const observedGeneration = object.metadata.generation;
  const accepted = condition('Accepted', !objection, objection?.reason ?? 'Accepted', objection?.message);
  const others = view
    ? conditionsOf(view)
    : (object.status?.conditions ?? []).filter(({ type }) => type !== 'Accepted');
  const fields = Object.entries(view?.status ?? object.status ?? {}).map(([name, value]): [string, unknown] => [
    name,
    Array.isArray(value) ? value.slice(0, ITEMS_LISTED) : value,
  ]);
  return {
    ...Object.fromEntries(fields),
    ...(objection && { reason: objection.message }),
    observedGeneration,
    conditions: [accepted, ...others].map((each) => ({ ...each, observedGeneration })),
  };
}

export const MUSTER_DIALECTS = (['Job', 'InstanceSet', 'Pool', 'Claim'] as const).map((kind): Dialect => ({
  apiVersion: API_VERSION,
  objectKind: kind,
  plural: kinds[kind].plural,
  kind,
  claim: kind === 'Claim' ? CLAIM_FORMAT : undefined,
  specOf: ({ spec }) => spec,
  statusOf,
}));
