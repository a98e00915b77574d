// Why pods do not fit. All of this visits every host, so it is not part of trying.
import { type FleetView, type HostRecord, type JobRecord, type PodRecord, topologyOf } from '@muster/fleet';
import { count, countEach, sum } from '@muster/model';
import { byHost, type Draft, type DraftIn } from './draft.ts';
import type { Fit, Request } from './fit.ts';
import { listed, whyApart, whyNeverFits, whyPodNeverFits } from './never-fits.ts';
import { outerScopeOf, scopesFor } from './scopes.ts';
import { type Block, blocksOf, type Part, slicesOf } from './topology.ts';
import type { Vacancy } from './vacancies.ts';

/** Puts one more pod on the host of a draft, if it fits. */
export type Take = (host: string) => Fit;

/** How many pods would fit on each host. */
type Rooms = ReadonlyMap<string, number>;

/** How many pods or blocks would fit, and that in words. */
interface Fitting {
  readonly amount: number;
  readonly text: string;
}

interface Survey {
  /** Of the hosts that take any. */
  readonly roomByHost: Rooms;
  /** What ruled hosts out, or that they have room, commonest first. */
  readonly outcomes: { outcome: string; hosts: number }[];
}

function survey(fleet: FleetView, take: Take, needed: number): Survey {
  const roomByHost = new Map<string, number>();
  const outcomeOn = ({ id }: HostRecord): string => {
    const first = take(id);
    if ('misfit' in first) return first.misfit;
    let room = 1;
    while (room < needed && 'chips' in take(id)) room++;
    roomByHost.set(id, room);
    return 'with room';
  };
  const outcomes = [...countEach(Array.from(fleet.hosts.values(), outcomeOn))]
    .map(([outcome, hosts]) => ({ outcome, hosts }))
    .sort((a, b) => b.hosts - a.hosts || a.outcome.localeCompare(b.outcome));
  return { roomByHost, outcomes };
}

/** Spares yield to a waiting job, so their room counts. */
export function surveyFor(fleet: FleetView, draft: Draft, needed: number): Survey {
  const spares = byHost(fleet.spares());
  return survey(fleet, (host) => draft.takeDisplacing(host, spares.get(host) ?? []), needed);
}

export function explainShortage(fleet: FleetView, request: Request, take: Take, needed: number): string {
  const found = survey(fleet, take, needed);
  return describe(fleet, found, podsFitting(found.roomByHost, needed).text, whyPodNeverFits(fleet, request));
}

export function explainNamesakes(fleet: FleetView, pods: readonly PodRecord[]): string {
  const names = listed(pods.map(({ name, host }) => `${name} on ${host}`).sort());
  const waiting = `waiting for ${count(pods.length, 'pod')} of an earlier job of this name to end: ${names}`;
  const host = fleet.hosts.get(
    pods.find((pod) => pod.abandoned || fleet.hosts.get(pod.host)?.state === 'Lost')?.host ?? '',
  );
  if (!host) return waiting;
  const remedy =
    host.state === 'Lost'
      ? `${host.id} is lost: bring it back, or once it is off run "muster delete host ${host.id}"`
      : `the pod on ${host.id} has outlived SIGKILL: reboot that host`;
  return `${waiting}; ${remedy}, or use another name`;
}

export function explainGang(fleet: FleetView, job: JobRecord, draftIn: DraftIn, vacancies: readonly Vacancy[]): string {
  const { slice } = job.spec.template;
  if (slice !== undefined && slicesOf(fleet, slice).size === 0)
    return `waiting for a slice of type ${slice}: the fleet has none`;
  const found = surveyFor(fleet, draftIn(outerScopeOf(fleet, job)), vacancies.length);
  const blocks = topologyOf(job.spec)?.required ? blocksOf(fleet, job, vacancies) : undefined;
  const fittingOn = (rooms: Rooms): Fitting =>
    blocks ? blocksFitting(job, rooms, blocks) : podsFitting(rooms, vacancies.length);

  const overall = fittingOn(found.roomByHost);
  const scopes = scopesFor(fleet, job);
  const [best = overall] = (scopes.length > 1 && overall.amount > 0 ? scopes : [])
    .map((scope) => fittingOn(roomsWithin(draftIn(scope, fleet.spares()), found.roomByHost)))
    .sort((a, b) => b.amount - a.amount);
  const withRoom = [...found.roomByHost.keys()].flatMap((name) => fleet.hosts.get(name) ?? []);
  const apart = best.amount < overall.amount ? whyApart(withRoom, scopes) : undefined;
  return describe(fleet, found, best.text, whyNeverFits(fleet, job) ?? apart);
}

/** How much of the room that a survey found is open to that draft. */
export function roomsWithin(draft: Draft, rooms: Rooms): Rooms {
  return new Map(draft.hosts().map((host) => [host, rooms.has(host) ? draft.roomOn(host, rooms.get(host) ?? 0) : 0]));
}

function podsFitting(rooms: Rooms, needed: number): Fitting {
  const amount = sum([...rooms.values()]);
  return { amount, text: `${amount} of ${count(needed, 'pod')} would fit` };
}

function blocksFitting({ spec }: JobRecord, roomByHost: Rooms, blocks: readonly Block[]): Fitting {
  const { slice } = spec.template;
  const roomIn = ({ vacancies, hosts = [] }: Part): number =>
    Math.min(sum(hosts.map((host) => roomByHost.get(host) ?? 0)), slice ? vacancies.length : Infinity);
  const rooms = (blocks[0]?.domains ?? []).map(({ parts }) => sum(parts.map(roomIn)));
  const size = blocks[0]?.vacancies.length ?? 0;
  const place = `one ${slice === undefined ? topologyOf(spec)?.domain : `whole ${slice} slice`}`;
  if (blocks.length > 1) {
    const amount = sum(rooms.map((room) => Math.floor(room / size)));
    return { amount, text: `${amount} of ${blocks.length} blocks would fit, each in ${place}` };
  }
  const amount = Math.max(0, ...rooms);
  return { amount, text: `${amount} of ${count(size, 'pod')} would fit in ${place}` };
}

function describe(fleet: FleetView, { outcomes }: Survey, fitting: string, never: string | undefined): string {
  if (fleet.hosts.size === 0) return 'waiting for hosts: none has joined';
  const tally = outcomes.map(({ outcome, hosts }) => `${count(hosts, 'host')} ${outcome}`);
  return `waiting for room: ${fitting} (${tally.join(', ')})${never ? `; ${never}` : ''}`;
}
