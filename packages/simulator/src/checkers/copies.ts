import { isStart } from '../world/events.ts';
import type { PodProcess } from '../world/pod-process.ts';
import { changesTo, type Checker } from './checker.ts';

/** Two copies of a rank never run at once, in one job or in two of one name, unless the job has `onDisconnect: keep`. */
export const checkCopies: Checker = (world, fail) => {
  /** Those whose host an operator wrongly said was down, or removed while it had witnesses out of Muster's reach. */
  const saidToBeGone = new Set<string>();
  const isRunning = ({ order, ending, frozen }: PodProcess): boolean => !order.deferred && !ending && !frozen;
  const isGuarded = ({ id, order }: PodProcess): boolean =>
    (order.stopOnDisconnect || order.identity.freezes === true) && !saidToBeGone.has(id);

  function check(process: PodProcess): void {
    const { owner, namespace, rank } = process.order.identity;
    if (owner.kind !== 'Job' || !isRunning(process) || !isGuarded(process)) return;
    for (const other of world.liveProcesses) {
      const { identity } = other.order;
      const isSameJob =
        identity.owner.kind === 'Job' && identity.owner.name === owner.name && identity.namespace === namespace;
      if (other !== process && isSameJob && identity.rank === rank && isRunning(other) && isGuarded(other))
        fail(`${process.name} on ${process.host} overlaps ${other.name} on ${other.host}`);
    }
  }

  return {
    observe(event) {
      if (isStart(event) || event.type === 'processThawed') check(event.process);
      for (const { after: pod } of changesTo('pods', event)) {
        if (pod?.hostRemovedAt && !pod.freezes) saidToBeGone.add(pod.id);
      }
    },
  };
};
