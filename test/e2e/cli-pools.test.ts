// Pools, claims and spares through the `muster` command, against a real coordinator and real agents.
import { join } from 'node:path';
import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import { Cluster, job, ROOT, until } from '../support/cluster.mjs';

let cluster: Cluster;
beforeAll(async () => {
  cluster = await Cluster.start({ hosts: ['a', 'b'] });
});
afterAll(() => cluster?.stop());

const run = (command: string, input?: string) => cluster.muster(command.split(' '), { input });
async function muster(command: string, input?: string): Promise<string> {
  const { code, stdout, stderr } = await run(command, input);
  expect(code, stderr).toBe(0);
  return stdout;
}
const claimOf = async (command: string) => JSON.parse(await muster(`claim ${command} -o json`));
const claimsOn = async (pool: string): Promise<string[]> =>
  (await cluster.list('claims', `?pool=${pool}`))
    .filter(({ status }: { status: { phase: string } }) => status.phase !== 'Terminating')
    .map(({ metadata }: { metadata: { name: string } }) => metadata.name);

/** A pool that always has `size` pods. */
async function startPool(name: string, size: number, template: Parameters<typeof job>[1] = {}): Promise<void> {
  await cluster.apply({
    apiVersion: 'muster.dev/v1',
    kind: 'Pool',
    metadata: { name },
    spec: {
      template: job(name, template).spec.template,
      capacity: { bufferMin: 0, bufferMax: size, poolMin: size, poolMax: size },
      scaleStrategy: { maxUnavailable: size },
    },
  });
  onTestFinished(() => cluster.delete('pools', name));
}

it("hands over the example's servers, each at its own address", async () => {
  const apply = (file: string, ...flags: string[]) =>
    cluster.muster(['apply', ...flags, '-f', join(ROOT, 'examples/pool', file)]);
  expect(await apply('claim.yaml', '--dry-run')).toMatchObject({
    stdout: expect.stringContaining('would be Blocked'),
    stderr: expect.stringMatching(/^warning: claim\/batch: .*warm/),
  });
  expect((await apply('pool.yaml')).stdout).toBe('pool/warm created\n');
  onTestFinished(() => cluster.delete('pools', 'warm'));
  expect(await muster('wait pool warm')).toBe('pool/warm Ready\n');
  expect((await apply('claim.yaml')).stdout).toBe('claim/batch created\n');
  expect(await muster('wait claim batch')).toBe('claim/batch Ready\n');
  expect(await muster('apply -f -', await muster('get claim batch -o yaml'))).toBe('claim/batch unchanged\n');

  const claimed = await muster('claim warm --wait');
  const [, pod, address, port] = /^claim\/warm-\w+ Ready.*\n.*\n +(\S+) +[ab] +(\S+) +main=(\d+)/.exec(claimed) ?? [];
  expect(await (await fetch(`http://${address}:${port}`)).text()).toContain(`port ${port}`);
  expect(await muster(`logs --pod ${pod}`)).toBe(`listening on port ${port}\n`);
  expect(await muster('get pods --pool warm')).toMatch(/pool\/warm +batch +- +- +Running/);
  expect(await muster('describe pool warm')).toMatch(/3 allocated[^]*Claims:[^]*batch +warm +Ready +2\/2/);
});

it('updates a named claim without dropping its other settings, and gives its pods back', async () => {
  await startPool('named', 3, { chips: 1, preload: true, script: 'cat "$MUSTER_ASSIGNMENT"; exec sleep 600' });
  const first = await claimOf('named --name mine --wait --ttl 1h --env MODEL=a=b');
  const [{ name: pod }] = first.status.pods;
  const logs = cluster.spawnMuster(['logs', '--pod', pod, '-f']);
  await until('the pod to print its assignment', () => logs.output.stdout.includes('"MODEL":"a=b"'));

  const grown = await claimOf('named --name mine --replicas 2 --wait --env MORE=1');
  expect(grown.spec).toEqual({ ...first.spec, replicas: 2, env: { MODEL: 'a=b', MORE: '1' } });
  expect(await run('claim named --name mine --replicas 4')).toMatchObject({ code: 1, stdout: '' });
  expect((await run('claim other --name mine')).stderr).toMatch(/^error: spec.pool: cannot change/);
  expect((await cluster.get('claims', 'mine')).spec).toEqual(grown.spec);
  expect(await muster('renew mine --ttl 5h')).toContain('claim/mine renewed until');
  expect(await muster('get claims')).toMatch(/mine +named +Ready +2\/2 +in 5 h/);

  expect(await muster(`evict ${pod}`)).toContain('once claim mine gives it back');
  expect(await muster(`release mine ${pod}`)).toBe('claim/mine gave back 1 pod and holds 1\n');
  expect(await logs.result).toMatchObject({ code: 0, stderr: `pod ${pod} has ended\n` });
  expect(await muster('claim named --name mine --ttl 2h')).toMatch(/Ready, 1\/1 ready[^]*\(simulated\)/);
  expect(await muster('release mine')).toBe('claim/mine released\n');
  await muster('wait claim mine --for deleted');
});

