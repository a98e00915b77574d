// A resource has one source: Muster's API, or an object in Kubernetes.
import type { FleetView } from '../fleet.ts';
import { qualifiedName } from '../names.ts';
import type { JobRecord } from '../records/jobs.ts';
import type { Source } from '../records/kubernetes.ts';
import type { PodRecord } from '../records/pods.ts';
import type { PoolRecord } from '../records/pools.ts';
import type { Records } from '../records/tables.ts';
import type { Origin } from '../runtimes.ts';

export const SOURCED_TABLES = { Job: 'jobs', InstanceSet: 'instanceSets', Pool: 'pools', Claim: 'claims' } as const;
export type SourcedKind = keyof typeof SOURCED_TABLES;
export type SourcedRecord = Records[(typeof SOURCED_TABLES)[SourcedKind]];

/** Undefined too for a kind that only the API makes. */
export function sourcedRecordNamed(
  fleet: FleetView,
  kind: string,
  { namespace = '', name }: { namespace?: string | undefined; name: string },
): SourcedRecord | undefined {
  if (!Object.hasOwn(SOURCED_TABLES, kind)) return undefined;
  return fleet[`${SOURCED_TABLES[kind as SourcedKind]}ByName`].get(qualifiedName({ namespace, name }))[0];
}

/** An instance has its set's. */
export function sourceOfJob(fleet: FleetView, job: JobRecord | undefined): Source | undefined {
  return job?.source ?? fleet.instanceSets.get(job?.instance?.setId ?? '')?.source;
}

export function originOf(fleet: FleetView, work: JobRecord | PoolRecord): Origin {
  const source = 'phase' in work ? sourceOfJob(fleet, work) : work.source;
  return { namespace: work.namespace, fromKubernetes: source !== undefined };
}

export function sourceOfPod(fleet: FleetView, { owner }: PodRecord): Source | undefined {
  return fleet.pools.get(owner.uid)?.source ?? sourceOfJob(fleet, fleet.jobs.get(owner.uid));
}

/** Why the API may not change or delete it, with where to do so; undefined when it may. */
export function whyNotEditable(record: SourcedRecord | undefined): string | undefined {
  if (record && 'foreign' in record && record.foreign) {
    const { kind } = record.foreign.owner;
    return `job ${record.name} is only protected by Muster; change or delete its ${kind} in Kubernetes`;
  }
  if (!record?.source) return undefined;
  const { apiVersion, kind, name } = record.source;
  const object = `${kind.toLowerCase()}.${apiVersion.split('/')[0]}/${name}`;
  return `${kind} ${name} comes from Kubernetes; change it there, with "kubectl -n ${record.namespace} edit ${object}" or "kubectl delete"`;
}
