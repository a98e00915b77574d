// Agents on Ascend hosts with a failing chip, and on a 950, through stand-ins for the driver's tools and library.
import { expect, it } from 'vitest';
import { drawTable, LAYOUTS } from '../../packages/probes/src/ascend/test-tables.ts';
import { until } from '../support/cluster.mjs';
import { dcmiStandIn } from '../support/dcmi.mjs';
import { startFleet } from '../support/fixture.ts';
import { addAscendHost } from '../support/npu-smi.mjs';

async function startHost(layout: keyof typeof LAYOUTS, ...quirks: string[]) {
  const { cluster, ledger } = await startFleet();
  const dcmi = dcmiStandIn(cluster, 'a');
  for (const quirk of quirks) dcmi.begin(quirk);
  const options = { table: drawTable(LAYOUTS[layout]), env: dcmi.env, args: ['--probe-interval', '200ms'] };
  const npuSmi = await addAscendHost(cluster, 'a', options);
  const chips = async () => (await cluster.get('hosts', 'a')).status.chips;
  await until('the library to list the chips', async () => (await chips())[0]?.physicalId === 8);
  const [pod] = await ledger.run('train', { chips: 1, recovery: { mode: 'force' } });
  return { cluster, ledger, dcmi, npuSmi, chips, chip: pod.chips[0] };
}

it("moves work on a 950's events, raised or one-off", async () => {
  const { ledger, dcmi, chip } = await startHost('950', '950');
  dcmi.emit('raised', chip, '80E01801');
  const [second] = await ledger.running('train', 2);
  expect(second.chips).not.toContain(chip);
  dcmi.emit('once', second.chips[0], '80E18005');
  expect((await ledger.running('train', 3))[0].chips).not.toContain(second.chips[0]);
});

it('moves work off a chip that loses its first row, and hears events while the library has lost others', async () => {
  const { cluster, ledger, dcmi, npuSmi, chips, chip } = await startHost('910B', 'hang-chip', 'lose-card');
  npuSmi.prints(drawTable(LAYOUTS['910B'], (rows, { index }) => (index === chip ? rows.slice(1) : rows)));
  expect((await ledger.running('train', 2))[0].chips).not.toContain(chip);
  expect((await cluster.get('jobs', 'train')).status.retriesLeft).toBe(3);
  expect((await chips()).filter(({ health }) => health !== 'Healthy')).toMatchObject([{ id: chip, model: '910B3' }]);

  const other = chip === 3 ? 0 : 3;
  dcmi.emit('raised', other, '80E01801');
  await until('the event to count', async () => (await chips())[other].health === 'Unhealthy');
  expect(dcmi.subscribers()).toHaveLength(1);
});
