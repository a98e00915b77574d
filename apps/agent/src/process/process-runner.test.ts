import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { readBootId } from './process-table.ts';
import { orderOf, TestHost, until } from './test-host.ts';

const WAIT_FOR_GO = 'until [ -e go ]; do sleep 0.02; done';
const go = (host: TestHost, id: string) => writeFileSync(join(host.folder(id).workPath, 'go'), '');

/** A plain child, a daemon with nothing of the pod about it, and two that also drop the mark. */
const SCATTER = `
  sleeper='echo $$ >>pids; exec sleep 60'
  sh -c "$sleeper" &
  (setsid env -i sh -c "$sleeper" >/dev/null 2>&1 &)
  (bash -c "ulimit -x unlimited; $sleeper" &)
  touch pids; until [ $(wc -l <pids) = 3 ]; do sleep 0.01; done`;
const UNMARKED_CHILD = `setsid bash -c "ulimit -x unlimited; $sleeper" & until [ $(wc -l <pids) = 4 ]; do sleep 0.01; done`;

describe.each(['/bin/sh', '/bin/bash'])('with %s as the wrapper', (sh) => {
  test('a failure is reported with its code and the last lines of both streams', async () => {
    const host = new TestHost({ sh });
    const exit = await host.exit(host.start('seq 10000 19999; echo bad >&2; exit 3'));
    expect(exit).toMatchObject({ cause: 'exited', code: 3 });
    expect(exit?.logTail).toMatch(/^(1\d{4}\n)+bad\n$/);
    expect(exit?.logTail.length).toBeLessThanOrEqual(4096);
    expect(await host.exit(host.start('echo fine'))).toEqual({ cause: 'exited', code: 0, logTail: '' });
  });

  test("a pod has exactly the allowed variables and its own, even those that are a shell's or the wrapper's", async () => {
    const host = new TestHost({ sh });
    const env = { PATH: '/none', SHELL: '/none', IFS: '0', OPTIND: 'x', UID: 'u', WORDS: "a 'b'\n${W0} \\c", W1: '' };
    const id = host.start(['/usr/bin/env', '-0'], { env });
    await host.exit(id);
    const expected = Object.entries({ ...env, LC_TIME: 'C', MUSTER_PEERS: host.folder(id).peersPath });
    expect(host.log(id).split('\0').filter(Boolean).sort()).toEqual(expected.map((pair) => pair.join('=')).sort());
  });

  test('a pod has nothing open but its log, and no signal ignored', async () => {
    const host = new TestHost({ sh });
    const id = host.start('readlink /proc/$$/fd/*; grep SigIgn /proc/self/status');
    await host.exit(id);
    expect(host.log(id).replaceAll('/dev/null\n', '')).toMatch(/^(pipe:\S+\n)\1SigIgn:\s+0+\n$/);
  });

  test('SIGKILL ends children that left the session, their parent or the mark, and no other pod', async () => {
    const host = new TestHost({ sh });
    const id = host.start(`${SCATTER}; ${UNMARKED_CHILD}; echo up; wait`);
    const neighbour = host.start(`${SCATTER}; echo up; wait`);
    await host.printed(id, 'up');
    await host.printed(neighbour, 'up');
    host.runner.stop(id, 'SIGKILL');
    expect(await host.exit(id)).toMatchObject({ code: 137 });
    expect(host.liveness(id)).toEqual([false, false, false, false]);
    expect(host.liveness(neighbour)).toEqual([true, true, true]);
  });

  test('what a command leaves behind is killed before its pod has ended', async () => {
    const host = new TestHost({ sh });
    const id = host.start(SCATTER);
    expect(await host.exit(id)).toMatchObject({ code: 0 });
    expect(host.liveness(id)).toEqual([false, false, false]);
  });

  test('a child under a shell keeps its grace, and hears SIGTERM once across repeats and restarts', async () => {
    const host = new TestHost({ sh });
    const child = `trap 'echo term' TERM; echo up; ${WAIT_FOR_GO}; echo saved`;
    const id = host.start('sh -c "$CHILD" 2>/dev/null; echo next', { env: { CHILD: child } });
    await host.printed(id, 'up');
    host.runner.stop(id, 'SIGTERM');
    await host.printed(id, 'term');
    host.runner.stop(id, 'SIGTERM');
    host.restartAgent();
    host.runner.stop(id, 'SIGTERM');
    await sleep(200);
    expect(host.statuses.get(id)).toMatchObject({ state: 'running' });
    go(host, id);
    expect(await host.exit(id)).toMatchObject({ code: 143 });
    expect(host.log(id)).toBe('up\nterm\nsaved\n');
  });

  test.each(['SIGTERM', 'SIGKILL'] as const)('%s ends a pod at any moment of its start', async (signal) => {
    const host = new TestHost({ sh });
    for (let delayMs = 0; delayMs < 12; delayMs++) {
      const id = host.start(['sleep', '60']);
      if (delayMs > 0) await new Promise((resolve) => setTimeout(resolve, delayMs / 2));
      host.runner.stop(id, signal);
      expect([137, 143]).toContain((await host.exit(id))?.code);
    }
  });

  test('a pod that signals its own group still has its exit and its log recorded', async () => {
    const host = new TestHost({ sh });
    const exit = await host.exit(host.start('trap "" TERM INT HUP; kill 0; kill -INT 0; kill -HUP 0; echo on; exit 4'));
    expect(exit).toMatchObject({ code: 4, logTail: 'on\n' });
  });

  test('the log keeps its newest bytes at their first offsets, within the limit, with no agent running', async () => {
    const host = new TestHost({ sh, logLimitBytes: 16_384 });
    const id = host.start('seq 100000 119999');
    host.runner.close();
    const { path, logPath } = host.folder(id);
    await until(() => existsSync(join(path, 'drained')));
    const kept = readdirSync(logPath).reduce((bytes, name) => bytes + statSync(join(logPath, name)).size, 0);
    expect(kept).toBeLessThanOrEqual(16_384);
    expect(kept).toBeGreaterThan(14_336);

    const whole = Array.from({ length: 20_000 }, (_, line) => `${100_000 + line}\n`).join('');
    const read = (offset: number, maxBytes: number) => host.runner.readLog(id, { offset, maxBytes });
    const offset = whole.length - kept;
    expect(read(0, 5000)).toEqual({ offset, bytes: Buffer.from(whole.slice(offset, offset + 5000)), atEnd: false });
    expect(read(offset + 5000, 1e6)).toMatchObject({ bytes: Buffer.from(whole.slice(offset + 5000)), atEnd: true });
    expect(read(whole.length, 10)).toEqual({ offset: whole.length, bytes: Buffer.alloc(0), atEnd: true });
  });

  test('a log that cannot be written costs only that output', async () => {
    const host = new TestHost({ sh, logLimitBytes: 2 ** 20 });
    const id = host.start(`${WAIT_FOR_GO}; seq 100000 130000 && echo last; exit 5`);
    symlinkSync('/dev/full', join(host.folder(id).logPath, `${2 ** 17}.000000000000`));
    go(host, id);
    expect(await host.exit(id)).toMatchObject({ code: 5, logTail: expect.stringMatching(/130000\nlast\n$/) });
  });

  test('an expired lease kills the whole tree with no agent running', async () => {
    const host = new TestHost({ sh });
    host.runner.renewLease(2000);
    const id = host.start(`${SCATTER}; echo up; wait`, { stopOnDisconnect: true });
    await host.printed(id, 'up');
    host.runner.close();
    await until(() => host.countProcesses(id) === 0 && !host.liveness(id).includes(true));
    host.restartAgent();
    expect(host.statuses.get(id)).toMatchObject({ state: 'ended', exit: { cause: 'disconnected', logTail: 'up\n' } });
  });

  test('a lease renewed by a restarted agent keeps the pod, and the watchdog ends with it', async () => {
    const host = new TestHost({ sh });
    host.runner.renewLease(1500);
    const id = host.start('echo up; sleep 2', { stopOnDisconnect: true });
    await host.printed(id, 'up');
    host.restartAgent();
    host.runner.renewLease(60_000);
    expect(await host.exit(id)).toMatchObject({ cause: 'exited', code: 0 });
    await until(() => host.countProcesses(id) === 0);
  });

  test('a pod that a crashed agent was launching runs once, whether or not its wrapper was spawned', async () => {
    const host = new TestHost({ sh });
    const unspawned = orderOf('echo ran >>runs');
    host.folder(unspawned.identity.id).create({ order: unspawned, bootId: readBootId() }, []);
    const ids = [unspawned.identity.id, host.start('echo ran >>runs')];
    for (let restart = 0; restart < 3; restart++) host.restartAgent();
    for (const id of ids) {
      expect(await host.exit(id)).toMatchObject({ code: 0 });
      expect(readFileSync(join(host.folder(id).workPath, 'runs'), 'utf8')).toBe('ran\n');
    }
  });
});

