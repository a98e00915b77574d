// Agents that read their chips with the Ascend probe.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { isAlive } from '../support/cluster.mjs';
import { SHORT_CLOCKS, SHORT_LOST_AFTER_MS, startFleet } from '../support/fixture.ts';
import { addAscendHost, withCritical } from '../support/npu-smi.mjs';
import { openSocket } from '../support/sockets.mjs';

const data = process.env.MUSTER_TEST_DATA ?? '';
const published = (name: string) => readFileSync(join(data, 'npu-smi', `${name}.txt`), 'utf8');
/** Without the programs that ran on it, which would keep work off its chips. */
const idle = (table: string) =>
  table.replaceAll(/^\|[\d ]+\| \d+ .*\n/gm, '').replaceAll(/\d+ *\/ 65536/g, '3300 / 65536');

describe.skipIf(!data)('on published npu-smi output', () => {
  it("moves a two-host job to the third host when a chip's row turns Critical, its retries unspent", async () => {
    const { cluster, ledger } = await startFleet();
    const tables = { a: '910b1-8cards-24.1.rc3', b: '910b2-wide-26.1.1', c: '910b3-busy-24.1.0' };
    const tools = new Map();
    for (const [host, name] of Object.entries(tables)) {
      // Three layouts, but a gang takes one chip model.
      const table = idle(published(name)).replaceAll(/910B\d/g, '910B3');
      tools.set(host, await addAscendHost(cluster, host, { table }));
    }
    const [healthy, faulty] = await ledger.run('train', { replicas: 2, chips: 8 });
    const third = [...tools.keys()].find((host) => host !== healthy.host && host !== faulty.host);

    const npuSmi = tools.get(faulty.host);
    npuSmi.prints(withCritical(npuSmi.table, 3));
    expect(await ledger.running('train', 2)).toMatchObject([{ host: healthy.host }, { host: third }]);

    expect(ledger.alive()).toMatchObject([{ attempt: 2 }, { attempt: 2 }]);
    expect((await cluster.get('jobs', 'train')).status).toMatchObject({
      retriesLeft: 3,
      reason: expect.stringContaining(`CardUnhealthy: chip 3 of ${faulty.host}: reports Critical`),
    });
    const { chips } = (await cluster.get('hosts', faulty.host)).status;
    expect(chips.filter(({ health }) => health !== 'Healthy')).toMatchObject([{ id: 3, simulated: false }]);
  });

  it('uses the healthy twin of a chip that is Critical from the start', async () => {
    const { cluster, ledger } = await startFleet();
    await addAscendHost(cluster, 'a', { table: published('310p3-duo-critical-25.0.rc1.b033') });
    expect(await ledger.run('serve', { chips: 7 })).toMatchObject([{ chips: [0, 1, 2, 3, 5, 6, 7] }]);
  });

  it('evicts nothing when the driver prints an error instead of a table', async () => {
    const { cluster, ledger } = await startFleet();
    const npuSmi = await addAscendHost(cluster, 'a', { args: ['--probe-interval', '100ms'] });
    const ranks = await ledger.run('train', { chips: 8 });

    npuSmi.prints(published('error-init-8005'));
    await cluster.reaches('hosts', 'a', { state: 'Ready', schedulable: false, probeError: /-8005/ });
    expect(await ledger.running('train', 1)).toEqual(ranks);
    expect(ledger.alive()).toEqual(ranks);
  });
});

it('keeps heartbeats and pods going while npu-smi hangs, and takes no new work until it answers', async () => {
  const { cluster, ledger } = await startFleet([], SHORT_CLOCKS);
  // A heartbeat that waited for one reading would come too late to save the host.
  const args = ['--probe-interval', '200ms', '--probe-timeout', `${SHORT_LOST_AFTER_MS + 500}ms`];
  const npuSmi = await addAscendHost(cluster, 'a', { args });
  const [resident] = await ledger.run('resident', { chips: 4, recovery: { onDisconnect: 'stop' } });
  const watch = await openSocket(cluster, 'watch?kind=Host');

  npuSmi.hang();
  await cluster.reaches('hosts', 'a', { schedulable: false, probeError: /did not answer/ });
  await cluster.apply(ledger.job('newcomer', { chips: 4 }));
  await cluster.jobReaches('newcomer', { phase: 'Pending', attempt: 0, reason: /without a chip reading/ });
  expect(npuSmi.hungPids().slice(0, -1).filter(isAlive)).toEqual([]);

  npuSmi.resume();
  expect(await ledger.running('newcomer', 1)).toMatchObject([{ beside: [resident.pid] }]);
  expect((await cluster.get('jobs', 'resident')).status.incidents).toBe(0);
  expect(watch.messages.map(({ items }) => items[0].status.state)).not.toContain('Lost');
});
