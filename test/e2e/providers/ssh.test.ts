import { createHmac } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { systemClock } from '@muster/model';
import { parseDestination, SshDialer } from '@muster/providers/ssh';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { closedPort, newHome, newKey, startSshServer } from '../../support/ssh-server.mjs';

describe('the SSH config', () => {
  function configOf(files: Record<string, string>) {
    const home = newHome();
    for (const [name, text] of Object.entries(files)) home.write(`.ssh/${name}`, text);
    const dialer = new SshDialer({ home: home.dir, pinFile: join(home.dir, 'pins'), clock: systemClock });
    onTestFinished(dialer.close);
    return { home: home.dir, resolve: (text: string, overrides?) => dialer.resolve(parseDestination(text), overrides) };
  }

  it('is optional', async () => {
    const target = await configOf({}).resolve('npu01');
    expect(target).toMatchObject({ host: 'npu01', port: 22, user: 'root', attempts: 3, connectTimeoutMs: 30_000 });
  });

  it('is the one in HOME, however it was saved, and yields to what was typed', async () => {
    const { home, resolve } = configOf({
      config: '\uFEFFHost npu*\r\n hostname %h.lab.test\r\n Port=2222\r\n User ops\r\n IdentityFile "~/my keys/%r"',
    });
    expect(await resolve('npu01')).toMatchObject({
      ...{ host: 'npu01.lab.test', port: 2222, user: 'ops', hostKeyName: '[npu01.lab.test]:2222' },
      ...{ keyFiles: [join(home, 'my keys/ops')], jump: undefined },
    });
    expect(await resolve('bob@npu01:23')).toMatchObject({ user: 'bob', port: 23 });
  });

  it('is named with its line when ssh refuses it', async () => {
    const { home, resolve } = configOf({ config: 'Host npu\n Prot 22\n' });
    await expect(resolve('npu')).rejects.toThrow(`${home}/.ssh/config: line 2: Bad configuration option: prot`);
  });

  it('follows chains of jump hosts, and refuses a circle', async () => {
    const { resolve } = configOf({
      config:
        'User ops\nHost npu\n ProxyJump a,bob@b:2\nHost a\n Port 1\nHost far\n ProxyJump a,127.0.0.1:2\nHost x\n ProxyJump y\nHost y\n ProxyJump x\n',
    });
    const first = { host: 'a', port: 1, jump: undefined };
    expect((await resolve('npu')).jump).toMatchObject({ host: 'b', user: 'bob', port: 2, jump: first });
    expect((await resolve('far')).jump).toMatchObject({ host: '127.0.0.1', port: 2, jump: first });
    expect((await resolve('npu', { jump: 'c' })).jump).toMatchObject({ host: 'c', jump: undefined });
    await expect(resolve('x')).rejects.toThrow('lead in a circle');
  });
});

describe('a connection', () => {
  async function start(options = {}, config = '') {
    vi.stubEnv('SSH_AUTH_SOCK', '');
    const home = newHome();
    const server = await startSshServer({ userKey: home.key, ...options });
    home.write('.ssh/config', config);
    const waits: number[] = [];
    const after = (delayMs: number, callback: () => void) => {
      if (delayMs < 30_000) waits.push(delayMs);
      return systemClock.after(delayMs < 30_000 ? 1 : delayMs, callback);
    };
    const pins = join(home.dir, 'pins');
    const dialer = new SshDialer({ home: home.dir, pinFile: pins, clock: { now: Date.now, after } });
    onTestFinished(() => dialer.close());
    const connect = async (port = server.port, overrides?) =>
      dialer.connect(await dialer.resolve({ host: '127.0.0.1', port }, overrides));
    return { home, server, waits, pins, connect };
  }

  it('is tried three times, five and then ten seconds apart, but a command that fails is run once', async () => {
    const { server, waits, connect } = await start({ drops: 2, answer: () => ({ code: 3, stderr: 'no' }) });
    expect(await (await connect()).run('false', { input: ['in'] })).toEqual({ code: 3, stdout: '', stderr: 'no' });
    expect(server.commands).toEqual([{ user: 'root', command: 'false', input: Buffer.from('in') }]);
    await expect(connect(await closedPort())).rejects.toThrow('the connection was refused');
    expect(waits).toEqual([5000, 10_000, 5000, 10_000]);
  });

  it('is not tried again with a key that was refused, and says why a key could not be used', async () => {
    const { home, server, connect } = await start();
    const locked = home.write('locked', newKey({ passphrase: 'secret', cipher: 'aes256-ctr', rounds: 1 }).private);
    const keyFiles = [home.write('wrong', newKey().private), locked, `${home.keyFile}.pub`];
    await expect(connect(server.port, { keyFiles })).rejects.toThrow(
      /no key was accepted for the user root \(tried \S+wrong\); \S+locked has a passphrase.*\.pub is not a private key/,
    );
    expect(server.connections).toBe(1);
  });

  it("pins a cloud worker's key under its id, so that its address can pass to another", async () => {
    const { home, server, connect } = await start();
    const successor = await startSshServer({ userKey: home.key });
    await connect(server.port, { hostKeyName: 'a-worker-0' });
    await connect(successor.port, { hostKeyName: 'b-worker-0' });
    await expect(connect(successor.port, { hostKeyName: 'a-worker-0' })).rejects.toThrow(
      'the host key of a-worker-0 has changed',
    );
  });

  it("goes by the user's own known_hosts, hashed or not, and asks for the type of key that it has", async () => {
    const hostKeys = [newKey(), newKey({ bits: 384 })];
    const { home, server, pins, connect } = await start({ hostKeys });
    const name = `[127.0.0.1]:${server.port}`;
    const salt = 'salt'.repeat(5);
    const hashed = `|1|${btoa(salt)}|${createHmac('sha1', salt).update(name).digest('base64')}`;
    home.write('.ssh/known_hosts', `${hashed} ${hostKeys[1].public}\n`);
    await connect();
    expect(() => readFileSync(pins)).toThrow('ENOENT');
    home.write('.ssh/known_hosts', `other,${name} ${newKey().public}\n`);
    await expect(connect()).rejects.toThrow(/has changed.*\.ssh\/known_hosts/);
    home.write('.ssh/known_hosts', `@revoked * ${hostKeys[0].public}\n`);
    await expect(connect()).rejects.toThrow('is revoked');
  });

  it('pins no key under StrictHostKeyChecking yes', async () => {
    const { connect } = await start({}, 'StrictHostKeyChecking yes');
    await expect(connect()).rejects.toThrow('is not known');
  });
});
