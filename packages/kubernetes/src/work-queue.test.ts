import { setImmediate as turn } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { ApiError, RequeueError } from './errors.ts';
import { WorkQueue } from './work-queue.ts';

function queueDoing(work: (key: string) => Promise<void>, mayAct = () => true) {
  const delays: number[] = [];
  const after = (delayMs: number, callback: () => void) => {
    delays.push(delayMs);
    queueMicrotask(callback);
    return () => {};
  };
  const onError = vi.fn();
  const log = { info() {}, warn() {}, error() {} };
  const queue = new WorkQueue({ clock: { now: () => 0, after }, log, mayAct }, 4, work, onError);
  return { queue, delays, onError };
}

test.each([
  ['a requeue is shown and comes back in a second', new RequeueError('later'), [1000, 1000, 1000]],
  ['a conflict is tried again at once', new ApiError(409, 'modified', 'Conflict'), []],
  ['any other error is shown and backs off', new ApiError(500, 'down'), [100, 200, 400]],
])('%s', async (_title, error, expected) => {
  let tries = 0;
  const { queue, delays, onError } = queueDoing(() => (++tries <= 3 ? Promise.reject(error) : Promise.resolve()));
  queue.add('key');
  await turn();
  expect([tries, delays, onError.mock.calls.length]).toEqual([4, expected, expected.length]);
});

test('lanes run side by side, and the keys of one lane in turn', async () => {
  const started: string[] = [];
  const finish = new Map<string, () => void>();
  const { queue } = queueDoing((key) => new Promise((resolve) => started.push(key) && finish.set(key, resolve)));
  for (const key of ['a1', 'a2', 'a2', 'b1']) queue.add(key, key[0]);
  await turn();
  expect(started).toEqual(['a1', 'b1']);
  for (const key of ['a1', 'a2']) {
    finish.get(key)?.();
    await turn();
  }
  expect(started).toEqual(['a1', 'b1', 'a2']);
});

test('nothing is done while the gate is closed', async () => {
  const work = vi.fn();
  queueDoing(work, () => false).queue.add('key');
  await turn();
  expect(work).not.toHaveBeenCalled();
});
