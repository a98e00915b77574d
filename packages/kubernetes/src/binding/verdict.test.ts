import { expect, test } from 'vitest';
import { verdictOf } from './verdict.ts';

const told = (reason: string, message: string, status = {}) =>
  verdictOf({ status: { conditions: [{ type: 'PodScheduled', status: 'False', reason, message }], ...status } }).kind;

test.each([
  [
    'refused',
    'Unschedulable',
    "0/4 nodes are available: 1 node(s) didn't have free ports for the requested pod ports.",
  ],
  ['refused', 'Unschedulable', '0/4 nodes are unavailable: 1 Insufficient nvidia.com/gpu.'],
  ['refused', 'Unschedulable', 'all nodes are unavailable: 1 node(s) resource fit failed.'],
  ['waiting', 'Unschedulable', '0/4 nodes are available: persistentvolumeclaim "data" not found. not found'],
  [
    'preparing',
    'Unschedulable',
    '0/4 nodes are available: pod has unbound immediate PersistentVolumeClaims. preemption: 0/4 nodes are available: 4 Preemption is not helpful for scheduling.',
  ],
  ['waiting', 'Unschedulable', 'pod group is not ready, 2 Pending, 2 minAvailable; Pending: 2 Unschedulable'],
  ['accepted', 'Schedulable', 'Pod default/a can possibly be assigned to a, once minAvailable is satisfied'],
  ['silent', 'SchedulingGated', 'Scheduling is blocked due to non-empty scheduling gates'],
])('a pod is %s when told %s: %s', (kind, reason, message) => {
  expect(told(reason, message)).toBe(kind);
});

test('a pod for which the scheduler is making room is not refused', () => {
  expect(told('Unschedulable', '0/1 nodes are available: 1 Insufficient cpu.', { nominatedNodeName: 'a' })).toBe(
    'preparing',
  );
});
