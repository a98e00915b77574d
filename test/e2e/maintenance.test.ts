import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { job, until } from '../support/cluster.mjs';
import { startFleet } from '../support/fixture.ts';

async function succeed(cluster, ...args) {
  const { code, stdout, stderr } = await cluster.muster(args);
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  return stdout;
}

it('resets a chip with the real command of a policy, and resumes the job in place', async () => {
  const { cluster } = await startFleet(['a']);
  const faultFile = join(cluster.agents.get('a').dataDir, 'simulated-faults.json');
  // Unquoted, YAML would read this code as a number too large to hold.
  const policy = `apiVersion: muster.dev/v1
kind: HealthPolicy
metadata: { name: default }
spec:
  codes: { 80E01801: RestartNPU, 81078008: SeparateNPU }
  frequency: [{ codes: [80E18005], count: 9, windowSeconds: 60 }]
  repair: { command: [sh, -c, 'echo "$MUSTER_CHIP" > ${cluster.dir}/reset; rm ${faultFile}'] }
  probation: { burnIn: { command: [sh, -c, 'echo "$MUSTER_CHIPS" > ${cluster.dir}/burnt'] } }
`;
  expect(await cluster.muster(['apply', '-f', '-'], { input: policy })).toMatchObject({ code: 0, stderr: '' });
  const { spec } = JSON.parse(await succeed(cluster, 'get', 'healthpolicy', 'default', '-o', 'json'));
  expect(spec).toMatchObject({ codes: { '80E01801': 'RestartNPU' }, frequency: [{ codes: ['80E18005'] }] });

  await cluster.apply(job('train', { chips: 8 }));
  await cluster.jobReaches('train', { phase: 'Running' });
  cluster.setChips('a', { 3: 'Alarm 80E01801' });
  await cluster.jobReaches('train', { phase: 'Running', attempt: 2, retriesLeft: 3 });
  expect([cluster.read('reset'), cluster.read('burnt')]).toEqual(['3\n', '3\n']);
  expect(await succeed(cluster, 'faults', '--history')).toMatch(/OnProbation[^]*80E01801 +RestartNPU .*cleared/);

  cluster.setChips('a', { 3: 'Alarm 80E01801' });
  await until('the latch', async () => (await succeed(cluster, 'faults', 'a')).includes('2 times in 24 h'));
  cluster.setChips('a', {});
  await succeed(cluster, 'fault', 'release', 'a', '--chip', '3');
  await cluster.jobReaches('train', { phase: 'Running', attempt: 3 });
});

it("loads the vendor's tables as Windows saves them, and names a file that is not one", async () => {
  const { cluster } = await startFleet(['a']);
  const [codes, other] = ['faultCode.json', 'other.json'].map((name) => join(cluster.dir, name));
  writeFileSync(codes, '\uFEFF{\r\n"PreSeparateNPUCodes": ["0x80a18005"]\r\n}');
  writeFileSync(other, '{"name": "muster"}');
  expect(await cluster.muster(['fault', 'load', codes, other])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('other.json: has no fault codes'),
  });
  expect(await cluster.list('healthpolicies')).toEqual([]);
  await succeed(cluster, 'fault', 'load', codes);
  expect(await succeed(cluster, 'fault', 'inject', 'a', '--chip', '0', '--code', '80A18005')).toContain(
    'PreSeparateNPU',
  );
});

it('withholds a drain while paused, then drains and uncordons', async () => {
  const { cluster } = await startFleet(['a']);
  await cluster.apply(job('train', { chips: 8 }));
  await cluster.jobReaches('train', { phase: 'Running' });
  await cluster.addHost('b');
  expect(await succeed(cluster, 'drain', '-l', 'muster.dev/host=a', '--dry-run')).toBe(
    'host/a draining (dry run)\n  job/train, with 1 pod there, restarts whole, at no cost in retries\n',
  );

  expect(await succeed(cluster, 'drain', 'a', 'b', '--dry-run')).toContain('job/train, with 1 pod on these hosts,');

  await succeed(cluster, 'automation', 'pause');
  await succeed(cluster, 'drain', 'a', '--reason', 'cables');
  expect(await succeed(cluster, 'events', '--type', 'Withheld')).toContain('would stop 1 pod on a: Drained');
  await succeed(cluster, 'automation', 'resume');
  await succeed(cluster, 'wait', 'host', 'a', '--for', 'drained');
  expect((await cluster.jobReaches('train', { phase: 'Running', attempt: 2 })).pods).toMatchObject([{ host: 'b' }]);
  expect(await succeed(cluster, 'uncordon', 'a')).toBe('host/a uncordoned\n');
});

it('restarts a job that hangs, naming the rank that stopped first', async () => {
  const { cluster } = await startFleet(['a']);
  const script = `touch "$MUSTER_PROGRESS_FILE"
    while [ "$MUSTER_ATTEMPT$MUSTER_RANK" != 11 ]; do sleep 0.1; touch "$MUSTER_PROGRESS_FILE"; done; exec sleep 600`;
  await cluster.apply(job('train', { replicas: 2, script, progress: { timeoutSeconds: 3 } }));
  const { reason } = await cluster.jobReaches('train', { phase: 'Running', attempt: 2 });
  expect(reason).toContain('Hung: rank 1 on a has made no progress');
});
