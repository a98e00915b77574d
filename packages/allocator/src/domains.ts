// Turns a job's topology or slice into the sets of hosts on which its ranks may sit.
import {
  currentPods,
  type FleetView,
  type HostRecord,
  type JobRecord,
  labelKey,
  labelsOf,
  topologyOf,
} from '@muster/fleet';
import { groupBy, SLICE_LABEL, SLICE_TYPE_LABEL, WORKER_INDEX_LABEL } from '@muster/model';
import type { Vacancy } from './seats.ts';

/** Ranks that may sit on any of some hosts. */
export interface Part {
  readonly vacancies: readonly Vacancy[];
  /** Undefined for the whole fleet. */
  readonly hosts: readonly string[] | undefined;
}

/** One place for a block, such as a rack or a slice. The block fits if every part does. */
export interface Domain {
  readonly name: string;
  readonly parts: readonly Part[];
}

/** The vacant ranks of a run that stays together, and the domains that it may take. */
export interface Block {
  readonly vacancies: readonly Vacancy[];
  readonly domains: readonly Domain[];
}

function anywhere(vacancies: readonly Vacancy[]): Block {
  return { vacancies, domains: [{ name: '', parts: [{ vacancies, hosts: undefined }] }] };
}

export function domainOf(fleet: FleetView, name: string, label: string): string | undefined {
  const host = fleet.hosts.get(name);
  return host && labelsOf(host)[label];
}

/** The hosts of each slice of that type. */
export function slicesOf(fleet: FleetView, type: string): Map<string, HostRecord[]> {
  return byLabel(fleet.hostsByLabel.get(labelKey(SLICE_TYPE_LABEL, type)), SLICE_LABEL);
}

export function hostsByDomain(fleet: FleetView, label: string): Map<string, HostRecord[]> {
  return byLabel(fleet.hostsByLabel.get(label), label);
}

function byLabel(hosts: HostRecord[], label: string): Map<string, HostRecord[]> {
  const groups = groupBy(hosts, (host) => labelsOf(host)[label] ?? '');
  groups.delete('');
  return new Map([...groups].sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** In rank order, except that blocks with ranks still running go first, as they have no choice. */
export function blocksOf(fleet: FleetView, job: JobRecord, vacancies: readonly Vacancy[]): Block[] {
  const topology = topologyOf(job.spec);
  if (!topology) return [anywhere(vacancies)];
  const { domain: label, blockReplicas } = topology;
  const { replicas, template } = job.spec;
  const hosts = template.slice === undefined ? hostsByDomain(fleet, label) : slicesOf(fleet, template.slice);
  const names = new Map([...hosts].map(([name, members]) => [name, members.map(({ id }) => id)]));
  const blockOf = ({ rank }: { rank: number }): number => Math.floor(rank / blockReplicas);
  const running = groupBy(currentPods(fleet, job), blockOf);

  const blocks = [...groupBy(vacancies, blockOf)].map(([index, vacant]) => {
    const [home] = running.get(index)?.flatMap(({ host }) => domainOf(fleet, host, label) ?? []) ?? [];
    const domains = [...hosts]
      .filter(([name]) => (home ?? name) === name)
      .flatMap(([name, members]): Domain[] => {
        if (template.slice === undefined) return [{ name, parts: [{ vacancies: vacant, hosts: names.get(name) }] }];
        return members.length === replicas ? [{ name, parts: vacant.map((each) => workerFor(each, members)) }] : [];
      });
    return { vacancies: vacant, domains, isBound: home !== undefined };
  });
  return blocks.sort((a, b) => Number(b.isBound) - Number(a.isBound));
}

/** Like `blocksOf`, but a domain that is only preferred is not worth preempting or waiting for. */
export function bindingBlocks(fleet: FleetView, job: JobRecord, vacancies: readonly Vacancy[]): Block[] {
  return topologyOf(job.spec)?.required ? blocksOf(fleet, job, vacancies) : [anywhere(vacancies)];
}

function workerFor(vacancy: Vacancy, slice: HostRecord[]): Part {
  const workers = slice.filter((host) => labelsOf(host)[WORKER_INDEX_LABEL] === String(vacancy.rank));
  return { vacancies: [vacancy], hosts: workers.map(({ id }) => id) };
}

/** Whether a spare on that host could take over one of the job's ranks. */
export function spareDomainTest(fleet: FleetView, job: JobRecord): (host: string) => boolean {
  const topology = topologyOf(job.spec);
  if (!topology?.required) return () => true;
  const homes = new Set(currentPods(fleet, job).map(({ host }) => domainOf(fleet, host, topology.domain)));
  return (host) => homes.has(domainOf(fleet, host, topology.domain));
}
