// Holds the fake hosts of crowd.mjs, away from the process that keeps the time.
import { Cluster } from '../../support/cluster.mjs';
import { startFakeAgents } from '../../support/fake-agents.mjs';
import { SteadyAgent } from '../scale/steady-agent.mjs';

process.on('disconnect', () => process.exit());
process.once('message', async ({ count, ...where }) => {
  // Only a client of the parent's cluster.
  const cluster = Object.assign(Object.create(Cluster.prototype), where);
  await startFakeAgents(cluster, { count, Agent: SteadyAgent });
  process.send('connected');
});
process.send('listening');
