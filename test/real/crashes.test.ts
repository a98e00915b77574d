import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { COORDINATOR } from '../beds/network.mjs';
import { until } from '../support/cluster.mjs';
import { onHost } from '../support/fixture.ts';
import { converged, LOST_AFTER_MS, startNetwork, startWriters, STOP } from '../support/network-fixture.ts';

it.concurrent(
  'keeps every acknowledged write and every pod when the coordinator is frozen or killed',
  async (context) => {
    // Too few hosts for the breaker to be what saves them.
    const { network, ledger } = await startNetwork(context, ['a', 'b']);
    const ranks = await ledger.run('train', { replicas: 2, chips: 5 });
    await ledger.run('stop', { chips: 1, recovery: { ...STOP, retries: 0 } });
    const writers = startWriters(network, { count: 4, pauseMs: 0 });

    await writers.progress();
    await network.freeze(COORDINATOR);
    await Promise.all([
      sleep(LOST_AFTER_MS + 1000),
      until('the lease to end', () => ledger.alive('stop').length === 0),
    ]);
    await network.thaw(COORDINATOR);
    for (let round = 0; round < 3; round++) {
      await writers.progress();
      await network.crash(COORDINATOR);
      await network.startCoordinator();
    }

    await writers.stopAndCheck();
    await converged(network, ledger);
    expect(ledger.starts('train')).toHaveLength(ranks.length);
    expect(ledger.overlaps('stop')).toEqual([]);
  },
);

it.concurrent('finishes a recovery though the coordinator is killed at each of its stages', async (context) => {
  const { network, ledger } = await startNetwork(context, ['a', 'b']);
  const setup = `[ "$MUSTER_ATTEMPT" = 1 ] || ${network.gate('start')}`;
  const script = `[ "$MUSTER_ATTEMPT" = 1 ] || exec sleep 600; ${network.gate('checkpointed')}; exit 143`;
  const [first] = await ledger.run('train', { replicas: 2, chips: 8, setup, script, onTerm: '' });
  const crashAt = async (stage: string, meanwhile: () => unknown) => {
    await network.reaches('incidents', 'train-1', { stage });
    await network.crash(COORDINATOR);
    await meanwhile();
    await network.startCoordinator();
  };

  network.setChips(first.host, { 3: 'Critical' });
  await crashAt('Stopping', async () => {
    network.open('checkpointed');
    await until('the ranks to end', () => ledger.alive().length === 0);
  });
  await crashAt('Placing', () => network.setChips(first.host, {}));
  await crashAt('Starting', () => network.open('start'));

  await converged(network, ledger);
  expect(ledger.starts('train').map(({ attempt }) => attempt)).toEqual([1, 1, 2, 2]);
});

it.concurrent(
  'moves the work of an agent that is frozen or loses power, and not of one that restarts',
  async (context) => {
    const { network, ledger } = await startNetwork(context, ['frozen', 'restarted', 'unpowered']);
    await ledger.run('gang', { replicas: 3, chips: 5, recovery: { mode: 'force', retries: 0 } });
    await ledger.run('stays', { chips: 1, ...onHost('restarted') });
    await ledger.run('stop', { chips: 1, ...onHost('frozen'), recovery: { ...STOP, retries: 0 } });

    await Promise.all([network.freeze('frozen'), network.crash('restarted'), network.killHost('unpowered')]);
    await network.startAgent('restarted');
    for (const host of ['frozen', 'unpowered']) await network.reaches('hosts', host, { state: 'Lost' });
    await until('the frozen host to stop the pod that asked for it', () => ledger.alive('stop').length === 0);
    await Promise.all([network.thaw('frozen'), network.startAgent('unpowered')]);

    await converged(network, ledger);
    expect(ledger.starts('stays')).toHaveLength(1);
  },
);

it.concurrent('ends no pod when every disk is full, and acts on a fault once there is room', async (context) => {
  const { network, ledger } = await startNetwork(context, ['a']);
  await ledger.run('chatty', { chips: 1, script: 'while sleep 0.2; do echo step; done', recovery: STOP });
  const [faulty] = await ledger.run('faulty', { chips: 1, recovery: { mode: 'force' } });
  const writers = startWriters(network);
  await writers.progress();

  await network.fillDisk(COORDINATOR);
  network.setChips('a', { [faulty.chips[0]]: 'Critical' });
  await network.fillDisk('a');
  await until('writes to be refused', async () => (await network.request('GET', '/readyz')).status === 503);
  await network.crash('a');
  await network.startAgent('a');
  // Longer than a lease, which therefore has to be renewed.
  await sleep(LOST_AFTER_MS);
  expect(ledger.alive()).toHaveLength(2);

  await network.freeDisk('a');
  await network.freeDisk(COORDINATOR);
  await writers.progress();
  await writers.stopAndCheck();
  await ledger.running('faulty', 2);
  await converged(network, ledger);
  expect(ledger.starts('chatty')).toHaveLength(1);
});
