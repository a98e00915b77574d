// Real pods under a stand-in Docker whose daemon the test stops and starts.
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import type { ContainerOrder } from '@muster/model';
import { expect, onTestFinished, test, vi } from 'vitest';
import { TestHost, until } from '../process/test-host.ts';
import { ContainerEngine, type EngineChoice } from './engine.ts';
import { EngineWatch } from './engine-watch.ts';

const PROBLEM = 'docker does not work: Cannot connect to the Docker daemon';
const NOTE = { name: 'containers', severity: 'Note', message: PROBLEM };
const WORKING = { engine: 'docker', version: '24.0.7', allowedMounts: [] };

/** The image's name says what becomes of its pod. A `run` is in the pod's folder. */
const dockerIn = (dir: string): string => `#!/bin/sh
echo "$*" >>${dir}/calls
stop() { true >${dir}/down; }
[ "$1" = --version ] || [ ! -e ${dir}/down ] || { echo 'Cannot connect to the Docker daemon' >&2; exit 1; }
case "$*" in
--version) echo 'Docker version 25.0.3' ;;
version*) echo 24.0.7 ;;
image*remote*) exit 1 ;;
image*) echo null ;;
pull*stops*) stop; echo 'unexpected EOF' >&2; exit 1 ;;
pull*) echo 'manifest unknown' >&2; exit 1 ;;
run*stops-at-start*) stop; exit 125 ;;
run*stops-later*) printf s >setup.steps; stop; exit 137 ;;
run*crashes-first*) printf sx3. >setup.steps; stop; exit 3 ;;
run*lacks-sh*) exit 127 ;;
esac`;

async function start({ files = [] as string[], installed = true, choice = 'auto' as EngineChoice } = {}) {
  const dir = mkdtempSync(join(tmpdir(), 'muster-docker-'));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  for (const file of files.map((name) => join(dir, name))) {
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, '');
  }
  if (installed) writeFileSync(join(dir, 'docker'), dockerIn(dir), { mode: 0o755 });
  // PATH is this folder alone, which keeps the machine's own engines out.
  writeFileSync(join(dir, 'id'), '#!/bin/sh\necho 0', { mode: 0o755 });
  const logger = { info() {}, warn() {}, error() {} };
  const engine = await EngineWatch.start({
    choice,
    agentEnv: { PATH: dir },
    logger,
    hostRoot: dir,
    dataDir: dir,
    allowedMounts: [],
  });
  const host = new TestHost({ engine });
  const told: unknown[] = [];
  engine.onChange = () => told.push(engine.support);
  return {
    engine,
    host,
    told,
    stopDaemon: () => writeFileSync(join(dir, 'down'), ''),
    startDaemon: () => rmSync(join(dir, 'down')),
    calls: () => readFileSync(join(dir, 'calls'), 'utf8').trim().split('\n'),
    run: (image: string, chips: ContainerOrder['chips'] = []) =>
      host.start(['true'], { container: { image, mounts: [], chips, milliCpu: 0, memoryMiB: 0 } }),
  };
}

test("a pod that finds the daemon down fails as the host's fault, and the host mends when it is back", async () => {
  const { engine, host, told, run, stopDaemon, startDaemon } = await start();
  stopDaemon();
  expect(await host.exit(run('trainer'))).toMatchObject({ code: 125, hostFault: PROBLEM });
  expect(told).toEqual([{ ...WORKING, problem: PROBLEM }]);
  expect(await host.exit(host.start(['/bin/true']))).toMatchObject({ code: 0 });

  startDaemon();
  expect(await engine.run()).toEqual([NOTE]);
  await until(() => told.length > 1);
  expect([told[1], await engine.run()]).toEqual([WORKING, []]);
  expect(await host.exit(run('trainer'))).toMatchObject({ code: 0 });
});

test.each([
  ['remote-stops', { cause: 'exited', code: 125, hostFault: PROBLEM }],
  ['stops-at-start', { cause: 'exited', code: 125, hostFault: PROBLEM }],
  ['stops-later', { cause: 'vanished', code: null }],
  ['crashes-first', { cause: 'exited', code: 3 }],
  ['lacks-sh', { cause: 'exited', code: 127 }],
])('only what ends with the daemon is put down to the host: %s', async (image, exit) => {
  const { host, run } = await start();
  expect(await host.exit(run(image))).toEqual({ ...exit, logTail: expect.any(String) });
});

test('a pull that fails under a working daemon is tried again, and counts against no host', async () => {
  const { host, told, run } = await start();
  const id = run('remote');
  await until(() => host.statuses.get(id)?.trouble?.includes('manifest unknown'));
  expect([host.statuses.get(id)?.state, told]).toEqual(['starting', []]);
});

test.each(['auto', 'docker'] as const)('a daemon that starts after the agent is picked up: %s', async (choice) => {
  const { engine, host, told, run, startDaemon } = await start({ files: ['down'], choice });
  expect([engine.support, await engine.run()]).toEqual([undefined, [NOTE]]);
  await engine.findProblem();
  expect(told).toEqual([]);
  startDaemon();
  await engine.run();
  await until(() => told.length > 0);
  expect([told, await engine.run()]).toEqual([[WORKING], []]);
  expect(await host.exit(run('trainer'))).toMatchObject({ code: 0 });
});

test.each([
  [{ installed: true }, []],
  [{ installed: false }, []],
  [{ installed: false, choice: 'docker' }, ['docker does not work: docker is not on PATH']],
] as const)('a round of checks asks no engine that works or is absent: %j', async (options, messages) => {
  const { engine } = await start(options);
  const find = vi.spyOn(ContainerEngine, 'find');
  onTestFinished(() => find.mockRestore());
  expect((await engine.run()).map(({ message }) => message)).toEqual(messages);
  expect(find).not.toHaveBeenCalled();
});

test("devices are looked for under --host-root, and given by the host's own paths", async () => {
  const shared = ['/dev/davinci_manager', '/dev/hisi_hdc', '/dev/infiniband/uverbs0'];
  const { host, run, calls } = await start({ files: ['/dev/davinci2', '/dev/davinci3', ...shared] });
  await host.exit(run('trainer', [{ vendor: 'ascend', logicId: 2, physicalId: 2, simulated: false }]));
  expect(
    calls()
      .at(-1)
      ?.match(/(?<=--device=)\S+/g),
  ).toEqual(['/dev/davinci2', ...shared]);
});
