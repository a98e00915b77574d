import { instanceSetView } from '@muster/api';
import { limitOf } from '@muster/model';
import { changesTo, type Checker } from './checker.ts';

/** How the reason of a stop begins when a fault forced it. */
const FAULT = /^(?!Drained)[\w-]+: |^its job failed/;

/** A rollout or a drain takes a ready instance only within `maxUnavailable`, and only after it has left the endpoints. */
export const checkInstanceSets: Checker = ({ stored, requested }, fail) => {
  /** The jobs that were in the endpoints before this commit. */
  const serving = new Set<string>();

  return {
    ofStore: [serving],
    observe(event) {
      if (event.type !== 'committed') return;
      const views = [...stored.instanceSets.values()].map((set) => instanceSetView(stored, set));
      const incidents = changesTo('incidents', event);
      for (const { before, after } of changesTo('jobs', event)) {
        if (!before?.instance || !serving.has(before.name)) continue;
        const { name, namespace, instance } = before;
        const set = views.find(({ metadata }) => metadata.uid === instance.setId);
        const faults = incidents.flatMap((each) =>
          each.after?.jobId === before.id && each.after.faults.length !== each.before?.faults.length
            ? each.after.faults
            : [],
        );
        const isDrained = faults.length > 0 && faults.every(({ reason }) => reason === 'Drained');
        const wasStopped = after ? isDrained : faults.length === 0 && !requested.has(`job ${namespace}/${name}`);
        // A fault in the same commit may have taken it out of the endpoints first.
        const wasHit = changesTo('pods', event).some(
          ({ before: old, after: pod }) =>
            old?.owner.uid === before.id && (!pod?.ready || FAULT.test(pod.stop?.reason ?? '')),
        );
        if (wasHit) continue;
        if (wasStopped && instance.leaveMs > 0) fail(`${name} was stopped while it was in the endpoints`);
        if (!set || instance.index >= set.spec.instances || (after?.instance?.leavingSince ?? null) === null) continue;
        const ready = set.status.instances.filter((each) => each.ready && each.index < set.spec.instances);
        if (set.spec.instances - ready.length > limitOf(set.spec, set.spec.instances))
          fail(`${name} takes ${set.metadata.name} past maxUnavailable`);
      }
      serving.clear();
      for (const { job, ready } of views.flatMap(({ status }) => status.instances)) if (ready) serving.add(job);
    },
  };
};
