import { chipsHeldBy, type FleetView, type JobRecord, type PodRecord, shapeOf, type World } from '@muster/fleet';
import { sum } from '@muster/model';
import { byHost, type Draft, type DraftIn } from '../draft.ts';
import { fitsEmptyFleet } from '../headroom.ts';
import { sizeOf } from '../packing/waste.ts';
import type { Scope } from '../scopes.ts';
import { bindingBlocks, type Block, type Domain, type Part } from '../topology.ts';
import type { Vacancy } from '../vacancies.ts';
import { endingPods, isShielded, possibleVictims, type Victim, wouldGoInCircles } from './victims.ts';

/** Beyond those that would just be enough. Weighing every host of a large fleet would stall the coordinator. */
const HOSTS_WEIGHED = 100;

const countOf = (victims: readonly Victim[]): number => sum(victims.map(({ countsAs }) => countsAs));
const workOf = (victims: readonly Victim[]): number => sum(victims.map(({ work }) => work));

/** The candidates on one host, cheapest first, each with its pods there. */
type HostVictims = ReadonlyMap<Victim, readonly PodRecord[]>;

interface Candidates extends Search {
  readonly victimsByHost: ReadonlyMap<string, HostVictims>;
  /** For earlier blocks. The draft counts them as gone. */
  readonly chosen: ReadonlySet<Victim>;
}

interface Need {
  readonly vacancies: readonly Vacancy[];
  readonly scopes: readonly Scope[];
  /** Thousandths of a chip that the job's own namespace must give up to stay within its limit. */
  readonly excess: number;
  /** Those that give way in any case. The drafts count them as gone. */
  readonly going: readonly Victim[];
  readonly draftIn: DraftIn;
}

type Search = Pick<Need, 'excess'> & { fleet: FleetView; job: JobRecord; draft: Draft; blocks: readonly Block[] };

/** For each scope, least harm first: the jobs that would give way, and their pods along with those ending anyway. */
export function waysToPreempt(
  world: World,
  job: JobRecord,
  { vacancies, scopes, excess, going, draftIn }: Need,
): { scope: Scope; victims: Victim[]; gone: PodRecord[] }[] {
  const { fleet } = world;
  const stays = (victim: Victim): boolean => !going.some((each) => each.job.id === victim.job.id);
  const candidates = fitsEmptyFleet(fleet, job) ? possibleVictims(world, job).filter(stays) : [];
  if (candidates.length === 0) return [];
  const ending = endingPods(fleet);
  const blocks = bindingBlocks(fleet, job, vacancies);
  const ways = scopes.flatMap((scope) => {
    const draft = draftIn(scope, [...ending, ...fleet.spares()]);
    const victims = chooseVictims({ fleet, job, draft, blocks, excess }, candidates);
    if (!victims || wouldGoInCircles(fleet, job, victims)) return [];
    return [{ scope, victims, gone: [...ending, ...victims.flatMap(({ pods }) => pods)] }];
  });
  // With no victim, what is ending anyway will make the room.
  if (ways.some(({ victims }) => victims.length === 0)) return [];
  return ways.sort((a, b) => leastHarmFirst(a.victims, b.victims));
}

/**
 * The victims whose going makes room, or undefined. It spares the highest priority that it can, then takes as few as
 * it can find, then those that lose least work. `candidates` are cheapest first.
 */
