// The `muster` command as a user runs it, against a real coordinator and real agents.
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { Cluster, job, ROOT, until } from '../support/cluster.mjs';
import { startFleet } from '../support/fixture.ts';

async function succeed(cluster: Cluster, command: string, input?: string): Promise<string> {
  const { code, stdout, stderr } = await cluster.muster(command.split(' '), { input });
  expect(code, stderr).toBe(0);
  return stdout;
}

describe('on a steady fleet', () => {
  let cluster: Cluster;
  beforeAll(async () => {
    cluster = await Cluster.start({ hosts: ['a', 'b'] });
  });
  afterAll(() => cluster?.stop());
  const muster = (command: string, input?: string): Promise<string> => succeed(cluster, command, input);

  it('applies a manifest, reads it back as one that applies, and deletes it', async () => {
    const manifest = JSON.stringify(job('cycle', { chips: 2 }));
    expect(await muster('apply -n lab -f -', manifest)).toBe('job/lab/cycle created\n');
    expect(await muster('wait job cycle -n lab --for running')).toBe('job/lab/cycle Running\n');
    expect(await muster('get JOBS -A')).toMatch(/lab +cycle +Running +1\/1 +1 x 2 \(simulated\)/);
    expect(await muster('get pods -n lab --job cycle')).toContain('0-1 (simulated)');
    expect(await muster('apply -f -', await muster('get jobs -n lab -o json'))).toBe('job/lab/cycle unchanged\n');
    expect(await muster('apply -f -', await muster('get job cycle -n lab -o yaml'))).toBe('job/lab/cycle unchanged\n');

    const deletion = await cluster.muster(['delete', 'job', 'absent', 'cycle', '-n', 'lab']);
    expect(deletion).toMatchObject({
      code: 1,
      stdout: 'job/lab/cycle deleted\n',
      stderr: expect.stringContaining('absent'),
    });
    await muster('wait job cycle -n lab --for deleted');
    expect(JSON.parse(await muster('get jobs -n lab -o json'))).toEqual({ items: [] });
  });

  it('shows in a dry run where a job would run or why it would wait', async () => {
    const example = join(ROOT, 'examples/checkpoint/job.yaml');
    const input = JSON.stringify(job('huge', { chips: 8, replicas: 3 }));
    const { stdout } = await cluster.muster(['apply', '--dry-run', '-f', example, '-f', '-'], { input });
    expect(stdout).toMatch(/job\/checkpoint created \(dry run\)\n +RANK +HOST +CHIPS\n +0 +[ab] +\d \(simulated\)/);
    expect(stdout).toMatch(/job\/huge created \(dry run\)\n +would wait: \w/);
    await expect(cluster.get('jobs', 'checkpoint')).rejects.toThrow('404');
  });

  it('applies nothing when the coordinator refuses one manifest, and names its line', async () => {
    await cluster.apply(job('placed'));
    await cluster.jobReaches('placed', { phase: 'Running' });
    const input = [job('fine'), job('placed', { script: 'true' })].map((item) => JSON.stringify(item)).join('\n---\n');
    const { code, stderr } = await cluster.muster(['apply', '-f', '-'], { input });
    expect(code).toBe(1);
    expect(stderr).toContain('stdin:3: spec.template: cannot change');
    await expect(cluster.get('jobs', 'fine')).rejects.toThrow('404');
  });

  it('runs a drill, and shows the recovery in watch, logs and describe', async () => {
    const script = `echo "attempt $MUSTER_ATTEMPT"; ${cluster.gate('drilled')}`;
    const watch = cluster.spawnMuster(['watch', 'job', 'drill']);
    await cluster.apply(job('drill', { script, replicas: 2, chips: 1 }));
    const logs = cluster.spawnMuster(['logs', 'drill', '-f']);
    await until('both ranks and the watch', () => logs.output.stdout.split('\n').length === 3 && watch.output.stdout);
    const [{ host, chips }] = (await cluster.jobReaches('drill', { phase: 'Running' })).pods;

    await muster(`fault inject ${host} --chip ${chips[0]} --code 0x80e01801`);
    await cluster.jobReaches('drill', { phase: 'Running', attempt: 2 });
    expect(await muster(`describe host ${host}`)).toMatch(/910b \(simulated\) +Unhealthy .*80E01801/);
    expect(await muster('describe job drill')).toMatch(/Charge: +Free[^]*Timeline:[^]*\| attempt 1/);
    expect(await muster('get incidents --job drill')).toMatch(/Recovered +Free/);
    expect(await muster(`fault clear ${host}`)).toContain('8 healthy');
    cluster.open('drilled');

    const { code, stdout } = await logs.result;
    expect(code).toBe(0);
    expect(stdout.match(/^\[rank 1\].*/gm)).toEqual(['[rank 1] attempt 1', '[rank 1] attempt 2']);
    expect(await muster('logs drill')).toBe('[rank 0] attempt 2\n[rank 1] attempt 2\n');
    expect(await muster('logs drill --attempt 1 --rank 1')).toBe('attempt 1\n');
    await until('the watch to see the end', () => watch.output.stdout.includes('Succeeded'));
    expect(watch.output.stdout).toMatch(/job\/drill {2}Recovering.*simulated/);
    await cluster.kill(watch.process);
  });

  it('explains a failed job, passing its escape codes through logs only', async () => {
    const script = String.raw`printf '\033[31mtry %s\n' $MUSTER_ATTEMPT; [ $MUSTER_RANK = 0 ] && exec sleep 600; exit 3`;
    await cluster.apply(job('crash', { script, replicas: 2, recovery: { restart: 'pod', retries: 1 } }));
    expect(await cluster.muster(['wait', 'job', 'crash'])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('exited with code 3'),
    });
    expect(await cluster.muster(['logs', 'crash', '--first-failure'])).toMatchObject({
      code: 0,
      stdout: '\x1b[31mtry 1\n',
      stderr: expect.stringMatching(/rank 1 on [ab].*code 3/),
    });
    expect(await muster('logs crash --first-failure --attempt 2')).toBe('\x1b[31mtry 2\n');
    expect(await muster('logs crash --attempt 2')).toBe('[rank 0] \x1b[31mtry 1\n[rank 1] \x1b[31mtry 2\n');
    expect(await muster('describe job crash')).toContain('| try 2\n');
  });

  it('pipes a large log whole, and ends quietly when the reader leaves', async () => {
    await cluster.apply(job('large', { script: 'seq 300000' }));
    await muster('wait job large');
    expect((await muster('logs large')).split('\n')).toHaveLength(300_001);
    const { process: child, result } = cluster.spawnMuster(['logs', 'large']);
    child.stdout.once('data', () => child.stdout.destroy());
    expect(await result).toMatchObject({ code: 0, stderr: '' });
  });

  it('shows the breaker', async () => {
    expect(await muster('breaker')).toContain('breaker closed');
    expect(JSON.parse(await muster('breaker reset -o json'))).toMatchObject({ open: false, hosts: 2 });
  });

  it.each([
    ['get jobs', { MUSTER_TOKEN: ' ' }, 'MUSTER_TOKEN is not set'],
    ['watch', { MUSTER_TOKEN: 'wrong' }, 'token'],
    ['get jbo', {}, 'The kinds are'],
    ['logs absent', {}, 'not found'],
    ['wait job absent', {}, 'does not exist'],
    ['wait host absent --timeout 200ms', {}, 'timed out'],
    ['fault inject a --chip 0 --code xyz', {}, 'must be a fault code'],
  ])('fails "%s" with one line that gives the cause', async (command, env, cause) => {
    const { code, stdout, stderr } = await cluster.muster(command.split(' '), { env });
    expect({ code, stdout }).toEqual({ code: 1, stdout: '' });
    expect(stderr.split('\n')).toEqual([expect.stringContaining(cause), '']);
  });
});

