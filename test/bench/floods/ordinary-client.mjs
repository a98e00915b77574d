// Times one small write after another, between the messages `start` and `stop`. A thread, so that the flood's own work
// is no part of its times.
import { once } from 'node:events';
import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { parentPort, workerData } from 'node:worker_threads';

const PAUSE_MS = 5;
const WARM_UP_CALLS = 50;
let chips = 0;

async function call() {
  const quota = { apiVersion: 'muster.dev/v1', kind: 'Quota', metadata: { name: 'other' }, spec: { chips: ++chips } };
  const options = { method: 'PUT', headers: { authorization: `Bearer ${workerData.token}` } };
  const startedAt = performance.now();
  const [response] = await once(
    request(`${workerData.url}/api/v1/quotas/other`, options).end(JSON.stringify(quota)),
    'response',
  );
  const answer = await text(response);
  if (response.statusCode !== 200) throw new Error(answer);
  return performance.now() - startedAt;
}

let isTiming = false;
parentPort.on('message', async (order) => {
  isTiming = order === 'start';
  if (!isTiming) return;
  const samplesMs = [];
  while (isTiming) {
    samplesMs.push(await call());
    await sleep(PAUSE_MS);
  }
  parentPort.postMessage(samplesMs);
});

for (let calls = 0; calls < WARM_UP_CALLS; calls++) await call();
parentPort.postMessage('ready');
