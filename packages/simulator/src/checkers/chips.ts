import type { PodRecord } from '@muster/fleet';
import { type Demand, type PodOrder, WHOLE_CHIP } from '@muster/model';
import { isStart } from '../world/events.ts';
import type { PodProcess } from '../world/pod-process.ts';
import { changesTo, type Checker } from './checker.ts';

const ABANDON_AFTER_MS = 5000;

/** Live processes never take more than a machine has, and what they take stays held until they are gone. */
export const checkChips: Checker = (world, fail) => {
  /** Removing a host gives up its pods. Until it is back, or back after a restore, nothing is held for them. */
  const removedHosts = new Set<string>();

  function checkRoom({ id, host, name, chips, order }: PodProcess): void {
    // Kubernetes does not know of a repair or a burn-in. What Muster must do about that is checked with the repairs.
    const isTask = ({ identity }: PodOrder): boolean => identity.owner.kind === 'Host';
    const counts = (other: PodProcess): boolean =>
      !(world.isForeign(id) && isTask(other.order)) && !(isTask(order) && world.isForeign(other.id));
    const neighbours = world.processesOn(host).filter(counts);
    const used = (resource: Exclude<keyof Demand, 'others'>, users = neighbours): number =>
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
    const { port } = order.identity;
    if (port > 0 && neighbours.filter((process) => process.order.identity.port === port).length > 1) {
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
      if (event.type === 'restored') for (const { name } of world.machines) removedHosts.add(name);
      // Only a start or an assignment adds to what is used.
      if (isStart(event)) checkRoom(event.process);
      for (const { before, after: pod } of changesTo('pods', event)) {
        // A pod of a removed host that turns up again is abandoned at once.
        if (pod?.abandoned && pod.state !== 'ended' && before?.abandoned === false && !before.hostRemovedAt)
          checkAbandoned(pod);
      }
      for (const { id, before, after } of changesTo('hosts', event)) {
        // It may join again in the commit that removes it.
        if (before && before.uid !== after?.uid && !after?.connected) removedHosts.add(id);
        else if (world.isListed(id)) removedHosts.delete(id);
      }
    },
    afterStep() {
      for (const { id, name, host } of world.liveProcesses) {
        const pod = world.stored.pods.get(id);
        const held = pod !== undefined && pod.holding && pod.state !== 'ended';
        if (!held && !removedHosts.has(host) && !world.isForeign(id))
          fail(`${name} is alive on ${host}, but its chips are not held`);
      }
    },
  };
};
