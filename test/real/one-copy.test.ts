// Under the default `onDisconnect`, judged by what the pods themselves write.
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it, type TestContext } from 'vitest';
import { COORDINATOR, CUTS, type Network } from '../beds/network.mjs';
import { until } from '../support/cluster.mjs';
import { Journal } from '../support/journal.mjs';
import { converged, LOST_AFTER_MS, startNetwork } from '../support/network-fixture.ts';

/** The job's ranks are on the first hosts, one on each. */
async function startJob(context: TestContext, hosts: string[], replicas = 1) {
  const { network, ledger } = await startNetwork(context, hosts.slice(0, replicas));
  const journal = new Journal(join(network.dir, 'journal'));
  await ledger.run('train', { replicas, chips: 8, script: journal.script, recovery: { retries: 0 } });
  for (const host of hosts.slice(replicas)) await network.addHost(host);
  const hasWitnesses = ({ status }) => status.witnesses.length === Math.min(hosts.length - 1, 3);
  await until('every host to have witnesses', async () => (await network.list('hosts')).every(hasWitnesses));
  return { network, ledger, journal };
}

function isFrozen(network: Network, host: string): boolean {
  const pods = join(network.agents.get(host).dataDir, 'pods');
  return readdirSync(pods).some((id) => existsSync(join(pods, id, 'frozen')));
}

async function cut(network: Network, hosts: string[], how: string) {
  await network.cut(hosts, CUTS[how]);
  return () => network.heal(hosts);
}

async function isolate(network: Network, hosts: string[]) {
  const mends = [await network.separate(hosts), await cut(network, hosts, 'both ways')];
  return () => Promise.all(mends.map((mend) => mend()));
}

/** Each befalls host a, and returns how to mend it. */
const SHAPES: Record<string, [hosts: string, fault: (network: Network) => Promise<() => unknown>]> = {
  'its agent is dead': ['ab', (network) => network.crash('a').then(() => () => network.startAgent('a'))],
  'its agent is stalled': ['abc', (network) => network.freeze('a').then(() => () => network.thaw('a'))],
  'it is cut off from everything': ['ab', (network) => isolate(network, ['a'])],
  'it reaches only the other hosts': ['abc', (network) => cut(network, ['a'], 'both ways')],
  'the coordinator does not hear it': ['ab', (network) => cut(network, ['a'], 'towards the coordinator')],
  'it does not hear the coordinator': ['ab', (network) => cut(network, ['a'], 'towards the host')],
  'its connections are reset': ['ab', (network) => cut(network, ['a'], 'with resets')],
  'it is cut off along with a witness': ['abcd', (network) => isolate(network, ['a', 'b'])],
};

it.concurrent.for(Object.keys(SHAPES))('replaces a rank with no overlap when %s', async (shape, context) => {
  const [hosts, inject] = SHAPES[shape];
  const { network, ledger, journal } = await startJob(context, hosts.split(''));
  const mend = await inject(network);
  await ledger.running('train', 2);
  await until('the new copy to write', () => journal.count(2) > 10);
  expect(ledger.alive('train')).toHaveLength(2);

  await mend();
  await converged(network, ledger);
  expect(journal.overlaps()).toEqual([]);
});

it.concurrent(
  'keeps a replaced rank frozen when its host finds the others again, and the coordinator is gone',
  async (context) => {
    const { network, ledger, journal } = await startJob(context, ['a', 'b', 'c']);
    const mend = await isolate(network, ['a']);
    await ledger.running('train', 2);
    await network.crash(COORDINATOR);
    for (const host of ['a', 'b', 'c']) await network.crash(host).then(() => network.startAgent(host));
    await mend();
    await sleep(LOST_AFTER_MS);
    expect(isFrozen(network, 'a')).toBe(true);

    await network.startCoordinator();
    await converged(network, ledger);
    expect(journal.overlaps()).toEqual([]);
  },
);

it.concurrent('replaces nothing while most hosts are cut off together, and pauses nothing either', async (context) => {
  const { network, ledger, journal } = await startJob(context, ['a', 'b', 'c']);
  const mend = await isolate(network, ['a', 'b']);
  await network.jobReaches('train', { phase: 'Recovering', reason: /for as long as b may vouch for it/ });
  const written = journal.count(1);
  await sleep(LOST_AFTER_MS);
  expect(journal.count(1)).toBeGreaterThan(written);
  expect(ledger.starts('train')).toHaveLength(1);

  await mend();
  await converged(network, ledger);
  expect(journal.overlaps()).toEqual([]);
});

it.concurrent.for([1, 2, 4])(
  'pauses nothing through a 60 s outage of the coordinator, in a fleet of %i',
  { timeout: 180_000 },
  async (size, context) => {
    const hosts = ['a', 'b', 'c', 'd'].slice(0, size);
    const { network, ledger, journal } = await startJob(context, hosts, Math.min(size, 3));
    await network.crash(COORDINATOR);
    await sleep(20_000);
    await network.crash('a').then(() => network.startAgent('a'));
    // As when the coordinator's machine is a host too.
    if (size === 4) await network.killHost('d');
    await sleep(40_000);
    if (size === 4) await network.startAgent('d');
    await network.startCoordinator();
    await converged(network, ledger);

    expect(ledger.starts('train')).toHaveLength(Math.min(size, 3));
    expect(journal.longestPauseSeconds()).toBeLessThan(LOST_AFTER_MS / 2000);
    for (const host of hosts) expect(network.log(host)).not.toContain('the lease ran out');
  },
);

it.concurrent('says that the peer port is blocked, freezes in an outage, and thaws afterwards', async (context) => {
  const { network, ledger, journal } = await startJob(context, ['a', 'b']);
  expect(await network.doctor('a')).toMatchObject({
    stdout: expect.stringMatching(/ok +witnesses +b at 192\.0\.2\.3:7463/),
  });
  await network.separate(['a']);
  await network.crash('a').then(() => network.startAgent('a'));
  expect((await network.doctor('a')).stdout).toMatch(/problem +witnesses .*open the peer port/);
  const problems = async () => (await network.api('GET', 'status')).problems;
  await context.expect
    .poll(problems, { timeout: 30_000 })
    .toContainEqual(
      expect.objectContaining({ name: 'a', needsPerson: true, message: expect.stringMatching(/cannot reach b/) }),
    );

  await network.crash(COORDINATOR);
  await until('the pod to freeze', () => isFrozen(network, 'a'));
  await sleep(500);
  const written = journal.count(1);
  await sleep(1000);
  expect(journal.count(1)).toBe(written);

  await network.startCoordinator();
  await until('the pod to thaw', () => journal.count(1) > written);
  await converged(network, ledger);
  expect(ledger.starts('train')).toHaveLength(1);
});
