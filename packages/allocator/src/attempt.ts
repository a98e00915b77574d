import {
  amended,
  chipModelOfPod,
  graceMsOf,
  hasEnded,
  jobAsSeenFrom,
  type JobRecord,
  lastChipModelOf,
  newId,
  newPod,
  noted,
  openIncident,
  type Plan,
  type PodRecord,
  put,
  tell,
  type World,
} from '@muster/fleet';
import { count, demandOf, groupBy } from '@muster/model';
import { PortPicker } from './ports.ts';
import type { Seat } from './seats.ts';

const HOSTS_NAMED = 4;

export interface Attempt {
  readonly seats: readonly Seat[];
  /** A new pod starts only once those of these that are on its host have ended. */
  readonly inTheWay: readonly PodRecord[];
  readonly victims: JobRecord[];
}

export function startAttempt(
  world: World,
  job: JobRecord,
  { seats, inTheWay, victims }: Attempt,
): { plan: Plan } | { outOfPortsOn: string } {
  const endingByHost = groupBy(inTheWay, ({ host }) => host);
  const { fleet, now, random } = world;
  const attempt = job.attempt + 1;
  const demand = demandOf(job.spec.template);
  const owner = { kind: 'Job', name: job.name, uid: job.id } as const;
  const membership = job.instance && { instanceSet: { name: job.instance.setName, uid: job.instance.setId } };
  const picker = new PortPicker(world);
  const plan: Plan = [];

  for (const { rank, host, chips, reason: placement, standby } of seats) {
    const after = endingByHost.get(host)?.map(({ id }) => id) ?? [];
    const role = { owner, rank, attempt, chips, demand };
    if (standby) {
      plan.push(put('pods', { ...standby, ...role, ...membership, placement, after, succeeds: null }));
      continue;
    }
    const address = fleet.hosts.get(host)?.facts.address ?? host;
    const ports = picker.pick(address, job.spec.template.ports);
    if (!ports) return { outOfPortsOn: host };
    const id = newId(random);
    const identity = { id, name: `${job.name}-${rank}-${id.slice(0, 6)}`, namespace: job.namespace, ...role, ...ports };
    plan.push(
      put('pods', newPod(identity, { host, address, createdAt: now, placement, after, ...ports, ...membership })),
    );
  }

  const placed = `attempt ${attempt}: ${describeSeats(seats)}${victims.length > 0 ? `, preempting ${count(victims.length, 'job')}` : ''}`;
  const waitMs = Math.max(0, ...victims.map((victim) => graceMsOf(victim)));
  plan.push(
    put(
      'jobs',
      amended(job, {
        reservedHosts: undefined,
        heldUntil: undefined,
        readdressed: undefined,
        chipModel: seats[0] && chipModelOfPod(fleet, seats[0]),
        attempt,
        queued: false,
        reason: `${placed}, not yet ready`,
        startsAt: now + waitMs,
        victims: victims.map((victim) => jobAsSeenFrom(job.namespace, victim)),
      }),
    ),
  );
  for (const victim of victims)
    plan.push(tell({ kind: 'Job', ...job }, 'Preempting', `preempting ${jobAsSeenFrom(job.namespace, victim)}`));
  const incident = openIncident(fleet, job.id);
  if (incident) plan.push(put('incidents', noted(incident, now, placed, 'Starting')));
  return { plan };
}

/** For a job that got its pods some other way, as by adoption, while their hosts are still there to ask. */
export function rememberChipModel({ fleet }: World, job: JobRecord): Plan {
  const chipModel = job.chipModel || job.foreign || hasEnded(job) ? undefined : lastChipModelOf(fleet, job);
  return chipModel ? [put('jobs', { ...job, chipModel })] : [];
}

function describeSeats(seats: readonly Seat[]): string {
  const hosts = [...new Set(seats.map(({ host }) => host))];
  const where = hosts.length > HOSTS_NAMED ? count(hosts.length, 'host') : hosts.join(', ');
  const standbys = seats.flatMap(({ standby }) => standby ?? []);
  const successors = standbys.filter(({ succeeds }) => succeeds).length;
  const used = Object.entries({ spare: standbys.length - successors, successor: successors })
    .filter(([, amount]) => amount > 0)
    .map(([noun, amount]) => count(amount, noun));
  return `${count(seats.length, 'pod')} placed on ${where}${used.length > 0 ? `, using ${used.join(' and ')}` : ''}`;
}
