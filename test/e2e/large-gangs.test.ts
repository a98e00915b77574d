import { expect, it } from 'vitest';
import { job, until } from '../support/cluster.mjs';
import { startFakeAgents } from '../support/fake-agents.mjs';
import { startFleet } from '../support/fixture.ts';

it('gives a pod of a large gang, whose peers are sent packed, the address of every rank', async () => {
  const { cluster } = await startFleet(['real']);
  await startFakeAgents(cluster, { count: 69 });

  const script = `cp "$MUSTER_PEERS" ${cluster.dir}/peers.json; exec sleep 600`;
  await cluster.apply(job('wide', { replicas: 70, chips: 8, script }));
  const written = await until('the real pod to copy its peers', () => JSON.parse(cluster.read('peers.json')));
  const { pods } = await cluster.jobReaches('wide', { attempt: 1 });
  expect(written).toHaveLength(70);
  expect(written).toEqual(pods.map(({ rank, host, address, port }) => ({ rank, host, address, port })));
});
