// The `muster` binary and a real sshd, on a host that has systemd and nothing of Muster's. The tests run in order.
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { resultOf } from '../beds/containment.mjs';
import { SystemdHost } from '../beds/systemd-host.mjs';
import { Cluster, job, ROOT, until } from '../support/cluster.mjs';
import { closedPort } from '../support/ssh-server.mjs';

const BIN = join(ROOT, 'dist/bin');
const AWKWARD = `it's "a" $(touch /tmp/expanded) \`b\` 100% \\`;
const SIMULATE = ['--', '--simulate', '910b:8'];

let host: SystemdHost;
let cluster: Cluster;
let ssh: { port: number; privateKeyFile: string };
let at: string;

const environment = () => ({
  HOME: cluster.dir,
  MUSTER_URL: cluster.url,
  MUSTER_TOKEN: cluster.token,
  PATH: '/usr/bin',
});

function muster(args: string[], { input = '', env = {} } = {}) {
  return resultOf(spawn(join(cluster.dir, 'muster'), args, { env: { ...environment(), ...env } }), input);
}

function write(name: string, text: string) {
  fs.mkdirSync(join(cluster.dir, name, '..'), { recursive: true });
  fs.writeFileSync(join(cluster.dir, name), text, { mode: 0o755 });
  return join(cluster.dir, name);
}

const agentPid = () => host.sh('systemctl show --value --property MainPID muster-agent');
const podPids = () => host.sh('pgrep --uid muster-pod || true');

beforeAll(async () => {
  host = await SystemdHost.start();
  ssh = await host.ssh();
  at = `127.0.0.1:${ssh.port}`;
  cluster = await Cluster.start({ serveArgs: ['--tls', '--lost-after', '1m', '--agent-binaries', BIN] });
  await host.box.expose(new URL(cluster.url).port);
  // Alone in its folder, so that the agent has to come from the coordinator.
  fs.copyFileSync(join(BIN, 'muster'), join(cluster.dir, 'muster'));
  write(
    '.ssh/config',
    `Host door\n HostName 127.0.0.1\n Port ${ssh.port}\n IdentityFile ${ssh.privateKeyFile}
Host inner\n HostName 127.0.0.1\n User alice\n ProxyJump door\n IdentityFile ${ssh.privateKeyFile}
Host *\n ConnectionAttempts 1\n`,
  );
});
afterAll(() => Promise.all([host?.stop(), cluster?.stop()]));

const get = async (...what: string[]) => JSON.parse((await muster(['get', ...what, '-o', 'json'])).stdout);

test('a wrong key and a closed port each give their own message, in one table', async () => {
  const wrongKey = join(cluster.dir, 'wrong');
  execFileSync('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-f', wrongKey]);
  const closed = `127.0.0.1:${await closedPort()}`;
  const { code, stdout, stderr } = await muster(['host', 'add', `root@${at}`, closed, '-i', wrongKey]);
  expect(stdout.split('\n').slice(1, 3)).toEqual([
    expect.stringMatching(`root@${at} +failed +no key was accepted for the user root \\(tried ${wrongKey}\\)`),
    expect.stringMatching(`${closed} +failed +cannot reach ${closed}: the connection was refused`),
  ]);
  expect(stderr).toContain('2 of 2 hosts failed');
  expect(code).toBe(1);
});

test('an agent that cannot reach the coordinator says why', async () => {
  const elsewhere = ['--coordinator', 'https://127.0.0.1:7421', '--timeout', '3s', '--agent-binaries', BIN];
  const { stdout } = await muster(['host', 'add', at, '-i', ssh.privateKeyFile, ...elsewhere]);
  expect(stdout).toMatch(/failed +the agent did not join within 3.*ECONNREFUSED/);
  await host.sh('muster-agent uninstall; rm -r /usr/local/bin/muster-agent /var/lib/muster-agent');
});

test('a bare host comes to run a job, and its join token is on no command line', async () => {
  await host.sh(`systemd-run --unit=watch sh -c 'while :; do ps axeww; sleep 0.05; done >/run/seen'`);
  const add = ['host', 'add', `root@${at}`, '-i', ssh.privateKeyFile, '--label', `note=${AWKWARD}`, ...SIMULATE];
  const { code, stdout, stderr } = await muster(add);
  expect(stdout).toMatch(/^bed +root@\S+ +added +agent \S+, 8 chips/m);
  expect(stderr).toMatch(/connecting.*uploading.*installing.*waiting for the agent to join/s);
  expect(code).toBe(0);

  const seen = await host.sh('systemctl stop watch; sort -u /run/seen; journalctl');
  expect(seen).toContain('install --join-token-file -');
  expect(seen).not.toContain((await host.sh('cat /etc/muster-agent/join.token')).split('.')[0]);
  expect((await muster(['token', 'list'])).stdout).not.toContain('host-add');
  expect((await get('host', 'bed')).status).toMatchObject({ ssh: `root@${at}`, labels: { note: AWKWARD } });
  expect(await host.sh('test ! -e /tmp/expanded; ls -A /usr/local/bin')).toBe('muster-agent');

  const train = job('train', { script: 'echo on $MUSTER_HOST with $MUSTER_CHIPS; exec sleep 600', chips: 2 });
  await muster(['apply', '-f', '-'], { input: JSON.stringify(train) });
  await until('the job to print', async () => /on bed with \d,\d/.test((await muster(['logs', 'train'])).stdout));
});

