import { type FleetView, type JobRecord, type JobTopology, topologyOf } from '@muster/fleet';
import { sum } from '@muster/model';
import { type Block, blocksOf, type Domain, domainOf } from './domains.ts';
import type { Draft } from './draft.ts';
import { type Choices, chooseSeats, type Seat, type Vacancy } from './seats.ts';

export interface Seating {
  /** With the seats taken. */
  readonly draft: Draft;
  readonly seats: readonly Seat[];
  /** Whether some block is outside the one domain that the job prefers for it. */
  readonly isSpread?: boolean;
}

/** What a domain has left for the job's pods. */
interface Vacant {
  readonly pods: number;
  readonly hosts: number;
}

/** Seats every vacancy within the domains that the job allows, or returns null. Leaves `draft` unusable. */
export function seatGang(
  fleet: FleetView,
  job: JobRecord,
  draft: Draft,
  vacancies: readonly Vacancy[],
  choices: Choices,
): Seating | null {
  const topology = topologyOf(job.spec);
  if (!topology) {
    const seats = chooseSeats(draft, vacancies, choices);
    return seats && { draft, seats };
  }

  let seating: Seating | null = { draft, seats: [] };
  const counted = new Map<string, Vacant>();
  const vacantIn = ({ name, parts }: Domain): Vacant => {
    let vacant = counted.get(name);
    if (!vacant) {
      const rooms = parts.flatMap(({ hosts = [] }) =>
        hosts.map((host) => seating?.draft.roomOn(host, job.spec.replicas) ?? 0),
      );
      counted.set(name, (vacant = { pods: sum(rooms), hosts: rooms.filter(Boolean).length }));
    }
    return vacant;
  };

  const spread: Vacancy[] = [];
  for (const block of blocksOf(fleet, job, vacancies)) {
    let next: Seating | null = null;
    for (const domain of inPreferredOrder(fleet, topology, block, vacantIn)) {
      next = seatIn(seating, domain, choices);
      if (!next) continue;
      counted.delete(domain.name);
      break;
    }
    if (next) seating = next;
    else if (topology.required) return null;
    else spread.push(...block.vacancies);
  }
  if (spread.length > 0) {
    // The roomiest domains first, so that the gang spans few.
    const domains = blocksOf(fleet, job, spread)[0]?.domains ?? [];
    const nearby = domains
      .toSorted((a, b) => vacantIn(b).pods - vacantIn(a).pods)
      .flatMap(({ parts }) => parts.flatMap(({ hosts = [] }) => hosts));
    seating = seatIn(seating, { name: '', parts: [{ vacancies: spread, hosts: undefined }] }, { ...choices, nearby });
  }
  return (
    seating && { ...seating, isSpread: spread.length > 0, seats: seating.seats.toSorted((a, b) => a.rank - b.rank) }
  );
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

function seatIn(seating: Seating, { parts }: Domain, choices: Choices): Seating | null {
  const draft = seating.draft.fork();
  const seats = [...seating.seats];
  for (const { vacancies, hosts } of parts) {
    const spares = choices.spares.filter((spare) => !seats.some(({ standby }) => standby === spare));
    const found = chooseSeats(draft, vacancies, { ...choices, spares, within: hosts && new Set(hosts) });
    if (!found) return null;
    seats.push(...found);
  }
  return { draft, seats };
}
