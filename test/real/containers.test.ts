// What containers on process hosts promise beyond the runtime contract. In Podman, unless MUSTER_TEST_ENGINE is `docker`.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, afterEach, beforeAll, expect, onTestFinished, test } from 'vitest';
import { type EngineBed, IMAGE } from '../beds/container-engine.mjs';
import { DockerBed } from '../beds/docker.mjs';
import { PodmanBed } from '../beds/podman.mjs';
import { startRegistry } from '../beds/registry.mjs';
import { AGENT, type Cluster, job, until } from '../support/cluster.mjs';
import { setSecret, upload } from '../support/uploads.ts';

const STAY = 'sleep 600 & wait';
const ENGINE = process.env.MUSTER_TEST_ENGINE === 'docker' ? 'docker' : 'podman';
let bed: EngineBed;
let cluster: Cluster;
let data: string;

const run = (name: string, fields: object) => cluster.apply(job(name, { image: IMAGE, ...fields }));
const podOf = async (name: string, fields: object) => (await cluster.jobReaches(name, fields)).pods[0].name;
const prints = (pod: string, text: string) =>
  until(`${pod} to print ${text}`, async () => (await cluster.podLog(pod)).includes(text));
const exec = (pod: string, script: string, flags: string[] = [], input = '') =>
  cluster.muster(['exec', ...flags, pod, '--', 'sh', '-c', script], { input });
const containers = () => bed.sh(`${ENGINE} ps --all --quiet`);
const killAgent = () => cluster.kill(cluster.agents.get('a').process);

beforeAll(async () => {
  bed = await (ENGINE === 'docker' ? DockerBed : PodmanBed).start({
    serveArgs: ['--suspect-after', '2s', '--lost-after', '6s'],
  });
  cluster = bed.cluster;
  data = join(bed.box.dir, 'data');
  await bed.sh('mkdir -p data/ro; chmod 777 data data/ro; ln -s /etc data/out; ln -s ro data/in');
  await cluster.addHost('a', { args: ['--pod-user', 'nobody', '--allow-mount', data, '--log-limit', '64Ki'] });
  await cluster.addHost('plain', { args: ['--container-engine', 'none'] });
});
afterEach(async () => {
  for (const { metadata } of await cluster.list('jobs')) await cluster.delete('jobs', metadata.name);
  await until(
    'every pod and container to go',
    async () => (await cluster.list('pods')).length === 0 && (await containers()) === '',
  );
});
afterAll(() => bed?.stop());

test('the host and doctor name the engine', async () => {
  expect((await cluster.get('hosts', 'a')).status.containers).toMatchObject({
    engine: ENGINE,
    allowedMounts: [data],
  });
  expect(await bed.sh(`${process.execPath} ${AGENT} doctor --vendor none || true`)).toMatch(
    new RegExp(`run in ${ENGINE} \\d`),
  );
});

test('uploaded code runs as the pod user, within its limits, with a secret that nothing else shows', async () => {
  await setSecret(cluster, 'hub', 'hunter2');
  const code = await upload(cluster, {
    'go.sh': `echo "$(id -un) $TOKEN \${ASCEND_RT_VISIBLE_DEVICES-unset}"; ${STAY}`,
  });
  await run('code', {
    command: ['sh', 'go.sh'],
    upload: code,
    secretEnv: { TOKEN: 'hub' },
    chips: 2,
    cpu: 0.5,
    memory: '64Mi',
  });
  const pod = await podOf('code', { phase: 'Running' });
  await prints(pod, 'nobody ******* unset\n');
  expect(await bed.sh(`ps axww; ${ENGINE} inspect $(${ENGINE} ps --quiet)`)).not.toContain('hunter2');

  const facts = `cd /sys/fs/cgroup; cat memory.max memory/memory.limit_in_bytes cpu.max cpu*/cpu.cfs_quota_us
    df -m /dev/shm; grep -E 'NoNewPrivs|CapBnd' /proc/self/status; touch "$(dirname "$MUSTER_PEERS")/exit.0"`;
  const { stdout, stderr } = await exec(pod, facts);
  expect(stdout).toMatch(/^67108864\n50000.*shm +64 .*CapBnd:\t0+\nNoNewPrivs:\t1/s);
  expect(stderr).toContain('Read-only file system');
});

test('a pod past its memory is killed and told so, and its log is capped', async () => {
  const script = 'yes | head -c 1000000; exec dd if=/dev/zero of=/dev/null bs=200M count=1';
  await run('greedy', { script, memory: '32Mi', recovery: { restart: 'never' } });
  const log = await cluster.podLog(await podOf('greedy', { phase: 'Failed', reason: /code 137/ }));
  expect(log).toMatch(/killed for lack of memory\n$/);
  expect(log.length).toBeLessThanOrEqual(64 * 1024);
});

