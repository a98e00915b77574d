import type { JobRecord, PodRecord } from '@muster/fleet';
import { changesTo, type Checker } from './checker.ts';

/** How old the cluster's answer may be when a job acts on it. */
const ANSWER_LASTS_MS = 2000;

/**
 * A job is preempted only by one of higher priority, or with a quota of its own to fill, that takes its hosts or its quota
 * in the same commit and waits for it. It stops whole, with its grace period, and spends no retry.
 */
export const checkPreemption: Checker = (world, fail) => ({
  observe(event) {
    const { stored, clock } = world;
    for (const { before, after: incident } of changesTo('incidents', event)) {
      if (before || incident?.faults[0]?.reason !== 'Preempted') continue;
      const victim = stored.jobs.get(incident.jobId);
      if (!victim) continue;
      const { priority, recovery } = victim.spec;
      const pods = changesTo('pods', event);
      const stops = pods.flatMap(({ before: was, after: pod }): PodRecord[] =>
        pod?.owner.uid === victim.id && pod.stop?.reason.startsWith('Preempted') && !was?.stop ? [pod] : [],
      );
      const outranks = ({ spec, namespace, maxPriority = Infinity }: JobRecord): boolean =>
        namespace === victim.namespace
          ? spec.priority > priority
          : Math.min(spec.priority, maxPriority) > Math.min(priority, victim.maxPriority ?? Infinity) ||
            stored.quotas.get(namespace) !== undefined;
      const isReplaced = pods.some(({ before: was, after: pod }) => {
        const job = pod && pod.kind === 'rank' && was?.kind !== 'rank' && stored.jobs.get(pod.owner.uid);
        if (!job || !outranks(job)) return false;
        const takesItsQuota =
          job.namespace === victim.namespace && stored.quotas.get(job.namespace)?.spec.borrow !== undefined;
        // An answer that is acted on in the commit that brings it is never stored.
        const takesItsShare =
          changesTo('jobs', event).some(({ id, before: asked }) => id === job.id && asked?.admission) ||
          world.hadLimitSince(job.namespace, clock.now() - ANSWER_LASTS_MS);
        return (
          takesItsQuota ||
          (takesItsShare && job.namespace === victim.namespace) ||
          stored.gangs.all.get(victim.id).some(({ host }) => host === pod.host)
        );
      });

      if (!isReplaced) fail(`${victim.name} was preempted, but no job of higher priority took its place`);
      if (recovery.restart === 'never') fail(`${victim.name} was preempted, though it is never to restart`);
      if (incident.charge !== 'Free') fail(`${victim.name} was charged for being preempted`);
      if (stored.gangs.current.get(victim.id).some(({ attempt }) => attempt <= incident.attempt)) {
        fail(`${victim.name} was preempted only in part`);
      }
      const hasGrace = recovery.mode === 'grace' && recovery.graceSeconds > 0;
      if (hasGrace && stops.some(({ stop }) => stop?.interrupted && stop.killedAt !== null)) {
        fail(`${victim.name} was preempted without its grace period`);
      }
    }
  },
});
