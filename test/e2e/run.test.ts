import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { type Cluster, MUSTER, ROOT, until } from '../support/cluster.mjs';
import { startFleet } from '../support/fixture.ts';
import { folderOf, setSecret } from '../support/uploads.ts';

const python = process.env.MUSTER_TEST_PYTHON;
const CTRL_C = '\x03';

/** Runs `muster WORDS` on a pseudo-terminal, through util-linux's script. */
function onTerminal(cluster: Cluster, words: string) {
  const env = { ...process.env, MUSTER_URL: cluster.url, MUSTER_TOKEN: cluster.token, SHELL: '/bin/sh' };
  const child = spawn('script', ['-qec', `exec "${process.execPath}" "${MUSTER}" ${words}`, '/dev/null'], { env });
  onTestFinished(() => cluster.kill(child));
  const terminal = {
    screen: '',
    code: once(child, 'close').then(([code]) => code),
    /** Waits for new text on the screen, and types. */
    async answer(text: string, keys: string) {
      await until(text, () => terminal.screen.includes(text, seen));
      seen = terminal.screen.length;
      child.stdin.write(keys);
    },
  };
  let seen = 0;
  child.stdout.on('data', (data) => (terminal.screen += data));
  return terminal;
}

it('says why it waits, follows every rank through a fault, and exits 0', async () => {
  const { cluster } = await startFleet(['a']);
  const folder = folderOf(cluster, { 'My Job.sh': `echo "try $MUSTER_ATTEMPT $1 $WORD"; ${cluster.gate('end')}` });
  const flags = ['--replicas', '2', '--chips', '8', '--upload', folder, '--env', 'WORD=a=b', '--name', 'train'];
  const run = cluster.spawnMuster(['run', ...flags, '--', 'sh', 'My Job.sh', '-n']);
  await until('the wait', () => /waiting for job train to start: \w/.test(run.output.stderr));
  await Promise.all(['b', 'c'].map((host) => cluster.addHost(host)));
  const bothPrinted = (text: string) => [0, 1].every((rank) => run.output.stdout.includes(`[rank ${rank}] ${text}\n`));
  await until('the first attempt', () => bothPrinted('try 1 -n a=b'));
  cluster.setChips('a', { 0: 'Critical' });
  await until('the second', () => bothPrinted('try 2 -n a=b'));
  await until('the recovery', () => run.output.stderr.includes('job train Running: recovered'));
  cluster.open('end');

  const { code, stdout, stderr } = await run.result;
  expect([code, stdout.trim().split('\n').length]).toEqual([0, 4]);
  expect(stderr).toMatch(/CardUnhealthy: simulated chip 0 of a[^]*job train Succeeded/);
});

it("exits with the failed program's code, and names the flag that is wrong", async () => {
  const { cluster } = await startFleet(['a']);
  const run = (...args: string[]) => cluster.muster(['run', ...args]);
  const failing = ['--name', 'bad', '--restart', 'never', '--', 'sh', '-c', 'echo oops; exit 7'];
  expect(await run(...failing)).toMatchObject({ code: 7, stdout: 'oops\n' });
  expect(await run(...failing)).toMatchObject({ code: 1, stderr: expect.stringContaining('job bad exists') });
  expect((await run('--chips', '1.5', '--on-disconnect', 'x')).stderr).toMatch(
    /--chips: must be a whole.*\nthe command, after --: is required\n--on-disconnect: /,
  );
  expect((await run('--secret', 'A=hub', '--', 'true')).stderr).toContain(
    '--secret: namespace default has no secret hub',
  );
  expect((await run('python3', '-u', 'x.py')).stderr).toContain('[options] -- COMMAND');
  expect((await run('-d', '--', 'python3', 'src/Fine_Tune.py')).stdout).toMatch(/^fine-tune-[0-9a-f]{6}\n$/);
});

it.skipIf(!python)('shows what Python printed before it was killed, unless told to buffer', async () => {
  const { cluster } = await startFleet(['a']);
  const program = [
    '--restart',
    'never',
    '--',
    python ?? '',
    '-c',
    'import os; print("step 1"); os.kill(os.getpid(), 15)',
  ];
  expect(await cluster.muster(['run', ...program])).toMatchObject({ code: 143, stdout: 'step 1\n' });
  expect(await cluster.muster(['run', '--env', 'PYTHONUNBUFFERED=', ...program])).toMatchObject({
    code: 143,
    stdout: '',
  });
});

