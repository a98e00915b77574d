// Why pods do not fit. All of this visits every host, so it is not part of trying.
import { type FleetView, type JobRecord, type PodRecord, topologyOf } from '@muster/fleet';
import { count, groupBy, sum } from '@muster/model';
import { type Block, blocksOf, slicesOf } from './domains.ts';
import type { Draft } from './draft.ts';
import type { Fit, Request } from './fit.ts';
import { listed } from './listed.ts';
import { whyNeverFits, whyPodNeverFits } from './never-fits.ts';
import { outerScopeOf, type Scope, scopesFor } from './scopes.ts';
import type { Vacancy } from './seats.ts';
import { whyApart } from './why-apart.ts';

const WITH_ROOM = 'with room';

/** How many pods would fit on each host. */
type Rooms = ReadonlyMap<string, number>;

/** How many pods or blocks would fit, and that in words. */
interface Fitting {
  readonly amount: number;
  readonly text: string;
}

export interface Survey {
  /** Of the hosts that take any. */
  readonly roomByHost: Rooms;
  /** What ruled hosts out, or `WITH_ROOM`, commonest first. */
  readonly outcomes: readonly { readonly outcome: string; readonly hosts: number }[];
}

function survey(fleet: FleetView, take: (host: string) => Fit, needed: number): Survey {
  const hostsByOutcome = new Map<string, number>();
  const roomByHost = new Map<string, number>();
  for (const { id } of fleet.hosts.values()) {
    const first = take(id);
    const outcome = 'misfit' in first ? first.misfit : WITH_ROOM;
    hostsByOutcome.set(outcome, (hostsByOutcome.get(outcome) ?? 0) + 1);
    if ('misfit' in first) continue;
    let room = 1;
    while (room < needed && 'chips' in take(id)) room++;
    roomByHost.set(id, room);
  }
  const outcomes = [...hostsByOutcome]
    .map(([outcome, hosts]) => ({ outcome, hosts }))
    .sort((a, b) => b.hosts - a.hosts || a.outcome.localeCompare(b.outcome));
  return { roomByHost, outcomes };
}

/** Spares yield to a waiting job, so their room counts. */
export function surveyFor(fleet: FleetView, draft: Draft, needed: number): Survey {
  const spares = groupBy(fleet.spares(), ({ host }) => host);
  return survey(fleet, (host) => draft.takeDisplacing(host, spares.get(host) ?? []), needed);
}

export function explainShortage(
  fleet: FleetView,
  request: Request,
  take: (host: string) => Fit,
  needed: number,
): string {
  const found = survey(fleet, take, needed);
  return describe(fleet, found, podsFitting(found.roomByHost, needed).text, whyPodNeverFits(fleet, request));
}

export function explainNamesakes(fleet: FleetView, pods: readonly PodRecord[]): string {
  const names = listed(pods.map(({ name, host }) => `${name} on ${host}`).sort());
  const waiting = `waiting for ${count(pods.length, 'pod')} of an earlier job of this name to end: ${names}`;
  const host = fleet.hosts.get(pods.find(({ abandoned }) => abandoned)?.host ?? '');
  if (!host) return waiting;
  const remedy =
    host.state === 'Lost'
      ? `${host.id} is lost: bring it back, or once it is off run "muster delete host ${host.id}"`
      : `the pod on ${host.id} has outlived SIGKILL: reboot that host`;
  return `${waiting}; ${remedy}, or use another name`;
}

/** `draftIn` gives the fleet as the job may use it, with those pods gone. */
export function explainGang(
  fleet: FleetView,
  job: JobRecord,
  draftIn: (scope: Scope, gone?: readonly PodRecord[]) => Draft,
  vacancies: readonly Vacancy[],
): string {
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
  const apart = best.amount < overall.amount ? whyApart(fleet, found.roomByHost.keys(), scopes) : undefined;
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
  const rooms = (blocks[0]?.domains ?? []).map(({ parts }) =>
    sum(
      parts.map(({ vacancies: vacant, hosts = [] }) =>
        Math.min(sum(hosts.map((host) => roomByHost.get(host) ?? 0)), slice ? vacant.length : Infinity),
      ),
    ),
  );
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
