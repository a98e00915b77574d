import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { PodOrder } from '@muster/model';
import { describe, expect, test } from 'vitest';
import { assignmentOf, TestHost, until } from './test-host.ts';

const WAIT_FOR_GO = 'until [ -e go ]; do sleep 0.02; done';
const go = (host: TestHost, id: string) => writeFileSync(join(host.folder(id).workPath, 'go'), '');
const READ = 'cat "$MUSTER_ASSIGNMENT"';
const PRELOAD = { deferred: true, preload: true };

const TEXTS = {
  QUOTES: `'a' "b" '\\'' \\n \\`,
  CODE: '$(echo ran) `echo ran` ${HOME} $& ; # *',
  LINES: '\n\ta\r\n\u0001\u007f\n\n',
  WORLD: 'é ぁあ 日本 🙂',
  EMPTY: '',
  OPTIND: 'a[$(echo ran)]',
  UID: 'u',
  LONG: "x'".repeat(50_000),
  LONGER: 'é\n'.repeat(35_000),
};

function variablesIn(log: string): Record<string, string> {
  return Object.fromEntries([...log.matchAll(/([^=\0]+)=([^\0]*)\0/g)].map(([, name, value]) => [name, value]));
}

/** Each prints a line that holds its variable WORD. */
const KINDS: [string, string, Partial<PodOrder>][] = [
  ['a spare', 'echo "$WORD"', { deferred: true }],
  ['a spare with setup', 'echo "$WORD"', { deferred: true, setup: 'set -euC; cd /' }],
  ['a preloaded pod', READ, PRELOAD],
  ['a preloaded pod with setup', READ, { ...PRELOAD, setup: 'cd /' }],
];

describe.each(['/bin/sh', '/bin/bash'])('with %s as the wrapper', (sh) => {
  describe.each(KINDS)('%s', (_, print, kind) => {
    const once = /^[^\n]*first[^\n]*\n$/;

    test('waits through restarts of the agent, takes its first assignment only, and keeps that identity', async () => {
      const host = new TestHost({ sh });
      const id = host.start(`${print}; cat "$MUSTER_PEERS" >&2; exec sleep 60`, kind);
      await host.reaches(id, 'waiting');
      host.restartAgent();
      expect(host.adopted).toMatchObject([{ order: { deferred: true }, status: { state: 'waiting' } }]);
      expect(host.log(id)).toBe('');

      host.assign(id, { WORD: 'first' }, [{ rank: 3, host: 'h2', address: '10.0.0.2', port: 1 }]);
      host.assign(id, { WORD: 'second' });
      await host.reaches(id, 'running');
      await host.printed(id, '10.0.0.2');
      host.restartAgent();
      host.assign(id, { WORD: 'second' });
      const order = { deferred: false, identity: { rank: 3 } };
      expect(host.adopted).toMatchObject([{ order, status: { state: 'running' } }]);
      expect(host.log(id).replace(/\[.*\]$/, '')).toMatch(once);
    });

    test('gets an assignment that comes at any moment of its start', async () => {
      const host = new TestHost({ sh });
      for (let delayMs = 0; delayMs < 16; delayMs += 2) {
        const id = host.start(`${print}; exit 3`, kind);
        if (delayMs > 0) await new Promise((resolve) => setTimeout(resolve, delayMs));
        host.assign(id, { WORD: 'first' });
        expect(await host.exit(id)).toMatchObject({ code: 3, logTail: expect.stringMatching(once) });
        await until(() => host.countProcesses(id) === 0);
      }
    });

    test('is woken by the next agent when one dies after recording its assignment', async () => {
      const host = new TestHost({ sh });
      const id = host.start(print, kind);
      await host.reaches(id, 'waiting');
      host.folder(id).recordAssignment(assignmentOf(id, { WORD: 'first' }));
      host.restartAgent();
      host.restartAgent();
      expect(await host.exit(id)).toMatchObject({ code: 0 });
      expect(host.log(id)).toMatch(once);
    });

    test.each([
      ['SIGTERM', 143],
      ['SIGKILL', 137],
    ] as const)('ends on %s while it waits, and is not woken after that', async (signal, code) => {
      const host = new TestHost({ sh });
      const id = host.start(print, kind);
      await host.reaches(id, 'waiting');
      host.runner.stop(id, signal);
      host.assign(id, { WORD: 'first' });
      expect(await host.exit(id)).toMatchObject({ code, logTail: expect.not.stringContaining('first') });
      await until(() => host.countProcesses(id) === 0);
    });

    test('dies with its lease while it waits, with no agent running', async () => {
      const host = new TestHost({ sh });
      host.runner.renewLease(600);
      const id = host.start(print, { ...kind, stopOnDisconnect: true });
      host.runner.close();
      await until(() => host.folder(id).readFacts().disconnected && host.countProcesses(id) === 0);
      host.restartAgent();
      expect(await host.exit(id)).toMatchObject({ cause: 'disconnected' });
    });
  });

  test.each([undefined, 'true'])('the variables of a spare stay text, and none is added (setup: %s)', async (setup) => {
    const host = new TestHost({ sh });
    const plain = host.start(['env', '-0'], { setup, workingDir: '/' });
    const id = host.start(['env', '-0'], { deferred: true, setup, workingDir: '/' });
    host.assign(id, TEXTS);
    await Promise.all([host.exit(plain), host.exit(id)]);
    const expected = { ...variablesIn(host.log(plain)), ...TEXTS, MUSTER_PEERS: host.folder(id).peersPath };
    expect(variablesIn(host.log(id))).toEqual(expected);
  });

  test('a preloaded pod is starting until it reads, gets its variables as text, and can read them again', async () => {
    const host = new TestHost({ sh });
    const id = host.start(`echo loading; ${WAIT_FOR_GO}; ${READ} >first; ${READ} >second`, PRELOAD);
    await host.printed(id, 'loading');
    expect(host.statuses.get(id)?.state).toBe('starting');
    go(host, id);
    await host.reaches(id, 'waiting');
    host.assign(id, TEXTS);
    await host.exit(id);
    const { workPath, peersPath } = host.folder(id);
    for (const name of ['first', 'second']) {
      expect(JSON.parse(readFileSync(join(workPath, name), 'utf8'))).toEqual({ ...TEXTS, MUSTER_PEERS: peersPath });
    }
  });

  test('a reader that found the FIFO just before the plain file replaced it is still answered', async () => {
    const host = new TestHost({ sh });
    const id = host.start(`fifo=$(realpath "$MUSTER_ASSIGNMENT"); echo found; ${WAIT_FOR_GO}; cat "$fifo"`, PRELOAD);
    await host.printed(id, 'found');
    host.assign(id, { WORD: 'late' });
    await host.reaches(id, 'running');
    go(host, id);
    await host.exit(id);
    expect(JSON.parse(host.log(id).replace('found', ''))).toMatchObject({ WORD: 'late' });
  });

  test('a preloaded program that never reads just ends, and leaves nothing behind', async () => {
    const host = new TestHost({ sh });
    const id = host.start('echo bad import; exit 4', PRELOAD);
    expect(await host.exit(id)).toEqual({ cause: 'exited', code: 4, logTail: 'bad import\n' });
    await until(() => host.countProcesses(id) === 0);
  });
});

