import type { FleetView, JobRecord, PodRecord } from '@muster/fleet';
import { groupBy, sum } from '@muster/model';
import type { Block, Domain, Part } from '../domains.ts';
import type { Draft } from '../draft.ts';
import { clearDomain, countOf, workOf } from './clear-domain.ts';
import type { Victim } from './victims.ts';

export interface Search {
  readonly fleet: FleetView;
  readonly job: JobRecord;
  /** On which spares, and pods that are ending anyway, count as gone. */
  readonly draft: Draft;
  readonly blocks: readonly Block[];
  /** Thousandths of a chip that the job's own namespace must give up to stay within its limit. */
  readonly excess: number;
}

/**
 * The victims whose going makes room, or undefined. It spares the highest priority that it can, then takes as few as
 * it can find, then those that lose least work. `candidates` are cheapest first.
 */
export function chooseVictims(search: Search, candidates: readonly Victim[]): Victim[] | undefined {
  const priorities = [...new Set(candidates.map(({ job }) => job.spec.priority))].sort((a, b) => a - b);
  const upTo = (priority: number): Victim[] | undefined =>
    chooseAmong(
      search,
      candidates.filter(({ job, isRunning }) => !isRunning || job.spec.priority <= priority),
    );
  const amongLowest = upTo(priorities[0] ?? Infinity);
  if (amongLowest || priorities.length < 2) return amongLowest;
  let best = upTo(Infinity);
  for (let low = 1, high = priorities.length - 1; best && low < high;) {
    const middle = (low + high) >>> 1;
    const found = upTo(priorities[middle] ?? Infinity);
    if (found) [best, high] = [found, middle];
    else low = middle + 1;
  }
  return best;
}

/** Compares answers of `chooseVictims` by its own measure. */
export function leastHarmFirst(a: readonly Victim[], b: readonly Victim[]): number {
  const highest = (victims: readonly Victim[]): number =>
    Math.max(
      Number.MIN_SAFE_INTEGER,
      ...victims.flatMap(({ job, isRunning }) => (isRunning ? [job.spec.priority] : [])),
    );
  return highest(a) - highest(b) || countOf(a) - countOf(b) || workOf(a) - workOf(b);
}

function chooseAmong(search: Search, candidates: readonly Victim[]): Victim[] | undefined {
  const forRoom = makeRoom(search, candidates, []);
  if (!forRoom) return undefined;
  const chosen = new Set(forRoom);
  const isOwn = ({ job, chips }: Victim): boolean => job.namespace === search.job.namespace && chips > 0;
  let excess = search.excess - sum(forRoom.filter(isOwn).map(({ chips }) => chips));
  if (excess <= 0) return forRoom;
  while (excess > 0) {
    const own = candidates.filter((victim) => isOwn(victim) && !chosen.has(victim));
    const next = own.find(({ chips }) => chips >= excess) ?? own[0];
    if (!next) return undefined;
    chosen.add(next);
    excess -= next.chips;
  }
  // Those that go for the quota leave room too, which may spare the others.
  return makeRoom(search, candidates, [...chosen].filter(isOwn)) ?? [...chosen];
}

/** `going`, and the victims that it takes besides. */
function makeRoom(search: Search, candidates: readonly Victim[], going: readonly Victim[]): Victim[] | undefined {
  const draft = search.draft.fork();
  const chosen = new Set(going);
  for (const { pods } of going) draft.vacate(pods);
  const tenantsByHost = new Map<string, Map<Victim, PodRecord[]>>();
  for (const victim of candidates) {
    for (const [host, pods] of groupBy(victim.pods, (pod) => pod.host)) {
      tenantsByHost.set(host, (tenantsByHost.get(host) ?? new Map<Victim, PodRecord[]>()).set(victim, pods));
    }
  }
  const pickings = { fleet: search.fleet, job: search.job, tenantsByHost, chosen };
  // What a domain cost for one block stands as an estimate for the next, and is worked out afresh before it is used.
  const estimates = new Map<string, Victim[] | undefined>();

  for (const { domains, vacancies } of search.blocks) {
    const keyOf = ({ name }: Domain): string => `${vacancies.length} ${name}`;
    const fresh = new Set<Domain>();
    const clear = (domain: Domain): Victim[] | undefined => {
      if (!fresh.has(domain)) estimates.set(keyOf(domain), clearDomain(draft, domain, pickings));
      fresh.add(domain);
      return estimates.get(keyOf(domain));
    };
    const best = domains
      .flatMap((domain) => {
        const estimate = estimates.has(keyOf(domain)) ? estimates.get(keyOf(domain)) : clear(domain);
        return estimate ? [{ domain, estimate }] : [];
      })
      .sort((a, b) => countOf(a.estimate) - countOf(b.estimate) || workOf(a.estimate) - workOf(b.estimate))
      .find(({ domain }) => clear(domain))?.domain;
    if (!best) return undefined;
    for (const victim of clear(best) ?? []) {
      chosen.add(victim);
      draft.vacate(victim.pods);
    }
    estimates.delete(keyOf(best));
    if (search.blocks.length > 1) for (const part of best.parts) occupy(draft, part);
  }
  return [...chosen];
}

function occupy(draft: Draft, { vacancies, hosts }: Part): void {
  let needed = vacancies.length;
  for (const host of draft.candidates(hosts)) while (needed > 0 && 'chips' in draft.take(host)) needed--;
}
