// Logging in to a real sshd, and installing through real shells and sudo. The agent is a script that says what it got.
import { execFileSync, spawn } from 'node:child_process';
import { createHash, generateKeyPairSync, randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { systemClock } from '@muster/model';
import { parseDestination, SshDialer, type SshOverrides } from '@muster/providers/ssh';
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { Machine } from '../../apps/cli/src/hosts/machine.ts';
import { CACHE, resultOf } from '../beds/containment.mjs';
import { SystemdHost } from '../beds/systemd-host.mjs';
import { until } from '../support/cluster.mjs';

const PROGRAMS = join(CACHE, 'logins');
const SECURITY_KEY = join(PROGRAMS, 'usr/lib/openssh/regress/misc/sk-dummy/sk-dummy.so');

let host: SystemdHost;
let ssh: { port: number; privateKeyFile: string };
let configs = 0;

const pathOf = (name: string) => join(host.box.dir, name);
function write(name: string, text: string, mode = 0o600) {
  fs.mkdirSync(join(pathOf(name), '..'), { recursive: true });
  fs.writeFileSync(pathOf(name), text, { mode });
  return pathOf(name);
}
const keygen = (...args: string[]) => String(execFileSync('ssh-keygen', ['-q', ...args], { stdio: 'pipe' }));
const newKey = (name: string, ...args: string[]) => (keygen('-N', '', '-f', pathOf(name), ...args), pathOf(name));
const authorize = (line: string) => fs.appendFileSync(join(host.sharedDir, 'keys'), `${line.trim()}\n`);
const publicOf = (file: string) => fs.readFileSync(`${file}.pub`, 'utf8');

beforeAll(async () => {
  host = await SystemdHost.start();
  newKey('ca', '-t', 'ed25519');
  await host.sh(`cat >/etc/ssh/ca.pub; cp /etc/ssh/ssh_host_ed25519_key.pub /mnt/host.pub`, {
    input: publicOf(pathOf('ca')),
  });
  keygen('-s', pathOf('ca'), '-h', '-I', 'bed', '-n', 'certified', join(host.sharedDir, 'host.pub'));
  execFileSync('sh', ['-c', 'cp -r --parents bin usr/bin usr/lib/*-gnu "$0"', host.sharedDir], { cwd: PROGRAMS });
  await host.sh(`cp -r /mnt/usr /; cp /mnt/bin/* /usr/bin; ldconfig
    printf '%s\n' 'AuthorizedKeysFile /mnt/keys' 'StrictModes no' 'TrustedUserCAKeys /etc/ssh/ca.pub' \
      'HostCertificate /mnt/host-cert.pub' 'MaxStartups 100' 'Match User single' 'MaxSessions 1' >/etc/ssh/sshd_config.d/test.conf
    for name in ops single; do useradd --create-home --groups sudo $name; done; echo 'single:pass word' | chpasswd
    systemctl restart ssh`);
  ssh = await host.ssh();
  authorize(publicOf(ssh.privateKeyFile));
});
afterAll(() => host?.stop());
afterEach(() => void vi.unstubAllEnvs());

/** The config is followed by the way to the host, under any name. */
function configure(text: string) {
  const way = `Match all\nHostName 127.0.0.1\nPort ${ssh.port}\nConnectionAttempts 1\nUserKnownHostsFile ${pathOf('known')}`;
  return write(`config${++configs}`, `${text}\n${way}\nKexAlgorithms curve25519-sha256\n`);
}

async function connect(
  file: string,
  name = 'bed',
  { withPrompts, ...overrides }: SshOverrides & { withPrompts? } = {},
) {
  const pinFile = `${file}.pins`;
  const dialer = new SshDialer({ home: host.box.dir, file, pinFile, clock: systemClock, withPrompts });
  onTestFinished(dialer.close);
  return dialer.connect(await dialer.resolve(parseDestination(name), overrides));
}

const userOf = async (...args: Parameters<typeof connect>) => (await (await connect(...args)).run('id -un')).stdout;

/** Whom Muster logs in as, which must be whom OpenSSH does. */
async function agreedUser(config: string, name: string, options = {}) {
  const file = configure(config);
  const flags = ['-F', file, '-T', '-oRemoteCommand=none', '-oStrictHostKeyChecking=accept-new'];
  const user = await userOf(file, name, options);
  expect((await resultOf(spawn('ssh', [...flags, name, 'id -un']))).stdout).toBe(user);
  return user.trim();
}

async function startAgent(...keyFiles: string[]) {
  const socket = pathOf(`agent${++configs}`);
  const agent = spawn('ssh-agent', ['-D', '-a', socket]);
  onTestFinished(() => void agent.kill());
  await until('ssh-agent', () => execFileSync('ssh-add', keyFiles, { env: { SSH_AUTH_SOCK: socket }, stdio: 'pipe' }));
  return socket;
}

describe('keys', () => {
  test.each([
    ['RSA in PKCS#8', ['-t', 'rsa', '-b', '2048', '-m', 'PKCS8']],
    ['EC in PKCS#8', ['-t', 'ecdsa', '-m', 'PKCS8']],
    ['RSA in PEM', ['-t', 'rsa', '-b', '2048', '-m', 'PEM']],
    ['a security key', ['-t', 'ed25519-sk', '-w', SECURITY_KEY]],
  ])('%s', async (name, args) => {
    const key = newKey(name, ...args);
    authorize(publicOf(key));
    expect(await agreedUser(`SecurityKeyProvider ${SECURITY_KEY}\nIdentityFile "${key}"`, 'ops@bed')).toBe('ops');
  });

  test('those that ssh alone passes over: Ed25519 in PKCS#8, CRLF, no last line end, a loose mode', async () => {
    const { privateKey, publicKey } = generateKeyPairSync('ed25519');
    const point = Buffer.from(publicKey.export({ format: 'jwk' }).x!, 'base64url');
    authorize(`ssh-ed25519 ${Buffer.concat([Buffer.from('\0\0\0\vssh-ed25519\0\0\0 '), point]).toString('base64')}`);
    const sound = fs.readFileSync(ssh.privateKeyFile, 'utf8');
    const crlf = write('100% crlf', `\uFEFF${sound.replaceAll('\n', '\r\n')}`);
    const pkcs8 = write('pkcs8', String(privateKey.export({ format: 'pem', type: 'pkcs8' })));
    for (const key of [crlf, pkcs8, write('loose', sound, 0o644)])
      expect(await userOf(configure(''), 'bed', { keyFiles: [key] })).toBe('root\n');
    write('cut', sound.trimEnd());
    expect(await userOf(configure('IdentityFile ~/cut'))).toBe('root\n');
  });

  test('a certificate, with a host that a certificate vouches for', async () => {
    const key = newKey('certified', '-t', 'ed25519');
    keygen('-s', pathOf('ca'), '-I', 'me', '-n', 'ops', `${key}.pub`);
    const known = write('authorities', `@cert-authority certi* ${publicOf(pathOf('ca'))}`);
    const config = `IdentityFile ${key}\nUserKnownHostsFile ${known}\nStrictHostKeyChecking yes\nUser ops`;
    expect(await agreedUser(`${config}\nHostKeyAlias certified`, 'bed')).toBe('ops');
    await expect(connect(configure(`${config}\nHostKeyAlias certifiable`))).rejects.toThrow('not a listed principal');
  });

  test('a passphrase or a password is asked for if someone can answer, and otherwise named', async () => {
    const key = newKey('locked', '-t', 'ecdsa', '-m', 'PKCS8', '-N', 'pass word');
    authorize(publicOf(key));
    await expect(connect(configure(`IdentityFile ${key}`))).rejects.toThrow(`${key} has a passphrase`);
    vi.stubEnv('SSH_ASKPASS', write('askpass', '#!/bin/sh\necho pass word\n', 0o700));
    vi.stubEnv('SSH_ASKPASS_REQUIRE', 'force');
    const withPrompts = (logIn) => logIn();
    expect(await agreedUser(`IdentityFile ${key}`, 'ops@bed', { withPrompts })).toBe('ops');
    expect(await agreedUser('PubkeyAuthentication no', 'single@bed', { withPrompts })).toBe('single');
  });

  test('one in a crowded agent, picked by its public half; or a file beside a crowded agent', async () => {
    const others = [1, 2, 3, 4, 5, 6, 7].map((number) => newKey(`other${number}`, '-t', 'ed25519'));
    const half = write('half.pub', publicOf(ssh.privateKeyFile));
    const agent = await startAgent(...others, ssh.privateKeyFile);
    expect(await agreedUser(`IdentityAgent ${agent}\nIdentitiesOnly yes\nIdentityFile ${half}`, 'ops@bed')).toBe('ops');
    const crowded = configure(`IdentityAgent ${await startAgent(...others)}`);
    expect(await userOf(crowded, 'bed', { keyFiles: [ssh.privateKeyFile] })).toBe('root\n');
  });
});

describe('the config', () => {
  test('Include, Match, negation, tokens, quotes, and settings meant for a person', async () => {
    write('keys of/ops', fs.readFileSync(ssh.privateKeyFile, 'utf8'));
    write('parts/a/lab.conf', 'Match originalhost npu* exec "test %n = npu1"\n User = "ops"\n');
    write('parts/b/lab.conf', 'Host *\n User nobody\n');
    const config = `Host gpu*\n Include ${pathOf('parts/b/*.conf')}\nHost npu? !npu9\n Include ${pathOf('parts/[a]/*')}
      Match user ops\n IdentityFile="${pathOf('keys of')}/%r"\n RequestTTY force\n RemoteCommand tmux attach`;
    expect(await agreedUser(config, 'npu1')).toBe('ops');
  });

  test('a chain of jump hosts, and a ProxyCommand', async () => {
    const inside = 'Host second inner\n Port 22\nHost inner\n User ops\n ProxyJump %r@first,root@second';
    const config = `${inside}\nHost *\n IdentityFile ${ssh.privateKeyFile}\n StrictHostKeyChecking accept-new`;
    expect(await agreedUser(config, 'inner')).toBe('ops');
    const outer = `ssh -F ${configure(config)} -W %h:22 root@first`;
    expect(await agreedUser(`ProxyCommand ${outer}\nIdentityFile ${ssh.privateKeyFile}`, 'ops@bed')).toBe('ops');
    const keyFiles = [ssh.privateKeyFile];
    expect(await userOf(configure(''), 'ops@bed:22', { jump: 'first', keyFiles })).toBe('ops\n');
    await expect(connect(configure(''), 'bed:23', { jump: 'first', keyFiles })).rejects.toThrow(
      'cannot reach 127.0.0.1:23 from 127.0.0.1: the jump host cannot connect to it',
    );
  });

  test("a connection that the user's ssh holds is used, and left open", async () => {
    const file = configure(`ControlPath ${pathOf('held-%r')}\nUser ops\nStrictHostKeyChecking accept-new`);
    const master = spawn('ssh', ['-F', file, '-i', ssh.privateKeyFile, '-MN', 'bed']);
    onTestFinished(() => void master.kill());
    await until('the connection', () => fs.existsSync(pathOf('held-ops')));
    (await connect(file)).close();
    expect(await userOf(file)).toBe('ops\n');
  });
});

describe('an install', () => {
  const flags = [`--label=note=it's "a" $(id) \`b\` \\\\ \\' !! 100% é\n\n`, '', '--name=npu1'];
  const script = `#!/bin/sh\n{ id -u; umask; command -v useradd; cat; printf '<%s>' "$@"; } >/mnt/got; exit\n`;
  const bytes = Buffer.concat([Buffer.from(script), randomBytes(500_000)]);
  const agent = { bytes, sum: createHash('sha256').update(bytes).digest('hex') };

  const words = ['install', '--join-token-file', '-', ...flags].map((word) => `<${word}>`).join('');
  const asIntended = `0\n0022\n/usr/sbin/useradd\ntoken\n${words}`;

  const inspect = async (user: string, password?: string) =>
    Machine.inspect(await connect(configure(`IdentityFile ${ssh.privateKeyFile}`), `${user}@bed`), password);

  async function install(user: string, password?: string) {
    const got = join(host.sharedDir, 'got');
    fs.rmSync(got, { force: true });
    await (await inspect(user, password)).install(agent, { flags, joinToken: 'token', report: () => {} });
    return fs.readFileSync(got, 'utf8');
  }

  const allow = (policy: string) => host.sh('cat >/etc/sudoers.d/test', { input: `${policy}\n` });

  test.each(['bsd-csh', 'tcsh', 'fish', 'zsh', 'dash', 'bash'])('through %s, whose rc file talks', async (shell) => {
    await host.sh(`usermod --shell /usr/bin/${shell} ops; cd /home/ops; mkdir -p .config/fish; chown -R ops .
      echo 'printf Welcome; sh -c "echo no modules >&2"; umask 077' | tee .cshrc .zshenv .bashrc .config/fish/config.fish
      echo 'ops ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/test`);
    expect(await install('ops')).toBe(asIntended);
  });

  test('through a sudo that wants a terminal, with a short PATH, a strict umask and no programs in /tmp', async () => {
    await host.sh('mount -t tmpfs -o noexec tmpfs /tmp; usermod --shell /usr/bin/tcsh ops');
    const strict = 'Defaults requiretty,use_pty,umask=077,secure_path=/bin,lecture=always';
    await allow(`${strict}\nops ALL=(ALL) NOPASSWD: ALL`);
    expect(await install('ops')).toBe(asIntended);
    expect(await install('single', 'pass word')).toBe(asIntended);
    await expect(inspect('single')).rejects.toThrow('sudo needs --sudo-password-file');
    const failing = { bytes, sum: 'another' };
    await expect((await inspect('ops')).install(failing, { report: () => {} })).rejects.toThrow(
      'the agent was damaged on its way',
    );
    expect(await host.sh('ls -A /tmp /usr/local/bin; pgrep tee || true')).toBe('/tmp:\n\n/usr/local/bin:');
  });

  test('as root where there is no sudo', async () => {
    await host.sh('rm /usr/bin/sudo');
    expect(await install('root')).toBe(asIntended);
    await expect(inspect('ops')).rejects.toThrow('this user is not root, and sudo cannot be run');
  });

  test('is refused with an old glibc, before sudo is asked', async () => {
    await host.sh(`printf '#!/bin/sh\necho glibc 2.17\n' >/usr/bin/getconf`);
    await expect(inspect('ops')).rejects.toThrow('it has glibc 2.17, and the agent needs glibc 2.28 or later');
  });
});
