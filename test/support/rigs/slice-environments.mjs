import { SLICE_LABEL, SLICE_TYPE_LABEL, tpuShapeOf, WORKER_INDEX_LABEL } from '@muster/model';
import { Rig, ScriptedAgent } from './rig.mjs';

/** By rank, the variables of a job on hosts that are labelled as one TPU slice. Their agents also report `facts`. */
export async function sliceEnvironments(type, facts = {}) {
  const { workers = 1, chipsPerWorker: chips = 4 } = tpuShapeOf(type) ?? {};
  const rig = await Rig.start([]);
  for (let index = 0; index < workers; index++) {
    const name = `worker-${index}`;
    const agent = (rig.agents[name] = new ScriptedAgent(rig, name, { chips }));
    const labels = { [SLICE_LABEL]: 'one', [SLICE_TYPE_LABEL]: type, [WORKER_INDEX_LABEL]: String(index) };
    Object.assign(agent.facts, { labels }, facts);
    for (const chip of agent.chips) chip.vendor = 'tpu';
    await rig.addHost(name);
  }
  await rig.submit('train', { replicas: workers, chips, slice: type });
  return rig.hostsOf('train').map((host) => rig.agents[host].orders('start')[0].env);
}
