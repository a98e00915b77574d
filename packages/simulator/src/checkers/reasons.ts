import { ENDED_SINCE_BACKUP, type FaultRecord } from '@muster/fleet';
import { changesTo, type Checker } from './checker.ts';

const UNREADABLE = /^\s*$|undefined|null|NaN|Infinity|\[object/;

/** Every decision is stored with a reason that a person can read, and every fault blamed really happened. */
export const checkReasons: Checker = (world, fail) => {
  const { stored, processes } = world;
  const failedChips = new Set<string>();
  /** The pods of a backup that were not running when it was restored. */
  const endedByRestore = new Set<string>();

  function checkText(subject: string, reason: string): void {
    if (UNREADABLE.test(reason)) fail(`${subject} has no readable reason: "${reason}"`);
  }

  /** A stop that this commit orders has yet to arrive, so the signal came from before a restore. */
  const isStopUnrecorded = (podId: string): boolean => processes.get(podId)?.wasSignalled === true;

  function isReal({ reason, podId, host: name }: FaultRecord): boolean {
    const pod = stored.pods.get(podId);
    const host = stored.hosts.get(name);
    const mayHaveAny = pod?.kind === 'foreign' && pod.chips.length === 0;
    const chips = host?.chips.filter(({ id }) => mayHaveAny || pod?.chips.includes(id)) ?? [];
    const cause = processes.get(podId)?.ending?.cause;
    switch (reason) {
      case 'pod-failed':
        // Nothing in Kubernetes shows that an agent killed a pod, and a restore has lost the order.
        if (cause === 'signal') return pod?.runtime === 'kubernetes' && endedByRestore.has(podId);
        return cause === 'bug' || cause === 'chip' || cause === 'peer';
      case 'LeftEarly':
        return cause === 'finished';
      case 'CardUnhealthy':
        // Another scheduler may put a pod on a chip that failed its burn-in.
        return chips.some(
          ({ id, drill, latch }) =>
            drill !== null || latch?.reason.includes('burn-in') || failedChips.has(`${name} ${id}`),
        );
      case 'NodeUnhealthy':
        return !host || host.state === 'Lost' || cause === 'power' || pod?.hostRemovedAt !== undefined;
      case 'Disconnected':
        return cause === 'lease';
      case 'Drained':
        return [host, ...chips].some((each) => each?.cordon?.drain && !each.cordon.queued);
      // It has a checker of its own.
      case 'Preempted':
        return true;
      // Nothing in the simulation causes these.
      case 'Hung':
      case 'RelationFaultSeparate':
      case 'SubHealthFault':
        return false;
      case 'NotReady':
        return pod?.ready === false;
      case 'PodDeleted':
        if (pod?.mustReplace === ENDED_SINCE_BACKUP && cause !== undefined) return true;
        return world.requested.has(`pod ${podId}`) || endedByRestore.has(podId) || isStopUnrecorded(podId);
      case 'PredecessorStuck':
        return pod?.after.some((id) => stored.pods.get(id)?.abandoned) ?? false;
    }
  }

  return {
    observe(event) {
      if (event.type === 'chipFailed') failedChips.add(`${event.host} ${event.chip}`);
      for (const { id } of event.type === 'restored' ? stored.pods.values() : [])
        if (processes.get(id)?.ending !== null) endedByRestore.add(id);
      if (event.type !== 'committed') return;

      for (const { after: job } of changesTo('jobs', event)) if (job) checkText(job.name, job.reason);
      for (const { id, after: host } of changesTo('hosts', event)) {
        if (host && host.state !== 'Ready') checkText(id, host.reason);
        for (const chip of host?.chips ?? [])
          if (chip.health !== 'Healthy') checkText(`chip ${chip.id} of ${id}`, chip.reason);
      }
      for (const { after: pod } of changesTo('pods', event)) {
        if (pod) checkText(pod.name, pod.placement);
        if (pod?.stop) checkText(`the stop of ${pod.name}`, pod.stop.reason);
      }
      for (const { before, after: incident } of changesTo('incidents', event)) {
        // An instance may be removed, with its pods, in the commit that finds it faulty.
        if (!incident || !stored.jobs.get(incident.jobId)) continue;
        const subject = `incident ${incident.number} of ${incident.jobName}`;
        checkText(subject, incident.timeline.map(({ message }) => message).join(' '));
        for (const fault of incident.faults.filter(
          ({ podId }) => !before?.faults.some((known) => known.podId === podId),
        )) {
          checkText(subject, fault.message);
          if (!isReal(fault) && !world.explains(fault))
            fail(`${subject} blames something that did not happen: ${fault.reason}: ${fault.message}`);
        }
      }
    },
  };
};
