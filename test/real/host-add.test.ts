// `muster host add` as a process, against an SSH server on loopback that runs nothing.
import { spawn } from 'node:child_process';
import { expect, test } from 'vitest';
import { resultOf } from '../beds/containment.mjs';
import { startFleet } from '../support/fixture.ts';
import { newHome, startSshServer } from '../support/ssh-server.mjs';

const FACTS = 'system=Linux machine=x86_64 hostname=n1 uid=0 systemd=yes bootId=1 agentSum= installed= agentName='
  .split(' ')
  .map((fact) => `muster-fact ${fact}\n`)
  .join('');

async function start(options = {}) {
  const { cluster } = await startFleet();
  const home = newHome();
  const server = await startSshServer({ userKey: home.key, ...options });
  const config = `Host *\nHostName 127.0.0.1\nPort ${server.port}\nConnectionAttempts 1\nIdentityFile ${home.keyFile}\n`;
  const add = (more = '') => ['host', 'add', '-F', home.write('config', more + config)];
  return { cluster, home, server, add, env: { HOME: home.dir, SSH_AUTH_SOCK: '' } };
}

test('a dry run shows the logins of a narrowed inventory, and needs no connection or token', async () => {
  const { cluster, home, server, add, env } = await start();
  const file = home.write('hosts', '[login]\ngate\n[gpu]\ng1 ansible_user=ops\ng2\ng3\n');
  const args = [...add('Host g2\nUser me\nProxyJump hop@gate\n'), '-f', file, '--limit', 'gpu', '--limit', '!g3'];
  const { code, stdout } = await cluster.muster([...args, '--dry-run'], { env: { ...env, MUSTER_TOKEN: '' } });
  const at = `127.0.0.1:${server.port}`;
  expect(stdout.replace(/ +/g, ' ')).toBe(
    `HOST SSH ADDRESS USER JUMP\n- ops@g1 ${at} ops -\n- g2 ${at} me hop@${at}\n`,
  );
  expect([code, server.connections]).toEqual([0, 0]);
});

test("a keyword of another system's ssh gets advice that works", async () => {
  const { cluster, add, env } = await start();
  const dryRun = (config: string) => cluster.muster([...add(config), 'n1', '--dry-run'], { env });
  const [, advice] = /put "(IgnoreUnknown .*?)"/.exec((await dryRun('UseKeychain yes\n')).stderr) ?? [];
  expect((await dryRun(`${advice}\nUseKeychain yes\n`)).code).toBe(0);
});

test('an interrupted install says what it may have left, and how to mend that', async () => {
  const answer = ({ command }) => {
    if (command.includes('muster-fact')) return { stdout: FACTS };
    running.process.kill('SIGINT');
    return {};
  };
  const { cluster, home, add, env } = await start({ answer });
  home.write('muster-agent-x64', 'an agent');
  const running = cluster.spawnMuster([...add(), 'ops@n1', '--agent-binaries', home.dir], { env });
  expect((await running.result).stdout).toMatch(/failed +interrupted; an agent may be installed.*add" again mends/);
});

test('every host is tried though few files may be open', async () => {
  const { cluster, server, add, env } = await start({ drops: Infinity });
  const words = [process.execPath, cluster.programs.muster, ...add(), 'ops@n[1-40]', '--parallel', '40'];
  const { stdout } = await resultOf(
    spawn('sh', ['-c', 'ulimit -n 128; exec "$@"', 'sh', ...words], {
      env: { ...env, PATH: process.env.PATH, MUSTER_URL: cluster.url, MUSTER_TOKEN: cluster.token },
    }),
  );
  expect(stdout.match(/failed +cannot reach/g)).toHaveLength(40);
  expect(server.connections).toBe(40);
});
