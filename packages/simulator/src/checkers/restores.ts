import { type PodRecord, qualifiedName } from '@muster/fleet';
import { isStart } from '../world/events.ts';
import type { PodProcess } from '../world/pod-process.ts';
import { changesTo, type Checker } from './checker.ts';

/** After a restore Muster ends no pod that it holds or does not know, and starts no rank that still runs. */
export const checkRestores: Checker = ({ stored, liveProcesses, deleted }, fail) => {
  /** The processes that a restore found. */
  const survivors = new Set<PodProcess>();

  function checkStart({ id, name, order: { identity } }: PodProcess): void {
    for (const other of identity.owner.kind === 'Job' ? survivors : []) {
      const { owner, namespace, rank } = other.order.identity;
      const isSame = owner.kind === 'Job' && owner.name === identity.owner.name && namespace === identity.namespace;
      const pod = stored.pods.get(other.id);
      const isGivenUp = pod?.stop ?? deleted.has(`host ${other.host}`);
      if (isSame && rank === identity.rank && other.id !== id && !other.ending && !isGivenUp)
        fail(`${name} was started while ${other.name} still runs its rank on ${other.host}`);
    }
  }

  function checkStop({ id, name, namespace, owner, kind, stop }: PodRecord): void {
    const subjects = [`pod ${id}`, `pool ${owner.name}`, `job ${qualifiedName({ namespace, name: owner.name })}`];
    const isAsked = subjects.some((subject) => deleted.has(subject));
    if ((kind === 'unknown' || stored.restoreHolds.get(owner.uid)) && !isAsked)
      fail(`${name} was stopped while it was held after a restore: ${stop?.reason}`);
  }

  return {
    observe(event) {
      if (event.type === 'restored') for (const process of liveProcesses) survivors.add(process);
      if (survivors.size === 0) return;
      // An order from before the restore may still be on its way.
      if (isStart(event) && stored.pods.get(event.process.id)) checkStart(event.process);
      for (const { before, after } of changesTo('pods', event))
        if (after?.stop && !before?.stop && !after.exit) checkStop(after);
    },
  };
};