test('mounts come only from the allowed folders', async () => {
  const flags = ['--image', IMAGE, '--mount', `${data}:/data`, '--mount', `${data}/in:/ro:ro`];
  const script = 'echo kept >/data/file && ! touch /ro/file';
  expect(await cluster.muster(['run', ...flags, '--', 'sh', '-c', script])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('Read-only'),
  });
  expect((await cluster.muster(['run', ...flags, '--mount', '/etc', '--', 'true'])).stderr).toMatch(
    /--mount.*no host allows mounting \/etc/,
  );
  expect(readFileSync(join(data, 'file'), 'utf8')).toBe('kept\n');

  await expect(run('no', { mounts: [{ hostPath: `${data}base` }] })).rejects.toThrow(
    `no host allows mounting ${data}base`,
  );
  await expect(run('no', { mounts: [{ hostPath: `${data}/../a` }] })).rejects.toThrow('must not contain ".."');
  await run('link', { mounts: [{ hostPath: `${data}/out` }], recovery: { restart: 'never' } });
  expect(await cluster.podLog(await podOf('link', { phase: 'Failed' }))).toContain('a link leads it outside');
});

test("a failed pull shows on the job, costs nothing, and is tried again; then the image's own command runs", async () => {
  const config = {
    Entrypoint: ['/bin/sh', '-c'],
    Cmd: ['echo "$(id -u) $PWD $OWN"'],
    WorkingDir: '/srv',
    User: '0',
    Env: ['PATH=/bin', 'OWN=1'],
  };
  const registry = await startRegistry(readFileSync(join(bed.box.dir, 'image.tar')), config);
  onTestFinished(() => void registry.close());
  await bed.trustRegistry(registry.port);
  const image = `127.0.0.1:${registry.port}/late`;
  await run('late', { image, command: [], replicas: 3 });
  await run('never', { image: `${image}r` });
  await cluster.jobReaches('late', {
    phase: 'Pending',
    reason: /and 2 more\): cannot pull image .* after 4.*manifest unknown/,
  });
  expect(registry.asked).toBeLessThanOrEqual(6);
  await cluster.delete('jobs', 'never');
  await until('its pod to go', async () => (await cluster.list('pods')).length === 3);

  await killAgent();
  registry.open = true;
  await cluster.addHost('a');
  const pod = await podOf('late', { phase: 'Succeeded', attempt: 1, retriesLeft: 3, incidents: 0 });
  expect(await cluster.podLog(pod)).toBe('65534 /srv 1\n');
});

test('a container that ends while no agent runs is found with its exit code', async () => {
  const script = `until [ -e ${data}/end ]; do sleep 0.05; done; exit 42`;
  await run('ends', { script, mounts: [{ hostPath: data }], recovery: { restart: 'never' } });
  await cluster.jobReaches('ends', { phase: 'Running' });
  await killAgent();
  await bed.sh(`touch data/end; ${ENGINE} wait $(${ENGINE} ps --all --quiet) || true`);
  await cluster.addHost('a');
  expect((await cluster.jobReaches('ends', { phase: 'Failed' })).reason).toContain('exited with code 42');
});

test('a child keeps its grace when its shell dies, and a program without a handler does not wait it out', async () => {
  const script = `sh -c 'trap "sleep 1; touch ${data}/saved; exit" TERM; echo up; ${STAY}' & wait`;
  await run('saves', { script, mounts: [{ hostPath: data }], recovery: { graceSeconds: 600 } });
  await prints(await podOf('saves', { phase: 'Running' }), 'up');
  await cluster.delete('jobs', 'saves');
  await until('its pod to go', async () => (await cluster.list('pods')).length === 0);
  expect(existsSync(join(data, 'saved'))).toBe(true);
});

test.each(['grace', 'force'])('a stop by %s at any moment of the start leaves nothing running', async (mode) => {
  for (const delayMs of [0, 40, 80, 120, 160, 200, 250, 300, 400]) {
    await run(`brief-${delayMs}`, { command: ['sleep', '777'], recovery: { mode, graceSeconds: 600 } });
    await sleep(delayMs);
    await cluster.delete('jobs', `brief-${delayMs}`);
    await until('its pod to go', async () => (await cluster.list('pods')).length === 0);
    expect(await bed.sh('pgrep -fx "sleep 777" || true')).toBe('');
  }
});

test("a container ends when the engine's command is killed, and is cleared away if all of it dies at once", async () => {
  const pidsOf = (pattern: string) => `$(pgrep -f '^${pattern}')`;
  await run('orphan', { command: ['sleep', '777'] });
  await cluster.jobReaches('orphan', { phase: 'Running' });
  await bed.sh(`kill -KILL ${pidsOf(`${ENGINE} run`)}`);
  await cluster.jobReaches('orphan', { phase: 'Running', attempt: 2 });
  await until('one copy to run', async () => (await bed.sh('pgrep -cfx "sleep 777"')) === '1');

  await killAgent();
  const all = pidsOf(`(${ENGINE} run|/usr/bin/conmon|/bin/sh -c eval|/bin/sh .*container.sh)`);
  await bed.sh(`pids="${all}"; kill -STOP $pids; kill -KILL $pids`);
  await cluster.addHost('a');
  expect(await cluster.jobReaches('orphan', { phase: 'Running', attempt: 3 })).toMatchObject({ retriesLeft: 2 });
});

