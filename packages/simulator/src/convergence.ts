// What a healed world must come to. Each function names something still amiss, or returns null.
import { currentPods, hasEnded, isCurrent, type JobRecord } from '@muster/fleet';
import { whyPoolsUnsettled } from './pool-convergence.ts';
import { domainsFor, roomFor, unreserved } from './room.ts';
import type { Machine } from './world/machine.ts';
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
  }
  for (const pod of stored.pods.values()) {
    const live = world.processes.get(pod.id)?.gone === false;
    if (pod.holding !== live)
      return `${pod.name} ${live ? 'runs without holding' : 'does not run but holds'} its chips`;
    if (live && !isCurrent(pod)) return `${pod.name} fills no rank but has not ended`;
  }
  for (const { id, name, gone } of world.machines.flatMap(({ processes }) => [...processes.records.values()])) {
    if (gone) return `the agent still keeps the exit of ${name}`;
    if (!stored.pods.get(id)) return `${name} runs unknown to the coordinator`;
  }
  for (const { charge, jobName } of stored.incidents.values()) {
    if (charge === 'Provisional') return `a charge to ${jobName} is still provisional`;
  }
  for (const job of stored.jobs.values()) {
    const problem = whyJobUnsettled(world, job);
    if (problem) return `${job.name} is ${job.phase} (${job.reason}) but ${problem}`;
  }
  return whyPoolsUnsettled(world);
}

/** After every job, pool and claim has been deleted. */
export function whyNotEmpty(world: World): string | null {
  // A removed host's pods are remembered for an hour, in case it joins again with them.
  const pod = [...world.stored.pods.values()].find(({ writtenOff }) => !writtenOff);
  if (pod) return `${pod.name} is still stored`;
  const table = (['jobs', 'incidents', 'pools', 'claims'] as const).find((name) => world.stored[name].size > 0);
  return table ? `the table of ${table} is not empty` : whyUnsettled(world);
}

function whyJobUnsettled(world: World, job: JobRecord): string | null {
  const pods = currentPods(world.stored, job);
  if (hasEnded(job)) return pods.some(({ holding }) => holding) ? 'holds chips' : null;
  const vacancies = job.spec.replicas - pods.length;
  if (job.queued) {
    // Spares yield to any waiting job.
    const occupants = [...world.liveProcesses].filter(({ order }) => order.identity.owner.kind !== 'Spares');
    const open = new Set(unreserved(world, job.id));
    const roomIn = (machines: readonly Machine[]): number =>
      machines.reduce(
        (sum, machine) => sum + (open.has(machine) ? roomFor(machine, job.spec.template, occupants) : 0),
        0,
      );
    return domainsFor(job, pods, world.machines).some((domain) => roomIn(domain) >= vacancies) ? 'would fit' : null;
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
