import { changesTo, type Checker } from './checker.ts';

/** A pod starts once and is signalled only when ordered, and no stop is ordered without a cause. */
export const checkOrders: Checker = ({ stored, processes }, fail) => {
  const delivered = new Set<string>();
  const started = new Set<string>();

  return {
    observe(event) {
      if (event.type === 'delivered' && event.message.type === 'orders') {
        for (const { identity } of event.message.start) delivered.add(`${event.host} start ${identity.id}`);
        for (const { id, signal } of event.message.stop) delivered.add(`${event.host} ${signal} ${id}`);
      }
      if (event.type === 'processStarted') {
        const { id, name, host } = event.process;
        if (started.has(id)) fail(`${name} was started twice`);
        if (!delivered.has(`${host} start ${id}`)) fail(`${name} was started without an order`);
        started.add(id);
      }
      if (event.type === 'signalled') {
        const { id, name, host } = event.process;
        if (!delivered.has(`${host} ${event.signal} ${id}`)) fail(`${name} got ${event.signal} without an order`);
      }
      for (const { before, after: pod } of changesTo('pods', event)) {
        const job = pod?.kind === 'rank' && stored.jobs.get(pod.owner.uid);
        if (!job || !pod.stop || before?.stop) continue;
        // That the incident's faults are real is checked with the reasons.
        const caused = changesTo('incidents', event).some(({ after }) => after?.jobId === job.id);
        const failedUnready = job.reason.startsWith('NotReady');
        // That its leader had finished is checked with the gangs.
        const isDone = job.phase === 'Succeeded';
        // A final exit is checked with the retries.
        const failedLate = job.reason.endsWith('makes final');
        const isOutlived = changesTo('pods', event).some(
          ({ before: was, after }) => was?.kind === 'unknown' && after?.kind === 'rank' && after.owner.uid === job.id,
        );
        const instanceQuit =
          job.instance &&
          stored.podsByOwner.get(job.id).some(({ id }) => processes.get(id)?.ending?.cause === 'finished');
        // The attempt is taken back whole, so that the job holds nothing for it.
        // With `restart: never`, the same commit fails the job if one of its ranks had started.
        const cannotRequeue = job.phase === 'Failed' && job.spec.recovery.restart === 'never';
        const isWithdrawn = job.admission?.refusal !== undefined && (job.queued || cannotRequeue) && pod.attempt === 0;
        if (!caused && !isWithdrawn && !failedUnready && !isDone && !failedLate && !isOutlived && !instanceQuit)
          fail(`${pod.name} was told to stop, though its job was neither deleted nor hit by a fault`);
      }
    },
  };
};
