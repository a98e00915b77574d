// When one check, code or rule condemns many hosts at once, the check, the driver or the rule is the likelier fault.
// The breaker then keeps their work in place and holds nothing against them, until it passes or a person decides.
import {
  chipModelKeys,
  type Condemnation,
  FLEET,
  type FleetView,
  type HostRecord,
  isHeld,
  isSpared,
  lookAgain,
  lookAgainAt,
  type Plan,
  put,
  tell,
  warn,
  type World,
} from '@muster/fleet';
import { count, groupBy, type SharedCause } from '@muster/model';
import { AT_ONCE_MS, excused } from './condemnations.ts';
import { followedAJob, type Trail } from './trails.ts';

/** The subject under which the breaker is reviewed. No host can have this name. */
const BREAKER_ID = '(breaker)';

const LEAST_HOSTS = 3;
const LEAST_SHARE = 0.1;
/** This many are too many in a fleet of any size. */
const ALWAYS_MANY = 50;
/** Longer than a round of checks, so that the last hosts to find that they have recovered keep their work. */
const LAGS_BY_MS = 60_000;
/** So that a cause that comes and goes does not open and close it each time. */
const CLOSES_AFTER_MS = 15_000;
/** How long other hosts have to answer. For chips it is shorter than a one-off fault, which must still move its work. */
const ANSWER_WITHIN_MS = { chips: 3000, checks: 15_000 };
const ASK_AGAIN_MS = 1000;
/** What takes every chip of a host, such as a new driver or rule, reaches the others a moment apart. */
const SPREADS_WITHIN_MS = 500;
const ENOUGH_TO_TELL = 2 * ALWAYS_MANY;

interface Case extends Condemnation {
  readonly host: HostRecord;
  readonly record: Condemnation;
}

type State = Condemnation['state'];

/** The breaker, if one of the records that a pass looks at may bear on it. Any host may be answering a question. */
export function breakerSubjects(fleet: FleetView, ids: readonly string[]): string[] {
  const bearsOnIt = (id: string): boolean =>
    id === BREAKER_ID || fleet.hosts.get(id)?.condemnations?.some(isHeld) === true;
  const isDue =
    fleet.hostsByCondemnation.has('Doubted') || (fleet.hostsByCondemnation.has('Withheld') && ids.some(bearsOnIt));
  return isDue ? [BREAKER_ID] : [];
}

/** Decides each new condemnation, and opens and closes the breaker. */
export function reviewBreaker(world: World, ids: readonly string[]): Plan {
  const { condemnedHosts, hostsByCondemnation, hosts } = world.fleet;
  // While it is open for thousands of hosts, a few of them are enough to show that it stays so.
  if (hostsByCondemnation.count('Withheld') > ENOUGH_TO_TELL) {
    const changed = [...ids.flatMap((id) => hosts.get(id) ?? []), ...hostsByCondemnation.get('Doubted')];
    const few = review(world, [
      ...new Set([...changed, ...hostsByCondemnation.get('Withheld').slice(-ENOUGH_TO_TELL)]),
    ]);
    if (few.staysOpen && !ids.includes(BREAKER_ID)) return few.plan;
  }
  return review(world, condemnedHosts()).plan;
}

function review(world: World, hosts: HostRecord[]): { plan: Plan; staysOpen: boolean } {
  const { fleet, now } = world;
  const cases = casesOf(hosts).filter((each) => isHeld(each) || isRecent(each, now));
  const byCause = groupBy(
    cases.flatMap((each) => each.causes.map((cause) => ({ cause, each }))),
    ({ cause }) => cause,
  );
  const states = new Map<Condemnation, State>(cases.filter(isHeld).map(({ record }) => [record, 'Upheld']));
  const plan: Plan = [];
  let closesAt = Infinity;

  for (const [cause, entries] of byCause) {
    const ofCause = entries.map(({ each }) => each);
    if (!ofCause.some(isHeld) || ofCause.some(({ state, endedAt }) => state === 'Confirmed' && endedAt === null))
      continue;
    const alike = ofCause.filter((each) => counts(fleet, each, cause));
    const latest = alike.reduce((last, { since }) => Math.max(last, since), 0);
    // A host that has recovered speaks for those that fail after it, but only briefly for those that it leaves behind.
    const lapsesAt = ({ endedAt }: Case): number =>
      endedAt === null || endedAt < latest ? Infinity : endedAt + LAGS_BY_MS;
    const counted = alike.filter((each) => now < lapsesAt(each));
    const lastSeen = counted.reduce((last, { endedAt }) => Math.max(last, endedAt ?? now), 0);
    if (isWidespread(fleet, counted) && now < lastSeen + CLOSES_AFTER_MS) {
      for (const { record } of [...counted, ...ofCause.filter(isHeld)]) states.set(record, 'Withheld');
      closesAt = counted.reduce(
        (at, each) => Math.min(at, lapsesAt(each)),
        Math.min(closesAt, lastSeen + CLOSES_AFTER_MS),
      );
      const message = `${describeSharedCause({ cause, hosts: hostsOf(counted).length })}, so their work stays in place`;
      const holdsJobs = fleet.heldJobs().some(({ held }) => held?.cause === cause);
      if (!holdsJobs && !ofCause.some(({ state }) => state === 'Withheld'))
        plan.push(warn(FLEET, 'BreakerOpened', message));
      continue;
    }
    const questions = canvass(world, counted);
    plan.push(...questions);
    for (const { record, state } of questions.length > 0 ? counted : [])
      if (state === 'Doubted' && states.get(record) === 'Upheld') states.set(record, state);
  }

  const outcomes = new Set(states.values());
  if (!outcomes.has('Withheld') && fleet.heldJobs().length === 0 && cases.some(({ state }) => state === 'Withheld'))
    plan.push(tell(FLEET, 'BreakerClosed', 'no check or code condemns many hosts any more'));
  const staysOpen = plan.length === 0 && !outcomes.has('Upheld');
  const decided = hostsOf(cases.filter(({ record }) => states.has(record)));
  const writes = decided.flatMap((host) => withStates(host, (record) => states.get(record)));
  return { plan: [...writes, ...plan, ...lookAgainAt(BREAKER_ID, closesAt)], staysOpen };
}

