import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { CUTS } from '../beds/network.mjs';
import { until } from '../support/cluster.mjs';
import { onHost } from '../support/fixture.ts';
import { converged, startNetwork, STOP } from '../support/network-fixture.ts';

it.concurrent.for(['both ways', 'towards the coordinator', 'towards the host'])(
  'moves the work of a host that is cut off %s, and ends what it kept when it returns',
  async (direction, context) => {
    const { network, ledger } = await startNetwork(context, ['far']);
    const [kept] = await ledger.run('keep', { chips: 1, recovery: { onDisconnect: 'keep' } });
    await ledger.run('stop', { chips: 1, onTerm: '', recovery: { ...STOP, retries: 0 } });
    await Promise.all([network.addHost('a'), network.addHost('b')]);
    await ledger.run('gang', { replicas: 3, chips: 5, recovery: { mode: 'force' } });

    await network.cut(['far'], CUTS[direction]);
    // Its order is lost, or else the report that it started.
    await network.apply(ledger.job('pinned', { chips: 1, ...onHost('far') }));
    await network.reaches('hosts', 'far', { state: 'Lost' });

    expect(await ledger.running('keep', 2)).toMatchObject([{ beside: expect.arrayContaining([kept.pid]) }]);
    await ledger.running('stop', 2);
    expect(ledger.overlaps('stop')).toEqual([]);
    // Two hosts are too few for the gang, so none of it runs there.
    await network.jobReaches('gang', { phase: 'Recovering' });
    await until('the other ranks to end', () => ledger.alive('gang').every(({ host }) => host === 'far'));
    expect(ledger.starts('gang')).toHaveLength(3);

    await network.heal(['far']);
    await converged(network, ledger);
    expect(ledger.starts('gang')).toHaveLength(6);
  },
);

it('opens the breaker when every host is cut off, and disturbs nothing when all reconnect at once', async (context) => {
  const hosts = ['a', 'b', 'c', 'd', 'e'];
  const { network, ledger } = await startNetwork(context, hosts);
  const ranks = await ledger.run('train', { replicas: 5, chips: 5 });
  await ledger.run('stop', { replicas: 2, chips: 3, recovery: { ...STOP, retries: 0 } });

  await network.cut(hosts, CUTS['both ways']);
  for (const host of hosts) await network.reaches('hosts', host, { state: 'Suspect', reason: /breaker/ });
  expect(await network.api('GET', 'breaker')).toMatchObject({ open: true, silentHosts: 5 });
  await until('the pods that asked for it to stop', () => ledger.alive('stop').length === 0);
  await network.heal(hosts);
  await converged(network, ledger);

  await network.cut(hosts, CUTS['with resets']);
  for (const host of hosts) await network.reaches('hosts', host, { schedulable: false });
  await sleep(500);
  await network.heal(hosts);
  await converged(network, ledger);

  // A host is Ready as it is heard, but the breaker closes only at the next sweep.
  await expect.poll(() => network.api('GET', 'breaker'), { timeout: 30_000 }).toMatchObject({ open: false });
  expect(ledger.starts('train')).toHaveLength(ranks.length);
  expect(ledger.overlaps('stop')).toEqual([]);
});

it('takes no notice of a hello that was held up until after the next connection', async (context) => {
  const { network, ledger } = await startNetwork(context, ['a']);
  const dials = () => network.log('a').match(/connected to the coordinator"/g).length;

  // The handshake is small and passes. The hello is not, and TCP goes on sending it after the agent has given up.
  await network.crash('a');
  await network.cut(['a'], CUTS['for large packets']);
  await network.startAgent('a');
  await until('the agent to give up', () => network.log('a').includes('no answer within'));
  await network.heal(['a']);
  await until('the next connection', () => dials() === 2);
  await ledger.run('train', { chips: 8 });
  await sleep(3000);
  await converged(network, ledger);
  expect(ledger.starts('train')).toHaveLength(1);
});