it('offers to detach or cancel on Ctrl-C, and without a terminal leaves the job running', async () => {
  const { cluster } = await startFleet(['a']);
  const ticking = (name: string) => `run --name ${name} -- sh -c 'while sleep 0.1; do echo tick; done'`;
  const [stays, goes] = [onTerminal(cluster, ticking('stays')), onTerminal(cluster, ticking('goes'))];
  const piped = cluster.spawnMuster(['run', '--name', 'piped', '--', 'sh', '-c', 'echo tick; exec sleep 600']);

  await stays.answer('tick', CTRL_C);
  await stays.answer('[d]etach', '\r');
  await stays.answer('tick', CTRL_C);
  await stays.answer('[d]etach', 'd\r');
  await goes.answer('tick', CTRL_C);
  await goes.answer('[c]ancel', 'c\r');
  await until('output', () => piped.output.stdout);
  piped.process.kill('SIGINT');

  expect([await stays.code, await goes.code, (await piped.result).code]).toEqual([130, 130, 130]);
  expect(stays.screen).toContain('job stays goes on: "muster logs -f stays"');
  expect(goes.screen).toContain('job goes cancelled');
  const jobs = (await cluster.list('jobs')).map(({ metadata, status }) => `${metadata.name} ${status.phase}`);
  expect(jobs.sort()).toEqual(['piped Running', 'stays Running']);
});

it('asks a terminal for a secret without showing it', async () => {
  const { cluster } = await startFleet(['a']);
  const terminal = onTerminal(cluster, 'secret set hub');
  await terminal.answer('Value of hub:', 'hunter2\r');
  expect(await terminal.code).toBe(0);
  expect(terminal.screen).not.toContain('hunter2');
  expect(
    (await cluster.muster(['run', '--secret', 'A=hub', '--', 'sh', '-c', 'echo $A; echo $A | tr a-z A-Z'])).stdout,
  ).toBe('*******\nHUNTER2\n');
});

it("shows a pod's output on a terminal as text, and gives a pipe its bytes", async () => {
  const { cluster } = await startFleet(['a']);
  const terminal = onTerminal(cluster, String.raw`run --name loud -- printf 'é\033]0;title\007\033[2J\tend\010\n'`);
  expect(await terminal.code).toBe(0);
  expect(terminal.screen).toContain('é\tend\uFFFD\r\n');
  expect((await cluster.muster(['logs', 'loud'])).stdout).toBe('é\x1b]0;title\x07\x1b[2J\tend\b\n');
});

it.skipIf(!python)(
  'trains an uploaded folder under torchrun, with a secret, through a chip fault',
  { timeout: 240_000 },
  async () => {
    const { cluster } = await startFleet();
    const env = { PATH: `${dirname(python ?? '')}:${process.env.PATH}` };
    await Promise.all(['a', 'b', 'c'].map((host) => cluster.addHost(host, { args: ['--simulate', '910b:1'], env })));
    const token = randomUUID();
    await setSecret(cluster, 'hf-token', token);
    const laptop = folderOf(cluster, {});
    fs.cpSync(join(ROOT, 'examples/pytorch'), laptop, { recursive: true });

    const variables = [`CHECKPOINT_DIR=${cluster.dir}/checkpoints`, 'STEPS=40', 'GLOO_SOCKET_IFNAME=lo'];
    const run = cluster.spawnMuster([
      ...'run --name train --replicas 2 --chips 1 --secret HF_TOKEN=hf-token'.split(' '),
      ...variables.flatMap((variable) => ['--env', variable]),
      ...['--upload', laptop, '--', 'torchrun', 'train.py'],
    ]);
    await until('the upload', () => run.output.stderr.includes('submitted'));
    // The host that takes over can have the code only from the coordinator.
    fs.rmSync(laptop, { recursive: true });
    await until('a checkpoint', () => run.output.stdout.includes('[rank 0] rank 0 step 6 '), 100_000);
    const environments = fs.readdirSync('/proc').flatMap((pid) => {
      try {
        return fs.readFileSync(`/proc/${pid}/environ`, 'latin1');
      } catch {
        return [];
      }
    });
    expect(
      environments.filter((each) => each.includes(`HF_TOKEN=${token}`) && each.includes('TORCHELASTIC_RUN_ID=')),
    ).toHaveLength(2);
    const victim = (await cluster.get('jobs', 'train')).status.pods[1].host;
    cluster.setChips(victim, { 0: 'Critical' });

    const { code, stdout, stderr } = await run.result;
    expect(code, stdout + stderr).toBe(0);
    expect(stdout).toMatch(/\[rank 1\] rank 1 resumed from step [1-3]?[05]\n/);
    const checksums = [...stdout.matchAll(/finished at step 40 checksum (\w+)/g)].map(([, checksum]) => checksum);
    expect(checksums).toEqual([expect.any(String), checksums[0]]);
    expect(stdout + stderr).not.toContain(token);
    const { status } = await cluster.get('jobs', 'train');
    expect(status.retriesLeft).toBe(3);
    expect(status.pods.map(({ host }) => host)).not.toContain(victim);
  },
);
