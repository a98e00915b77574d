import { expect, it, onTestFinished } from 'vitest';
import { MetadataServer } from '../../../../test/support/cloud/metadata-server.mjs';
import { Metadata } from './metadata.ts';
import { identifyWorker } from './worker.ts';

async function workerWith(key: string, value: string) {
  const server = await new MetadataServer().listen();
  onTestFinished(() => server.close());
  const url = server.add('vm', { id: 's', type: 'v4-16', workers: 2, index: 1 });
  server.set('vm', `attributes/${key}`, value);
  return identifyWorker(new Metadata(url, { warn() {} }), 's');
}

it.each([
  ['unknown:unknown:10.0.0.1,unknown:unknown:10.0.0.2', '10.0.0.2'],
  ['t1v-n-0a-w-0:17:10.0.0.1,t1v-n-0a-w-1:18:10.0.0.2\n', '10.0.0.2'],
  ['train-w-0,train-w-1', 'train-w-1'],
  ['a.us-east5-a.c.p.internal, b.us-east5-a.c.p.internal', 'b.us-east5-a.c.p.internal'],
  ['10.0.0.1,10.0.0.2', '10.0.0.2'],
  ['fd20::1,fd20::2', 'fd20::2'],
  ['w-0:1:fd20::1,w-1:2:fd20::2', 'fd20::2'],
  ['unknown:unknown:10.0.0.1,unknown:unknown:unknown', undefined],
  ['only-one', undefined],
])('finds worker 1 in the endpoints %j', async (endpoints, address) => {
  expect((await workerWith('worker-network-endpoints', endpoints)).address).toBe(address);
});

it.each([
  "ALT: 'true'\nENABLE_ICI_RESILIENCY: 'false'\nNODE_ID: ''\nTOPOLOGY: '4x4x8'\nWRAP: 'true,true,true'\nZONE: 'z'\n",
  'TPU_TOPOLOGY_ALT: "true"\r\nENABLE_ICI_RESILIENCY: false\r\nTOPOLOGY: 4x4x8\r\nTPU_TOPOLOGY_WRAP: true,true,true',
])('takes the topology from tpu-env (%#)', async (text) => {
  expect((await workerWith('tpu-env', text)).tpuEnv).toEqual({
    TPU_TOPOLOGY: '4x4x8',
    TPU_TOPOLOGY_WRAP: 'true,true,true',
    TPU_TOPOLOGY_ALT: 'true',
    ENABLE_ICI_RESILIENCY: 'false',
  });
});
