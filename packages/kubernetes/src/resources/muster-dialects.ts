// Muster's own kinds, whose spec and status are those of the API.
import { API_VERSION, kinds, podNamesSchema } from '@muster/model';
import { INSTANCE_SET, JOB, POOL, RANK } from '../objects.ts';
import { conditionsOf } from './conditions.ts';
import type { ClaimFormat, Dialect, Observed, Status } from './dialect.ts';

/** Keeps the object of a very large job within what etcd stores. */
const ITEMS_LISTED = 1000;

const CLAIM_FORMAT: ClaimFormat = {
  allocated: 'muster.dev/allocated',
  released: 'muster.dev/released',
  finalizer: 'muster.dev/pods',
  poolOf: ({ spec }) => String((spec?.pool as string | number | undefined) ?? ''),
  releaseOf: ({ spec }) => podNamesSchema.parse(spec?.release ?? []),
};

/** What the `scale` subresource shows. Its selector gives one pod for each replica, as an autoscaler expects. */
function scaleOf({ object: { metadata }, view }: Observed): { replicas: number; selector: string } | undefined {
  if (view?.kind === 'Job') return { replicas: view.status.pods.length, selector: `${JOB}=${metadata.name}` };
  if (view?.kind === 'Pool') return { replicas: view.status.total, selector: `${POOL}=${metadata.name}` };
  if (view?.kind !== 'InstanceSet') return undefined;
  return { replicas: view.status.instances.length, selector: `${INSTANCE_SET}=${metadata.name},${RANK}=0` };
}

function statusOf(observed: Observed): Status {
  const { object, view, objection } = observed;
  const fields = Object.entries(view?.status ?? object.status ?? {}).map(([name, value]): [string, unknown] => [
    name,
    Array.isArray(value) ? value.slice(0, ITEMS_LISTED) : value,
  ]);
  return {
    ...Object.fromEntries(fields),
    ...scaleOf(observed),
    ...(objection && { reason: objection.message }),
    observedGeneration: object.metadata.generation,
    conditions: conditionsOf(observed),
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
