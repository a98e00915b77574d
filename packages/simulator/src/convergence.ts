// What a healed world must come to. Each function names something still amiss, or returns null.
import {
  claimedNames,
  type ClaimRecord,
  currentPods,
  grantOf,
  hasEnded,
  isCurrent,
  isEarlyPod,
  isWaitingPod,
  type JobRecord,
  type PodRecord,
  poolOf,
  type PoolRecord,
} from '@muster/fleet';
import { demandOf, sum, type Template, WHOLE_CHIP } from '@muster/model';
import { whyStillCordoned } from './operations/drains.ts';
import { whySetUnsettled } from './operations/instance-sets.ts';
import type { Machine } from './world/machine.ts';
import type { PodProcess } from './world/pod-process.ts';
import type { World } from './world/world.ts';

/** Every host is back, and every job has ended, really runs, or really has no room. */
export function whyUnsettled(world: World): string | null {
  const { stored, coordinator } = world;
  // Requests may be waiting for it.
  if (coordinator.serving?.lifetime.stalled) return 'the coordinator is stalled';
  for (const { name, chips } of world.machines) {
    const host = stored.hosts.get(name);
    if (host?.state !== 'Ready' || !host.connected || host.probeError !== null) return `${name} is not back`;
    const healthy = host.chips.filter(({ health }) => health === 'Healthy');
    if (healthy.length !== chips.count) return `${name} shows ${healthy.length} of ${chips.count} chips as healthy`;
    if (host.task) return `the ${host.task.kind} of ${name} has not ended`;
    const isIdle = (chip: number): boolean => !host.node?.givenToOthers?.includes(chip);
    if (host.chips.some(({ id, unproven }) => unproven && isIdle(id))) return `${name} still awaits a burn-in`;
  }
  if (stored.hostsByCondemnation.has('Withheld')) return 'the breaker is still open';
  for (const { name, reason } of stored.restoreHolds.values()) return `${name} is still held (${reason})`;
  for (const set of stored.instanceSets.values()) {
    const problem = whySetUnsettled(world, set);
    if (problem) return problem;
  }
  for (const pod of stored.pods.values()) {
    if (pod.kind === 'foreign') continue;
    const live = world.processes.get(pod.id)?.gone === false;
    if (pod.holding !== live)
      return `${pod.name} ${live ? 'runs without holding' : 'does not run but holds'} its chips`;
    if (live && !isCurrent(pod)) return `${pod.name} fills no rank but has not ended`;
  }
  for (const { id, name, gone } of world.machines.flatMap(({ processes }) => [...processes.records.values()])) {
    if (gone) return `the agent still keeps the exit of ${name}`;
    if (!stored.pods.get(id) && !world.isForeign(id)) return `${name} runs unknown to the coordinator`;
  }
  for (const { charge, jobName } of stored.incidents.values()) {
    if (charge === 'Provisional') return `a charge to ${jobName} is still provisional`;
  }
  for (const job of stored.jobs.values()) {
    const problem = !job.foreign && whyJobUnsettled(world, job);
    if (problem) return `${job.name} is ${job.phase} (${job.reason}) but ${problem}`;
  }
  return whyStillCordoned(world) ?? whyPoolsUnsettled(world);
}

/** After every job, pool and claim has been deleted. */
export function whyNotEmpty(world: World): string | null {
  // A removed host's pods are remembered for an hour, in case it joins again with them.
  const pod = [...world.stored.pods.values()].find(({ hostRemovedAt }) => !hostRemovedAt);
  if (pod) return `${pod.name} is still stored`;
  const table = (['jobs', 'incidents', 'pools', 'claims', 'instanceSets'] as const).find(
    (name) => world.stored[name].size > 0,
  );
  return table ? `the table of ${table} is not empty` : whyUnsettled(world);
}

