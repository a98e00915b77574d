import type { Command, Engine } from '@muster/engine';
import {
  datesOf,
  hasEnded,
  type JobRecord,
  keptLongEnoughBefore,
  type Plan,
  put,
  remove,
  type World,
} from '@muster/fleet';
import { sum } from '@muster/model';
import { deleteResource } from './commands/delete.ts';

/** Few enough not to hold up a heartbeat. A plan that has reached this has left more to do. */
const WRITES_PER_BATCH = 1000;
/** However many have finished since, whoever waits for a job has this long to see how it ended. */
const SHORTEST_KEEP_MS = 60_000;

/** Forgets all that is due, a batch at a time. */
export async function sweepOldRecords(engine: Engine, keepMs: number, keepRecords: number): Promise<void> {
  const sweep: Command<boolean> = (world) => {
    const plan = forgetOldRecords(world, keepMs, keepRecords);
    return { plan, reply: () => plan.length >= WRITES_PER_BATCH };
  };
  while (await engine.request(sweep));
}

/**
 * Deletes the jobs that finished, the tokens that expired and the pods that went with their host this long ago.
 * All records are kept in memory, so a job also goes once those that finished later have `keepRecords` between them.
 */
export function forgetOldRecords(world: World, keepMs: number, keepRecords = Infinity): Plan {
  const { fleet, now } = world;
  const dueBefore = keptLongEnoughBefore(world, keepMs);
  const tokens = [...fleet.tokens.values()].filter(({ expiresAt }) => expiresAt !== null && expiresAt <= dueBefore);
  const pods = [...fleet.pods.values()].filter(
    ({ hostRemovedAt = Infinity, holding, stop }) => !holding && stop !== null && now - hostRemovedAt >= keepMs,
  );
  return [
    ...forgetFinishedJobs(world, keepMs, keepRecords),
    ...tokens.map(({ id }) => remove('tokens', id)),
    ...pods.map(({ id }) => remove('pods', id)),
  ];
}

/** A job takes its pods and incidents along. */
function forgetFinishedJobs(world: World, keepMs: number, keepRecords: number): Plan {
  const { fleet } = world;
  const today = datesOf(world).latest;
  const dateOf = ({ keptSince = today }: JobRecord): number => keptSince;
  const dueBefore = keptLongEnoughBefore(world, keepMs);
  const mayGoBefore = datesOf(world).earliest - SHORTEST_KEEP_MS;
  const recordsOf = ({ id }: JobRecord): number => 1 + fleet.podsByOwner.count(id) + fleet.incidentsByJob.count(id);
  // The others go with their PodGroup, or their custom resource.
  const jobs = [...fleet.jobs.values()].filter((job) => hasEnded(job) && !job.foreign && !job.source);
  let laterRecords = sum(jobs.map(recordsOf));

  const plan: Plan = [];
  for (const job of jobs.sort((a, b) => dateOf(a) - dateOf(b))) {
    if (plan.length >= WRITES_PER_BATCH) break;
    const { id, namespace, name, keptSince } = job;
    laterRecords -= recordsOf(job);
    const isDue = dateOf(job) <= dueBefore || (laterRecords >= keepRecords && dateOf(job) <= mayGoBefore);
    if (keptSince === undefined || keptSince > today) plan.push(put('jobs', { ...job, keptSince: today }));
    // A pod that has not been seen to end needs its job to explain it.
    else if (isDue && !fleet.podsByOwner.get(id).some(({ holding }) => holding))
      for (const action of deleteResource({ kind: 'Job', namespace, name })(world).plan) plan.push(action);
  }
  return plan;
}
