import { describe, expect, test, vi } from 'vitest';
import { ApiError, RequeueError } from './errors.ts';
import { instanceName } from '@muster/model';
import { instanceGroup, PodGroupManager } from './pod-groups.ts';
import { minResourcesOf } from './quantities.ts';

const instance = { service: 'chat', role: 'decode', index: 3 };
const set = { namespace: 'ml', uid: 'u1', labels: { 'fault-scheduling': 'force' }, annotations: { note: 'kept' } };
const wanted = instanceGroup(instance, set, { minMember: 2 });
const stored = { ...wanted, metadata: { ...wanted.metadata, uid: 'read-uid' }, spec: { minMember: 9 } };
const address = { namespace: 'ml', name: 'pg-chat-decode-3' };
const PATH = '/apis/scheduling.volcano.sh/v1beta1/namespaces/ml/podgroups';

const notFound = new ApiError(404, 'not found');
const broken = new ApiError(500, 'etcd is down');

/** The server gives these answers in turn, and throws those that are errors. */
function managerGiven(...answers: unknown[]) {
  const call = vi.fn(async (..._args: unknown[]) => {
    const answer = answers.shift();
    if (answer instanceof Error) throw answer;
    return answer;
  });
  const log = { info: vi.fn(), warn: vi.fn(), error: vi.fn() };
  const methods = () => call.mock.calls.map(([method]) => method);
  return { manager: new PodGroupManager({ call } as never, log), call, log, methods };
}

describe("an instance's group", () => {
  test("is named after its workload, in the set's namespace", () => {
    expect(instanceName(instance)).toBe('chat-decode-3');
    expect(wanted.metadata).toMatchObject(address);
  });

  test("has the set's annotations, and a copy of its labels under the instance's own", () => {
    const labels = Object.freeze({ ...set.labels, 'infer.huawei.com/instanceset-index': 'stale' });
    const { metadata } = instanceGroup(instance, { ...set, labels }, { minMember: 1 });
    expect(metadata?.annotations).toEqual({ note: 'kept' });
    expect(metadata?.labels).toEqual({
      'fault-scheduling': 'force',
      'infer.huawei.com/inferservice-name': 'chat',
      'infer.huawei.com/instanceset-name': 'decode',
      'infer.huawei.com/instanceset-index': '3',
      'infer.huawei.com/ascend-infer-operator': 'true',
      'muster.dev/owner-uid': 'u1',
    });
  });

  test('is owned by the set only if the set is a Kubernetes object', () => {
    const object = { apiVersion: 'muster.dev/v1', kind: 'InstanceSet', name: 'chat-decode', uid: 'k1' };
    expect(instanceGroup(instance, { ...set, object }, { minMember: 1 }).metadata?.ownerReferences).toEqual([
      { ...object, controller: true, blockOwnerDeletion: true },
    ]);
    expect(wanted.metadata?.ownerReferences).toBeUndefined();
  });

  test('needs what the kubelet would reserve, for every pod', () => {
    const containers = [
      { name: 'a', resources: { requests: { cpu: '100m' }, limits: { cpu: '4', memory: '1Ki' } } },
      { name: 'b', resources: { requests: { cpu: '1' } } },
    ];
    const initContainers = [{ name: 'c', resources: { requests: { cpu: '64' } } }];
    expect(minResourcesOf({ containers }, 3)).toEqual({ cpu: '3300m', memory: '3072' });
    expect(minResourcesOf({ containers, initContainers }, 3)).toEqual({ cpu: '192', memory: '3072' });
    expect(minResourcesOf({ containers: [{ name: 'a' }] }, 3)).toBeUndefined();
  });
});

describe('get', () => {
  test('returns the group', async () => {
    const { manager, call } = managerGiven(stored);
    expect(await manager.get(address)).toBe(stored);
    expect(call).toHaveBeenCalledWith('GET', `${PATH}/pg-chat-decode-3`);
  });

  test('takes "not found" as an answer, and any other failure as an error', async () => {
    const { manager, log } = managerGiven(notFound, broken);
    expect(await manager.get(address)).toBeUndefined();
    expect([log.info.mock.calls.length, log.error.mock.calls.length]).toEqual([1, 0]);
    await expect(manager.get(address)).rejects.toBe(broken);
    expect(log.error).toHaveBeenCalledOnce();
  });
});

describe('get-or-create', () => {
  test('leaves a group that exists as it is, whatever its spec', async () => {
    const { manager, methods } = managerGiven(stored);
    expect(await manager.getOrCreate(wanted)).toBe(true);
    expect(methods()).toEqual(['GET']);
  });

  test('creates a missing group, and says that it did not exist', async () => {
    const { manager, call } = managerGiven(notFound, stored);
    expect(await manager.getOrCreate(wanted)).toBe(false);
    expect(call).toHaveBeenLastCalledWith('POST', PATH, { body: wanted });
  });

  test('passes on a failed create as an ordinary error', async () => {
    const { manager, log } = managerGiven(notFound, broken);
    await expect(manager.getOrCreate(wanted)).rejects.toBe(broken);
    expect(log.error).toHaveBeenCalledOnce();
  });

  test('turns a failed read into a requeue with the same message, and creates nothing', async () => {
    const { manager, methods } = managerGiven(broken);
    const error = await manager.getOrCreate(wanted).catch((thrown) => thrown);
    expect([error instanceof RequeueError, error.message, methods()]).toEqual([true, 'etcd is down', ['GET']]);
  });

  test('reads again when the group appears before its create', async () => {
    const { manager } = managerGiven(notFound, new ApiError(409, 'exists', 'AlreadyExists'), stored);
    expect(await manager.getOrCreate(wanted)).toBe(true);
  });

  test("adopts neither a terminating group nor another set's of the same name", async () => {
    const terminating = { ...stored, metadata: { ...stored.metadata, deletionTimestamp: '2026-01-01T00:00:00Z' } };
    const colliding = instanceGroup(instance, { ...set, uid: 'u2' }, wanted.spec);
    const { manager } = managerGiven(terminating, colliding);
    await expect(manager.getOrCreate(wanted)).rejects.toThrow('still being deleted');
    await expect(manager.getOrCreate(wanted)).rejects.toThrow('belongs to another owner');
  });
});

describe('delete', () => {
  test("sends nothing for a missing group, or another owner's", async () => {
    const { manager, methods } = managerGiven(notFound, stored);
    await manager.delete(address, 'u1');
    await manager.delete(address, 'u2');
    expect(methods()).toEqual(['GET', 'GET']);
  });

  test('names the UID that it read, and succeeds if the group has gone meanwhile', async () => {
    const { manager, call } = managerGiven(stored, notFound);
    await manager.delete(address, 'u1');
    const body = { preconditions: { uid: 'read-uid' } };
    expect(call).toHaveBeenLastCalledWith('DELETE', `${PATH}/pg-chat-decode-3`, { body });
  });

  test('passes on other failures of the read and of the delete', async () => {
    const { manager } = managerGiven(broken, stored, broken);
    await expect(manager.delete(address, 'u1')).rejects.toBe(broken);
    await expect(manager.delete(address, 'u1')).rejects.toBe(broken);
  });
});
