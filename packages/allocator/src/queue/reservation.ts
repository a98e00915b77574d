// No job says how long it runs, so a reservation is of hosts, not of time: those nearest to being free.
import {
  chipsHeldBy,
  fleetPriorityOf,
  type FleetView,
  isReserving,
  isWaitingPod,
  jobAsSeenFrom,
  type JobRecord,
  outranks,
  type PodRecord,
  type World,
} from '@muster/fleet';
import { sum } from '@muster/model';
import { withDoubtAsRefusal } from '../admission.ts';
import { Draft, type WhyBarred } from '../draft.ts';
import { type Request, requestOf } from '../fit.ts';
import { fitsEmptyFleet } from '../headroom.ts';
import { outerScopeOf, scopesFor } from '../scopes.ts';
import { bindingBlocks, type Domain } from '../topology.ts';
import { vacanciesOf } from '../vacancies.ts';
import { inQueueOrder } from './order.ts';
import { chipsWanted, excessOf } from './quotas.ts';

/** Among jobs that want the same kind of host. More would idle chips and shorten no wait. */
const RESERVATIONS = 2;

interface Prospect {
  readonly host: string;
  /** For the job's pods, once the jobs now on it have ended. */
  readonly room: number;
  /** What has to end there first, in thousandths of a chip. */
  readonly inTheWay: number;
}

interface Wait {
  readonly hosts: string[];
  readonly inTheWay: number;
}

/** The jobs whose reservations this one must respect. Of `queued`, only priorities past their limit matter. */
export function reserversAhead(fleet: FleetView, job: JobRecord, queued?: readonly JobRecord[]): JobRecord[] {
  const reservers = fleet.reservingJobs();
  if (reservers.length === 0) return [];
  // Of two that tie, the one that reserved first keeps its hosts.
  const own = reservers.findIndex(({ id }) => id === job.id);
  const compared = own < 0 ? [...reservers, job] : reservers.with(own, job);
  const others = (queued ?? fleet.queuedJobs()).filter((other) => other.id !== job.id && !isReserving(other));
  const pushBack = others.filter((other) => compared.some((each) => outranksPastLimit(other, each)));
  const queue = inQueueOrder(fleet, [...compared, ...pushBack]);
  // Hosts that a job of its own has reserved are not for it to take while another namespace waits its turn for them.
  const isAwaited = (reserver: JobRecord): boolean =>
    others.some(
      (other) =>
        other.namespace !== job.namespace &&
        inQueueOrder(fleet, [other, job])[0] === other &&
        !other.admission?.refusal &&
        kindOfHost(fleet, other) === kindOfHost(fleet, reserver) &&
        excessOf(fleet, other.namespace, chipsWanted(fleet, other)) === 0 &&
        fitsEmptyFleet(fleet, other),
    );
  const place = queue.indexOf(job);
  return queue.filter(
    (other, at) =>
      isReserving(other) && at !== place && (at < place || (outranksPastLimit(job, other) && isAwaited(other))),
  );
}

function outranksPastLimit(job: JobRecord, other: JobRecord): boolean {
  return job.namespace === other.namespace && outranks(job, other) && fleetPriorityOf(job) <= fleetPriorityOf(other);
}

/** Why a pod may not go on a host, given the jobs whose reservations it must respect. */
export function reservedBy(reservers: readonly JobRecord[], request: Request, namespace: string): WhyBarred {
  const reasons = new Map<string, string>();
  for (const reserver of reservers) {
    const { spec, reservedHosts = [] } = reserver;
    if (!compete(request, requestOf(spec))) continue;
    const reason = `reserved for ${jobAsSeenFrom(namespace, reserver)}`;
    for (const host of reservedHosts) reasons.set(host, reason);
  }
  return (host) => reasons.get(host);
}

function compete({ demand: a }: Request, { demand: b }: Request): boolean {
  if (Object.keys(a.others ?? {}).some((resource) => b.others?.[resource])) return true;
  return a.chipShare * b.chipShare + a.milliCpu * b.milliCpu + a.memoryMiB * b.memoryMiB > 0;
}

