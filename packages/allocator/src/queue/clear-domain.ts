// Finds the victims that make room in one domain: ways to free each host, best first, until there is enough.
import { chipsHeldBy, type FleetView, type JobRecord, type PodRecord, shapeOf } from '@muster/fleet';
import { sum } from '@muster/model';
import type { Domain, Part } from '../domains.ts';
import type { Draft } from '../draft.ts';
import { sizeOf } from '../packing/waste.ts';
import { isShielded, type Victim } from './victims.ts';

/** Beyond those that would just be enough. Weighing every host of a large fleet would stall the coordinator. */
const HOSTS_WEIGHED = 100;

export const countOf = (victims: readonly Victim[]): number => sum(victims.map(({ countsAs }) => countsAs));
export const workOf = (victims: readonly Victim[]): number => sum(victims.map(({ work }) => work));

/** The candidates on one host, cheapest first, each with its pods there. */
export type Tenants = ReadonlyMap<Victim, readonly PodRecord[]>;

export interface Pickings {
  readonly fleet: FleetView;
  readonly job: JobRecord;
  readonly tenantsByHost: ReadonlyMap<string, Tenants>;
  /** For earlier blocks. The draft counts them as gone. */
  readonly chosen: ReadonlySet<Victim>;
}

export function clearDomain(draft: Draft, domain: Domain, pickings: Pickings): Victim[] | undefined {
  // Quotas may turn out to protect too many of the victims on the likeliest hosts.
  const found = clear(draft, domain, pickings, HOSTS_WEIGHED);
  return found ?? (pickings.fleet.quotas.size > 0 ? clear(draft, domain, pickings, Infinity) : undefined);
}

function clear(base: Draft, { parts }: Domain, pickings: Pickings, hostsWeighed: number): Victim[] | undefined {
  const { fleet, job, tenantsByHost, chosen } = pickings;
  const draft = base.fork();
  const victims = new Set<Victim>();
  const tallies = parts.map((part) => new RoomTally(draft, part));
  /** Returns how much room that made. */
  const move = (group: readonly Victim[], sign: 1 | -1): number => {
    const pods = group.flatMap((victim) => victim.pods);
    draft.vacate(pods, sign);
    return sum(tallies.map((tally) => tally.recount(pods)));
  };
  const isShort = (): boolean => tallies.some(({ shortfall }) => shortfall > 0);

  if (!isShort()) return [];
  const tenantsOf = (host: string): Tenants =>
    new Map([...(tenantsByHost.get(host) ?? [])].filter(([victim]) => !chosen.has(victim)));
  const podSize = sizeOf(shapeOf(job.spec.template));

  // A gang is a way to free each of its hosts, and needs weighing only once.
  const groups = new Map<string, Victim[]>();
  for (const tally of tallies) {
    const weighed: string[] = [];
    let shortfall = tally.shortfall;
    let beyond = 0;
    for (const host of likeliestFirst(tenantsByHost, tally, podSize)) {
      const gain = draft.roomOn(host, tally.needed, [...tenantsOf(host).values()].flat()) - tally.roomOn(host);
      if (gain === 0) continue;
      if (shortfall <= 0 && ++beyond > hostsWeighed) break;
      weighed.push(host);
      shortfall -= gain;
    }
    if (shortfall > 0) return undefined;
    for (const group of weighed.flatMap((host) => waysToFree(draft, host, tenantsOf(host), tally.needed))) {
      groups.set(group.map((victim) => victim.job.id).join(), group);
    }
  }
  const ways = [...groups.values()]
    .map((group) => {
      const gain = Math.max(move(group, 1), 1);
      move(group, -1);
      return { group, count: countOf(group) / gain, work: workOf(group) / gain };
    })
    .sort((a, b) => a.count - b.count || a.work - b.work);

  for (const { group } of ways) {
    if (!isShort()) break;
    for (const victim of group) {
      if (victims.has(victim) || isShielded(fleet, job, victim, [chosen, victims])) continue;
      victims.add(victim);
      move([victim], 1);
    }
  }
  if (isShort()) return undefined;

  // Those taken later may have made one taken earlier needless.
  for (const victim of [...victims].sort((a, b) => b.work - a.work)) {
    move([victim], -1);
    if (isShort()) move([victim], 1);
    else victims.delete(victim);
  }
  return [...victims];
}

