import { readFileSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { isAlive, type ProcessInfo, readProcessTable } from './process-table.ts';
import { PreforkedShell } from './preforked-shell.ts';
import { TestHost, until } from './test-host.ts';

function shellsIn(folder: string): ProcessInfo[] {
  return readProcessTable().processes.filter(
    ({ pid, parentPid, alive }) => alive && parentPid === process.pid && readlinkSync(`/proc/${pid}/cwd`) === folder,
  );
}

function preforkedShellOf(host: TestHost): ProcessInfo | undefined {
  return shellsIn(join(host.dataDir, 'pods'))[0];
}

test('only one shell waits after an agent has begun by launching a pod again', () => {
  const podsDir = new TestHost().dataDir;
  const preforked = new PreforkedShell({ sh: '/bin/sh', podsDir, script: '', stdio: ['ignore', 'ignore', 'ignore'] });
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  expect(preforked.become('pod', () => {})).toBeNull();
  preforked.start();
  vi.runAllTimers();
  const shells = shellsIn(podsDir);
  preforked.close();
  expect(shells).toHaveLength(1);
});

describe.each(['/bin/sh', '/bin/bash'])('with %s as the wrapper', (sh) => {
  test('the waiting shell becomes the wrapper of one pod, and another then waits', async () => {
    const host = new TestHost({ sh });
    for (let round = 0; round < 2; round++) {
      const { pid } = (await until(() => preforkedShellOf(host))) as ProcessInfo;
      const id = host.start('exec sleep 60');
      await host.reaches(id, 'running');
      expect(host.folder(id).readWrapper()?.pid).toBe(pid);
      expect(readFileSync(`/proc/${pid}/cmdline`, 'utf8')).toContain(`muster-pod\0${id}`);
    }
  });

  test('the waiting shell ends with its agent', async () => {
    const host = new TestHost({ sh });
    const shell = preforkedShellOf(host)!;
    expect(isAlive(shell)).toBe(true);
    host.runner.close();
    await until(() => !isAlive(shell));
  });

  test('a pod starts although the waiting shell has only just been killed', async () => {
    const host = new TestHost({ sh });
    const shell = preforkedShellOf(host)!;
    process.kill(shell.pid, 'SIGKILL');
    // Without yielding, so that the runner has not heard of it.
    while (isAlive(shell));
    expect(await host.exit(host.start('exit 7'))).toMatchObject({ code: 7 });
  });

  test('a pod with more variables than Linux allows fails with the cause', async () => {
    const host = new TestHost({ sh });
    const exit = await host.exit(host.start('true', { env: { LONG: 'x'.repeat(3 * 2 ** 20) } }));
    expect(exit).toMatchObject({ code: 125, logTail: expect.stringContaining('E2BIG') });
  });
});
