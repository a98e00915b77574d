import { isStart } from '../world/events.ts';
import type { PodProcess } from '../world/pod-process.ts';
import { changesTo, type Checker } from './checker.ts';

const LONGEST_LEASE_MS = 8000;
const ROUNDING_MS = 1;

/** Under `onDisconnect: stop` a pod dies when its lease ends and no sooner, and a rank never runs twice at once. */
export const checkLeases: Checker = (world, fail) => {
  const { clock, stored } = world;
  const leaseMs = Math.min(LONGEST_LEASE_MS, world.settings.lostAfterMs * 0.8);
  const lastWordAt = new Map<string, number>();
  /** When each host sent the latest heartbeat that it knows was heard. */
  const answeredAt = new Map<string, number>();
  /** Removing a host is the operator's word that its pods are gone, and Muster does not wait to see. */
  const ofRemovedHosts = new Set<string>();

  function checkOverlap({ id, name, order: { identity, stopOnDisconnect } }: PodProcess): void {
    if (!stopOnDisconnect || identity.owner.kind !== 'Job' || ofRemovedHosts.has(id)) return;
    for (const other of world.liveProcesses) {
      const { owner, rank } = other.order.identity;
      const sameRank =
        other.id !== id && owner.kind === 'Job' && owner.uid === identity.owner.uid && rank === identity.rank;
      if (sameRank && !other.ending && !ofRemovedHosts.has(other.id))
        fail(`${name} overlaps ${other.name} on ${other.host}`);
    }
  }

  function checkKill({ name, host, order }: PodProcess): void {
    const silentMs = clock.now() - (answeredAt.get(host) ?? -Infinity);
    if (!order.stopOnDisconnect || silentMs < leaseMs - ROUNDING_MS) fail(`${name} was killed before its lease ended`);
  }

  return {
    observe(event) {
      if (event.type === 'delivered') {
        lastWordAt.set(event.host, clock.now());
        if (event.message.type === 'ack')
          answeredAt.set(event.host, event.message.sentAt - (world.machine(event.host)?.agent?.clockErrorMs ?? 0));
      }
      if (isStart(event)) checkOverlap(event.process);
      if (event.type === 'processStopped' && event.process.ending?.cause === 'lease') checkKill(event.process);
      for (const { after: pod } of changesTo('pods', event)) {
        if (pod?.hostRemovedAt && !stored.hosts.get(pod.host)) ofRemovedHosts.add(pod.id);
      }
    },
    afterStep() {
      for (const { name, host, order, ending } of world.liveProcesses) {
        const overdue =
          order.stopOnDisconnect && !ending && clock.now() - (lastWordAt.get(host) ?? 0) > leaseMs + ROUNDING_MS;
        if (overdue) fail(`${name} has outlived its lease`);
      }
    },
  };
};