test('the exports of setup win over what an assignment repeats, for the command and for its checks', async () => {
  const host = new TestHost();
  const env = { KEPT: 'order', CHANGED: 'order' };
  const setup = 'export KEPT=$KEPT:setup CHANGED=setup OWN=setup; cd /';
  const words = '$KEPT $CHANGED $OWN $RANK $(pwd)';
  const id = host.start(`echo "${words}"; exec sleep 60`, { deferred: true, env, setup });
  await host.reaches(id, 'waiting');
  host.assign(id, { ...env, CHANGED: 'new', RANK: '3' });
  await host.printed(id, 'order:setup new setup 3 /\n');
  const exec = ['sh', '-c', `[ "${words}" = 'order:setup new setup 3 /' ]`];
  const readiness = { exec, periodSeconds: 1, timeoutSeconds: 1 };
  expect(await new Promise((done) => host.runner.check(id, readiness, done))).toBe(true);
});

test('a preloaded pod that is not deferred reads its own variables at once', async () => {
  const host = new TestHost();
  const id = host.start(`[ -f "$MUSTER_ASSIGNMENT" ] && ${READ}`, { preload: true, env: { RANK: '0' } });
  await host.exit(id);
  expect(JSON.parse(host.log(id))).toEqual({ RANK: '0', MUSTER_PEERS: host.folder(id).peersPath });
});

test('its assignment does not undo the interface that its setup names', async () => {
  const host = new TestHost();
  const env = { NCCL_SOCKET_IFNAME: '=eth0', WORD: 'own' };
  const setup = 'export NCCL_SOCKET_IFNAME=ib0';
  const id = host.start(`echo "$NCCL_SOCKET_IFNAME"; ${READ}`, { preload: true, env, setup });
  await host.printed(id, 'own');
  expect(host.log(id)).toMatch(/^ib0\n/);
  expect(host.log(id)).not.toContain('eth0');
});

test('a pod whose assignment cannot be written ends with the cause', async () => {
  const host = new TestHost();
  const id = host.start(READ, PRELOAD);
  await host.reaches(id, 'waiting');
  mkdirSync(`${host.folder(id).handover.assignmentPath}.partial`);
  host.assign(id, {});
  expect(await host.exit(id)).toMatchObject({ code: 137, logTail: expect.stringContaining('given its assignment') });
});

test.each(KINDS)('forgetting %s takes its variables off the disk', async (_, print, kind) => {
  const host = new TestHost();
  const id = host.start(print, kind);
  host.assign(id, { WORD: 'secret' });
  await host.exit(id);
  host.runner.forget(id);
  const { path, handover } = host.folder(id);
  const files = readdirSync(path, { withFileTypes: true }).filter((entry) => entry.isFile());
  expect(files.filter(({ name }) => readFileSync(join(path, name), 'utf8').includes('secret'))).toEqual([]);
  expect(existsSync(handover.assignmentPath)).toBe(false);
});
