import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { readProcessTable, sendSignal } from '../process/process-table.ts';
import { TestHost, until } from '../process/test-host.ts';
import { isLauncherCommand } from './kinds.ts';

/** Saves until it is let go, and then says whether its worker lived. Rank 1 has nothing to save, and fails at once. */
const TRAINER = `
import os, signal, sys, time
heard = []
for name in os.environ.get('CATCH', 'SIGTERM SIGUSR1 SIGINT').split():
    signal.signal(getattr(signal, name), lambda number, _: heard.append(signal.Signals(number).name))
worker = os.fork()
if worker == 0:
    for name in ('SIGTERM', 'SIGUSR1', 'SIGINT'):
        signal.signal(getattr(signal, name), lambda *_: os._exit(1))
    time.sleep(60)
rank = os.environ.get('RANK', '0')
os.write(1, f'up {rank}\\n'.encode())
while not heard: time.sleep(0.01)
if rank == '1':
    os.kill(worker, 9)
    os.write(1, b'left\\n')
    sys.exit(3)
os.write(1, b'saving\\n')
while not os.path.exists('go'): time.sleep(0.01)
os.write(1, f"saved after {heard}, worker {'alive' if os.waitpid(worker, os.WNOHANG)[0] == 0 else 'dead'}\\n".encode())
`;

/** As torch/distributed/elastic does: on a signal or a failed rank, it signals each rank's group and soon kills it. */
const LAUNCHER = `
import os, signal, subprocess, sys, time
ranks = [subprocess.Popen([sys.executable, sys.argv[1]], env={**os.environ, 'RANK': rank}, start_new_session=True) for rank in '01']
def close(*_):
    for number in (signal.SIGTERM, signal.SIGKILL):
        for rank in ranks:
            if rank.poll() is None: os.killpg(rank.pid, number)
        time.sleep(0.25)
    sys.exit(1)
signal.signal(signal.SIGTERM, close)
while True:
    if any(rank.poll() for rank in ranks): close()
    time.sleep(1)
`;

/** As torch.multiprocessing.spawn does: it has no handler for the stop, and its rank is interrupted if it dies. */
const SPAWNER = `
import ctypes, faulthandler, signal, subprocess, sys
faulthandler.register(signal.SIGUSR1)
subprocess.run([sys.executable, sys.argv[1]], preexec_fn=lambda: ctypes.CDLL(None).prctl(1, 2))
`;

function startScript(host: TestHost, script: string, changes = {}): string {
  const files = { 'train.py': TRAINER, torchrun: LAUNCHER, 'spawn.py': SPAWNER, 'run.sh': `#!/bin/bash\n${script}\n` };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(host.dataDir, name), text, { mode: 0o755 });
  return host.start(['./run.sh'], { workingDir: host.dataDir, ...changes });
}

async function stopAndLetSave(host: TestHost, id: string, meanwhile = () => sleep(300)): Promise<string> {
  await host.printed(id, 'up 0');
  host.runner.stop(id, 'SIGTERM');
  await host.printed(id, 'saving');
  await meanwhile();
  writeFileSync(join(host.dataDir, 'go'), '');
  await host.exit(id);
  return host.log(id);
}

/** Like gzip, it ends at once. */
const FILTER = `python3 -uc 'import os, signal
signal.signal(15, lambda *_: os._exit(1))
while data := os.read(0, 999): os.write(1, data)'`;
const SAVED = "saved after ['SIGTERM'], worker alive\n";

test.each([
  ['alone', 'exec python3 train.py'],
  ['under a script that forwards nothing', 'python3 train.py; echo next'],
  ['under two of them', `sh -c 'python3 train.py; echo next'; echo next`],
  ['in the background of one', 'python3 train.py & wait; echo next'],
  ['under a script whose trap forwards nothing', 'trap "exit 1" TERM; python3 train.py; echo next'],
  ['in the background of such a script', 'trap "exit 1" TERM; python3 train.py & wait; echo next'],
  ['under a script that forwards the signal', `trap 'kill $!; wait' TERM; python3 train.py & wait`],
  ['under one that is slow to', `trap 'p=$!; sleep 0.3; kill $p; wait' TERM; python3 train.py & wait`],
  ['in the background of a script whose trap only waits', 'trap wait TERM; python3 train.py & wait'],
  ['in a pipe in the background of one', 'trap wait TERM; python3 train.py | sed -u 3q & wait'],
  [
    'under a second script in the background of one',
    `trap 'kill $!; wait' TERM; sh -c 'python3 train.py; true' & wait`,
  ],
  ['ahead of a pipe', 'python3 train.py | tee copy | cat; echo next'],
  ['ahead of a filter that catches the signal', `python3 train.py | cat | ${FILTER}; echo next`],
  ['in a script whose output goes to one', `exec > >(${FILTER}); python3 train.py; echo next`],
  ['that feeds an older one', `mkfifo out; ${FILTER} <out & python3 train.py >out; echo next`],
  ['behind a pipe', 'sleep 60 | python3 train.py; echo next'],
  ['that has left its parent', '(setsid python3 train.py &); sleep 60'],
  ['under timeout', 'exec timeout 60 python3 train.py'],
  ['that another Python spawned', 'exec python3 spawn.py train.py'],
])('a trainer %s hears the signal once, and its worker does not', async (_how, script) => {
  const host = new TestHost();
  expect(await stopAndLetSave(host, startScript(host, script))).toBe(`up 0\nsaving\n${SAVED}`);
});

