import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { RepeatedTool } from './repeated-tool.ts';
import { patience, TestMachine } from './test-machine.ts';

function setUp() {
  const machine = new TestMachine();
  const tool = new RepeatedTool();
  const run = (script: string, name = 'tool') => {
    machine.tool(name, script);
    return tool.run(machine.path(`bin/${name}`), ['a b', '$HOME'], () => process.env, patience());
  };
  return { machine, run };
}

const PRINT_GROUP = 'cut -d " " -f 5 /proc/self/stat';

test('each run gives only its own output and status, and arguments stay text', async () => {
  const { run } = setUp();
  expect(await run('printf "%s|" "$@"; cat; printf é >&2; exit 255')).toEqual({
    stdout: 'a b|$HOME|',
    stderr: 'é',
    failure: 'exited with status 255',
    status: 255,
  });
  expect(await run('true')).toEqual({ stdout: '', stderr: '', failure: null, status: 0 });
  expect(await run('echo moved', 'other')).toMatchObject({ stdout: 'moved\n' });
});

test('a run lasts until a child that shares the output has ended', async () => {
  expect(await setUp().run('{ sleep 0.1; echo late; } &')).toMatchObject({ stdout: 'late\n' });
});

test('a run ends although such a child writes to standard error after the tool has exited', async () => {
  expect(await setUp().run('{ sleep 0.1; echo late >&2; } &\necho early >&2; exit 3')).toMatchObject({
    stderr: 'early\nlate\n',
    status: 3,
  });
});

test('the tool needs nothing else on PATH', async () => {
  const machine = new TestMachine();
  machine.tool('tool', 'echo read');
  const tool = new RepeatedTool();
  expect(await tool.run(machine.path('bin/tool'), [], () => ({ PATH: machine.path('bin') }), patience())).toMatchObject(
    { stdout: 'read\n', status: 0 },
  );
});

test('one shell serves every run, and is replaced once it has been killed', async () => {
  const { run } = setUp();
  const { stdout: group } = await run(PRINT_GROUP);
  expect((await run(PRINT_GROUP)).stdout).toBe(group);
  expect(readFileSync(`/proc/${Number(group)}/cmdline`, 'utf8')).toContain('muster-probe');
  await expect(run('kill -KILL 0')).rejects.toThrow('the shell that runs tool a b $HOME was ended');
  await expect(run('yes')).rejects.toThrow('printed more than');
  expect(await run('echo again')).toMatchObject({ stdout: 'again\n' });
});
