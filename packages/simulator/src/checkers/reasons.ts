import type { FaultRecord } from '@muster/fleet';
import { changesTo, type Checker } from './checker.ts';

const UNREADABLE = /^\s*$|undefined|null|NaN|Infinity|\[object/;

/** Every decision is stored with a reason that a person can read, and every fault blamed really happened. */
export const checkReasons: Checker = (world, fail) => {
  const { stored, processes } = world;
  const failedChips = new Set<string>();
  const subjectsOfRequests = new Set<string>();

  function checkText(subject: string, reason: string): void {
    if (UNREADABLE.test(reason)) fail(`${subject} has no readable reason: "${reason}"`);
  }

  function isReal({ reason, podId, host: name }: FaultRecord): boolean {
    const pod = stored.pods.get(podId);
    const host = stored.hosts.get(name);
    const cause = processes.get(podId)?.ending?.cause;
    switch (reason) {
      case 'pod-failed':
        return cause === 'bug' || cause === 'chip' || cause === 'peer';
      case 'LeftEarly':
        return cause === 'finished';
      case 'CardUnhealthy':
        return (host?.chips ?? []).some(
          ({ id, drill }) => pod?.chips.includes(id) && (drill !== null || failedChips.has(`${name} ${id}`)),
        );
      case 'NodeUnhealthy':
        return !host || host.state === 'Lost' || cause === 'power';
      case 'Disconnected':
        return cause === 'lease';
      // It has a checker of its own.
      case 'Preempted':
        return true;
      // Nothing in the simulation causes these.
      case 'Hung':
      case 'Drained':
      case 'RelationFaultSeparate':
      case 'SubHealthFault':
        return false;
      case 'NotReady':
        return pod?.ready === false;
      case 'PodDeleted':
        return subjectsOfRequests.has(`pod ${podId}`);
      case 'PredecessorStuck':
        return pod?.after.some((id) => stored.pods.get(id)?.abandoned) ?? false;
    }
  }

  return {
    observe(event) {
      if (event.type === 'chipFailed') failedChips.add(`${event.host} ${event.chip}`);
      if (event.type === 'requested') subjectsOfRequests.add(event.request.subject);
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
        if (!incident) continue;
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