/** Takes a person's word that what is withheld is real. For a while that goes for more hosts with the same cause too. */
export function confirmWithheld({ fleet, now }: World): Plan {
  const hosts = fleet.hostsByCondemnation.get('Withheld');
  if (hosts.length === 0 && fleet.heldJobs().length === 0) return [];
  const confirms = hosts.length > 0 ? `, which confirms the faults of ${count(hosts.length, 'host')}` : '';
  return [
    ...hosts.flatMap((host) => withStates(host, ({ state }) => (state === 'Withheld' ? 'Confirmed' : undefined), now)),
    tell(FLEET, 'BreakerClosed', `it was reset${confirms}`),
  ];
}

/** What the breaker is open for, the most widespread first. */
export function sharedCausesOf(fleet: FleetView): SharedCause[] {
  const withheld = casesOf(fleet.hostsByCondemnation.get('Withheld')).flatMap(({ state, causes, host }) =>
    state === 'Withheld' ? causes.map((cause) => ({ cause, hosts: [host.id] })) : [],
  );
  const ofJobs = fleet.heldJobs().flatMap(({ held }) => held ?? []);
  return [...groupBy([...withheld, ...ofJobs], ({ cause }) => cause)]
    .map(([cause, all]) => ({ cause, hosts: new Set(all.flatMap(({ hosts }) => hosts)).size }))
    .sort((a, b) => b.hosts - a.hosts);
}

/** Whether a job that is held for a cause must go on waiting: its hosts have not recovered, or others' work is kept in place. */
export function causeLasts({ fleet, now }: World, { cause, hosts }: Trail): boolean {
  const lastsOn = ({ condemnations = [] }: HostRecord): boolean =>
    condemnations.some(({ causes, endedAt }) => causes.includes(cause) && now < (endedAt ?? now) + CLOSES_AFTER_MS);
  const isWithheldOn = ({ condemnations = [] }: HostRecord): boolean =>
    condemnations.some(({ causes, state }) => causes.includes(cause) && state === 'Withheld');
  return (
    hosts.flatMap(({ host }) => fleet.hosts.get(host) ?? []).some(lastsOn) ||
    fleet.hostsByCondemnation.get('Withheld').some(isWithheldOn)
  );
}

export function describeSharedCause({ cause, hosts }: SharedCause): string {
  return `${cause.startsWith('check ') ? cause : `fault ${cause}`} condemned ${count(hosts, 'host')} at once`;
}

function casesOf(hosts: HostRecord[]): Case[] {
  return hosts.flatMap((host) => (host.condemnations ?? []).map((record) => ({ host, record, ...record })));
}

function hostsOf(cases: readonly Case[]): HostRecord[] {
  return [...new Set(cases.map(({ host }) => host))];
}

function isRecent({ since, confirmedAt = since }: Condemnation, now: number): boolean {
  return now - confirmedAt < AT_ONCE_MS;
}

/** One chip that failed and recovered says nothing of other hosts, and nor does a fault that a job has brought along. */
function counts(fleet: FleetView, each: Case, cause: string): boolean {
  if (each.state === 'Withheld') return true;
  if (each.state === 'Confirmed' || (each.endedAt !== null && isOfOneChip(each))) return false;
  return !followedAJob(fleet, each.host.id, cause, each.since);
}

function isOfOneChip({ host, chip, causes, since, endedAt }: Case): boolean {
  const isAlike = (other: Condemnation): boolean =>
    other.chip !== chip &&
    (other.endedAt ?? Infinity) > since &&
    other.since < (endedAt ?? Infinity) &&
    other.causes.some((cause) => causes.includes(cause));
  return chip !== null && !host.condemnations?.some(isAlike);
}

function thresholdOf({ hosts }: FleetView): number {
  return Math.min(Math.max(Math.ceil(hosts.size * LEAST_SHARE), LEAST_HOSTS), ALWAYS_MANY);
}

