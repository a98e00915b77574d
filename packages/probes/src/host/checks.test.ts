import { readdirSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { patience, TestMachine } from '../test-machine.ts';
import { diskCheck } from './disk.ts';
import { scriptChecks } from './scripts.ts';

describe('the disk check', () => {
  const GIB = 2 ** 18;

  test('writes to a real folder and leaves nothing there, and fails without one', async () => {
    const machine = new TestMachine();
    machine.write('a $folder/file', '');
    const conditions = await diskCheck(machine.path('a $folder')).run(patience());
    expect(conditions.filter(({ message }) => !message.includes('free'))).toEqual([]);
    expect(readdirSync(machine.path('a $folder'))).toEqual(['file']);
    await expect(diskCheck(machine.path('absent')).run(patience())).rejects.toThrow('No such file');
  });

  test.each([
    ['a small, half-empty disk', [2 * GIB, GIB, 1000, 500], undefined],
    ['a file system that does not count inodes', [100 * GIB, 50 * GIB, 0, 0], undefined],
    ['a huge disk with little of its share free', [10_000 * GIB, 200 * GIB, 1e9, 1e9], 'Note'],
    ['a full disk', [100 * GIB, 4 * GIB, 1e6, 1e6], 'Degraded'],
    ['few of many inodes', [100 * GIB, 50 * GIB, 1e8, 1e6], 'Note'],
    ['hardly any inodes', [100 * GIB, 50 * GIB, 1e6, 100], 'Degraded'],
  ])('%s', async (_what, figures, severity) => {
    const machine = new TestMachine();
    machine.tool('stat', `echo 4096 ${figures.join(' ')}`);
    const [condition] = await diskCheck(machine.root).run(patience());
    expect([condition?.severity, condition?.blameless ?? false]).toEqual([severity, severity === 'Degraded']);
  });

  test.each([
    ['Read-only file system', { severity: 'Degraded', message: 'a write failed: Read-only file system' }],
    ['No space left on device', { severity: 'Degraded', blameless: true }],
    ['Permission denied', { severity: 'Note' }],
  ])('a write that ends in "%s"', async (error, condition) => {
    const machine = new TestMachine();
    machine.tool('stat', 'echo 4096 9 9 9 9');
    machine.tool('dd', `echo "dd: failed to open '$2': ${error}" >&2; exit 1`);
    expect(await diskCheck(machine.root).run(patience())).toMatchObject([condition]);
  });
});

describe("an operator's script", () => {
  function run(script: string) {
    const machine = new TestMachine();
    machine.write('checks/fabric', `#!/bin/sh\n${script}\n`, 0o755);
    return scriptChecks(machine.path('checks'))[0]!.run(patience());
  }

  test.each([
    ['echo fine', []],
    ['printf "slow\\r\\nmore"; exit 1', [{ name: 'check fabric', severity: 'Degraded', message: 'slow' }]],
    ['exit 100', [{ name: 'check fabric', severity: 'Failed', message: 'it exited with status 100' }]],
  ])('%s', async (script, conditions) => {
    expect(await run(script)).toEqual(conditions);
  });

  test.each(['no-such-command', 'exit 2', 'kill -KILL $$'])('%s is no result', async (script) => {
    await expect(run(script)).rejects.toThrow(/^it (exited with|was ended by)/);
  });

  test('is any executable but hidden files and backups, and a missing folder is a failing check', async () => {
    const machine = new TestMachine();
    for (const name of ['b', 'a', '.a.swp', 'a~', 'lib/c']) machine.write(`checks/${name}`, '', 0o755);
    machine.write('checks/README', '');
    expect(scriptChecks(machine.path('checks')).map(({ name }) => name)).toEqual(['check a', 'check b']);
    await expect(scriptChecks(machine.path('absent'))[0]?.run(patience())).rejects.toThrow('ENOENT');
  });
});
