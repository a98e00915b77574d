import {
  countStanding,
  currentPods,
  type FleetView,
  type JobRecord,
  lookAgain,
  newId,
  newPod,
  oldestFirst,
  type Plan,
  type PodRecord,
  type PoolRecord,
  put,
  whyFrozen,
  type World,
} from '@muster/fleet';
import { count, formatDuration } from '@muster/model';
import { spareDomainTest } from '../domains.ts';
import { Draft } from '../draft.ts';
import { explainShortage } from '../explain.ts';
import { type Fit, requestOf } from '../fit.ts';
import { sizeOf } from '../packing/waste.ts';
import { PortPicker } from '../ports.ts';
import { allowanceOf, explainQuota } from '../queue/quotas.ts';
import { reservedBy } from '../queue/reservation.ts';
import { requestIn, spareScopeOf } from '../scopes.ts';
import { ranksWithoutSuccessor, refillAt } from './spares.ts';

const NOTHING = { chipShare: 0, milliCpu: 0, memoryMiB: 0 };

/** Finds hosts for the pool's unplaced pods, and starts the successors that its job lacks. */
export function launchPods(world: World, pool: PoolRecord, roomGrew: boolean): Plan {
  const { fleet, now } = world;
  const job = fleet.jobs.get(pool.jobId ?? '');
  const update = (fields: Pick<PoolRecord, 'reason'> & Partial<PoolRecord>): Plan => {
    const next = { ...pool, starved: false, ...fields };
    return next.reason === pool.reason && next.starved === pool.starved && next.unplaced === pool.unplaced
      ? []
      : [put('pools', next)];
  };

  const uncovered = job ? ranksWithoutSuccessor(fleet, job, pool) : [];
  if (pool.unplaced + uncovered.length === 0 || whyFrozen(fleet, pool)) return update({ reason: '' });
  const { failure } = pool;
  if (failure && now < failure.retryAt) {
    const pause = formatDuration(failure.retryAt - failure.at);
    return [
      ...update({ reason: `backing off for ${pause}: pod ${failure.pod} ${failure.message}` }),
      lookAgain(pool.id, failure.retryAt),
    ];
  }
  const notBefore = job ? refillAt(fleet, job) : now;
  if (notBefore === null || now < notBefore) {
    return [
      ...update({ reason: 'waiting for the job to be running' }),
      ...(notBefore === null ? [] : [lookAgain(pool.id, notBefore)]),
    ];
  }

  const create = podFactory(world, pool);
  const successors = uncovered.flatMap(({ id, host, chips }) =>
    create(host, 'next', {
      chips: [],
      demand: NOTHING,
      succeeds: { podId: id, chips },
      placement: 'waiting beside its predecessor',
    }),
  );
  const started = successors.map((pod) => put('pods', pod));
  if (pool.starved && !roomGrew) return started;

  const scope = job ? spareScopeOf(fleet, job) : {};
  const request = job ? requestIn(fleet, job, scope) : requestOf(pool.spec);
  const rankHosts = new Set(job && currentPods(fleet, job).map(({ host }) => host));
  // A spare yields to any job and counts towards no quota, so it may have whatever is idle.
  const draft = job
    ? Draft.within(fleet, job, scope)
    : new Draft(fleet, request, { whyBarred: reservedBy(fleet.reservingJobs(), request, pool.namespace) });
  const isInDomain = job ? spareDomainTest(fleet, job) : (): boolean => true;
  const take = (host: string): Fit => {
    if (rankHosts.has(host)) return { misfit: 'running one of the ranks' };
    return isInDomain(host) ? draft.take(host) : { misfit: "outside the ranks' domains" };
  };
  const existing = countStanding(fleet, pool, 'warm', 'cold', 'spent', 'held', 'heldCold', 'terminating');
  const withinPoolMax = Math.min(pool.unplaced, pool.spec.capacity.poolMax - existing);
  const size = job ? 0 : sizeOf(request);
  const withinQuota = size === 0 ? Infinity : Math.max(Math.floor(allowanceOf(fleet, pool.namespace) / size), 0);
  const wanted = Math.min(withinPoolMax, withinQuota);

  const pods: PodRecord[] = [];
  let outOfPortsOn: string | undefined;
  for (const host of wanted > 0 ? candidatesFor(fleet, draft, job) : []) {
    while (pods.length < wanted) {
      const result = take(host);
      if ('misfit' in result) break;
      const [pod] = create(host, job ? 'spare' : '', {
        chips: result.chips,
        demand: request.demand,
        placement: 'placed where it wastes least',
      });
      if (!pod) {
        outOfPortsOn = host;
        break;
      }
      pods.push(pod);
    }
    if (pods.length === wanted) break;
  }

  const unplaced = pool.unplaced - pods.length;
  const starved = pods.length < withinPoolMax;
  let reason = unplaced > 0 ? `waiting for ${count(unplaced, 'stopping pod')} to end, to stay within poolMax` : '';
  if (starved && pods.length === wanted)
    reason = explainQuota(fleet, pool.namespace, unplaced * size, pods.length * size);
  else if (starved)
    reason = outOfPortsOn
      ? `waiting for a free pod port on ${outOfPortsOn}`
      : explainShortage(fleet, request, take, unplaced);
  // Stored in the order that they will be granted, a claim's pods share pages, and its commit writes few.
  pods.sort(oldestFirst);
  return [...started, ...pods.map((pod) => put('pods', pod)), ...update({ unplaced, starved, reason })];
}

/** A lone pod's spare may be of any model of its vendor, but the pod's own is best. */
function* candidatesFor(fleet: FleetView, draft: Draft, job: JobRecord | undefined): Iterable<string> {
  if (job?.chipModel && job.spec.replicas === 1) yield* Draft.within(fleet, job, { chips: job.chipModel }).candidates();
  yield* draft.candidates();
}

type Particulars = Pick<PodRecord, 'chips' | 'demand' | 'placement'> & Partial<PodRecord>;

/** What it returns gives no pod when the host's ports have run out. */
function podFactory(
  world: World,
  pool: PoolRecord,
): (host: string, role: string, particulars: Particulars) => PodRecord[] {
  const { fleet, now, random } = world;
  const {
    namespace,
    revision,
    jobId,
    spec: { template },
  } = pool;
  const owner = { kind: jobId === null ? 'Pool' : 'Spares', name: pool.name, uid: pool.id } as const;
  const deferred = jobId !== null || template.preload;
  const picker = new PortPicker(world);
  return (host, role, particulars) => {
    const address = fleet.hosts.get(host)?.facts.address ?? host;
    const ports = picker.pick(address, template.ports);
    if (!ports) return [];
    const id = newId(random);
    // Claims list pods by name, so the ending is long enough never to repeat within a pool.
    const name = role === '' ? `${pool.name}-${id.slice(0, 12)}` : `${pool.name}-${role}-${id.slice(0, 6)}`;
    const identity = { id, name, namespace, owner, rank: 0, attempt: 0, ...particulars, ...ports };
    return [newPod(identity, { ...particulars, ...ports, host, address, createdAt: now, revision, deferred })];
  };
}
