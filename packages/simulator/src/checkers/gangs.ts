import { chipsOf, currentPods, type PodRecord } from '@muster/fleet';
import { changesTo, type Checker, wasGivenRank } from './checker.ts';

/**
 * A commit that places any pod fills every rank once, on one chip model of the job's first vendor, and only when earlier
 * jobs of its name have ended. A job runs or succeeds only if all its ranks, or its leader, really did.
 */
export const checkGangs: Checker = ({ stored, processes }, fail) => {
  const vendors = new Map<string, string>();

  function checkChips(pod: PodRecord, gang: PodRecord[]): void {
    const chips = gang.flatMap((each) => chipsOf(stored, each));
    if (gang.length > 1 && new Set(chips.map(({ model }) => model)).size > 1)
      fail(`${pod.name} was placed in a gang of several chip models`);
    for (const { vendor } of chipsOf(stored, pod)) {
      const first = vendors.get(pod.owner.uid) ?? vendor;
      if (vendor !== first) fail(`${pod.name} takes its job from ${first} to ${vendor}`);
      vendors.set(pod.owner.uid, first);
    }
  }

  function checkName({ name, namespace, owner }: PodRecord): void {
    for (const other of stored.pods.values()) {
      const isNamesake = other.owner.kind === 'Job' && other.owner.name === owner.name && other.namespace === namespace;
      const isAwaited = !other.abandoned || ('holdsName' in other && other.holdsName && !other.freezes && !other.exit);
      if (isNamesake && !stored.jobs.get(other.owner.uid) && other.stop && other.state !== 'ended' && isAwaited)
        fail(`${name} was placed while ${other.name} was still ending`);
    }
  }

  return {
    ofStore: [vendors],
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
        const gang = [...(job ? currentPods(stored, job) : []), ...preempted];
        checkChips(pod, gang);
        if (pod.attempt === 1 && pod.rank === 0) checkName(pod);
        const ranks = gang.map(({ rank }) => rank).sort((a, b) => a - b);
        if (ranks.length !== job?.spec.replicas || ranks.some((rank, index) => rank !== index)) {
          fail(`${pod.name} was placed in a gang that is not whole: it has ranks ${ranks.join(', ')}`);
        }
      }
      for (const { before, after: job } of changesTo('jobs', event)) {
        if (!job || job.phase === before?.phase || (job.phase !== 'Running' && job.phase !== 'Succeeded')) continue;
        if (job.phase === 'Succeeded' && job.spec.completion === 'leader') {
          const leaders = stored.gangs.all.get(job.id).filter(({ rank }) => rank === 0);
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
  };
};