function whyJobUnsettled(world: World, job: JobRecord): string | null {
  const pods = currentPods(world.stored, job);
  if (hasEnded(job)) return pods.some(({ holding }) => holding) ? 'holds chips' : null;
  const vacancies = job.spec.replicas - pods.length;
  if (job.queued) {
    // Spares yield to any waiting job.
    const occupants = [...world.liveProcesses].filter(({ order }) => order.identity.owner.kind !== 'Spares');
    const open = unreserved(world, job.id);
    const roomOn = (machine: Machine): number => roomFor(machine, job.spec.template, occupants);
    const rooms = domainsFor(job, pods, world.machines).map((domain) =>
      domain.filter((each) => open.includes(each)).map(roomOn),
    );
    return rooms.some((room) => sum(room) >= vacancies) ? 'would fit' : null;
  }
  if (job.phase !== 'Running' || vacancies > 0) return 'neither runs nor waits for room';

  for (const pod of pods) {
    const process = world.processes.get(pod.id);
    if (process?.ending?.cause === 'finished') continue;
    if (process?.ending !== null) return `rank ${pod.rank} does not run`;
    const stale = pods.find(
      ({ rank, host, port }) => process.peers[rank]?.host !== host || process.peers[rank].port !== port,
    );
    if (stale) return `rank ${pod.rank} has the wrong address for rank ${stale.rank}`;
  }
  return null;
}

// What pools, claims and spares must come to in a healed world.

function whyPoolsUnsettled(world: World): string | null {
  const { stored } = world;
  const problems = [
    ...[...stored.pods.values()].map((pod) => [pod.name, whyLeaked(world, pod)]),
    ...[...stored.claims.values()].map((claim) => [claim.name, whyClaimUnsettled(world, claim)]),
    ...[...stored.pools.values()].map((pool) => [`${pool.name} (${pool.reason})`, whyPoolUnsettled(world, pool)]),
    ...[...stored.jobs.values()].map((job) => [job.name, whySparesUnsettled(world, job)]),
  ];
  return problems.find(([, problem]) => problem !== null)?.join(' ') ?? null;
}

function whyLeaked({ stored, processes }: World, pod: PodRecord): string | null {
  if (!isEarlyPod(pod) || !isCurrent(pod)) return null;
  if (!stored[pod.kind === 'pool' ? 'pools' : 'jobs'].get(pod.owner.uid)) return 'has outlived its owner';
  const process = processes.get(pod.id);
  if (pod.kind !== 'pool' || !pod.grant) {
    if (process?.ending !== null || !(pod.ready || pod.state === 'waiting')) return 'is idle but not warm';
    return pod.evicted === undefined ? null : 'is idle but not yet evicted';
  }
  const claim = stored.claims.get(pod.grant.claimId);
  if (!claim || !claimedNames(claim).includes(pod.name)) return 'is in no claim';
  if (process?.order.deferred !== false) return `has not been told of ${claim.name}`;
  return process.ending?.cause === 'finished' || (pod.ready && !process.ending) ? null : 'is claimed but does not run';
}

function shortfallOf({ spec, allocated }: ClaimRecord): number {
  return Math.max(spec.replicas - allocated.filter((name) => name !== null).length, 0);
}

function whyClaimUnsettled({ stored }: World, claim: ClaimRecord): string | null {
  if (claim.terminating || claim.spec.expireTime !== undefined) return 'has not gone';
  if (claimedNames(claim).some((name) => claim.spec.release.includes(name)))
    return 'still holds a pod that it gave back';
  const pods = stored.podsByOwner.get(poolOf(stored, claim)?.id ?? '');
  const idle = pods.find((pod) => isCurrent(pod) && !grantOf(pod));
  return idle && shortfallOf(claim) > 0 ? `waits while ${idle.name} is idle` : null;
}

function whyPoolUnsettled(world: World, pool: PoolRecord): string | null {
  const { stored } = world;
  const { bufferMin, bufferMax, poolMin, poolMax } = pool.spec.capacity;
  const pods = stored.podsByOwner
    .get(pool.id)
    .filter((pod) => pod.kind === 'pool')
    .filter(isCurrent);
  const idle = pods.filter(({ grant }) => !grant);
  if (idle.length > bufferMax && pods.length > poolMin) return `has ${idle.length} idle pods, which is too many`;

  if (!unreserved(world).some((machine) => roomFor(machine, pool.spec.template, world.liveProcesses) > 0)) return null;
  if (idle.some(({ revision }) => revision !== pool.revision)) return 'keeps an idle pod of an old template';
  const waiting = [...stored.claims.values()].find((claim) => poolOf(stored, claim) === pool && shortfallOf(claim) > 0);
  const lacksPods = waiting !== undefined || idle.length < bufferMin || pods.length < poolMin;
  return lacksPods && pods.length < poolMax ? 'lacks pods that would fit' : null;
}