/** Hosts where one victim goes furthest towards a pod, and of those, where the cheapest is. */
function likeliestFirst(tenantsByHost: Pickings['tenantsByHost'], { hosts }: RoomTally, podSize: number): string[] {
  return hosts
    .flatMap((host) => {
      let best: { host: string; reach: number; work: number } | undefined;
      for (const [{ countsAs, work }, pods] of tenantsByHost.get(host) ?? []) {
        const reach = countsAs === 0 ? Number.MAX_VALUE : Math.min(sum(pods.map(chipsHeldBy)), podSize) / countsAs;
        if (!best || reach > best.reach) best = { host, reach, work };
      }
      return best ?? [];
    })
    .sort((a, b) => b.reach - a.reach || a.work - b.work)
    .map(({ host }) => host);
}

/** Sets of victims that each make room for one more pod on the host than those before. */
function waysToFree(draft: Draft, host: string, tenants: Tenants, needed: number): Victim[][] {
  if (tenants.size === 0) return [];
  const podsOf = (victims: readonly Victim[]): PodRecord[] => victims.flatMap((victim) => tenants.get(victim) ?? []);
  const roomWithout = (victims: readonly Victim[], atMost = needed): number =>
    draft.roomOn(host, atMost, podsOf(victims));
  const sizeHere = (victim: Victim): number =>
    victim.countsAs === 0 ? Number.MAX_VALUE : sum(podsOf([victim]).map(chipsHeldBy));
  const candidates = [...tenants.keys()];
  const [least, most] = [roomWithout([]), roomWithout(candidates)];

  // One victim that is enough alone may make room for several pods, and so beat several that are cheaper.
  const ways = candidates.filter((victim) => roomWithout([victim], least + 1) > least).map((victim) => [victim]);
  const gone: Victim[] = [];
  for (let room = least; room < most; room = roomWithout(gone)) {
    // Sparing the small first leaves few, and sparing the dear first among equals leaves the cheap.
    const left = candidates.filter((victim) => !gone.includes(victim));
    let way = left;
    for (const spared of left.toReversed().sort((a, b) => sizeHere(a) - sizeHere(b))) {
      const others = way.filter((victim) => victim !== spared);
      if (roomWithout([...gone, ...others], room + 1) > room) way = others;
    }
    ways.push(way);
    gone.push(...way);
  }
  return ways;
}

/** The room on the hosts of one part, kept up as victims come and go. */
class RoomTally {
  readonly hosts: readonly string[];
  readonly needed: number;
  readonly #draft: Draft;
  readonly #rooms: Map<string, number>;
  #total: number;

  constructor(draft: Draft, { vacancies, hosts }: Part) {
    this.hosts = hosts ?? draft.hosts();
    this.needed = vacancies.length;
    this.#draft = draft;
    this.#rooms = new Map(this.hosts.map((host) => [host, draft.roomOn(host, this.needed)]));
    this.#total = sum([...this.#rooms.values()]);
  }

  get shortfall(): number {
    return Math.max(this.needed - this.#total, 0);
  }

  roomOn(host: string): number {
    return this.#rooms.get(host) ?? 0;
  }

  /** Returns by how much the shortfall fell. */
  recount(changed: readonly PodRecord[]): number {
    const before = this.shortfall;
    for (const host of new Set(changed.map((pod) => pod.host))) {
      const known = this.#rooms.get(host);
      if (known === undefined) continue;
      const room = this.#draft.roomOn(host, this.needed);
      this.#total += room - known;
      this.#rooms.set(host, room);
    }
    return before - this.shortfall;
  }
}