function chooseVictims(search: Search, candidates: readonly Victim[]): Victim[] | undefined {
  const priorities = [...new Set(candidates.map(({ priority }) => priority))].sort((a, b) => a - b);
  const upTo = (priority: number): Victim[] | undefined => {
    const allowed = candidates.filter((victim) => !victim.isRunning || victim.priority <= priority);
    return chooseAmong(search, allowed);
  };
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
function leastHarmFirst(a: readonly Victim[], b: readonly Victim[]): number {
  const highest = (victims: readonly Victim[]): number =>
    Math.max(Number.MIN_SAFE_INTEGER, ...victims.filter((each) => each.isRunning).map(({ priority }) => priority));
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
  const victimsByHost = new Map<string, Map<Victim, PodRecord[]>>();
  for (const victim of candidates) {
    for (const [host, pods] of byHost(victim.pods)) {
      victimsByHost.set(host, (victimsByHost.get(host) ?? new Map<Victim, PodRecord[]>()).set(victim, pods));
    }
  }
  const among = { ...search, draft, victimsByHost, chosen };
  // What a domain cost for one block stands as an estimate for the next, and is worked out afresh before it is used.
  const estimates = new Map<string, Victim[] | undefined>();

  for (const { domains, vacancies } of search.blocks) {
    const keyOf = ({ name }: Domain): string => `${vacancies.length} ${name}`;
    const fresh = new Set<Domain>();
    const clear = (domain: Domain): Victim[] | undefined => {
      if (!fresh.has(domain)) estimates.set(keyOf(domain), clearDomain(domain, among));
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

/** The victims that make room in one domain: ways to free each host, best first, until there is enough. */
function clearDomain(domain: Domain, among: Candidates): Victim[] | undefined {
  // Quotas may turn out to protect too many of the victims on the likeliest hosts.
  const found = clearHosts(domain, among, HOSTS_WEIGHED);
  return found ?? (among.fleet.quotas.size > 0 ? clearHosts(domain, among, Infinity) : undefined);
}

function clearHosts({ parts }: Domain, among: Candidates, hostsWeighed: number): Victim[] | undefined {
  const { fleet, job, victimsByHost, chosen } = among;
  const draft = among.draft.fork();
  const victims = new Set<Victim>();
  const tallies = parts.map((part) => tallyOf(draft, part));
  /** Returns how much room that made. */
  const move = (group: readonly Victim[], sign: 1 | -1): number => {
    const pods = group.flatMap((victim) => victim.pods);
    draft.vacate(pods, sign);
    return sum(tallies.map((tally) => recount(draft, tally, pods)));
  };
  const isShort = (): boolean => tallies.some(({ lacking }) => lacking > 0);

  if (!isShort()) return [];
  const victimsOn = (host: string): HostVictims =>
    new Map([...(victimsByHost.get(host) ?? [])].filter(([victim]) => !chosen.has(victim)));
  const podSize = sizeOf(shapeOf(job.spec.template));

  // A gang is a way to free each of its hosts, and needs weighing only once.
  const groups = new Map<string, Victim[]>();
  for (const { needed, rooms, lacking } of tallies) {
    const weighed: string[] = [];
    let shortfall = lacking;
    let beyond = 0;
    for (const host of likeliestFirst(victimsByHost, [...rooms.keys()], podSize)) {
      const gain = draft.roomOn(host, needed, [...victimsOn(host).values()].flat()) - (rooms.get(host) ?? 0);
      if (gain === 0) continue;
      if (shortfall <= 0 && ++beyond > hostsWeighed) break;
      weighed.push(host);
      shortfall -= gain;
    }
    if (shortfall > 0) return undefined;
    for (const group of weighed.flatMap((host) => waysToFree(draft, host, victimsOn(host), needed))) {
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
function likeliestFirst(victimsByHost: Candidates['victimsByHost'], hosts: string[], podSize: number): string[] {
  return hosts
    .flatMap((host) => {
      let best: { host: string; reach: number; work: number } | undefined;
      for (const [{ countsAs, work }, pods] of victimsByHost.get(host) ?? []) {
        const reach = countsAs === 0 ? Number.MAX_VALUE : Math.min(sum(pods.map(chipsHeldBy)), podSize) / countsAs;
        if (!best || reach > best.reach) best = { host, reach, work };
      }
      return best ?? [];
    })
    .sort((a, b) => b.reach - a.reach || a.work - b.work)
    .map(({ host }) => host);
}

/** Sets of victims that each make room for one more pod on the host than those before. */
function waysToFree(draft: Draft, host: string, onHost: HostVictims, needed: number): Victim[][] {
  if (onHost.size === 0) return [];
  const podsOf = (victims: readonly Victim[]): PodRecord[] => victims.flatMap((victim) => onHost.get(victim) ?? []);
  const roomWithout = (victims: readonly Victim[], atMost = needed): number =>
    draft.roomOn(host, atMost, podsOf(victims));
  const sizeHere = (victim: Victim): number =>
    victim.countsAs === 0 ? Number.MAX_VALUE : sum(podsOf([victim]).map(chipsHeldBy));
  const candidates = [...onHost.keys()];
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
interface RoomTally {
  readonly needed: number;
  readonly rooms: Map<string, number>;
  /** The pods that have no room. Below 0, there is room to spare. */
  lacking: number;
}

function tallyOf(draft: Draft, { vacancies, hosts = draft.hosts() }: Part): RoomTally {
  const needed = vacancies.length;
  const rooms = new Map(hosts.map((host) => [host, draft.roomOn(host, needed)]));
  return { needed, rooms, lacking: needed - sum([...rooms.values()]) };
}

/** Returns how many of the pods that had no room have it now. */
function recount(draft: Draft, tally: RoomTally, changed: readonly PodRecord[]): number {
  const before = Math.max(tally.lacking, 0);
  for (const host of new Set(changed.map((pod) => pod.host))) {
    const known = tally.rooms.get(host);
    if (known === undefined) continue;
    const room = draft.roomOn(host, tally.needed);
    tally.lacking -= room - known;
    tally.rooms.set(host, room);
  }
  return before - Math.max(tally.lacking, 0);
}
