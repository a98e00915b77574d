import { currentPods } from '@muster/fleet';
import { changesTo, type Checker, wasGivenRank } from './checker.ts';

/** A commit that places any pod fills every rank once, and a job runs or succeeds only if all its ranks, or its leader, really did. */
export const checkGangs: Checker = ({ stored, processes }, fail) => ({
  observe(event) {
    const changes = changesTo('pods', event);
    for (const { after: pod } of changes.filter(wasGivenRank)) {
      if (!pod) continue;
      const job = stored.jobs.get(pod.owner.uid);
      // A gang may be preempted in the very commit that places it.
      const preempted = changes.flatMap(({ before, after }) =>
        after?.owner.uid === pod.owner.uid && !before?.stop && after.stop?.reason.startsWith('Preempted')
          ? [after]
          : [],
      );
      const ranks = [...(job ? currentPods(stored, job) : []), ...preempted]
        .map(({ rank }) => rank)
        .sort((a, b) => a - b);
      if (ranks.length !== job?.spec.replicas || ranks.some((rank, index) => rank !== index)) {
        fail(`${pod.name} was placed in a gang that is not whole: it has ranks ${ranks.join(', ')}`);
      }
    }
    for (const { before, after: job } of changesTo('jobs', event)) {
      if (!job || job.phase === before?.phase || (job.phase !== 'Running' && job.phase !== 'Succeeded')) continue;
      if (job.phase === 'Succeeded' && job.spec.completion === 'leader') {
        const leaders = stored.podsByOwner.get(job.id).filter(({ rank }) => rank === 0);
        if (!leaders.some(({ id }) => processes.get(id)?.ending?.cause === 'finished'))
          fail(`${job.name} is Succeeded, which is true of only ranks other than its leader`);
        continue;
      }
      const ranks = currentPods(stored, job)
        .flatMap(({ id }) => processes.get(id) ?? [])
        .filter(({ ending }) => job.phase === 'Running' || ending?.cause === 'finished');
      if (ranks.length < job.spec.replicas)
        fail(`${job.name} is ${job.phase}, which is true of only ${ranks.length} ranks`);
    }
  },
});
