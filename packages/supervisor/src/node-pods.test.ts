import type { KubeletListing, PodIdentity } from '@muster/model';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { NodePods } from './node-pods.ts';

const identity = { id: 'p1', name: 'train-0', namespace: 'default', owner: { kind: 'Job' } } as PodIdentity;
const LISTED = { pods: [{ namespace: 'default', name: 'train-0', devices: [] }] };

function watching() {
  const node = {
    folders: ['uid'] as string[] | null,
    started: false,
    running: false,
    listing: LISTED as KubeletListing,
  };
  const clock = {
    now: () => Date.now(),
    after(ms: number, callback: () => void) {
      const timer = setTimeout(callback, ms);
      return () => clearTimeout(timer);
    },
  };
  const pods = new NodePods(
    {
      folders: () => node.folders,
      hasStarted: () => node.started,
      identityOf: () => identity,
      hasProcess: () => node.running,
    },
    { clock, random: Math.random, listing: () => node.listing },
  );
  pods.start();
  return { node, pods };
}

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

test.each([
  ['the kubelet has yet to start', {}, false],
  ['has not started, while the kubelet does not answer', { listing: { pods: null } }, false],
  ['never started, and whose folder the kubelet has left behind', { listing: { pods: [] } }, true],
  ['has a process, and no folder', { folders: [], running: true }, false],
  ['has run, though the kubelet still lists it', { started: true }, true],
  ['is gone', { folders: [] }, true],
])('whether a pod has ended that %s', (_title, state, hasEnded) => {
  const { node, pods } = watching();
  Object.assign(node, state);
  vi.advanceTimersByTime(10_000);
  expect(pods.hasEnded('p1', 'uid')).toBe(hasEnded);
  expect(pods.declare()).toEqual(hasEnded ? [] : [{ uid: 'uid', identity }]);
});

test("a new folder counts before the kubelet's listing shows it", () => {
  const { node, pods } = watching();
  node.listing = { pods: [] };
  expect(pods.hasEnded('p1', 'uid')).toBe(false);
});

test('a pod that has gone can be traced', () => {
  const { node, pods } = watching();
  node.folders = [];
  vi.advanceTimersByTime(60_000);
  expect(pods.trace('p1').objects).toEqual([{ uid: 'uid', placeholder: false, mayRun: false }]);
  expect(pods.trace('p2').objects).toEqual([]);
});

test('the watch is another after a pause, and there is none while the folders cannot be read', () => {
  const { node, pods } = watching();
  const first = pods.watchId;
  vi.advanceTimersByTime(60_000);
  expect(pods.trace('p1').watchId).toBe(first);
  vi.setSystemTime(Date.now() + 3000);
  expect([first, undefined]).not.toContain(pods.trace('p1').watchId);
  node.folders = null;
  expect(pods.trace('p1').watchId).toBeUndefined();
});