describe('starting', () => {
  test.each([undefined, 'set -- other'])('arguments stay text (setup: %s)', async (setup) => {
    const host = new TestHost();
    const program = join(host.dataDir, 'lr=3');
    writeFileSync(program, '#!/bin/sh\nprintf "[%s]" "$@"', { mode: 0o755 });
    const words = ['', 'a b', '$HOME', '$(id)', '*', '"\'\\', '#', '-i', 'é\n'];
    const id = host.start([program, ...words], { setup });
    await host.exit(id);
    expect(host.log(id)).toBe(words.map((word) => `[${word}]`).join(''));
  });

  test('a missing program or working folder is an exit that names it', async () => {
    const host = new TestHost();
    expect(await host.exit(host.start(['no-such-program']))).toMatchObject({
      code: 127,
      logTail: expect.stringContaining('no-such-program'),
    });
    expect((await host.exit(host.start('true', { workingDir: '/no/such' })))?.logTail).toContain('/no/such');
  });

  test("a wrapper that cannot make its files is the host's fault, and what the pod asks for is not", async () => {
    const host = new TestHost();
    const order = orderOf('true', { deferred: true });
    mkdirSync(join(host.folder(order.identity.id).path, 'wake.fifo'), { recursive: true });
    host.runner.start(order, []);
    expect((await host.exit(order.identity.id))?.hostFault).toContain('its wrapper gave up');
    for (const changes of [{ command: ['no-such-program'] }, { workingDir: '/no/such' }, { user: 'no-such-user' }])
      expect(await host.exit(host.start('true', changes))).not.toHaveProperty('hostFault');
  });

  test('a folder that cannot be written fails the pod with the cause', async () => {
    const host = new TestHost();
    const order = orderOf('true');
    const { id } = order.identity;
    mkdirSync(host.folder(id).path);
    symlinkSync('/dev/full', host.folder(id).peersPath);
    host.runner.start(order, []);
    expect(await host.exit(id)).toMatchObject({ code: 125, hostFault: expect.stringContaining('no space left') });
    expect(host.log(id)).toContain('no space left');
  });

  test('a pod is starting while setup runs under bash, and the command gets its exports and folder', async () => {
    const host = new TestHost();
    const setup = `echo "setup $#"; ${WAIT_FOR_GO}; parts=(a b); declare -x KIT=\${parts[1]}; HIDDEN=1; cd /`;
    const id = host.start('echo "$KIT,$HIDDEN,$(pwd)"; sleep 60', { setup });
    await host.printed(id, 'setup 0');
    expect(host.statuses.get(id)?.state).toBe('starting');
    go(host, id);
    await host.printed(id, 'b,,/\n');
    await until(() => host.statuses.get(id)?.state === 'running');
  });

  test.each([
    ['(exit 7)', 7],
    ['set -e; false; true', 1],
    ['exit 0', 1],
    ['if', 2],
  ])('the setup `%s` fails its pod with code %i', async (setup, code) => {
    const host = new TestHost();
    const exit = await host.exit(host.start('echo RAN', { setup }));
    expect(exit).toMatchObject({ code, logTail: expect.stringContaining('the command was not started') });
    expect(exit?.logTail).not.toContain('RAN');
  });

  test.each([
    ['set -x; KIT=1', 'RAN'],
    ['set -x; KIT=1; exit 3', 'exit 3\nmuster: setup ended with status 3; the command was not started'],
  ])('the setup `%s` traces only itself', async (setup, rest) => {
    const host = new TestHost();
    const id = host.start('echo RAN', { setup });
    await host.exit(id);
    expect(host.log(id).replace(/^\++ /gm, '')).toBe(`KIT=1\n${rest}\n`);
  });

  test('the peers file is rewritten under a running pod', async () => {
    const host = new TestHost();
    const id = host.start(`cat "$MUSTER_PEERS"; ${WAIT_FOR_GO}; cat "$MUSTER_PEERS"`);
    await host.printed(id, '[]');
    const peers = [{ rank: 0, host: 'h2', address: '10.0.0.2', port: 1 }];
    host.runner.setPeers(id, peers);
    go(host, id);
    await host.exit(id);
    expect(host.log(id)).toBe(`[]${JSON.stringify(peers)}`);
  });
});