describe('when something goes away', () => {
  async function start(hosts: string[]): Promise<Cluster> {
    const cluster = await Cluster.start({ hosts });
    onTestFinished(() => cluster.stop());
    return cluster;
  }

  it('carries wait, watch and logs through a restart of the coordinator', async () => {
    const cluster = await start(['a']);
    await cluster.apply(job('train', { script: `echo before; ${cluster.gate('go')}; echo after` }));
    const logs = cluster.spawnMuster(['logs', 'train', '--follow']);
    const watch = cluster.spawnMuster(['watch', 'jobs', '-o', 'json']);
    const wait = cluster.spawnMuster(['wait', 'job', 'train']);
    await until('the first output', () => logs.output.stdout && watch.output.stdout);

    cluster.coordinator.kill('SIGTERM');
    await until('the coordinator to exit', () => cluster.coordinator.exitCode === 0);
    expect((await cluster.muster(['get', 'jobs'])).stderr).toContain(`cannot reach the coordinator at ${cluster.url}`);
    cluster.open('go');
    await cluster.startCoordinator();

    expect(await wait.result).toMatchObject({ code: 0, stdout: 'job/train Succeeded\n' });
    expect(await logs.result).toMatchObject({ code: 0, stdout: 'before\nafter\n' });
    await until('the watch to see the end', () => watch.output.stdout.includes('"phase":"Succeeded"'));
  });

  it("shows the stored end of a log once the pod's host is gone", async () => {
    const cluster = await start(['a']);
    await cluster.apply(job('train', { script: 'echo last words; exit 1', recovery: { restart: 'never' } }));
    await cluster.jobReaches('train', { phase: 'Failed' });
    await cluster.killHost('a');
    expect(await cluster.muster(['logs', 'train'])).toMatchObject({
      code: 0,
      stdout: 'last words\n',
      stderr: expect.stringContaining('stored with incident'),
    });
  });

  it('waits for a host to join, and says when its size cap has dropped output', async () => {
    const cluster = await start([]);
    const wait = cluster.spawnMuster(['wait', 'host', 'late']);
    cluster.startAgent('late', { args: ['--simulate', '910b:1', '--log-limit', '1Mi'] });
    expect(await wait.result).toMatchObject({ code: 0, stdout: 'host/late Ready\n' });

    await cluster.apply(job('chatty', { script: 'seq 400000' }));
    await cluster.jobReaches('chatty', { phase: 'Succeeded' });
    const { stdout, stderr } = await cluster.muster(['logs', 'chatty']);
    expect(stdout.slice(-7)).toBe('400000\n');
    expect(stderr).toContain("dropped by the log's size cap");
  });
});

it('asks why in the namespace of the saved context', async () => {
  const { cluster } = await startFleet();
  await cluster.apply({ ...job('train', { chips: 1 }), metadata: { name: 'train', namespace: 'lab' } });
  const env = { MUSTER_URL: '', MUSTER_TOKEN: '' };
  await cluster.muster(['login', cluster.url, '-n', 'lab'], { env, input: cluster.token });
  expect(await cluster.muster(['why', 'train'], { env })).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('job train is number 1 of 1'),
  });
});
