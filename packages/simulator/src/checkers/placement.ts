import { currentPods, hasSucceeded, isCurrent, type PodRecord } from '@muster/fleet';
import { WHOLE_CHIP } from '@muster/model';
import { changesTo, type Checker, wasGivenRank, wasPlaced } from './checker.ts';

/** No pod is placed past its namespace's quota, or outside the domain that its gang requires. */
export const checkPlacement: Checker = (world, fail) => {
  const { stored } = world;

  function checkQuota({ name, namespace, chips }: PodRecord): void {
    const quota = stored.quotas.get(namespace)?.spec;
    if (quota?.borrow === undefined || chips.length === 0) return;
    const held = [...stored.pods.values()]
      .filter((pod) => pod.namespace === namespace && pod.owner.kind !== 'Spares' && pod.holding && isCurrent(pod))
      .reduce((sum, pod) => sum + pod.chips.length * pod.demand.chipShare, 0);
    if (held > (quota.chips + quota.borrow) * WHOLE_CHIP) fail(`${name} takes ${namespace} past its quota`);
  }

  function checkDomain({ name, owner }: PodRecord): void {
    const job = stored.jobs.get(owner.uid);
    const topology = job?.spec.topology;
    if (!job || !topology?.required) return;
    // A slice may have gone without Muster knowing yet.
    const machines = currentPods(stored, job)
      .filter((pod) => !hasSucceeded(pod))
      .flatMap(({ host }) => world.machine(host) ?? []);
    const domains = new Set(machines.map(({ facts }) => facts.labels[topology.domain]));
    if (domains.size > 1) fail(`${name} spreads ${job.name} over ${domains.size} of ${topology.domain}`);
  }

  return {
    observe(event) {
      for (const change of changesTo('pods', event)) {
        const { after: pod } = change;
        if (!pod) continue;
        if (wasGivenRank(change) || (wasPlaced(change) && pod.kind === 'pool')) checkQuota(pod);
        if (wasGivenRank(change)) checkDomain(pod);
      }
    },
  };
};