function whySparesUnsettled(world: World, job: JobRecord): string | null {
  const { stored, machines } = world;
  const { spares: wanted, template, recovery } = job.spec;
  const waiting = stored.podsByOwner.get(job.id).filter(isWaitingPod).filter(isCurrent);
  if (hasEnded(job) || recovery.restart === 'never') return waiting.length > 0 ? 'keeps spares for nothing' : null;
  if (job.queued) return null;

  const ranks = currentPods(stored, job);
  const rankHosts = new Set(ranks.map(({ host }) => host));
  const spares = waiting.filter(({ kind }) => kind === 'spare');
  if (spares.some(({ host }) => rankHosts.has(host))) return 'has a spare beside a rank';
  if (spares.length > wanted) return 'has too many spares';
  const hasRoom = domainsFor(job, ranks, machines)
    .flat()
    .some((machine) => !rankHosts.has(machine.name) && roomFor(machine, template, world.liveProcesses) > 0);
  if (spares.length < wanted && hasRoom) return 'lacks a spare that would fit';

  const toCover = ranks.filter(({ exit }) => template.preload && !exit).map(({ id, host }) => `${id} ${host}`);
  const covered = waiting.flatMap((pod) => (pod.kind === 'successor' ? [`${pod.succeeds.podId} ${pod.host}`] : []));
  return toCover.sort().join() === covered.sort().join() ? null : 'does not have one successor beside each rank';
}

/** How many such pods the machine could take beside `occupants`, worked out without the allocator. */
function roomFor({ name, chips, facts }: Machine, template: Template, occupants: Iterable<PodProcess>): number {
  if (template.slice !== undefined) return 0;
  if (Object.entries(template.hostSelector).some(([label, value]) => facts.labels[label] !== value)) return 0;
  if (template.chips > 0 && template.chipModels.length > 0 && !template.chipModels.includes(chips.model)) return 0;

  const processes = [...occupants].filter(({ host }) => host === name);
  const demand = demandOf(template);
  const times = (resource: Exclude<keyof typeof demand, 'others'>, total: number, users = processes): number => {
    const used = users.reduce((sum, { order }) => sum + order.identity.demand[resource], 0);
    return demand[resource] === 0 ? Infinity : Math.floor((total - used) / demand[resource]);
  };
  let shares = 0;
  for (let chip = 0; chip < chips.count; chip++) {
    const holders = processes.filter((process) => process.chips.includes(chip));
    shares += times('chipShare', WHOLE_CHIP, holders);
  }
  const byChips = Math.floor(shares / Math.max(template.chips, 1));
  return Math.min(byChips, times('milliCpu', facts.milliCpu), times('memoryMiB', facts.memoryMiB));
}

type Domain = readonly Machine[];

/** The sets of machines within one of which a job's next pod must go. `ranks` are those that it has. */
function domainsFor(job: JobRecord, ranks: readonly PodRecord[], machines: Domain): Domain[] {
  return byTopology(job, ranks, machines).flatMap((domain) => byModel(job, ranks.length > 0, domain));
}

/** A job keeps its vendor, and a gang has one model: that of the ranks that stay, if any do. */
function byModel({ spec, chipModel }: JobRecord, ranksStay: boolean, machines: Domain): Domain[] {
  if (spec.template.chips === 0) return [machines];
  const ofVendor = machines.filter(({ chips }) => chips.vendor === (chipModel?.vendor ?? chips.vendor));
  if (spec.replicas === 1) return [ofVendor];
  const models = ranksStay ? [chipModel?.model] : [...new Set(ofVendor.map(({ chips }) => chips.model))];
  return models.map((model) => ofVendor.filter(({ chips }) => chips.model === model));
}

function byTopology({ spec: { topology } }: JobRecord, ranks: readonly PodRecord[], machines: Domain): Domain[] {
  if (!topology?.required) return [machines];
  const domainOf = ({ facts }: Machine): string | undefined => facts.labels[topology.domain];
  const anchors = ranks.length > 0 ? machines.filter(({ name }) => ranks.some(({ host }) => host === name)) : machines;
  return [...new Set(anchors.map(domainOf))].map((domain) => machines.filter((each) => domainOf(each) === domain));
}

/** The machines that no other waiting job has reserved. */
function unreserved({ machines, stored }: World, jobId?: string): Machine[] {
  const reserved = stored.reservingJobs().flatMap(({ id, reservedHosts = [] }) => (id === jobId ? [] : reservedHosts));
  return machines.filter(({ name }) => !reserved.includes(name));
}