/** The hosts to keep for a job that does not fit; none if it is not its turn, or if waiting would not help. */
export function chooseReservation({ fleet }: World, job: JobRecord): string[] {
  if (job.exclusions?.inDoubt) return [];
  const ahead = reserversAhead(fleet, job);
  const rivals = ahead.filter((other) => kindOfHost(fleet, other) === kindOfHost(fleet, job));
  return rivals.length < RESERVATIONS ? hostsToWaitFor(fleet, withDoubtAsRefusal(job), ahead) : [];
}

function kindOfHost(fleet: FleetView, job: JobRecord): string {
  const { chips, chipModels, hostSelector, slice } = job.spec.template;
  return JSON.stringify([chips > 0, chipModels, hostSelector, slice, outerScopeOf(fleet, job).chips]);
}

/** The hosts on which the fewest chips have to be given up for the job to fit; none if there are not enough. */
export function hostsToWaitFor(fleet: FleetView, job: JobRecord, ahead: readonly JobRecord[]): string[] {
  const whyBarred = reservedBy(ahead, requestOf(job.spec), job.namespace);
  const isKept = ({ hosts }: Wait): boolean => hosts.some((host) => job.reservedHosts?.includes(host));
  const [best] = scopesFor(fleet, job)
    .flatMap((scope) => shortestWait(fleet, job, Draft.within(fleet, job, scope, { whyBarred })) ?? [])
    .sort((a, b) => a.inTheWay - b.inTheWay || Number(isKept(b)) - Number(isKept(a)));
  return best?.hosts ?? [];
}

function shortestWait(fleet: FleetView, job: JobRecord, draft: Draft): Wait | undefined {
  const vacancies = vacanciesOf(fleet, job);
  const kept = new Set(job.reservedHosts);
  const prospects = new Map<string, Prospect>();
  for (const host of draft.hosts()) {
    const leaving = fleet.holdersByHost.get(host).filter((pod) => willEnd(pod, job));
    const room = draft.roomOn(host, vacancies.length, leaving);
    if (room === 0) continue;
    const busy = sum(leaving.filter((pod) => !isWaitingPod(pod)).map(chipsHeldBy));
    prospects.set(host, { host, room, inTheWay: busy * (1 - draft.roomOn(host, room) / room) });
  }
  const nearestFirst = (a: Prospect, b: Prospect): number =>
    a.inTheWay / a.room - b.inTheWay / b.room || Number(kept.has(b.host)) - Number(kept.has(a.host));

  const pick = ({ parts }: Domain): { picked: Prospect[]; inTheWay: number } | undefined => {
    const picked: Prospect[] = [];
    for (const { vacancies: vacant, hosts = [...prospects.keys()] } of parts) {
      let needed = vacant.length;
      for (const prospect of hosts.flatMap((host) => prospects.get(host) ?? []).sort(nearestFirst)) {
        if (needed <= 0) break;
        picked.push(prospect);
        needed -= prospect.room;
      }
      if (needed > 0) return undefined;
    }
    return { picked, inTheWay: sum(picked.map(({ inTheWay }) => inTheWay)) };
  };

  const reserved = new Map<string, number>();
  for (const block of bindingBlocks(fleet, job, vacancies)) {
    const [best] = block.domains.flatMap((domain) => pick(domain) ?? []).sort((a, b) => a.inTheWay - b.inTheWay);
    if (!best) return undefined;
    let needed = block.vacancies.length;
    for (const prospect of best.picked) {
      reserved.set(prospect.host, prospect.inTheWay);
      // What this block leaves of a host may serve the next.
      const left = prospect.room - needed;
      needed -= prospect.room;
      if (left > 0) prospects.set(prospect.host, { ...prospect, room: left });
      else prospects.delete(prospect.host);
    }
  }
  return { hosts: [...reserved.keys()].sort(), inTheWay: sum([...reserved.values()]) };
}

/** A pool keeps its pods for good, an abandoned pod may never end, and the job's own running ranks stay. */
function willEnd(pod: PodRecord, job: JobRecord): boolean {
  if (pod.abandoned || pod.kind === 'unknown') return pod.state === 'ended';
  return pod.stop !== null || (pod.kind === 'rank' ? pod.owner.uid !== job.id : pod.kind !== 'pool');
}