it('says why a claim waits, and withdraws only one that it created', async () => {
  await startPool('tight', 1);
  await muster('claim tight --name holder --wait');
  expect(await run('claim tight --timeout 300ms')).toMatchObject({
    code: 1,
    stdout: '',
    stderr: expect.stringMatching(/^claim\/tight-\w+ is Pending: .+\nerror: timed out.*withdrawn\n$/),
  });
  const interrupted = cluster.spawnMuster(['claim', 'tight', '--wait']);
  await until('the reason', () => interrupted.output.stderr);
  interrupted.process.kill('SIGINT');
  expect(await interrupted.result).toMatchObject({ code: 1, stderr: expect.stringMatching(/SIGINT.*withdrawn/) });
  expect(await claimsOn('tight')).toEqual(['holder']);

  expect(await muster('claim tight --name next -o name')).toBe('next\n');
  expect((await run('claim tight --name next --timeout 300ms')).code).toBe(1);
  expect(await claimsOn('tight')).toEqual(['holder', 'next']);
  const next = cluster.spawnMuster(['claim', 'tight', '--name', 'next', '--wait']);
  await until('the reason', () => next.output.stderr);
  await muster('release holder');
  expect(await next.result).toMatchObject({ code: 0, stdout: expect.stringContaining('claim/next Ready') });
});

it('refuses a missing or too small pool at once, and leaves no claim', async () => {
  const longest = 'p'.repeat(63);
  await startPool(longest, 1);
  for (const [pool, flags] of [
    ['absent', '--wait'],
    [longest, '--replicas 2'],
  ]) {
    expect(await run(`claim ${pool} ${flags}`)).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/^error: .*cannot be filled: .+\n$/),
    });
    expect(await claimsOn(pool!)).toEqual([]);
  }
});

it('shows the pod that a claim lost, and its replacement', async () => {
  await startPool('lossy', 2);
  const [{ name: pod }] = (await claimOf('lossy --name loser --wait')).status.pods;
  await muster(`delete pod ${pod}`);
  await muster('wait claim loser');
  expect(await muster('describe claim loser')).toMatch(new RegExp(`Pods:[^]*Running[^]*Losses:\\n.* ago +${pod}`));
});

it("shows a crashing template's last lines as text", async () => {
  await startPool('broken', 1, { script: String.raw`printf '\033[31mno model\n'; exit 3` });
  await until('the failure', async () => (await cluster.get('pools', 'broken')).status.lastFailure?.logTail);
  expect(await muster('describe pool broken')).toMatch(/Last start failure:\n.*code 3.*\n +\| no model\n/);
});

it("shows a job's spare and successor, and why a spare is missing", async () => {
  const script = 'echo loaded; cat "$MUSTER_ASSIGNMENT" >/dev/null; exec sleep 600';
  await cluster.apply(job('train', { script, chips: 8, spares: 2, preload: true }));
  onTestFinished(() => cluster.delete('jobs', 'train'));
  const spare = await until('a warm spare and successor', async () => {
    const { spares, successors } = (await cluster.get('jobs', 'train')).status;
    return successors.waiting === 1 && spares.find(({ phase }: { phase: string }) => phase === 'Waiting');
  });
  expect(await muster('describe job train')).toMatch(
    /Warm spares: +1\/2\nSuccessors: +1 of 1 waiting\nSpares reason: +\w[^]*Spares:[^]*\(simulated\) +Waiting/,
  );
  expect(await muster(`describe pod ${spare.name}`)).toMatch(/Owner: +spares\/train\nPhase:/);
  await until("the spare's output", async () => (await muster(`logs --pod ${spare.name}`)) === 'loaded\n');
});

it.each([
  ['claim *', 'not supported'],
  ['claim Warm', 'lower-case'],
  ['claim warm --env MODEL', 'NAME=VALUE'],
  ['claim warm --env 1A=b', 'variable name'],
  ['claim warm --ttl 99999999d', 'too long'],
  ['renew absent --ttl 1h', 'not found'],
  ['release absent', 'not found'],
  ['evict absent', 'not found'],
  ['logs', 'either a job or --pod'],
  ['get jobs --pool warm', 'does not apply'],
])('fails "%s" with one line that gives the cause', async (command, cause) => {
  const { code, stdout, stderr } = await run(command);
  expect({ code, stdout }).toEqual({ code: 1, stdout: '' });
  expect(stderr.split('\n')).toEqual([expect.stringContaining(cause), '']);
});
