import { expect, it } from 'vitest';
import { job, until } from '../support/cluster.mjs';
import { FakeAgent, startFakeAgents } from '../support/fake-agents.mjs';
import { startFleet } from '../support/fixture.ts';

/** As agents were before they knew packed peers. */
class OlderAgent extends FakeAgent {
  send({ takesPackedPeers: _unknown, ...message }) {
    super.send(message);
  }
}

it('gives a large gang the same peers whether its agents take them packed or not', async () => {
  const { cluster } = await startFleet(['real']);
  const [older] = await startFakeAgents(cluster, { count: 69, Agent: OlderAgent });
  const told = new Promise((resolve) => (older.onOrders = ({ peers }) => resolve(peers[0].peers)));

  const script = `cp "$MUSTER_PEERS" ${cluster.dir}/peers.json; exec sleep 600`;
  await cluster.apply(job('wide', { replicas: 70, chips: 8, script }));
  const written = await until('the real pod to copy its peers', () => JSON.parse(cluster.read('peers.json')));
  expect(written).toHaveLength(70);
  expect(written).toEqual(await told);
});
