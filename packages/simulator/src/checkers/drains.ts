import { chipsOf, isExternal } from '@muster/fleet';
import { changesTo, type Checker, wasGivenRank, wasGranted, wasPlaced } from './checker.ts';

/** Cordoned hardware gets no work, a rolling drain keeps to its limit, and a drain costs a job nothing. */
export const checkDrains: Checker = ({ stored }, fail) => ({
  observe(event) {
    for (const change of changesTo('pods', event)) {
      const { after: pod } = change;
      // A repair is what a host is often drained for.
      const isNew = wasPlaced(change) && pod?.owner.name !== 'repair';
      if (!pod || pod.kind === 'foreign' || !(isNew || wasGivenRank(change) || wasGranted(change))) continue;
      const host = stored.hosts.get(pod.host);
      if ([host, ...chipsOf(stored, pod)].some((each) => each?.cordon?.queued === false))
        fail(`${pod.name} was given cordoned hardware on ${pod.host}`);
    }
    for (const { id, before, after } of changesTo('hosts', event)) {
      const rollout = after?.cordon?.rollout;
      if (!rollout || after.cordon.queued || !before?.cordon?.queued || before.cordon.rollout?.id !== rollout.id)
        continue;
      const out = [...stored.hosts.values()].filter(
        ({ cordon }) => cordon?.rollout?.id === rollout.id && !cordon.queued,
      );
      if (out.length > rollout.maxUnavailable) fail(`${id} takes its rolling drain past maxUnavailable`);
    }
    for (const { before, after: incident } of changesTo('incidents', event)) {
      if (before || !incident || incident.faults.find(isExternal)?.reason !== 'Drained') continue;
      if ((incident.charge ?? 'Free') !== 'Free') fail(`${incident.jobName} was charged for a drain`);
      if (stored.jobs.get(incident.jobId)?.spec.recovery.restart === 'never')
        fail(`${incident.jobName} was drained, though it is never to restart`);
    }
  },
});
