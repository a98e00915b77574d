import { createHash, randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { PassThrough, Readable, Writable } from 'node:stream';
import { Client } from '@muster/client';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Cluster, isAlive, job, until } from '../support/cluster.mjs';

let cluster: Cluster;
let client: Client;
let pod: string;

async function startPod(name: string, fields: object = {}): Promise<string> {
  await cluster.apply(job(name, fields));
  return (await cluster.jobReaches(name, { phase: 'Running' })).pods[0].name;
}
const post = (name: string, body: object, token?: string) =>
  cluster.request('POST', `/api/v1/namespaces/default/pods/${name}/exec`, { body, token });
const sh = (script: string) => ['sh', '-c', script];

/** Starts a command that prints its child's pid and waits. */
async function startSleeper(name: string, env = {}) {
  const run = cluster.spawnMuster(['exec', name, '--', ...sh('sleep 600 & echo $!; wait')], { env });
  return { ...run, pid: Number(await until('the pid', () => run.output.stdout)) };
}

beforeAll(async () => {
  cluster = await Cluster.start({ hosts: ['a'] });
  client = new Client({ url: cluster.url, token: cluster.token });
  pod = await startPod('train', { env: { A: '1' }, setup: 'mkdir in; cd in; export B=2' });
});
afterAll(() => cluster.stop());

