import { expect, test } from 'vitest';
import { reportOf } from './pod-status.ts';

const spec = { nodeName: 'a', containers: [{ name: 'main' }, { name: 'side' }] };
const containers = (main: object, side = main) => [
  { name: 'main', state: main },
  { name: 'side', state: side },
];
const exited = { terminated: { exitCode: 7, message: 'last words' } };
const running = { phase: 'Running', containerStatuses: containers({ running: {} }) };
const unbound = { spec: { ...spec, nodeName: undefined }, status: { phase: 'Pending' } };
const collected = [{ type: 'DisruptionTarget', status: 'True', reason: 'DeletionByPodGC' }];

test.each([
  ['the kubelet has ended it', { spec, status: { phase: 'Failed', containerStatuses: containers(exited) } }, 'ended'],
  ['it was deleted before it had a node', { ...unbound, metadata: { deletionTimestamp: 'now' } }, 'ended'],
  ['it had no node when last seen, but the watch has missed the rest', unbound, 'starting'],
  ['it was deleted by force', { spec, status: running }, 'running'],
  [
    'the controller manager failed it',
    { spec, status: { ...running, phase: 'Failed', conditions: collected } },
    'running',
  ],
])('a pod that is no longer listed, when %s', (_title, object, state) => {
  expect(reportOf(object as never, true).state).toBe(state);
});

test('the exit of the first container counts at once, though a sidecar runs on', () => {
  const status = { phase: 'Running', containerStatuses: containers(exited, { running: {} }) };
  expect(reportOf({ spec, status } as never, false)).toMatchObject({
    state: 'running',
    exit: { code: 7, logTail: 'last words' },
  });
});

test("an eviction is not the program's fault, and a passed deadline is", () => {
  const failed = (reason: string) => reportOf({ spec, status: { phase: 'Failed', reason, message: 'why' } }, false);
  expect(failed('Evicted').interference).toBe('the kubelet ended it: Evicted: why');
  expect(failed('DeadlineExceeded').interference).toBeUndefined();
});

test.each([
  ['Unknown', 255],
  ['ContainerStatusUnknown', 137],
])('a container that went with its machine (%s) has not crashed', (reason, exitCode) => {
  const status = { phase: 'Failed', containerStatuses: containers({ terminated: { reason, exitCode } }) };
  expect(reportOf({ spec, status } as never, false).exit).toMatchObject({ cause: 'vanished', code: null });
});

test("an exit with code 0 on the node's shutdown is the kubelet's doing, and at a deadline is no success", () => {
  const containerStatuses = containers({ terminated: { exitCode: 0 } });
  const seen = (status: object) => reportOf({ spec, status: { containerStatuses, ...status } } as never, false);
  const conditions = [
    { type: 'DisruptionTarget', status: 'True', reason: 'TerminationByKubelet', message: 'shutdown' },
  ];
  expect(seen({ phase: 'Succeeded', conditions }).interference).toBe('the kubelet ended it: shutdown');
  expect(seen({ phase: 'Succeeded' })).toMatchObject({ interference: undefined, exit: { code: 0 } });
  expect(seen({ phase: 'Failed', reason: 'DeadlineExceeded' }).exit?.code).toBeNull();
});

test.each([
  [
    { containers: [{ name: 'main', env: [{ name: 'A', valueFrom: { secretKeyRef: { name: 's', key: 'k' } } }] }] },
    false,
  ],
  [{ initContainers: [{ name: 'first', envFrom: [{ secretRef: { name: 's' } }] }] }, false],
  [{ volumes: [{ name: 'v', secret: { secretName: 's' } }] }, false],
  [{ volumes: [{ name: 'v', projected: { sources: [{ secret: { name: 's' } }] } }] }, false],
  [
    { imagePullSecrets: [{ name: 'secret' }], volumes: [{ projected: { sources: [{ serviceAccountToken: {} }] } }] },
    true,
  ],
])('whether the output of a pod with %j is stored: %s', (given, isStored) => {
  const terminated = { exitCode: 7, reason: 'OOMKilled', message: 'hunter2\nmuster: rank 3 ended with status 7' };
  const status = { phase: 'Failed', containerStatuses: containers({ terminated }) };
  const { exit } = reportOf({ spec: { ...spec, ...given }, status } as never, false);
  expect(exit).toMatchObject({ code: 7, processRank: 3, logTail: expect.stringContaining('ran out of memory') });
  expect(['hunter2', 'Secret'].map((word) => exit?.logTail.includes(word))).toEqual([isStored, !isStored]);
});
