import { factType, isForeign, put, remove } from '@muster/fleet';
import { removeJob } from '@muster/rescheduler';

/** Their owners have gone on without a coordinator, so nothing is decided on what is stored of them. */
export const foreignJobsUnseen = factType('foreign jobs unseen', ({ fleet }) =>
  fleet
    .foreignJobs()
    .filter(isForeign)
    .map((job) => put('jobs', { ...job, foreign: { ...job.foreign, seen: false } })),
);

/** For a coordinator that is given no cluster: nothing would ever bring these records up to date. */
export const noCluster = factType('no cluster', (world) => [
  ...world.fleet.foreignJobs().flatMap((job) => removeJob(world, job, 'it is no longer protected')),
  ...[...world.fleet.hosts.values()].flatMap(({ id, agentless }) => (agentless ? [remove('hosts', id)] : [])),
]);