test("a command has the pod's folder and variables, and its streams and code come back", async () => {
  const script = 'echo "$A $B $MUSTER_RANK ${PWD##*/} $1" >/dev/stdout; cat; echo oh >/dev/stderr; exit 7';
  const result = await cluster.muster(['exec', pod, '--', ...sh(script), 'sh', '--help $A'], { input: 'typed\n' });
  expect(result).toEqual({ code: 7, stdout: '1 2 0 in --help $A\ntyped\n', stderr: 'oh\n' });
  expect(await cluster.muster(['exec', pod, '--', 'no-such-program'])).toMatchObject({ code: 127 });
  expect(await cluster.muster(['exec', 'nobody', '--', 'true'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('nobody'),
  });
});

test('one request runs a command, in text or base64, and keeps the start of a long output', async () => {
  const ok = { exitCode: 0, timedOut: false, truncated: false, stderr: '' };
  expect((await post(pod, { command: ['cat'], stdin: 'é' })).body).toEqual({ ...ok, stdout: 'é' });
  expect((await post(pod, { command: ['cat'], stdin: '/wA=', encoding: 'base64' })).body.stdout).toBe('/wA=');
  const { body } = await post(pod, { command: sh('yes | head -c 3000000') });
  expect([body.exitCode, body.truncated, body.stdout.length]).toEqual([0, true, 2 ** 20]);
  expect((await post(pod, { command: [] })).status).toBe(400);
});

test('a timeout kills all that the command started, and keeps what it printed', async () => {
  const { body } = await post(pod, { command: sh('sleep 600 & echo $!; wait'), timeoutSeconds: 2 });
  expect(body).toMatchObject({ exitCode: null, timedOut: true, stdout: expect.stringMatching(/^\d+\n$/) });
  await until('it to die', () => !isAlive(Number(body.stdout)));
  expect((await cluster.muster(['exec', '--timeout', '100ms', pod, '--', 'sleep', '600'])).code).toBe(124);
});

test('a command dies with its caller, and with its token', async () => {
  const left = await startSleeper(pod);
  await cluster.kill(left.process);
  await until('it to die', () => !isAlive(left.pid));

  const { token } = await cluster.api('POST', 'tokens', {
    name: 'brief',
    role: 'operator',
    namespaces: ['default'],
    users: ['root'],
  });
  const revoked = await startSleeper(pod, { MUSTER_TOKEN: token });
  await cluster.api('DELETE', 'tokens/brief');
  expect((await revoked.result).code).toBe(1);
  await until('it to die', () => !isAlive(revoked.pid));
});

test('what a command leaves in the background runs until the pod ends', async () => {
  const name = await startPod('brief');
  const pid = Number((await post(name, { command: sh('setsid sleep 600 & echo $!') })).body.stdout);
  const waiting = await startSleeper(name);
  expect(isAlive(pid)).toBe(true);
  await cluster.delete('jobs', 'brief');
  expect((await waiting.result).code).toBe(143);
  await until('it to die', () => !isAlive(pid));
});

test('bulk data arrives whole both ways, while another command with a stalled reader is held back', async () => {
  const stalled = new Writable({ write() {} });
  const stop = new AbortController();
  const endless = client
    .exec(pod, { command: sh('echo $$ >flood; exec yes'), stdout: stalled, stderr: stalled, signal: stop.signal })
    .catch(() => {});
  const bytes = randomBytes(16 * 2 ** 20);
  const stdout = createHash('sha256');
  const result = await client.exec(pod, {
    command: ['cat'],
    stdin: Readable.from([bytes]),
    stdout,
    stderr: new PassThrough(),
  });
  expect(result).toEqual({ exitCode: 0, timedOut: false });
  expect(stdout.digest('hex')).toBe(createHash('sha256').update(bytes).digest('hex'));

  const pid = Number((await post(pod, { command: ['cat', 'flood'] })).body.stdout);
  const written = () => /wchar: (\d+)/.exec(readFileSync(`/proc/${pid}/io`, 'utf8'))?.[1];
  await until('the flood to stall', async () => {
    const before = written();
    await post(pod, { command: ['sleep', '0.5'] });
    return written() === before;
  });
  expect(Number(written())).toBeLessThan(64 * 2 ** 20);
  stop.abort();
  await until('the flood to end', () => !isAlive(pid));
  await endless;
});

test("it takes the pod's user among the token's, and is audited without its arguments", async () => {
  const user = userInfo().username;
  const name = await startPod('owned', { user });
  const tokenFor = async (tokenName: string, users: string[]) =>
    (await cluster.api('POST', 'tokens', { name: tokenName, role: 'operator', namespaces: ['default'], users })).token;
  const refused = await post(name, { command: ['true'] }, await tokenFor('stranger', []));
  expect([refused.status, refused.body.message]).toEqual([403, expect.stringContaining(`user ${user}`)]);
  const { body } = await post(name, { command: sh('id -un # hush') }, await tokenFor('owner', [user]));
  expect(body.stdout).toBe(`${user}\n`);

  const { items } = await cluster.api('GET', 'audit');
  expect(items).toContainEqual(
    expect.objectContaining({ actor: 'owner', type: 'Exec', message: expect.stringContaining('run sh') }),
  );
  expect(JSON.stringify(items)).not.toContain('hush');
});

test("a claim's owner works in its warm pod", async () => {
  const capacity = { bufferMin: 1, bufferMax: 1, poolMin: 0, poolMax: 1 };
  const resource = (kind, spec) => ({ apiVersion: 'muster.dev/v1', kind, metadata: { name: 'warm' }, spec });
  await cluster.apply(resource('Pool', { template: { command: ['sleep', '600'] }, capacity }));
  await cluster.apply(resource('Claim', { pool: 'warm', replicas: 1 }));
  const [{ name }] = (await cluster.reaches('claims', 'warm', { phase: 'Ready' })).pods;
  await cluster.muster(['exec', name, '--', 'tee', 'note'], { input: 'kept' });
  expect((await post(name, { command: ['cat', 'note'] })).body.stdout).toBe('kept');
});

test('losing the agent ends the call with its cause, and the next one works', async () => {
  const { result } = await startSleeper(pod);
  await cluster.kill(cluster.agents.get('a').process);
  expect(await result).toMatchObject({ code: 1, stderr: expect.stringContaining('connection to host a broke') });
  await cluster.reaches('hosts', 'a', { connected: false });
  await cluster.addHost('a');
  expect((await post(pod, { command: sh('echo $B') })).body.stdout).toBe('2\n');
});
