// What an ordinary client sees while another floods the coordinator, beside what it sees in quiet.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { flood } from '../support/floods/flooder.mjs';
import { FLOODS } from '../support/floods/kinds.mjs';
import { memoryOf } from '../support/memory.mjs';
import { percentiles, withCluster } from './measure.mjs';

const QUIET_MS = 500;
const FLOOD_MS = 1000;

export const NOTES = `Each flood has a coordinator of its own. An ordinary client on its own thread, with another token,
changes a quota every 5 ms, which is one durable commit. Each row gives that client's p50 and p99 during the flood, the
same in quiet just before it, the median time of one of the flood's attempts up to its refusal, and the coordinator's peak RSS.`;

/** The times of the ordinary client's calls while `during` runs. */
async function timeCalls(client, during) {
  client.postMessage('start');
  await during();
  client.postMessage('stop');
  const [samplesMs] = await once(client, 'message');
  const { p50, p99 } = percentiles(samplesMs);
  return `${p50.toFixed(1)}/${p99.toFixed(0)} ms`;
}

async function measure(cluster, kind) {
  const workerData = { url: cluster.url, token: cluster.token };
  const client = new Worker(new URL('floods/ordinary-client.mjs', import.meta.url), { workerData });
  try {
    await once(client, 'message');
    const quiet = await timeCalls(client, () => sleep(QUIET_MS));
    let flooded;
    const results = await flood(cluster, kind, async (attempted) => {
      flooded = await timeCalls(client, () => Promise.all([attempted, sleep(FLOOD_MS)]));
    });
    const stray = results.find(({ outcome }) => !kind.outcome.test(outcome));
    if (stray) throw new Error(`${kind.name}: ${stray.outcome}`);
    const refusal =
      kind.isRefused === false
        ? 'held off'
        : `refused in ${percentiles(results.map(({ ms }) => ms)).p50.toFixed(0)} ms`;
    return `${flooded} (quiet ${quiet}); ${refusal}; ${memoryOf(cluster.coordinator).peakMiB.toFixed(0)} MiB`;
  } finally {
    await client.terminate();
  }
}

export async function run(report) {
  for (const kind of FLOODS)
    report({ what: kind.name, result: await withCluster({}, (cluster) => measure(cluster, kind)) });
}
