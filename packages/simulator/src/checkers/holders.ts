import { claimedNames, grantOf, isDeferred, type PodRecord } from '@muster/fleet';
import type { Assignment } from '@muster/model';
import { changesTo, type Checker, wasGranted, wasGivenRank } from './checker.ts';

/** A pod has one holder at a time, in the records and in what its process is told, and a used one is not passed on. */
export const checkHolders: Checker = ({ stored }, fail) => {
  /** By pod id: who has had the process, unless `Noop` has since declared it fit for another. */
  const users = new Map<string, string>();

  /** By pod id: whom a store that has since been restored had given it to. That order may still be on its way. */
  const earlierUsers = new Map<string, string>();

  function userOf({ identity: { owner, rank, attempt }, env }: Pick<Assignment, 'identity' | 'env'>): string {
    return owner.kind === 'Job'
      ? `rank ${rank} of ${owner.name}, attempt ${attempt}`
      : `${env.MUSTER_CLAIM} of ${env.CLAIMED_AT}`;
  }

  function handOver(pod: PodRecord): void {
    const claim = stored.claims.get(grantOf(pod)?.claimId ?? '');
    const user = userOf({ identity: pod, env: { ...claim?.spec.env, MUSTER_CLAIM: claim?.name ?? '' } });
    if (users.has(pod.id)) fail(`${pod.name} went to ${user} as ${users.get(pod.id)} had left it`);
    users.set(pod.id, user);
  }

  function checkAssigned(assignment: Pick<Assignment, 'identity' | 'env'>): void {
    const { id, name } = assignment.identity;
    if (userOf(assignment) !== users.get(id))
      fail(`${name} was assigned to ${userOf(assignment)}, but given to ${users.get(id) ?? 'nobody'}`);
  }

  function checkLists(): void {
    const listers = new Map<string, string>();
    for (const claim of stored.claims.values()) {
      for (const name of claimedNames(claim)) {
        if (listers.has(name)) fail(`${name} has two holders: ${listers.get(name)} and ${claim.name}`);
        listers.set(name, claim.name);
        const pod = stored.podsByClaim.get(claim.id).find((each) => each.name === name);
        if (!pod || pod.stop) fail(`${claim.name} lists ${name}, which is not its to use`);
      }
    }
  }

  return {
    ofStore: [users],
    observe(event) {
      if (event.type === 'restored') for (const [id, user] of users) earlierUsers.set(id, user);
      const pods = changesTo('pods', event);
      if (pods.length + changesTo('claims', event).length > 0) checkLists();
      for (const change of pods) {
        const { id, before, after: pod } = change;
        if (!pod) continue;
        const returned = grantOf(before) && grantOf(before)?.claimId !== grantOf(pod)?.claimId;
        if (returned && !isDeferred(pod) && stored.pools.get(pod.owner.uid)?.spec.recycle === 'Noop') users.delete(id);
        if (wasGranted(change) || wasGivenRank(change)) handOver(pod);
      }
      if (event.type === 'sent' && event.message.type === 'orders') event.message.assign.forEach(checkAssigned);
      if (event.type === 'processAssigned' && earlierUsers.get(event.process.id) !== userOf(event.process.order))
        checkAssigned(event.process.order);
    },
  };
};
