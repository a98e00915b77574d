// Docker of several ages, as a stand-in that refuses what the real command of that age does.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { PodFolder } from '../process/pod-folder.ts';
import { orderOf } from '../process/test-host.ts';
import { Containers } from './containers.ts';
import { ContainerEngine } from './engine.ts';
import { examineContainers } from './options.ts';

/** The flags of `docker run` in 18.09 that a pod may need. */
const IN_18_09 =
  /^--(rm|name|init|log-driver|no-healthcheck|network|uts|security-opt|entrypoint|user|cap-drop|userns|group-add|ulimit|pids-limit|shm-size|cpus|memory|memory-swap|device|mount|env|runtime)(=|$)/;

function install({ command = '18.09.0', daemon = command, runtime = 'runc', profile = 'default' } = {}): string {
  const dir = mkdtempSync(join(tmpdir(), 'muster-docker-'));
  const script = `#!/bin/sh
case "$*" in
--version) echo 'Docker version ${command}, build 4d60db4' ;;
'version --format {{.Server.Version}}') echo '${daemon}' ;;
'info --format {{json .Runtimes}}') echo '{"${runtime}":{"path":"x"}}' ;;
'info --format {{json .SecurityOptions}}') echo '["name=apparmor","name=seccomp,profile=${profile}"]' ;;
'image inspect --format {{json .Config}} trainer') [ -e ${dir}/pulled ] && echo null ;;
'pull trainer') touch ${dir}/pulled ;;
*) printf "unknown flag\\nSee 'docker %s --help'.\\n" "$1" >&2; exit 125 ;;
esac`;
  writeFileSync(join(dir, 'docker'), script, { mode: 0o755 });
  writeFileSync(join(dir, 'podman'), '#!/bin/sh\necho podman version 4.3.1', { mode: 0o755 });
  vi.stubEnv('PATH', `${dir}:${process.env.PATH}`);
  onTestFinished(() => {
    vi.unstubAllEnvs();
    rmSync(dir, { recursive: true });
  });
  return dir;
}

async function flagsOfRun(dataDir: string): Promise<string[]> {
  const { engine } = await ContainerEngine.find('docker', process.env);
  const folder = new PodFolder(join(dataDir, 'pod'));
  mkdirSync(folder.path);
  const chips = [{ vendor: 'nvidia' as const, logicId: 0, physicalId: null, simulated: false }];
  const container = { image: 'trainer', mounts: [], chips, milliCpu: 500, memoryMiB: 64 };
  const slowStart = { signal: AbortSignal.timeout(20_000), explain() {} };
  const containers = new Containers(engine!, { dataDir, allowedMounts: [] });
  const { command } = await containers.prepare(folder, orderOf('true'), container, {}, slowStart);
  return command.slice(2, command.indexOf('trainer'));
}

test('Docker 18.09 pulls the image, and is given only flags and limits that it takes', async () => {
  const flags = await flagsOfRun(install());
  expect(flags.filter((flag) => !IN_18_09.test(flag))).toEqual([]);
  const limits = flags.flatMap((flag) => /^--ulimit=\w+=(.*)/.exec(flag)?.[1] ?? []);
  expect(limits).toHaveLength(4);
  for (const [soft, hard] of limits.map((limit) => limit.split(':').map(Number)))
    expect(soft).toBeLessThanOrEqual(hard!);
});

test.each([
  [{ daemon: '18.09.0' }, true],
  [{ command: '28.2.2', daemon: '20.10.9' }, true],
  [{ daemon: '20.10.10' }, false],
  [{ daemon: '18.09.0', profile: '/etc/docker/ours.json' }, false],
])("Muster's filter replaces only a built-in one that stops threads: %j", async (docker, replaced) => {
  expect((await flagsOfRun(install(docker))).some((flag) => flag.includes('seccomp='))).toBe(replaced);
});

test.each([
  ['18.09.0', '18.09.0', '18.09.0'],
  ['28.2.2', '18.09.7', '18.09.7'],
  ['18.09.7', '20.10.24+dfsg1', '18.09.7'],
  ['dev', '100.0.1', '100.0.1'],
])('doctor accepts command %s with daemon %s', async (command, daemon, version) => {
  install({ command, daemon });
  expect(await examineContainers({}, 'ascend')).toEqual([
    { status: 'ok', text: `pods with an image run in docker ${version}` },
  ]);
});

test.each([
  ['1.13.1', '1.13.1', 'command is version 1.13.1'],
  ['18.06.3-ce', '20.10.7', 'command is version 18.06.3-ce'],
  ['20.10.7', '17.12.1-ce', 'daemon is version 17.12.1-ce'],
])(
  'command %s with daemon %s is refused with the cause, and Podman is used if it may be',
  async (command, daemon, cause) => {
    install({ command, daemon });
    const text = `docker does not work: its ${cause}, and pods need 18.09 or later`;
    expect(await examineContainers({ containerEngine: 'docker' }, null)).toEqual([{ status: 'problem', text }]);
    expect(await examineContainers({}, null)).toEqual([
      { status: 'ok', text: 'pods with an image run in podman 4.3.1' },
      { status: 'warning', text },
    ]);
  },
);

test.each([
  [{}, ['ok', 'problem']],
  [{ runtime: 'nvidia' }, ['ok']],
  [{ command: '19.03.0' }, ['ok']],
])('before 19.03, doctor wants the nvidia runtime on a host with GPUs: %j', async (docker, statuses) => {
  install(docker);
  expect((await examineContainers({}, 'nvidia')).map(({ status }) => status)).toEqual(statuses);
});

test("a failure gives Docker's cause, not its pointer to the help", async () => {
  install();
  const { engine } = await ContainerEngine.find('docker', process.env);
  await expect(engine?.run(['pull', '--quiet', 'trainer'])).rejects.toThrow(/^unknown flag$/);
});
