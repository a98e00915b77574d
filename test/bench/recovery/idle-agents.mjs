// What a connected agent without pods costs its host, at the default probe interval.
import { setTimeout as sleep } from 'node:timers/promises';
import { dcmiStandIn } from '../../support/dcmi.mjs';
import { memoryOf } from '../../support/memory.mjs';
import { addAscendHost } from '../../support/npu-smi.mjs';
import { addNvidiaHost, addTpuHost } from '../../support/other-vendors.mjs';
import { cpuMs, withCluster } from '../measure.mjs';

/** Leaves the start, and the garbage collection that follows it, out of the figures. */
const SETTLE_SECONDS = 15;
const SECONDS = 60;

export function measureIdleAgents() {
  return withCluster({ hosts: ['simulated'] }, async (cluster) => {
    const dcmi = dcmiStandIn(cluster, 'ascend');
    await addAscendHost(cluster, 'ascend', { env: dcmi.env, hasLinks: true });
    await addNvidiaHost(cluster, 'nvidia');
    await addTpuHost(cluster, 'tpu');
    await sleep(SETTLE_SECONDS * 1000);
    const pids = [...cluster.agents].map(([probe, agent]) => [probe, agent.process.pid]);
    pids.push(["ascend's DCMI watcher", dcmi.subscribers().at(-1)]);
    return Promise.all(pids.map(async ([probe, pid]) => ({ probe, ...(await observe(pid)) })));
  });
}

async function observe(pid) {
  const before = cpuMs(pid);
  let rssMiB = 0;
  for (let second = 0; second < SECONDS; second++) {
    await sleep(1000);
    rssMiB = Math.max(rssMiB, memoryOf({ pid }).rssMiB);
  }
  const after = cpuMs(pid);
  const percent = (whose) => (100 * (after[whose] - before[whose])) / (SECONDS * 1000);
  return { seconds: SECONDS, rssMiB, cpuPercent: percent('own'), childrenCpuPercent: percent('children') };
}
