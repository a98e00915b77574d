// How real processes end, and what users are told of it.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { job, signal, until } from '../support/cluster.mjs';
import { startFleet } from '../support/fixture.ts';

it('backs off from a program whose storage is away, and refills its retries once it runs', async () => {
  const { cluster, ledger } = await startFleet(['a']);
  const script = `[ -e "${cluster.dir}/storage" ] || exit 1; exec sleep 600`;
  await cluster.apply(ledger.job('train', { script, recovery: { resetAfterSeconds: 2 } }));
  await cluster.jobReaches('train', { attempt: 2, retriesLeft: 1, reason: /backing off for 10 s after 2 failures/ });
  expect((await cluster.muster(['describe', 'job', 'train'])).stdout).toMatch(/Stage: +BackingOff until 20/);

  cluster.open('storage');
  await cluster.jobReaches('train', { phase: 'Running', attempt: 3, retriesLeft: 3 });
  expect(ledger.starts()).toHaveLength(3);
});

it('runs a program once if its exit code is final, and exits with that code', async () => {
  const { cluster } = await startFleet(['a']);
  const run = await cluster.muster([
    'run',
    '--name',
    'bad',
    '--fail-on',
    '2,42',
    '--',
    'sh',
    '-c',
    'echo ran; exit 42',
  ]);
  expect(run).toMatchObject({ code: 42, stdout: 'ran\n' });
  const { stdout } = await cluster.muster(['describe', 'job', 'bad']);
  expect(stdout).toMatch(/Reason: .*code 42, which recovery.failOn makes final/);
  expect(stdout).toMatch(/Fail on: +exit code 2, exit code 42/);
});

it('ends a job with its leader, and lets the other ranks save', async () => {
  const { cluster, ledger } = await startFleet(['a']);
  const script = `[ $MUSTER_RANK = 0 ] || { sleep 600 & wait; }; ${cluster.gate('done')}`;
  const manifest = ledger.job('train', { replicas: 2, script, onTerm: `echo saved >"${cluster.dir}/saved"; exit` });
  await cluster.apply({ ...manifest, spec: { ...manifest.spec, completion: 'leader' } });
  await ledger.running('train', 1);

  cluster.open('done');
  await cluster.jobReaches('train', { phase: 'Succeeded', attempt: 1, incidents: 0 });
  await until('both ranks to end', () => ledger.alive().length === 0);
  expect(cluster.read('saved')).toBe('saved\n');
});

it('names the rank that left, though its host reports after the peer that crashed', async () => {
  const { cluster, ledger } = await startFleet(['a', 'b']);
  const script = `[ $MUSTER_RANK = 0 ] || { ${cluster.gate('leave')}; exit 0; }; ${cluster.gate('crash')}; exit 3`;
  const [, leaver] = await ledger.run('train', { replicas: 2, chips: 8, script, recovery: { restart: 'never' } });
  cluster.freeze(leaver.host);
  cluster.open('leave');
  const pods = join(cluster.agents.get(leaver.host).dataDir, 'pods');
  await until('its exit to be on record', () =>
    readdirSync(pods, { recursive: true }).some((name) => name.endsWith('exit.0')),
  );
  cluster.open('crash');
  await cluster.jobReaches('train', { phase: 'Failed' });

  cluster.thaw(leaver.host);
  const { reason } = await cluster.jobReaches('train', { reason: /^LeftEarly/ });
  expect(reason).toMatch(/rank 1 on . exited with code 0 while others ran on, and rank 0 on . exited with code 3/);
});

it('says that a rank has finished while another runs on', async () => {
  const { cluster } = await startFleet(['a']);
  await cluster.apply(job('train', { replicas: 2, script: '[ $MUSTER_RANK = 0 ] || exec sleep 600' }));
  const { reason } = await cluster.jobReaches('train', { phase: 'Running', reason: /finished/ });
  expect(reason).toBe('rank 0 has finished, and rank 1 runs on');
});

it('says by which signal a rank died, and which was killed before it finished', async () => {
  const { cluster, ledger } = await startFleet(['a']);
  const [first] = await ledger.run('train', { replicas: 2, onTerm: '', recovery: { graceSeconds: 0.5 } });
  signal(first.pid, 'SIGKILL');
  await ledger.running('train', 2);

  const story = 'rank 0 on a was killed by SIGKILL (exit code 137); rank 1 was killed before it finished';
  expect((await cluster.muster(['get', 'jobs'])).stdout).toContain(story);
  expect((await cluster.muster(['status'])).stdout).toContain(story);
  expect((await cluster.muster(['describe', 'job', 'train'])).stdout).toMatch(/Killed: +rank 1 was killed/);
});
