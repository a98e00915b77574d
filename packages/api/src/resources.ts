// Finds stored records by the names that users know them by.
import {
  type FleetView,
  type HostRecord,
  incidentName,
  incidentView,
  type PodRecord,
  qualifiedName,
} from '@muster/fleet';
import {
  DEFAULT_NAMESPACE,
  type Kind,
  kinds,
  type ListQuery,
  MusterError,
  type Reference,
  type Resource,
} from '@muster/model';
import { hostView } from './views/hosts.ts';
import { instanceSetView } from './views/instance-sets.ts';
import { claimView, poolView } from './views/pools.ts';
import { scaleGroupView, sliceView } from './views/slices.ts';
import { jobView, podView, policyView, quotaView } from './views/views.ts';

type Filter = ListQuery & Partial<Pick<Reference, 'namespace' | 'name'>>;

const byName = new Intl.Collator('en', { numeric: true }).compare;

function found<T>(row: T | undefined, { kind, namespace, name }: Reference): T {
  if (row !== undefined) return row;
  const where = !kinds[kind].namespaced || namespace === undefined ? '' : ` in namespace ${namespace}`;
  throw new MusterError('notFound', `${kind.toLowerCase()} ${name} not found${where}`);
}

export function keyOf({ namespace = DEFAULT_NAMESPACE, name }: Reference): string {
  return qualifiedName({ namespace, name });
}

export function findHost(fleet: FleetView, name: string): HostRecord {
  return found(fleet.hosts.get(name), { kind: 'Host', name });
}

function finder<T>(
  named: (fleet: FleetView, key: string) => readonly T[],
): (fleet: FleetView, reference: Reference) => T {
  return (fleet, reference) => found(named(fleet, keyOf(reference))[0], reference);
}

export const findJob = finder((fleet, key) => fleet.jobsByName.get(key));
export const findPool = finder((fleet, key) => fleet.poolsByName.get(key));
export const findClaim = finder((fleet, key) => fleet.claimsByName.get(key));
// A pool's pod keeps its name when it is restarted, so a restored database may have it twice.
export const findPod = finder((fleet, key) =>
  fleet.podsByName.get(key).sort((a, b) => Number(a.state === 'ended') - Number(b.state === 'ended')),
);

/** A foreign job also answers to the name of its PodGroup. */
export function ownNameOfJob(fleet: FleetView, { namespace, name }: Filter): string | undefined {
  return name && (fleet.jobsByName.get(keyOf({ kind: 'Job', namespace, name }))[0]?.name ?? name);
}

export function getResource(fleet: FleetView, reference: Reference): Resource {
  return found(listResources(fleet, reference.kind, reference)[0], reference);
}

/** Incidents come newest first, everything else by name. */
export function listResources(fleet: FleetView, kind: Kind, filter: Filter): Resource[] {
  const { namespace, pool, host } = filter;
  const name = kind === 'Job' ? ownNameOfJob(fleet, filter) : filter.name;
  const job = ownNameOfJob(fleet, { namespace, name: filter.job });
  const key = namespace !== undefined && name !== undefined ? qualifiedName({ namespace, name }) : undefined;
  const pick = <T extends { namespace: string; name: string }>(rows: Iterable<T>): T[] =>
    [...rows].filter((row) => (namespace ?? row.namespace) === row.namespace && (name ?? row.name) === row.name);
  const sorted = <T extends { namespace: string; name: string }>(rows: Iterable<T>): T[] =>
    pick(rows).sort((a, b) => byName(a.namespace, b.namespace) || byName(a.name, b.name));
  const named = <T extends { id: string }>(table: { get(id: string): T | undefined; values(): Iterable<T> }): T[] =>
    [...(name === undefined ? table.values() : [table.get(name)])]
      .filter((row) => row !== undefined)
      .sort((a, b) => byName(a.id, b.id));

  switch (kind) {
    case 'Host':
      return named(fleet.hosts).map((host) => hostView(fleet, host));
    case 'Job':
      return sorted(key ? fleet.jobsByName.get(key) : fleet.jobs.values()).map((row) => jobView(fleet, row));
    case 'InstanceSet':
      return sorted(key ? fleet.instanceSetsByName.get(key) : fleet.instanceSets.values()).map((row) =>
        instanceSetView(fleet, row),
      );
    case 'Pool':
      return sorted(key ? fleet.poolsByName.get(key) : fleet.pools.values()).map((row) => poolView(fleet, row));
    case 'Claim': {
      const claims = key ? fleet.claimsByName.get(key) : [...fleet.claims.values()];
      return sorted(claims.filter(({ spec }) => (pool ?? spec.pool) === spec.pool)).map((row) => claimView(fleet, row));
    }
    case 'Pod': {
      const ownedBy = ({ owner }: PodRecord, kind: string, wanted: string | undefined): boolean =>
        wanted === undefined || (owner.kind === kind && owner.name === wanted);
      const pods = host ? fleet.holdersByHost.get(host) : key ? fleet.podsByName.get(key) : [...fleet.pods.values()];
      return sorted(pods.filter((pod) => ownedBy(pod, 'Job', job) && ownedBy(pod, 'Pool', pool))).map((pod) =>
        podView(fleet, pod),
      );
    }
    case 'HealthPolicy':
      return named(fleet.policies).map(policyView);
    case 'Quota':
      return named(fleet.quotas).map((quota) => quotaView(fleet, quota));
    case 'ScaleGroup':
      return named(fleet.scaleGroups).map((group) => scaleGroupView(fleet, group));
    case 'Slice':
      return named(fleet.slices).map((slice) => sliceView(fleet, slice));
    case 'Incident': {
      const incidents = [...fleet.incidents.values()].filter(({ jobName }) => (job ?? jobName) === jobName);
      return pick(incidents.map((incident) => ({ ...incident, name: incidentName(incident) })))
        .sort((a, b) => b.openedAt - a.openedAt || b.number - a.number)
        .map(incidentView);
    }
  }
}
