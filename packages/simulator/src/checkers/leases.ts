import type { Settings } from '@muster/fleet';
import type { PodProcess } from '../world/pod-process.ts';
import type { Checker } from './checker.ts';

const LONGEST_LEASE_MS = 8000;
const ROUNDING_MS = 1;

/** As the docs give it. It is not taken from the coordinator, whose figure is being checked. */
export function promisedLeaseMs({ lostAfterMs }: Settings): number {
  return Math.min(LONGEST_LEASE_MS, lostAfterMs * 0.8);
}

/** Under `onDisconnect: stop` a pod dies when its lease ends and no sooner. */
export const checkLeases: Checker = (world, fail) => {
  const { clock } = world;
  const leaseMs = promisedLeaseMs(world.settings);
  const lastWordAt = new Map<string, number>();
  /** When each host sent the latest heartbeat that it knows was heard. */
  const answeredAt = new Map<string, number>();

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
      if (event.type === 'processStopped' && event.process.ending?.cause === 'lease') checkKill(event.process);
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
