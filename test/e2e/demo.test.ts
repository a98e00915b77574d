// `muster demo` shows a recovery, and leaves no process and no folder behind however it ends.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, it, onTestFinished } from 'vitest';
import { job, MUSTER, signal, until } from '../support/cluster.mjs';

const NOTHING = { processes: [], files: [] };

/** Runs the demo as a shell would: through an installed link, and in a process group of its own. */
function startDemo(args: string[], install = (link: string) => fs.symlinkSync(MUSTER, link)) {
  const dir = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), 'muster-test-')));
  const temp = join(dir, "it's temporary");
  const link = join(dir, 'muster');
  fs.mkdirSync(temp);
  install(link);
  const child = spawn(process.execPath, [link, 'demo', ...args], {
    env: { ...process.env, TMPDIR: temp },
    detached: true,
  });
  const output = { stdout: '', stderr: '' };
  child.stdout.on('data', (data) => (output.stdout += data));
  child.stderr.on('data', (data) => (output.stderr += data));

  // The demo, its agents and their pods all have a path in this folder in their environment.
  const processes = (): number[] =>
    fs
      .readdirSync('/proc')
      .map(Number)
      .filter((pid) => pid > 0 && procFile(pid, 'environ').includes(temp));
  onTestFinished(() => {
    for (const pid of processes()) signal(pid, 'SIGKILL');
    fs.rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
  });
  return {
    child,
    output,
    processes,
    says: (text: string) => until(`the demo to say "${text}"`, () => output.stdout.includes(text), 60_000),
    /** As a browser does, which the demo waits for. */
    async openLink() {
      const [, url, code] = await until('a link', () => /(http:\S+)\/#\/sign-in\/(\S+)\n/.exec(output.stdout), 60_000);
      await fetch(`${url}/api/v1/session`, {
        method: 'POST',
        headers: { origin: url },
        body: JSON.stringify({ code }),
      });
    },
    ended: once(child, 'close').then(([code]) => ({
      code,
      stderr: output.stderr,
      left: { processes: processes(), files: fs.readdirSync(temp) },
    })),
  };
}

function procFile(pid: number, name: string): string {
  try {
    return fs.readFileSync(`/proc/${pid}/${name}`, 'utf8');
  } catch {
    return '';
  }
}

it('shows a spare taking over with the retries unspent, and exits 0', async () => {
  const demo = startDemo(['--once']);
  expect(await demo.ended).toEqual({ code: 0, stderr: '', left: NOTHING });
  const { stdout } = demo.output;
  expect(stdout).toContain('0-7 (simulated)');
  expect(stdout).toMatch(/(train-spare-\w+) +(host-.) +0-7 \(simulated\) +Waiting[^]*The spare \1 on \2 took rank 1/);
  expect(stdout).toMatch(/Moved: +rank 1 from (host-.) to (?!\1)host-., resuming from its checkpoint at step [1-9]/);
  expect(stdout).toMatch(/Reason: +simulated chip 3 .*Critical/);
  expect(stdout).toMatch(/Retries: +3 of 3 left/);
  expect(stdout).toMatch(/Recovered in [\d.]+ m?s[^]*Succeeded/);
});

it('stays for other commands until Ctrl-C, and cleans up after a stubborn job and a killed agent too', async () => {
  const demo = startDemo([]);
  await demo.openLink();
  await demo.says('Ctrl-C');
  const setup = demo.output.stdout.match(/^ +(export |muster\(\)).*/gm)?.join('\n');
  expect(setup).toContain('MUSTER_URL=http://127.0.0.1:');
  const stubborn = job('stubborn', { script: 'trap "" TERM; sleep 600', recovery: { graceSeconds: 600 } });
  // A single binary has no `node` beside it, and is no script for one.
  const script = `node() { exit 9; }\n${setup}\necho "$1" | muster apply -f - && muster wait job stubborn --for Running --timeout 30s`;
  await promisify(execFile)('sh', ['-c', script, 'sh', JSON.stringify(stubborn)]);

  const [, busyHost] = /fault inject (\S+)/.exec(demo.output.stdout) ?? [];
  const agents = demo.processes().filter((pid) => procFile(pid, 'cmdline').includes(`--name\0${busyHost}`));
  expect(agents).toHaveLength(1);
  signal(agents[0], 'SIGKILL');
  for (let press = 0; press < 2; press++) signal(-demo.child.pid!, 'SIGINT');
  expect(await demo.ended).toEqual({ code: 0, stderr: '', left: NOTHING });
});

it.each([
  { name: 'SIGTERM', during: 'Starting', code: 143 },
  { name: 'SIGHUP', during: 'step 1 saved', code: null },
] as const)('cleans up on $name after "$during"', async ({ name, during, code }) => {
  const demo = startDemo(['--once']);
  await demo.says(during);
  demo.child.kill(name);
  expect(await demo.ended).toEqual({ code, stderr: '', left: NOTHING });
});

it('cleans up when its reader leaves', async () => {
  const demo = startDemo([]);
  await demo.openLink();
  await demo.says('step 1 saved');
  demo.child.stdout.destroy();
  expect(await demo.ended).toEqual({ code: 0, stderr: '', left: NOTHING });
});

it('fails with the cause when the agent is not beside it', async () => {
  const demo = startDemo(['--once'], (copy) => fs.copyFileSync(MUSTER, copy));
  expect(await demo.ended).toEqual({ code: 1, stderr: expect.stringContaining('muster-agent.cjs'), left: NOTHING });
});