test('a container is frozen with no agent running, and thawed by the next', async () => {
  const state = () => bed.sh('ps -o state= -p "$(pgrep -xf "sleep 777")"');
  await run('single', { script: 'echo up; exec sleep 777' });
  await prints(await podOf('single', { phase: 'Running' }), 'up');
  await cluster.muster(['pause', '--reason', 'so that it is not replaced']);
  await killAgent();
  await expect.poll(state, { timeout: 30_000 }).toBe('T');
  await cluster.addHost('a');
  await expect.poll(state, { timeout: 30_000 }).toBe('S');
  await cluster.muster(['resume']);
});

test('onDisconnect: stop ends a container with no agent running', async () => {
  await run('leased', { recovery: { onDisconnect: 'stop' } });
  await cluster.jobReaches('leased', { phase: 'Running' });
  await killAgent();
  await until('the container to go', async () => (await containers()) === '');
  await cluster.addHost('a');
  expect(await cluster.jobReaches('leased', { phase: 'Running', attempt: 2 })).toMatchObject({ retriesLeft: 3 });
});

test.each([
  ['a spare', {}, 'echo "rank $MUSTER_RANK $READY"; cat "$MUSTER_RANK_TABLE"'],
  ['a preloaded pod', { preload: true }, 'cat "$MUSTER_ASSIGNMENT"'],
])('%s waits in its container, and takes over', async (_what, kind, script) => {
  if (!cluster.agents.has('b')) await cluster.addHost('b', { args: ['--pod-user', 'nobody'] });
  await run('warm', {
    ...kind,
    chips: 8,
    spares: 1,
    setup: 'export READY=yes',
    script: `${script}; ${STAY}`,
    recovery: { mode: 'force' },
  });
  const { pods } = await cluster.jobReaches('warm', { phase: 'Running' });
  const spare = await until('the spare', async () =>
    (await cluster.get('jobs', 'warm')).status.spares.find(({ phase }) => phase === 'Waiting'),
  );
  await cluster.api('POST', `hosts/${pods[0].host}/faults`, { chip: 0, code: '80E01801' });
  const after = await cluster.jobReaches('warm', { phase: 'Running', attempt: 2 });
  await cluster.api('DELETE', `hosts/${pods[0].host}/faults`);
  expect(after.pods[0].port).toBe(spare.port);
  await prints(after.pods[0].name, 'preload' in kind ? '"MUSTER_ATTEMPT":"2"' : 'rank 0 yes\n{"');
  expect((await exec(after.pods[0].name, 'echo $MUSTER_ATTEMPT $READY')).stdout).toBe('2 yes\n');
});

test('readiness reaches the port, and a progress file in a mount is watched', async () => {
  const script = 'touch "$MUSTER_PROGRESS_FILE"; exec httpd -f -p "$MUSTER_PORT"';
  const progress = { file: '/data/step', timeoutSeconds: 3 };
  await run('hangs', {
    script,
    readiness: { tcp: {} },
    progress,
    mounts: [{ hostPath: data, mountPath: '/data' }],
    recovery: { restart: 'never' },
  });
  await cluster.jobReaches('hangs', { phase: 'Running' });
  expect((await cluster.jobReaches('hangs', { phase: 'Failed' })).reason).toContain('Hung');
});

test('exec runs inside the container, also after the agent restarts, and a timeout kills it there', async () => {
  await run('shell', { setup: 'cd /tmp; export A="x\ny"', env: { B: '2' } });
  const pod = await podOf('shell', { phase: 'Running' });
  const { host } = (await cluster.get('pods', pod)).status;
  await cluster.kill(cluster.agents.get(host).process);
  await cluster.reaches('hosts', host, { connected: false });
  await cluster.addHost(host);
  const script = 'echo "$(id -u) $PWD $A $B $(readlink /bin/sh)"; cat; echo oh >&2; exit 7';
  expect(await exec(pod, script, [], 'typed')).toEqual({
    code: 7,
    stdout: '65534 /tmp x\ny 2 busybox\ntyped',
    stderr: 'oh\n',
  });
  expect((await exec(pod, 'head -c 5000000 /dev/zero')).stdout.length).toBe(5_000_000);

  expect(await exec(pod, 'sleep 777 & echo up; wait', ['--timeout', '3s'])).toMatchObject({
    code: 124,
    stdout: 'up\n',
  });
  await until('it to die', async () => !(await exec(pod, 'ps')).stdout.includes('777'));
});
