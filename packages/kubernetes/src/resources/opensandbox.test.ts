import { expect, test, vi } from 'vitest';
import { ClaimMirror } from './claim-mirror.ts';
import { ObjectWriter } from './object-writer.ts';
import { OPENSANDBOX_DIALECTS } from './opensandbox.ts';

const [pool, sandbox] = OPENSANDBOX_DIALECTS;
const metadata = { namespace: 'default', name: 'box', uid: 'u1', generation: 1 };

const waiting = (reason: string) => ({ status: { containerStatuses: [{ state: { waiting: { reason } } }] } });
const running = { status: { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] } };

test.each(['huawei.com/Ascend910', 'huawei.com/npu', 'nvidia.com/gpu', 'google.com/tpu'])(
  "a pool's pods hold the chips that they ask for as %s",
  (resource) => {
    const containers = [{ name: 'sandbox', resources: { limits: { [resource]: '2' } } }];
    expect(pool.specOf({ metadata, spec: { template: { spec: { containers } } } }).template.chips).toBe(2);
  },
);

test('a sandbox whose pod has failed stays Failed, with the commonest reason', () => {
  const pods = ['ErrImagePull', 'CrashLoopBackOff', 'CrashLoopBackOff', 'ContainerCreating'].map(waiting);
  const status = sandbox.statusOf({ object: { metadata }, pods });
  expect(status).toMatchObject({ phase: 'Failed', conditions: [{ type: 'PodFailed', reason: 'CrashLoopBackOff' }] });

  const later = sandbox.statusOf({ object: { metadata, status }, pods: [running] });
  expect(later).toMatchObject({ phase: 'Failed', ready: 1, conditions: status.conditions });
});

test('a sandbox that was refused is no longer Failed once it is mended', () => {
  const objection = { reason: 'Invalid', message: 'tasks are unsupported' };
  const status = sandbox.statusOf({ object: { metadata }, objection, pods: [] });
  expect(status.phase).toBe('Failed');
  expect(sandbox.statusOf({ object: { metadata, status }, pods: [running] }).phase).toBe('Succeed');
});

test('a status is written once, though the installed schema drops a field of it', async () => {
  let object = { metadata };
  const call = vi.fn(async (_method, _path, { body }) => {
    const { updated: _dropped, ...status } = body.status;
    return { ...body, status };
  });
  const watched = { dialect: pool, cache: { get: () => object, remember: (written) => (object = written) } };
  const writer = new ObjectWriter({ api: { call } });
  const status = { total: 2, allocated: 0, available: 2, updated: 2, revision: 'r' };

  await writer.setStatus(watched, object, status);
  await writer.setStatus(watched, object, status);
  expect(call).toHaveBeenCalledTimes(1);
  await writer.setStatus(watched, object, { ...status, available: 1 });
  expect(call).toHaveBeenCalledTimes(2);
});

test('a pod is shown as granted only once no other sandbox shows it as claimed', () => {
  const format = sandbox.claim;
  const mirror = new ClaimMirror({ pods: { get: () => undefined } });
  const granted = { [format.allocated]: '{"pods":["p1"]}' };
  const earlier = (annotations) => ({ metadata: { ...metadata, name: 'earlier', uid: 'u0', annotations } });
  const plan = () => mirror.plan({ metadata }, format, { allocated: ['p1'], released: [] });

  mirror.objectChanged(earlier(granted), format, false);
  expect(plan()).toEqual({ patch: undefined, isWhole: false });
  mirror.objectChanged(earlier({ ...granted, [format.released]: '{"pods":["p1"]}' }), format, false);
  expect(plan()).toEqual({ patch: { annotations: granted, finalizers: [format.finalizer] }, isWhole: true });
});