test('a user who needs sudo and its password gets in through an alias and a jump host', async () => {
  await host.sh(`useradd --create-home --groups sudo alice; echo 'alice:pass word' | chpasswd
    cp -r /root/.ssh /home/alice; chown -R alice /home/alice
    echo 'Defaults requiretty,umask=077,secure_path=/bin' >/etc/sudoers.d/strict`);
  const pids = await podPids();
  const add = async (...flags: string[]) =>
    (
      await muster([
        'host',
        'add',
        '-f',
        write('hosts.txt', '# rack 1\r\n\r\ninner rack=r1\r\n'),
        ...flags,
        ...SIMULATE,
      ])
    ).stdout;
  expect(await add()).toMatch(/failed +this user is not root, and sudo needs --sudo-password-file/);
  expect(await add('--sudo-password-file', write('password', 'wrong\n'))).toMatch(/failed +sudo refused the password/);
  expect(await add('--sudo-password-file', write('password', 'pass word\n'))).toMatch(/^bed +inner +updated/m);
  expect((await get('host', 'bed')).status.labels.rack).toBe('r1');
  expect(await podPids()).toBe(pids);
  await host.sh('echo "alice ALL=(ALL) NOPASSWD: ALL" >/etc/sudoers.d/alice');
});

test("with no user named, root is tried and then one's own name, whether root is refused or only turned away", async () => {
  fs.copyFileSync(join(BIN, 'muster'), join(host.sharedDir, 'muster'));
  await host.sh(`su alice -c 'cd; ssh-keygen -q -t ed25519 -N "" -f .ssh/id_ed25519; cat .ssh/*.pub >>.ssh/authorized_keys'
    printf 'Host near\\n HostName localhost\\n ProxyJump %%r@localhost\\n' >/etc/ssh/ssh_config.d/near.conf`);
  // Only a login with working sudo gets as far as this refusal.
  const add = `MUSTER_URL=${cluster.url} MUSTER_TOKEN=${cluster.token} /mnt/muster host add 'near name=another'`;
  const expectLogin = async () =>
    expect((await host.run('su alice', { input: add })).stdout).toContain('its agent is installed as bed');
  await expectLogin();
  await host.sh(
    `echo "command=\\"echo log in as alice; exit 142\\" $(cat ~alice/.ssh/*.pub)" >>/root/.ssh/authorized_keys`,
  );
  await expectLogin();
});

test('muster ssh runs a command on a host, with its input, output and exit code', async () => {
  const result = await muster(['ssh', 'bed', '--', 'id -un; cat; echo oops >&2; exit 3'], { input: 'typed\n' });
  expect(result).toEqual({ code: 3, stdout: 'alice\ntyped\n', stderr: 'oops\n' });
});

test('on a terminal, muster ssh opens a login shell', async () => {
  const terminal = spawn('script', ['--quiet', '--return', '--command', './muster ssh bed', '/dev/null'], {
    cwd: cluster.dir,
    env: environment(),
  });
  let shown = '';
  terminal.stdout.on('data', (data) => (shown += data));
  await until('a prompt', () => shown.includes('$ '));
  terminal.stdin.write('tty; exit 4\n');
  expect(await once(terminal, 'close')).toEqual([4, null]);
  expect(shown).toContain('/dev/pts/');
});

test('an upgrade replaces the agent and no pod, and is not repeated', async () => {
  const [pids, before] = [await podPids(), await agentPid()];
  const next = write('next/muster-agent', '');
  fs.copyFileSync(join(BIN, 'muster-agent'), next);
  fs.appendFileSync(next, 'a later release');
  const upgrade = async () => (await muster(['host', 'upgrade', '--all', '--agent-binaries', join(next, '..')])).stdout;
  expect(await upgrade()).toMatch(/^bed +inner +upgraded/m);
  const after = await agentPid();
  expect(after).not.toBe(before);
  expect(await host.sh(`tail -c 15 /proc/${after}/exe`)).toBe('a later release');
  expect(await upgrade()).toMatch(/^bed +inner +unchanged/m);
  expect([await agentPid(), await podPids()]).toEqual([after, pids]);
});

