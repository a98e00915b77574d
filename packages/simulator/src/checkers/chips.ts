import type { PodRecord } from '@muster/fleet';
import { type Demand, HOUR_MS, WHOLE_CHIP } from '@muster/model';
import type { PodProcess } from '../world/pod-process.ts';
import { changesTo, type Checker } from './checker.ts';

const ABANDON_AFTER_MS = 5000;

/** Live processes never take more than a machine has, and what they take stays held until they are gone. */
export const checkChips: Checker = (world, fail) => {
  /** Removing a host gives up its pods. Until it is back, nothing is held for them. */
  const removedHosts = new Set<string>();
  /** An agent lists no Kubernetes pod, so one that was written off long enough to be forgotten stays so. */
  const forgotten = new Set<string>();

  function checkRoom({ host, name, chips, order }: PodProcess): void {
    const neighbours = [...world.liveProcesses].filter((process) => process.host === host);
    const used = (resource: keyof Demand, users = neighbours): number =>
      users.reduce((sum, user) => sum + user.order.identity.demand[resource], 0);
    for (const chip of chips) {
      const holders = neighbours.filter((process) => process.chips.includes(chip));
      if (used('chipShare', holders) > WHOLE_CHIP) {
        fail(`chip ${chip} of ${host} is over-committed by ${holders.map((holder) => holder.name).join(', ')}`);
      }
    }
    for (const resource of ['milliCpu', 'memoryMiB'] as const) {
      if (used(resource) > (world.machine(host)?.facts[resource] ?? 0))
        fail(`${name} over-commits ${resource} on ${host}`);
    }
    if (neighbours.filter((process) => process.order.identity.port === order.identity.port).length > 1) {
      fail(`${name} shares its port on ${host}`);
    }
  }

  function checkAbandoned({ name, host, stop }: PodRecord): void {
    const outlivedMs = world.coordinator.now() - (stop?.killedAt ?? Infinity);
    if (world.stored.hosts.get(host)?.state !== 'Lost' && outlivedMs < ABANDON_AFTER_MS)
      fail(`${name} was abandoned before it had outlived SIGKILL by 5 s`);
  }

  return {
    observe(event) {
      // Only a start or an assignment adds to what is used.
      if (event.type === 'processStarted' || event.type === 'processAssigned') checkRoom(event.process);
      for (const { before, after: pod } of changesTo('pods', event)) {
        // A pod that was written off and turns up again is abandoned at once.
        if (pod?.abandoned && pod.state !== 'ended' && before?.abandoned === false && !before.writtenOff)
          checkAbandoned(pod);
        if (!pod && before?.kubernetes && world.coordinator.now() - (before.writtenOffAt ?? Infinity) >= HOUR_MS)
          forgotten.add(before.id);
      }
      for (const { id, after } of changesTo('hosts', event)) {
        if (!after) removedHosts.add(id);
        else if (after.connected) removedHosts.delete(id);
      }
    },
    afterStep() {
      for (const { id, name, host } of world.liveProcesses) {
        const pod = world.stored.pods.get(id);
        const held = pod !== undefined && pod.holding && pod.state !== 'ended';
        if (!held && !removedHosts.has(host) && !forgotten.has(id))
          fail(`${name} is alive on ${host}, but its chips are not held`);
      }
    },
  };
};