/** With `more` hosts that may yet turn out to have it. */
function isWidespread(fleet: FleetView, cases: readonly Case[], more: readonly HostRecord[] = []): boolean {
  const hosts = [...hostsOf(cases), ...more];
  // A slice's workers fail together.
  const { size: units } = new Set(hosts.map(({ id, slice }) => slice?.id ?? id));
  if (units >= LEAST_HOSTS && hosts.length >= thresholdOf(fleet)) return true;
  if (units < 2) return false;

  // Fewer will do if they are all the hosts of a chip model, and have nothing left: their work has nowhere to go.
  const isWhole = ([{ chips }, ofHost]: [HostRecord, Case[]]): boolean =>
    chips.every(({ id }) => ofHost.some(({ chip }) => (chip ?? id) === id));
  const spent = [...groupBy(cases, ({ host }) => host)].filter(isWhole).map(([host]) => host);
  const models = groupBy([...spent, ...more].flatMap(chipModelKeys), (model) => model);
  return spent.flatMap(chipModelKeys).some((model) => {
    const all = fleet.hostsByChipModel.count(model);
    return all > 1 && models.get(model)?.length === all;
  });
}

/**
 * Each host looks at itself in its own time, so a shared cause would come to light one eviction after another.
 * Before more than a lone chip moves its work, some other hosts are asked. Empty once nothing is left to wait for.
 */
function canvass({ fleet, now, contact }: World, cases: readonly Case[]): Plan {
  const first = cases.find(({ state, endedAt }) => state === 'Doubted' && endedAt === null);
  if (!first || (cases.length === 1 && first.chip !== null)) return [];
  const doubtedAt = cases.reduce((at, each) => (each.state === 'Doubted' ? Math.min(at, each.since) : at), now);
  const takesHost =
    first.chip !== null && cases.filter(({ host }) => host === first.host).length >= first.host.chips.length;
  const notBefore = Math.max(doubtedAt + (takesHost ? SPREADS_WITHIN_MS : 0), contact.listeningSince);
  const deadline = notBefore + ANSWER_WITHIN_MS[first.chip === null ? 'checks' : 'chips'];
  if (now >= deadline) return [];
  const unread = hostsToAsk(fleet, first.host, hostsOf(cases)).filter(({ id }) => contact.readSince(id) < notBefore);
  if (unread.length === 0 || !isWidespread(fleet, cases, unread)) return [];
  if (now < notBefore) return [lookAgain(BREAKER_ID, notBefore)];
  return [
    ...unread.map(({ id: host }) => ({ type: 'readChips' as const, host, notBefore })),
    lookAgain(BREAKER_ID, Math.min(deadline, now + ASK_AGAIN_MS)),
  ];
}

/** Enough to open the breaker if half of them have it. Those with the same chips come first. */
function hostsToAsk(fleet: FleetView, like: HostRecord, known: HostRecord[]): HostRecord[] {
  const asked = new Set<HostRecord>();
  for (const hosts of [...chipModelKeys(like).map((key) => fleet.hostsByChipModel.get(key)), fleet.hosts.values()]) {
    for (const host of hosts) {
      if (asked.size === 2 * thresholdOf(fleet)) return [...asked];
      if (host.state !== 'Lost' && !host.agentless && !known.includes(host)) asked.add(host);
    }
  }
  return [...asked];
}

/** What is withheld stops counting against the host, and counts again if it is let through while it lasts. */
function withStates(
  before: HostRecord,
  stateOf: (each: Condemnation) => State | undefined,
  confirmedAt?: number,
): Plan {
  let host = before;
  const condemnations = (before.condemnations ?? []).map((each): Condemnation => {
    const state = stateOf(each);
    if (!state || (state === each.state && !hasRecurred(host, each))) return each;
    if (state === 'Withheld') host = excused(host, each.causes, each.since);
    else if (each.state === 'Withheld' && each.endedAt === null) host = counted(host, each);
    return { ...each, state, ...(confirmedAt && { confirmedAt }) };
  });
  if (condemnations.every((each, at) => each === before.condemnations?.[at])) return [];
  const next = { ...host, condemnations };
  // Such a part has not recovered, so no probation follows.
  const failedParts = next.failedParts.filter((part) => !isSpared(next, part));
  return [put('hosts', { ...next, failedParts, judged: false })];
}

function hasRecurred({ chips }: HostRecord, { state, chip, causes, since }: Condemnation): boolean {
  const { faults = [] } = (state === 'Withheld' && chips.find(({ id }) => id === chip)) || {};
  return faults.some(({ code, excused, raisedAt }) => !excused && raisedAt >= since && causes.includes(code));
}

function counted(host: HostRecord, { chip: id, causes }: Condemnation): HostRecord {
  const chips = host.chips.map((chip) => {
    const faults = chip.faults.map((fault) => (causes.includes(fault.code) ? { ...fault, excused: false } : fault));
    return chip.id === id ? { ...chip, faults } : chip;
  });
  return { ...host, chips };
}
