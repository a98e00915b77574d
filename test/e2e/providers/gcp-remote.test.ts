// Logging in to Google's machines. `gcloud` is a script of the test's, and no sample address is dialled.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { systemClock } from '@muster/model';
import { afterEach, describe, expect, it, vi } from 'vitest';
import { reaches, sliceConfig, startGcp, TPU, VM, ZONE } from '../../support/cloud/gcp-bench.mjs';
import { TOKEN } from '../../support/cloud/loopback-cloud.mjs';
import { isAlive, until } from '../../support/cluster.mjs';
import { startFleet } from '../../support/fixture.ts';
import { newHome, startSshServer } from '../../support/ssh-server.mjs';

const WORKER_ACCOUNT = 'muster-worker@test-project.iam.gserviceaccount.com';
const COORDINATOR_ACCOUNT = 'muster-coordinator@test-project.iam.gserviceaccount.com';
const CALLER = 'caller@example.com';
const OS_LOGIN_METADATA = { 'enable-oslogin': 'TRUE', 'block-project-ssh-keys': 'TRUE' };
const ENDING = ['--quiet', '--ssh-flag=-oBatchMode=yes', '--command', 'echo ok'];

afterEach(() => vi.unstubAllEnvs());

/** A slice whose machines run as an account of their own. */
async function startSlice(template, ssh: object, ownSsh?: object) {
  const bench = await startGcp({ settings: { ssh } });
  const { cloud, provider } = bench;
  const body = { posixAccounts: [{ username: 'other' }, { username: 'svc-user', primary: true }] };
  cloud.intercept(/^(GET|POST) \/v1\/users\//, { status: 200, body });
  const slice = await provider.createSlice(
    sliceConfig({ ...template, ssh: ownSsh, gcp: { ...template.gcp, serviceAccount: WORKER_ACCOUNT } }),
  );
  await reaches(slice, 'READY');
  const remote = async () =>
    provider.remote({ ...slice, ssh: ownSsh, index: 0, worker: (await slice.describe()).workers[0] }, 'echo ok');
  const calls = (pattern: RegExp) => cloud.calls.filter(({ path }) => pattern.test(path));
  return { ...bench, slice, remote, calls };
}

describe('a VM', () => {
  it.each([
    [{}, undefined, 'muster'],
    [{ user: 'root' }, undefined, 'muster'],
    [{ user: 'alice' }, undefined, 'alice'],
    [{ user: 'alice' }, { user: 'bob' }, 'bob'],
  ])('without OS Login, given %j and on its slice %j, is entered as %s', async (ssh, ownSsh, user) => {
    const { remote, slice, cloud } = await startSlice(VM, ssh, ownSsh);
    expect((await remote()).words[3]).toBe(`${user}@${slice.id}`);
    expect(cloud.instances.get(slice.id).metadata.items).toEqual([]);
  });

  it('with OS Login gets its metadata, and is entered with the key, as no named user and as no other account', async () => {
    const { remote, slice, cloud } = await startSlice(VM, { osLogin: true, keyFile: '/tmp/muster-oslogin' });
    const { items } = cloud.instances.get(slice.id).metadata;
    expect(Object.fromEntries(items.map(({ key, value }) => [key, value]))).toEqual(OS_LOGIN_METADATA);
    const place = [slice.id, `--zone=${ZONE}`, '--project=test-project'];
    expect((await remote()).words).toEqual([
      'gcloud',
      'compute',
      'ssh',
      ...place,
      '--ssh-key-file=/tmp/muster-oslogin',
      ...ENDING,
    ]);
  });

  it('is entered as the account named for SSH, though it has its own', async () => {
    const { remote } = await startSlice(VM, { osLogin: true, impersonateServiceAccount: COORDINATOR_ACCOUNT });
    const impersonations = (await remote()).words.filter((word) => word.includes('impersonate'));
    expect(impersonations).toEqual([`--impersonate-service-account=${COORDINATOR_ACCOUNT}`]);
  });
});

describe('a TPU with OS Login', () => {
  it('gets its metadata, and is entered directly at its internal address, with a key that is registered for a day', async () => {
    const { keyFile, key } = newHome();
    const ssh = { osLogin: true, osLoginUser: 'ci-user', keyFile, account: CALLER };
    const { remote, slice, cloud, calls, clock } = await startSlice(TPU, ssh);
    expect(cloud.nodes.get(slice.id).metadata).toEqual(OS_LOGIN_METADATA);
    cloud.nodes.get(slice.id).networkEndpoints = [{ ipAddress: '10.0.0.0' }];
    const start = Date.now();
    clock.now = () => start;
    const destination = { host: '10.0.0.0', user: 'ci-user' };
    expect(await remote()).toEqual({ via: 'ssh', destination, keyFile, hostKeyName: `${slice.id}-worker-0` });
    const body = { key: key.public, expirationTimeUsec: String((start + 86_400_000) * 1000) };
    expect(calls(/users/)).toMatchObject([{ path: `/v1/users/${CALLER}:importSshPublicKey`, body }]);

    for (const [minutesLeft, registrations] of [
      [6, 1],
      [5, 2],
    ]) {
      clock.now = () => start + 86_400_000 - minutesLeft * 60_000;
      await remote();
      expect(calls(/importSshPublicKey/)).toHaveLength(registrations);
    }
  });

  it("takes its user from the caller's profile, impersonating nobody", async () => {
    const { remote, calls } = await startSlice(TPU, { osLogin: true, user: 'root', account: CALLER });
    expect((await remote()).destination.user).toBe('svc-user');
    expect(calls(/users|generateAccessToken/)).toMatchObject([
      { path: `/v1/users/${CALLER}/loginProfile`, token: TOKEN },
    ]);
  });

  it('looks its user up once, as the account named for SSH', async () => {
    const { remote, calls } = await startSlice(TPU, { osLogin: true, impersonateServiceAccount: COORDINATOR_ACCOUNT });
    expect([(await remote()).destination.user, (await remote()).destination.user]).toEqual(['svc-user', 'svc-user']);
    expect(calls(/users/)).toMatchObject([
      { path: `/v1/users/${COORDINATOR_ACCOUNT}/loginProfile`, token: `token of ${COORDINATOR_ACCOUNT}` },
    ]);
  });

  it('reports both addresses, and is entered at the external one', async () => {
    const { remote, slice, cloud } = await startSlice(TPU, { osLogin: true, user: 'alice' });
    cloud.nodes.get(slice.id).networkEndpoints = [{ ipAddress: '10.0.0.0', accessConfig: { externalIp: '34.1.2.3' } }];
    expect((await slice.describe()).workers).toMatchObject([
      { internalAddress: '10.0.0.0', externalAddress: '34.1.2.3' },
    ]);
    expect((await remote()).destination).toEqual({ host: '34.1.2.3', user: 'alice' });
  });
});

it.each([
  ['vm', 'vm-1', 'us-central1-a', 'gcloud compute ssh USERvm-1 --zone=us-central1-a --project=test-project'],
  [
    'tpuNode',
    'slice-1',
    'us-west4-a',
    'gcloud compute tpus tpu-vm ssh USERslice-1 --zone=us-west4-a --project=test-project --worker=0',
  ],
])("gcloud's arguments for a %s have each optional flag only when it is set", async (kind, id, zone, start) => {
  const wordsWith = async (ssh: object) =>
    (await (await startGcp({ settings: { ssh } })).provider.remote({ id, zone, kind, index: 0 }, 'echo ok')).words;
  expect(await wordsWith({})).toEqual([...start.replace('USER', 'muster@').split(' '), ...ENDING]);
  expect(
    await wordsWith({ user: 'alice', keyFile: '/tmp/test-key', impersonateServiceAccount: COORDINATOR_ACCOUNT }),
  ).toEqual([
    ...start.replace('USER', 'alice@').split(' '),
    ...['--ssh-key-file=/tmp/test-key', `--impersonate-service-account=${COORDINATOR_ACCOUNT}`, ...ENDING],
  ]);
});

/** Puts a `gcloud` on PATH that notes its arguments and its pid, and then runs `body`. */
function fakeGcloud(body: string) {
  const home = newHome();
  const noted = join(home.dir, 'noted.json');
  home.write(
    'bin/gcloud',
    `#!${process.execPath}
    const args = process.argv.slice(2);
    require('fs').writeFileSync(${JSON.stringify(noted)}, JSON.stringify({ args, pid: process.pid }));
    const listen = () => require('net').createServer((socket) => socket.destroy()).listen(args[args.indexOf('-L') + 1].split(':')[1], '127.0.0.1');
    ${body}`,
  );
  vi.stubEnv('PATH', join(home.dir, 'bin'));
  return { ...home, noted: () => JSON.parse(readFileSync(noted, 'utf8')) };
}

function addCoordinators(cloud) {
  const labels = { 'muster-coordinator': 'true' };
  const common = { zone: ZONE, serviceAccounts: [{ email: WORKER_ACCOUNT }] };
  cloud.instances.set('old', { ...common, name: 'old', labels, status: 'TERMINATED' });
  cloud.instances.set('worker', { ...common, name: 'worker', labels: {}, status: 'RUNNING' });
  cloud.instances.set('ctrl', { ...common, name: 'ctrl', labels, status: 'RUNNING' });
}

describe('a tunnel', () => {
  it('leads to the running coordinator, as the account named for SSH, until it is closed', async () => {
    const { keyFile, noted } = fakeGcloud('listen()');
    const ssh = { osLogin: true, keyFile, impersonateServiceAccount: COORDINATOR_ACCOUNT };
    const settings = { ssh, coordinator: { port: 10_000, tls: false } };
    const { cloud, provider } = await startGcp({ settings, clock: systemClock });
    addCoordinators(cloud);
    const port = 10_042;
    const tunnel = await provider.tunnel(port);
    expect(tunnel.url).toBe('http://127.0.0.1:10042');
    const { args, pid } = noted();
    expect(args.join(' ')).toContain(
      `compute ssh ctrl --zone=${ZONE} --project=test-project --ssh-key-file=${keyFile} --impersonate-service-account=${COORDINATOR_ACCOUNT}`,
    );
    expect(args.join(' ')).toContain(` -- -N -L 127.0.0.1:${port}:localhost:10000 `);
    const searches = cloud.calls.filter(({ path }) => path.includes('instances'));
    expect([...new Set(searches.map(({ token }) => token))]).toEqual([`token of ${COORDINATOR_ACCOUNT}`]);
    await tunnel.close();
    expect(isAlive(pid)).toBe(false);
  });

  it('fails on a missing key file before any call, and then on a missing coordinator', async () => {
    const { cloud, provider } = await startGcp({ settings: { ssh: { keyFile: join(newHome().dir, 'absent') } } });
    await expect(provider.tunnel()).rejects.toThrow(/absent, which does not exist/);
    expect(cloud.calls).toEqual([]);
    await expect((await startGcp()).provider.tunnel()).rejects.toThrow(
      'no running VM in test-project has the label muster-coordinator=true',
    );
  });

  it("passes on gcloud's complaint", async () => {
    fakeGcloud('console.error("Permission denied"); process.exitCode = 1');
    const { cloud, provider } = await startGcp({ clock: systemClock });
    addCoordinators(cloud);
    await expect(provider.tunnel()).rejects.toThrow('gcloud ended: Permission denied');
  });

  it('gives its port a minute, and a child that will not end five seconds', async () => {
    const { noted, dir } = fakeGcloud(
      `process.on('SIGTERM', () => {}); setInterval(() => {}, 1000); require('fs').writeFileSync(process.env.PATH + '/../deaf', '')`,
    );
    const { cloud, provider, clock, waits } = await startGcp();
    addCoordinators(cloud);
    let now = 0;
    clock.now = () => now;
    const outcome = vi.fn();
    const ended = provider.tunnel().catch(outcome);
    await until('gcloud to start', () => readFileSync(join(dir, 'deaf')));
    now = 59_999;
    const polls = waits.length;
    await until('more polls', () => waits.length > polls + 2);
    expect(waits).not.toContain(5000);
    now = 60_000;
    await ended;
    expect(outcome.mock.calls[0][0].message).toMatch(/the tunnel did not open within (60 ?s|1 ?m)/);
    expect(waits.at(-1)).toBe(5000);
    expect(isAlive(noted().pid)).toBe(false);
  });
});

it('muster ssh and muster tunnel start gcloud with no shell, and reach a TPU with OS Login directly', async () => {
  const { cloud } = await startGcp();
  addCoordinators(cloud);
  const home = newHome();
  const awkward = `it's "a" $(touch expanded) key`;
  const keyFile = home.write(awkward, '');
  home.write('token', TOKEN);
  const gcp = {
    project: 'test-project',
    accessTokenFile: 'token',
    endpoints: cloud.endpoints,
    ssh: { keyFile: awkward },
  };
  const providers = home.write('providers.yaml', JSON.stringify({ gcp }));
  home.write('muster-agent', '');
  const { cluster } = await startFleet([], ['--providers', providers, '--agent-binaries', home.dir]);
  const spec = { zones: [ZONE], minSlices: 1, maxSlices: 1, template: TPU };
  await cluster.apply({ apiVersion: 'muster.dev/v1', kind: 'ScaleGroup', metadata: { name: 'tpu' }, spec });
  const { metadata } = await until('a slice', async () => (await cluster.list('slices'))[0]);
  const { noted } = fakeGcloud('if (args.includes("-L")) listen(); else process.exitCode = 7');
  const env = { HOME: home.dir, MUSTER_PROVIDERS: providers, SSH_AUTH_SOCK: '' };

  expect((await cluster.muster(['ssh', `${metadata.name}-worker-0`, '--', 'echo $(id)'], { env })).code).toBe(7);
  expect(noted().args).toEqual(
    expect.arrayContaining([`muster@${metadata.name}`, '--worker=0', `--ssh-key-file=${keyFile}`, 'echo $(id)']),
  );

  const worker = await startSshServer({
    userKey: home.key,
    answer: ({ user, command }) => ({ stdout: `${user}: ${command}` }),
  });
  home.write('.ssh/config', `Port ${worker.port}`);
  const osLogin = home.write(
    'os-login.yaml',
    JSON.stringify({ gcp: { ...gcp, ssh: { osLogin: true, osLoginUser: 'ci-user' } } }),
  );
  await cluster.reaches('slices', metadata.name, { state: 'BOOTSTRAPPING' });
  const direct = await cluster.muster(['ssh', `${metadata.name}-worker-0`, '--providers', osLogin, 'uptime'], { env });
  expect(direct).toEqual({ code: 0, stdout: 'ci-user: uptime', stderr: '' });
  expect(cluster.read('muster/known_hosts')).toContain(`${metadata.name}-worker-0 ecdsa`);

  const tunnel = cluster.spawnMuster(['tunnel'], { env });
  await until('its address', () => /^https:\/\/127\.0\.0\.1:\d+\n$/.test(tunnel.output.stdout));
  tunnel.process.kill('SIGINT');
  expect((await tunnel.result).code).toBe(0);
  expect(isAlive(noted().pid)).toBe(false);
});