test.each(['python3 train.py; echo next', 'python3 train.py & wait'])(
  "a script's clean-up runs after the save of `%s`",
  async (script) => {
    const host = new TestHost();
    const log = await stopAndLetSave(host, startScript(host, `trap "echo cleaned" EXIT; ${script}`));
    expect(log).toMatch(/worker alive\n(.*\n)?cleaned\n$/);
  },
);

test("a script's trap may send its trainer another signal", async () => {
  const host = new TestHost();
  const log = await stopAndLetSave(host, startScript(host, `trap 'kill -USR1 $!; wait' TERM; python3 train.py & wait`));
  expect(log).toContain("saved after ['SIGUSR1'], worker alive");
});

test('a script that translates the signal keeps its tee for the save', async () => {
  const host = new TestHost();
  const script = `exec > >(tee copy) 2>&1; trap 'kill -USR1 $!; wait $!' TERM; CATCH=SIGUSR1 python3 train.py & wait $!`;
  expect(await stopAndLetSave(host, startScript(host, script))).toContain("saved after ['SIGUSR1'], worker alive");
});

test('a trainer on the terminal of `script` is not hung up on', async () => {
  const host = new TestHost();
  const log = await stopAndLetSave(host, startScript(host, 'script -qefc "python3 train.py" /dev/null'));
  expect(log.replaceAll('\r', '')).toContain(SAVED);
});

test.each(['while read -r line; do :; done < <(python3 -c "$1")', 'all=$(python3 -c "$1")'])(
  'a save may print more than a pipe holds to `%s`',
  async (script) => {
    const host = new TestHost();
    const program = `import signal, sys, time
signal.signal(15, lambda *_: (print('line\\n' * 50_000, flush=True), sys.exit('saved')))
print('up', file=sys.stderr); time.sleep(60)`;
    const id = host.start(['bash', '-c', script, 'bash', program]);
    await host.printed(id, 'up');
    host.runner.stop(id, 'SIGTERM');
    await host.exit(id);
    expect(host.log(id)).toBe('up\nsaved\n');
  },
);

test('a program that waits for the signal instead of catching it hears it once', async () => {
  const host = new TestHost();
  const program = `import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [15]); print('up', flush=True); signal.sigwait([15])
print('again' if signal.sigtimedwait([15], 1) else 'once')`;
  const id = host.start(['python3', '-c', program]);
  await host.printed(id, 'up');
  host.runner.stop(id, 'SIGTERM');
  await host.exit(id);
  expect(host.log(id)).toBe('up\nonce\n');
});

test("a daemon of the trainer's is stopped only after it", async () => {
  const host = new TestHost();
  const daemon = `(sh -c 'trap "echo daemon; exit" TERM; echo ready; sleep 60 & wait' &)`;
  const id = startScript(host, `${daemon}; exec python3 train.py`);
  await host.printed(id, 'ready');
  expect(await stopAndLetSave(host, id)).toContain(`${SAVED}daemon\n`);
});

test('a script that saves by its own trap hears during a command, and its helpers and its save are left alone', async () => {
  const host = new TestHost();
  const save = 'sleep 0.3 && kill -0 $! && echo saved; exit';
  const id = startScript(
    host,
    `bash -c 'trap "${save.replace('$', '\\$')}" TERM; sleep 60 & echo up; sleep 61' 2>/dev/null | cat`,
  );
  await host.printed(id, 'up');
  await sleep(100);
  host.runner.stop(id, 'SIGTERM');
  await host.exit(id);
  expect(host.log(id)).toBe('up\nsaved\n');
});

