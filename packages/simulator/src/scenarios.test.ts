// Coincidences that random faults reach too seldom, forced over and over.
import { needsLease } from '@muster/model';
import { expect, test } from 'vitest';
import { CALM } from './fault-phase.ts';
import type { Fault } from './faults/fault.ts';
import { simulate } from './simulate.ts';
import { deletePod, WORKLOAD } from './workload.ts';

const SEEDS = 5;

/** The stop is stored but lost with its connection. The next one renews the lease, but gets no orders for a while. */
const undeliveredStop: Fault = {
  name: 'undelivered stop',
  weight: 1,
  lastsMs: [11_000, 14_000],
  inject(world) {
    const process = world.dice.pick([...world.liveProcesses].filter(({ order }) => needsLease(order)));
    const pod = process && world.stored.pods.get(process.id);
    if (!pod || world.store.failing) return null;
    deletePod(world, pod);
    world.machine(pod.host)?.resetConnection();
    const cancel = world.clock.after(1, () => (world.store.failing = true));
    return () => {
      cancel();
      world.store.failing = false;
    };
  },
};

test('a rank is not replaced while a full disk keeps its stop from a reconnected host', async () => {
  const workload = WORKLOAD.filter(({ name }) => name === 'submit job');
  let injected = 0;
  for (let seed = 1; seed <= SEEDS; seed++) {
    const { counts } = await simulate({ seed, intensity: CALM, workload, faults: [undeliveredStop] });
    injected += counts.get(undeliveredStop.name) ?? 0;
  }
  expect(injected).toBeGreaterThan(0);
});
