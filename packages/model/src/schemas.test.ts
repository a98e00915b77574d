import { resolve } from 'node:path';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { damaged, damagedData, forAll, expectNoHang, valueOrRefusal } from '../../../test/support/properties.mjs';
import { MANIFESTS } from '../../../test/support/manifests.mjs';
import {
  agentMessageSchema,
  check,
  coordinatorMessageSchema,
  cordonRequestSchema,
  demandOf,
  demandSchema,
  eventQuerySchema,
  execRequestSchema,
  faultCodeSchema,
  manifestSchema,
  mountSchema,
  MusterError,
  parse,
  parseJson,
  providerSettingsSchema,
  routes,
  templateSchema,
  tokenRequestSchema,
  vendorRulesSchema,
  watchQuerySchema,
} from './index.ts';

const id = '0123456789abcdef';
const demand = { chipShare: 1000, milliCpu: 0, memoryMiB: 0 };
const identity = {
  id,
  name: 'a-0',
  namespace: 'default',
  owner: { kind: 'Job', name: 'a', uid: id },
  rank: 0,
  attempt: 0,
  chips: [0],
  demand,
  port: 20_000,
};
const chip = {
  vendor: 'ascend',
  card: 0,
  chip: 0,
  logicId: 0,
  physicalId: null,
  model: '910B3',
  reportedHealth: 'OK',
  networkUp: true,
  simulated: false,
  codes: [{ code: '0x80e01801', severity: 2 }],
};
const host = { agentVersion: '1', address: '10.0.0.1', labels: { rack: 'r1' }, milliCpu: 1, memoryMiB: 1 };
const frames = (...messages: object[]) => messages.map((message) => ({ v: 1, ...message }));
const order = {
  identity,
  command: ['run'],
  env: { A: 'b' },
  stopOnDisconnect: false,
  preload: false,
  deferred: false,
  after: [id],
};

/** Each with a schema and sound inputs for it. */
const INPUTS = {
  manifests: [manifestSchema, MANIFESTS],
  "an agent's frames": [
    agentMessageSchema,
    frames(
      { type: 'hello', host, chips: { chips: [chip], error: null, askedAt: null }, pods: [identity] },
      { type: 'heartbeat', sentAt: 1 },
      { type: 'pod', id, state: 'ended', ready: false, exit: { cause: 'exited', code: 1, logTail: 'bye' } },
      { type: 'log', requestId: 1, chunk: { base64: 'aGk=', offset: 0, ended: false } },
      { type: 'execEnd', execId: 1, outcome: { code: 'invalid', message: 'no' } },
    ),
  ],
  "the coordinator's frames": [
    coordinatorMessageSchema,
    frames(
      { type: 'welcome', heartbeatMs: 1000, leaseMs: 8000 },
      { type: 'orders', stop: [{ id, signal: 'SIGTERM' }], peers: [], start: [order], assign: [], forget: [id] },
      { type: 'peers', packed: 'aGk=' },
      { type: 'exec', execId: 1, podId: id, command: ['ls'], users: null },
    ),
  ],
  'exec requests': [execRequestSchema, [{ command: ['cat'], stdin: 'aGk=', encoding: 'base64', timeoutSeconds: 1 }]],
  'token requests': [
    tokenRequestSchema,
    [{ name: 'ci', role: 'operator', namespaces: ['a'], users: ['bob'], ttlSeconds: 9 }],
  ],
  cordons: [
    cordonRequestSchema,
    [
      { hosts: ['npu01'], chip: 1, reason: 'fan' },
      { selector: { rack: 'r1' }, maxUnavailable: 2 },
    ],
  ],
  'provider settings': [providerSettingsSchema, [{ gcp: { project: 'my-project' } }]],
  'watch queries': [watchQuerySchema, [{ kind: 'Job,Pod', namespace: 'a', since: '7', brief: 'true' }]],
  'event queries': [eventQuerySchema, [{ type: 'Failed,Lost', before: '9', limit: '5', details: 'true' }]],
  "Ascend's fault rules": [
    vendorRulesSchema,
    [
      { SeparateNPUCodes: ['80E01801'], RestartNPUCodes: ['0x8C084E00'] },
      {
        FaultFrequency: [{ EventId: ['80C98000'], TimeWindow: 86_400, Times: 2, FaultHandling: 'ManuallySeparateNPU' }],
      },
    ],
  ],
};

it.each(Object.entries(INPUTS))('takes or refuses damaged and very long %s', (_name, [schema, samples]) => {
  for (const sample of samples) expect(check(schema, sample)).toEqual({ ok: true, value: expect.anything() });
  forAll(damagedData(...samples), (input) => valueOrRefusal(MusterError, () => parse(schema, input)));
  expectNoHang(JSON.stringify(samples), (text) => (parseJson(text) as unknown[])?.map((each) => check(schema, each)));
});

it.each([
  ['manifests', ...INPUTS.manifests],
  ['frames', ...INPUTS["an agent's frames"]],
])('takes again, unchanged, what it has made of %s', (_name, schema, samples) => {
  forAll(damagedData(...samples), (input) => {
    const { value = parse(schema, samples[0]) } = check(schema, input);
    const stored = JSON.parse(JSON.stringify(value));
    expect(parse(schema, stored)).toEqual(stored);
  });
});

it('takes no template whose demand an agent would refuse', () => {
  const amount = fc.oneof(fc.double(), fc.bigInt({ min: 0n }).map(String), damaged('16Gi'));
  forAll(amount, fc.constantFrom('cpu', 'memory', 'chips'), (value, field) => {
    const { value: template } = check(templateSchema, { command: ['run'], [field]: value });
    expect(check(demandSchema, template ? demandOf(template) : demand).ok).toBe(true);
  });
});

it('brings every spelling of a fault code to one', () => {
  forAll(fc.bigInt({ min: 1n, max: 2n ** 32n }), fc.nat(4), fc.constantFrom('', '0x', '0X'), (code, zeros, prefix) =>
    expect(parse(faultCodeSchema, prefix + '0'.repeat(zeros) + code.toString(16))).toBe(
      code.toString(16).toUpperCase(),
    ),
  );
});

it('spells the path of a mount as the system resolves it', () => {
  forAll(fc.array(fc.constantFrom('/', '/', '.', 'a', '.b', ' ')), (parts) => {
    const hostPath = `/${parts.join('')}`;
    fc.pre(!hostPath.split('/').includes('..'));
    expect(parse(mountSchema, { hostPath }).hostPath).toBe(resolve(hostPath));
  });
});

it('names all the problems of an input, unless it is very large', () => {
  const problemsOf = (length: number) => check(templateSchema, { command: Array(length).fill(null) }).problems;
  expect(problemsOf(9000)).toHaveLength(9000);
  expect(problemsOf(300_000)).toEqual([{ path: ['command', 0], message: expect.stringContaining('must be text') }]);

  const misspelt = { ...MANIFESTS[0], spec: { template: { command: ['a'], chipModels: Array(64).fill('') } } };
  expect(check(routes.apply.body, Array(5000).fill(misspelt)).problems).toHaveLength(1);
  const pods = Array(1000).fill({ ...identity, chips: Array(256).fill(-1) });
  expect(check(agentMessageSchema, { ...INPUTS["an agent's frames"][1][0], pods }).problems).toHaveLength(256);
});