describe('after a restart of the agent', () => {
  test('exit codes are learnt, from before it and after it, and leftovers are swept', async () => {
    const host = new TestHost();
    const early = host.start(`${SCATTER}; exit 6`);
    const late = host.start(`${WAIT_FOR_GO}; exit 7`);
    host.runner.close();
    await until(() => host.folder(early).readFacts().exitCode === 6 && host.folder(late).readFacts().started);
    host.restartAgent();
    expect(host.statuses.get(late)).toEqual({ state: 'running', exit: null });
    go(host, late);
    expect([(await host.exit(early))?.code, (await host.exit(late))?.code]).toEqual([6, 7]);
    expect(host.liveness(early)).toEqual([false, false, false]);
  });

  test('a pod whose wrapper is killed is swept, and has no exit code', async () => {
    const host = new TestHost();
    const id = host.start(`${SCATTER}; echo up; wait`);
    await host.printed(id, 'up');
    host.restartAgent();
    process.kill(-host.folder(id).readWrapper()!.pid, 'SIGKILL');
    expect(await host.exit(id)).toEqual({ cause: 'exited', code: null, logTail: 'up\n' });
    expect(host.liveness(id)).toEqual([false, false, false]);
  });

  test('a pod from before a reboot has vanished, and is not launched', () => {
    const host = new TestHost();
    const order = orderOf('true');
    host.folder(order.identity.id).create({ order, bootId: 'an earlier boot' }, []);
    host.restartAgent();
    expect(host.statuses.get(order.identity.id)).toMatchObject({ state: 'ended', exit: { cause: 'vanished' } });
  });

  test("a process that has been given a dead wrapper's pid is left alone", async () => {
    const host = new TestHost();
    const stranger = host.start(`${SCATTER}; echo up; wait`);
    await host.printed(stranger, 'up');
    const order = orderOf('true');
    const folder = host.folder(order.identity.id);
    folder.create({ order, bootId: readBootId() }, []);
    const stat = readFileSync(join(host.folder(stranger).path, 'pid'), 'utf8').split(' ');
    writeFileSync(join(folder.path, 'pid'), stat.with(21, '1').join(' '));
    host.restartAgent();
    expect(await host.exit(order.identity.id)).toMatchObject({ cause: 'vanished', code: null });
    expect(host.liveness(stranger)).toEqual([true, true, true]);
  });

  test('a forgotten pod is not adopted, and keeps its log', async () => {
    const host = new TestHost();
    const id = host.start('echo kept');
    await host.exit(id);
    host.runner.forget(id);
    host.restartAgent();
    expect([host.statuses.size, host.runner.hasRun(id), host.log(id)]).toEqual([0, true, 'kept\n']);
  });

  test('a pod whose folder was deleted can still be killed', async () => {
    const host = new TestHost();
    const id = host.start('echo up; sleep 60');
    await host.printed(id, 'up');
    host.restartAgent();
    rmSync(host.folder(id).path, { recursive: true });
    host.runner.stop(id, 'SIGKILL');
    await host.exit(id);
    expect(host.countProcesses(id)).toBe(0);
  });
});
