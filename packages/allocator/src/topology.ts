// Turns a job's topology or slice into the sets of hosts on which its ranks may go, and picks among them.
import {
  currentPods,
  type FleetView,
  gangSizeOf,
  type HostRecord,
  type JobRecord,
  type JobTopology,
  labelKey,
  labelsOf,
  topologyOf,
} from '@muster/fleet';
import { groupBy, SLICE_LABEL, SLICE_TYPE_LABEL, sum, WORKER_INDEX_LABEL } from '@muster/model';
import type { Draft } from './draft.ts';
import type { RankPlacement, Vacancy } from './vacancies.ts';

/** Ranks that may go on any of some hosts. */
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

function domainOf(fleet: FleetView, name: string, label: string): string | undefined {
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

export interface GangPlacement {
  /** With the room of `ranks` taken. */
  readonly draft: Draft;
  readonly ranks: readonly RankPlacement[];
  /** Whether some block is outside the one domain that the job prefers for it. */
  readonly isSpread?: boolean;
}

/** A host for every vacancy, or null: only hosts `within`, those `nearby` first, and no spare that `earlier` ranks took. */
export type ChooseHosts = (
  draft: Draft,
  vacancies: readonly Vacancy[],
  limits: { within?: ReadonlySet<string>; nearby?: readonly string[]; earlier?: readonly RankPlacement[] },
) => RankPlacement[] | null;

/** What a domain has left for the job's pods. */
type Vacant = Readonly<Record<'pods' | 'hosts', number>>;

/** Places every vacancy within the domains that the job allows, or returns null. Leaves `draft` unusable. */
export function placeBlocks(
  fleet: FleetView,
  job: JobRecord,
  draft: Draft,
  vacancies: readonly Vacancy[],
  choose: ChooseHosts,
): GangPlacement | null {
  const topology = topologyOf(job.spec);
  if (!topology) {
    const ranks = choose(draft, vacancies, {});
    return ranks && { draft, ranks };
  }

  let placed: GangPlacement = { draft, ranks: [] };
  const placeIn = (parts: readonly Part[], nearby?: string[]): boolean => {
    const [fork, ranks] = [placed.draft.fork(), [...placed.ranks]];
    for (const { vacancies, hosts } of parts) {
      const found = choose(fork, vacancies, { within: hosts && new Set(hosts), nearby, earlier: ranks });
      if (!found) return false;
      ranks.push(...found);
    }
    placed = { draft: fork, ranks };
    return true;
  };
  const hostsOf = ({ parts }: Domain): string[] => parts.flatMap(({ hosts = [] }) => hosts);
  const counted = new Map<string, Vacant>();
  const vacantIn = (domain: Domain): Vacant => {
    let vacant = counted.get(domain.name);
    if (!vacant) {
      const rooms = hostsOf(domain).map((host) => placed.draft.roomOn(host, gangSizeOf(job)));
      counted.set(domain.name, (vacant = { pods: sum(rooms), hosts: rooms.filter(Boolean).length }));
    }
    return vacant;
  };

  const spread: Vacancy[] = [];
  for (const block of blocksOf(fleet, job, vacancies)) {
    const domain = inPreferredOrder(fleet, topology, block, vacantIn).find(({ parts }) => placeIn(parts));
    if (domain) counted.delete(domain.name);
    else if (topology.required) return null;
    else spread.push(...block.vacancies);
  }
  if (spread.length > 0) {
    // The roomiest domains first, so that the gang spans few.
    const domains = blocksOf(fleet, job, spread)[0]?.domains ?? [];
    const nearby = domains.toSorted((a, b) => vacantIn(b).pods - vacantIn(a).pods).flatMap(hostsOf);
    if (!placeIn([{ vacancies: spread, hosts: undefined }], nearby)) return null;
  }
  const ranks = placed.ranks.toSorted((a, b) => a.vacancy.rank - b.vacancy.rank);
  return { draft: placed.draft, ranks, isSpread: spread.length > 0 };
}

/** Where the block was, then those with hosts to spare after it, then the rest. Spares may make room in any. */
function inPreferredOrder(
  fleet: FleetView,
  { domain: label, prefer, spareHosts }: JobTopology,
  { vacancies, domains }: Block,
  vacantIn: (domain: Domain) => Vacant,
): Domain[] {
  const before = domainOf(fleet, vacancies[0]?.previous?.host ?? '', label);
  const tierOf = (domain: Domain): number => {
    const { pods, hosts } = vacantIn(domain);
    if (domain.name === before) return 0;
    if (pods < vacancies.length) return 3;
    return hosts - Math.ceil((vacancies.length * hosts) / pods) >= spareHosts ? 1 : 2;
  };
  const sign = prefer === 'tightest' ? 1 : -1;
  return domains.toSorted((a, b) => tierOf(a) - tierOf(b) || sign * (vacantIn(a).pods - vacantIn(b).pods));
}
