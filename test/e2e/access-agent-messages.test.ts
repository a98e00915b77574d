// Every message of the agent protocol, sent about one host's chips and pod by everyone who is not that host.
import { agentMessageSchema } from '@muster/model';
import { expect, it } from 'vitest';
import { job } from '../support/cluster.mjs';
import { startFleet } from '../support/fixture.ts';
import { hello, join, joinToken, openSocket } from '../support/sockets.mjs';

const POD_ID = 'POD_ID';
const identity = {
  id: POD_ID,
  name: 'train-0',
  namespace: 'default',
  owner: { kind: 'Job', name: 'train', uid: '0'.repeat(16) },
  rank: 0,
  attempt: 1,
  chips: [],
  demand: { chipShare: 0, milliCpu: 0, memoryMiB: 0 },
  port: 1,
};
const exit = { cause: 'exited', code: 1, logTail: '' };

/** Add a row for a new message, naming host `a` and its pod wherever it can. */
const TABLE: Record<string, object> = {
  hello: { ...hello, name: 'a', host: { ...hello.host, labels: { 'muster.dev/host': 'a' } }, pods: [identity] },
  heartbeat: { host: 'a', sentAt: 1 },
  chips: { host: 'a', chips: [], error: 'the probe failed', askedAt: null },
  conditions: { host: 'a', conditions: [{ name: 'disk', severity: 'Failed', message: 'is full' }] },
  containers: { host: 'a', containers: { engine: 'docker', version: '1', allowedMounts: ['/'] } },
  pod: { id: POD_ID, state: 'ended', ready: false, exit },
  killed: { id: POD_ID },
  termTaken: { host: 'a', term: POD_ID, unreachable: ['a'] },
  termReleased: { host: 'a', term: POD_ID },
  leaseLapsed: { host: 'a' },
  preparing: { id: POD_ID, trouble: 'forged' },
  kubeletListing: { host: 'a', pods: [] },
  podTrace: { requestId: 1, objects: [] },
  podNews: { id: POD_ID, undelivered: 'forged', stalledMs: 1e6 },
  briefAnswer: { requestId: 1, logTail: 'forged' },
  execData: { execId: 0, stream: 'stdout', base64: btoa('forged') },
  execCredit: { execId: 0, bytes: 1 },
  execEnd: { execId: 0, outcome: 0 },
  readings: { host: 'a', requestId: 1, chips: [] },
  log: { requestId: 1, chunk: { base64: btoa('forged'), offset: 0, ended: true } },
};

it('has a row for every message', () => {
  const types = agentMessageSchema.options.map(({ shape }) => shape.type.value);
  expect(Object.keys(TABLE).sort()).toEqual(types.sort());
});

it('lets no message change a host or its pod, unless it comes with the credential of that host', async () => {
  const { cluster } = await startFleet([], ['--suspect-after', '5m', '--lost-after', '10m']);
  const owner = await openSocket(cluster, 'agent', (await join(cluster, 'a')).credential);
  owner.send(hello);
  await cluster.reaches('hosts', 'a', { schedulable: true });
  await cluster.apply(job('train'));
  const state = async () => ({ host: await cluster.get('hosts', 'a'), pods: await cluster.list('pods') });
  const before = await state();
  const [{ metadata: pod }] = before.pods;
  const frameOf = (type: string) => JSON.stringify({ v: 1, type, ...TABLE[type] }).replaceAll(POD_ID, pod.uid);

  // No message can be sent without a socket.
  const tokens = [null, joinToken(cluster), cluster.token];
  for (const [role, namespaces] of [['viewer'], ['operator', ['default']]]) {
    tokens.push((await cluster.api('POST', 'tokens', { name: role, role, namespaces })).token);
  }
  for (const token of tokens) await expect(openSocket(cluster, 'agent', token)).rejects.toThrow('401');

  const other = await openSocket(cluster, 'agent?name=a', (await join(cluster, 'other')).credential);
  const sendAndSettle = async (type: string, sentAt: number) => {
    other.send(frameOf(type));
    other.send({ v: 1, type: 'heartbeat', sentAt });
    await other.received((message) => message.type === 'ack' && message.sentAt === sentAt);
  };
  for (const [index, type] of Object.keys(TABLE).entries()) {
    await sendAndSettle(type, 100 + index);
    expect(await state(), type).toEqual(before);
  }

  // A log is answered only by the host that was asked.
  owner.send({ v: 1, type: 'pod', id: pod.uid, state: 'running', ready: true, exit: null });
  await cluster.jobReaches('train', { phase: 'Running' });
  const reading = cluster.api('GET', `namespaces/default/pods/${pod.name}/log`);
  const { requestId } = await owner.received(({ type }) => type === 'readLog');
  other.send({ ...JSON.parse(frameOf('log')), requestId });
  await sendAndSettle('heartbeat', 200);
  owner.send({ v: 1, type: 'log', requestId, chunk: { base64: btoa('true'), offset: 0, ended: false } });
  expect(atob((await reading).base64)).toBe('true');

  // The same frame does count when it comes from the pod's own host.
  owner.send(frameOf('pod'));
  await cluster.jobReaches('train', { attempt: 2 });
});
