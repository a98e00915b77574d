import { EventEmitter } from 'node:events';
import { expect, test, vi } from 'vitest';
import { runSsh } from './openssh.ts';

// With no file descriptor left, Node gives a child without streams, which then reports the error.
vi.mock('node:child_process', () => ({
  spawn() {
    const child = new EventEmitter();
    process.nextTick(() => child.emit('error', Object.assign(new Error('spawn ssh EMFILE'), { code: 'EMFILE' })));
    return child;
  },
}));

test('an ssh that cannot start for want of files fails with the cause', () =>
  expect(runSsh([], { signal: new AbortController().signal })).rejects.toThrow('too many files are open'));