test.each(['SIGUSR1', 'SIGINT'])('the job may choose %s', async (gracefulSignal) => {
  const host = new TestHost();
  const log = await stopAndLetSave(host, startScript(host, 'python3 train.py; true', { gracefulSignal }));
  expect(log).toContain(`saved after ['${gracefulSignal}'], worker alive`);
});

test.each([
  ['as the command', 'exec python3 torchrun train.py'],
  ['under a script that would forward to it', `trap 'kill $!; wait' TERM; python3 -u torchrun train.py & wait`],
])(
  'a launcher %s neither hears the signal nor ends a rank that saves when another has failed',
  async (_how, script) => {
    const host = new TestHost();
    const id = startScript(host, script);
    await host.printed(id, 'up 1');
    const log = await stopAndLetSave(host, id, () => host.printed(id, 'left').then(() => sleep(1500)));
    expect(log).toMatch(/saved after \['SIGTERM'\], worker alive\n/);
  },
);

test('an agent that restarts during a save finishes the stop unasked', async () => {
  const host = new TestHost();
  const id = startScript(host, 'python3 train.py; echo next');
  const log = await stopAndLetSave(host, id, async () => {
    host.restartAgent();
    await sleep(300);
  });
  expect(log).toBe(`up 0\nsaving\n${SAVED}`);
});

test.each([
  [['/opt/bin/torchrun', 'train.py'], true],
  [['-u', '-W', 'ignore', '-m', 'torch.distributed.run', 'train.py'], true],
  [['-u', '-m', 'deepspeed.launcher.launch', '--world_info=e30='], true],
  [['train.py', '--strategy', 'deepspeed'], false],
  [['-m', 'train', '-m', 'torch.distributed.run'], false],
  [['-m', 'deepspeed'], false],
  [[], false],
])('whether python %j is a launcher', (args, expected) => {
  expect(isLauncherCommand(args)).toBe(expected);
});

describe("a host's shutdown", () => {
  const CLEAN_EXIT = 'trap "exit 0" TERM; echo up; sleep 60 & wait';

  async function startWithShutdownRecorder(host: TestHost, script: string) {
    const id = host.start(script);
    const marks = Object.values(host.folder(id).marks);
    const pids = () => {
      const table = readProcessTable();
      return table.processes.map(({ pid }) => pid).filter((pid) => marks.includes(table.markOf(pid)));
    };
    await host.printed(id, 'up');
    await until(() => pids().some((pid) => readFileSync(`/proc/${pid}/cmdline`, 'utf8').endsWith('muster-witness\0')));
    await sleep(100);
    return { id, pids };
  }

  test.each([true, false])('makes an exit with code 0 no success (agent running: %s)', async (agentRuns) => {
    const host = new TestHost();
    const { id, pids } = await startWithShutdownRecorder(host, CLEAN_EXIT);
    if (!agentRuns) host.runner.close();
    // Frozen first, so that the pod cannot end before all have the signal.
    const all = pids();
    for (const signal of ['SIGSTOP', 'SIGTERM', 'SIGCONT'] as const) for (const pid of all) sendSignal(pid, signal);
    await until(() => existsSync(join(host.folder(id).path, 'drained')));
    if (!agentRuns) host.restartAgent();
    expect(await host.exit(id)).toMatchObject({ cause: 'vanished', code: 0 });
  });

  test('is not taken from a script that signals its own group as it ends', async () => {
    const host = new TestHost();
    const { id } = await startWithShutdownRecorder(
      host,
      'trap "exit 0" TERM; echo up; until [ -e go ]; do sleep 0.02; done; kill 0',
    );
    writeFileSync(join(host.folder(id).workPath, 'go'), '');
    expect(await host.exit(id)).toMatchObject({ cause: 'exited', code: 0 });
  });

  test('is taken for the cause of an exit that no agent saw before a reboot, but not of one that it saw', async () => {
    const host = new TestHost();
    const seen = host.start('true');
    await host.exit(seen);
    const unseen = host.start('true');
    host.runner.close();
    await until(() => existsSync(join(host.folder(unseen).path, 'drained')));
    for (const folder of [seen, unseen].map((id) => host.folder(id))) {
      writeFileSync(
        join(folder.path, 'pod.json'),
        JSON.stringify({ ...folder.readRecord(), bootId: 'an earlier boot' }),
      );
    }
    host.restartAgent();
    expect([await host.exit(seen), await host.exit(unseen)]).toMatchObject([
      { cause: 'exited', code: 0 },
      { cause: 'vanished', code: 0 },
    ]);
  });
});
