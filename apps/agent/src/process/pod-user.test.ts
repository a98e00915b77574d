import { chmodSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { PodUsers } from './pod-user.ts';
import { orderOf, TestHost } from './test-host.ts';
import { findTools } from './tools.ts';

const WHO = 'echo "$(id -un) $(id -Gn) $HOME $USER" >/dev/stdout; touch mine; cat "$MUSTER_PEERS"';
const NOBODY = 'nobody nogroup /nonexistent nobody\n[]';

function openHost() {
  const host = new TestHost();
  chmodSync(host.dataDir, 0o711);
  return host;
}

test('a pod whose user the host lacks does not start, and says why', async () => {
  const host = new TestHost();
  const id = host.start('true', { user: 'no-such-user' });
  const why = 'this host has no user named no-such-user';
  expect(await host.exit(id)).toMatchObject({ code: 125, logTail: expect.stringContaining(why) });
  expect(host.log(id)).toContain(why);
});

test('a pod may lock as much memory as the host allows', async () => {
  const host = new TestHost();
  const id = host.start('test "$(ulimit -S -l)" = "$(ulimit -H -l)"');
  expect(await host.exit(id)).toMatchObject({ code: 0 });
});

describe.runIf(process.getuid?.() === 0)('a pod with a user', () => {
  test("is refused as a repair where only root may call the chips' driver", () => {
    const users = new PodUsers(findTools(), undefined, 'the driver would take it for a container');
    const order = orderOf('true');
    const repair = { ...order, identity: { ...order.identity, owner: { kind: 'Host', name: 'a', uid: 'a' } } };
    expect(users.of(repair, {})).toBeNull();
    expect(() => users.of({ ...repair, user: 'nobody' }, {})).toThrow('take it for a container');
    expect(users.of({ ...order, user: 'nobody' }, {})).toMatchObject({ name: 'nobody' });
  });

  const shapes = [false, true].flatMap((deferred) =>
    [false, true].flatMap((preload) =>
      [undefined, 'test "$(id -un)" = nobody'].map((setup) => ({ deferred, preload, setup })),
    ),
  );

  test.each(shapes)('runs as that user: %o', async (shape) => {
    const host = openHost();
    const read = shape.preload ? 'grep -q MUSTER_PEERS "$MUSTER_ASSIGNMENT" &&' : '';
    const id = host.start(`${read} ${WHO}`, { ...shape, user: 'nobody' });
    if (shape.deferred) {
      await host.reaches(id, 'waiting');
      host.restartAgent();
      host.assign(id, { RANK: '3' });
    }
    expect(await host.exit(id)).toMatchObject({ code: 0 });
    expect(host.log(id)).toBe(NOBODY);
  });

  test("can change no pod's records, and read neither them nor the agent's files", async () => {
    const host = openHost();
    writeFileSync(join(host.dataDir, 'credential.json'), 'secret', { mode: 0o600 });
    const other = host.start('sleep 600', { user: 'daemon', setup: 'true', preload: true });
    await host.reaches(other, 'running');
    const script = `
      for file in ../../../credential.json ../../../pods ../pod.json ../log ../environment \\
        ../../${other}/pod.json ../../${other}/setup.sh ../../${other}/assignment.json ../../${other}/work; do
        if [ ! -e $file ] || [ -r $file ]; then echo "can read, or cannot find, $file"; fi
      done
      for file in ../../.. ../.. .. ../pid ../peers.json ../setup.steps ../../${other} ../../${other}/pid; do
        if [ ! -e $file ] || [ -w $file ]; then echo "can write, or cannot find, $file"; fi
      done
      echo checked`;
    const id = host.start(script, { user: 'nobody', setup: 'true' });
    await host.exit(id);
    expect(host.log(id)).toBe('checked\n');
  });

  test('has its readiness checked as that user, with what setup exported', async () => {
    const host = openHost();
    const id = host.start('sleep 600', { user: 'nobody', setup: 'export EXPECTED=nobody' });
    await host.reaches(id, 'running');
    const readiness = { exec: ['sh', '-c', 'test "$(id -un)" = "$EXPECTED"'], periodSeconds: 1, timeoutSeconds: 9 };
    expect(await new Promise((done) => host.runner.check(id, readiness, done))).toBe(true);
  });
});

test.runIf(process.getuid?.() === 0)("says so when a namespace's user cannot reach the data folder", () => {
  const { dataDir } = new TestHost();
  const [tools, inner] = [findTools(), join(dataDir, 'agent')];
  mkdirSync(inner, { mode: 0o711 });
  const userOf = () =>
    new PodUsers(tools).of(orderOf('true', { unprivileged: true }), { tools, logger: console, dataDir: inner });
  chmodSync(dataDir, 0o700);
  expect(userOf).toThrow(/cannot reach the agent's folder .*chmod o\+x/);
  chmodSync(dataDir, 0o711);
  expect(userOf()?.uid).toBeGreaterThan(0);
});
