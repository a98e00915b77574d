// Why pods do not fit. All of this visits every host, so it is not part of trying.
import { type FleetView, type JobRecord, topologyOf } from '@muster/fleet';
import { count, groupBy, sum } from '@muster/model';
import { blocksOf, slicesOf } from './domains.ts';
import type { Draft } from './draft.ts';
import type { Fit, Request } from './fit.ts';
import { whyNeverFits, whyPodNeverFits } from './never-fits.ts';
import type { Vacancy } from './seats.ts';

const WITH_ROOM = 'with room';

export interface Survey {
  /** How many pods would fit on each host that takes any. */
  readonly roomByHost: ReadonlyMap<string, number>;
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
  return describe(fleet, found, podsFitting(found, needed), whyPodNeverFits(fleet, request));
}

export function explainGang(fleet: FleetView, job: JobRecord, draft: Draft, vacancies: readonly Vacancy[]): string {
  const found = surveyFor(fleet, draft, vacancies.length);
  const topology = topologyOf(job.spec);
  const { slice } = job.spec.template;
  if (slice !== undefined && slicesOf(fleet, slice).size === 0)
    return `waiting for a slice of type ${slice}: the fleet has none`;
  if (!topology?.required)
    return describe(fleet, found, podsFitting(found, vacancies.length), whyNeverFits(fleet, job));

  const blocks = blocksOf(fleet, job, vacancies);
  const rooms = (blocks[0]?.domains ?? []).map(({ parts }) =>
    sum(
      parts.map(({ vacancies: vacant, hosts = [] }) =>
        Math.min(sum(hosts.map((host) => found.roomByHost.get(host) ?? 0)), slice ? vacant.length : Infinity),
      ),
    ),
  );
  const size = blocks[0]?.vacancies.length ?? 0;
  const place = `one ${slice === undefined ? topology.domain : `whole ${slice} slice`}`;
  const fitting =
    blocks.length > 1
      ? `${sum(rooms.map((room) => Math.floor(room / size)))} of ${blocks.length} blocks would fit, each in ${place}`
      : `${Math.max(0, ...rooms)} of ${count(size, 'pod')} would fit in ${place}`;
  return describe(fleet, found, fitting, whyNeverFits(fleet, job));
}

function podsFitting({ roomByHost }: Survey, needed: number): string {
  return `${sum([...roomByHost.values()])} of ${count(needed, 'pod')} would fit`;
}

function describe(fleet: FleetView, { outcomes }: Survey, fitting: string, never: string | undefined): string {
  if (fleet.hosts.size === 0) return 'waiting for hosts: none has joined';
  const tally = outcomes.map(({ outcome, hosts }) => `${count(hosts, 'host')} ${outcome}`);
  return `waiting for room: ${fitting} (${tally.join(', ')})${never ? `; ${never}` : ''}`;
}