test('an upgrade that is refused restarts nothing', async () => {
  const before = await agentPid();
  const refusing = write('refusing/muster-agent', '#!/bin/sh\necho drain this host first >&2; exit 1\n');
  const { code, stdout } = await muster(['host', 'upgrade', 'bed', '--agent-binaries', join(refusing, '..')]);
  expect([code, await agentPid()]).toEqual([1, before]);
  expect(stdout).toMatch(/the install failed: drain this host first$/m);
});

test('an upgrade that fails puts the previous agent back', async () => {
  const breaks = 'cp --remove-destination "$0" /usr/local/bin/muster-agent; systemctl stop muster-agent';
  const broken = write('broken/muster-agent', `#!/bin/sh\n${breaks}; echo it did not start >&2; exit 1\n`);
  const { code, stdout } = await muster(['host', 'upgrade', 'bed', '--agent-binaries', join(broken, '..')]);
  expect(stdout).toMatch(/failed +the install failed: it did not start; the previous agent is running again/);
  expect(code).toBe(1);
  await until('the host to return', async () => (await get('host', 'bed')).status.schedulable);
  expect((await get('job', 'train')).status).toMatchObject({ phase: 'Running', attempt: 1 });
});

test('a changed host key is refused, until the command in the message is run', async () => {
  await host.sh('rm /etc/ssh/ssh_host_*; ssh-keygen -A; systemctl restart ssh');
  const add = () => muster(['host', 'add', `root@${at}`, '-i', ssh.privateKeyFile, ...SIMULATE]);
  const { code, stdout } = await add();
  expect(stdout).toMatch(/failed +the host key of \[127.0.0.1\]:\d+ has changed, to SHA256:/);
  expect(stdout).toContain(await host.sh('ssh-keygen -l -f /etc/ssh/ssh_host_ed25519_key.pub | cut -d " " -f 2'));
  expect(code).toBe(1);
  execFileSync('sh', ['-c', /ssh-keygen -R.*/.exec(stdout)![0]], { stdio: 'pipe' });
  expect((await add()).code).toBe(0);
});

test('a command that is killed outright leaves no connection and no copy of a key', async () => {
  const temporary = fs.mkdtempSync('/tmp/muster-killed-');
  onTestFinished(() => fs.rmSync(temporary, { recursive: true }));
  const key = write('open-key', fs.readFileSync(ssh.privateKeyFile, 'utf8'));
  const running = muster(['ssh', 'bed', '-i', key, '--', 'touch /run/logged-in; while echo; do sleep 0.1; done'], {
    env: { TMPDIR: temporary },
  });
  await until('the login', () => host.sh('ls /run/logged-in'));
  const processes = () =>
    spawnSync('pgrep', ['-f', `ssh .*${temporary}`], { encoding: 'utf8' })
      .stdout.split('\n')
      .filter(Boolean);
  const parent = execFileSync('ps', ['-o', 'ppid=', '-p', processes()[0]!], { encoding: 'utf8' });
  process.kill(Number(parent), 'SIGKILL');
  await running;
  await until('the clean-up', () => fs.readdirSync(temporary).length + processes().length === 0);
  expect(fs.readdirSync(temporary)).toEqual([]);
});

test('a key in ssh-agent is enough', async () => {
  const socket = join(cluster.dir, 'agent.sock');
  const agent = spawn('ssh-agent', ['-D', '-a', socket]);
  try {
    const env = { SSH_AUTH_SOCK: socket };
    await until('ssh-agent', () => execFileSync('ssh-add', [ssh.privateKeyFile], { env, stdio: 'pipe' }));
    expect((await muster(['ssh', 'bed', 'id -un'], { env })).stdout).toBe('root\n');
  } finally {
    agent.kill();
  }
});

test('removing a host moves its work, uninstalls the agent and forgets the host', async () => {
  cluster.startAgent('other');
  const { code, stdout } = await muster(['host', 'remove', 'bed', '-i', ssh.privateKeyFile]);
  expect(stdout).toMatch(/^bed .* removed/m);
  expect(code).toBe(0);
  expect(await host.sh('pgrep -a "muster|sleep" || true; find /usr/local/bin /etc/systemd -name "*muster*"')).toBe('');
  await until('the job to move', async () => (await get('job', 'train')).status.pods.at(-1)?.host === 'other');
  expect((await get('hosts')).items.map(({ metadata }) => metadata.name)).toEqual(['other']);
});
