import { copyFileSync, existsSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import Sqlite from 'better-sqlite3';
import { expect, it } from 'vitest';
import { type Cluster, job, until } from '../support/cluster.mjs';
import { onHost, startFleet } from '../support/fixture.ts';

async function succeeds(cluster: Cluster, ...words: string[]) {
  const { code, stdout, stderr } = await cluster.muster(words);
  expect(code, stderr).toBe(0);
  return stdout;
}

const backUp = (cluster: Cluster) => succeeds(cluster, 'backup', `${cluster.dir}/backup`);

/** Loses the coordinator with its disk, and starts another from the backup. */
async function loseAndRestore(cluster: Cluster) {
  await cluster.kill(cluster.coordinator);
  rmSync(cluster.dataDir, { recursive: true });
  await succeeds(cluster, 'restore', `${cluster.dir}/backup`, '--data-dir', cluster.dataDir);
  await cluster.startCoordinator();
}

/** A job whose pods each add a line to one file when they start. */
function recorded(cluster: Cluster, name: string, fields = {}) {
  return job(name, { script: `echo $MUSTER_JOB $$ >> ${cluster.dir}/starts; exec sleep 600`, ...fields });
}

function starts(cluster: Cluster, name: string) {
  const lines = cluster.read('starts').split('\n');
  return lines.filter((line) => line.startsWith(`${name} `)).map((line) => Number(line.split(' ')[1]));
}

const isRunning = (pid: number) => existsSync(`/proc/${pid}`);

it('ends nothing and starts nothing twice after an older backup, and lets the operator adopt or end pods', async () => {
  const { cluster } = await startFleet(['a', 'b']);
  const unknown = recorded(cluster, 'unknown', { chips: 2, replicas: 2, ...onHost('c') });
  await cluster.apply(
    recorded(cluster, 'steady', { chips: 1, ...onHost('a') }),
    recorded(cluster, 'moved', { chips: 8, recovery: { mode: 'force' } }),
    recorded(cluster, 'pending', { chips: 1, ...onHost('c') }),
    job('finished', { script: `echo finished 0 >> ${cluster.dir}/starts`, ...onHost('c') }),
  );
  await until('the first pods', () => starts(cluster, 'steady').length + starts(cluster, 'moved').length === 2);
  await backUp(cluster);

  await cluster.addHost('c');
  await cluster.apply(unknown, recorded(cluster, 'unwanted', { chips: 3, ...onHost('c') }));
  await cluster.delete('pods', (await cluster.get('jobs', 'moved')).status.pods[0].name);
  await cluster.jobReaches('moved', { phase: 'Running', attempt: 2 });
  await cluster.jobReaches('finished', { phase: 'Succeeded' });
  await until('the later pods', () => cluster.read('starts').trim().split('\n').length === 8);
  const before = cluster.read('starts');
  const pids = ['steady', 'pending', 'unknown', 'unwanted'].flatMap((name) => starts(cluster, name));
  pids.push(starts(cluster, 'moved')[1]);

  // The host that the backup never knew is the last to return.
  cluster.freeze('c');
  await loseAndRestore(cluster);
  await cluster.jobReaches('steady', { phase: 'Running', reason: '1 pod ready' });
  await cluster.jobReaches('moved', { reason: /pods that the database did not know/ });
  await cluster.jobReaches('pending', { reason: /may have run/ });
  cluster.thaw('c');
  await cluster.jobReaches('pending', { reason: /pods that the database did not know/ });

  await cluster.apply(unknown, recorded(cluster, 'new', { chips: 1, ...onHost('c') }));
  await cluster.jobReaches('unknown', { reason: /muster adopt job unknown/ });
  await cluster.jobReaches('new', { phase: 'Pending', reason: /chip/ });
  expect(await succeeds(cluster, 'adopt')).toMatch(/job\/default\/finished[^]*unwanted-0/);

  await cluster.delete('jobs', 'finished');
  expect(await succeeds(cluster, 'adopt', 'job', 'moved')).toContain('adopted 1 pod of attempt 2');
  await succeeds(cluster, 'adopt', '--all');
  for (const name of ['moved', 'pending', 'unknown']) await cluster.jobReaches(name, { phase: 'Running' });
  expect(cluster.read('starts')).toBe(before);
  expect(pids.filter(isRunning)).toEqual(pids);

  const [stray] = (await cluster.api('GET', 'restore')).strays;
  await cluster.delete('pods', stray.metadata.name);
  await cluster.jobReaches('new', { phase: 'Running' });
  expect(await succeeds(cluster, 'adopt')).toContain('nothing is held');
  expect(await cluster.muster(['adopt', '--all'])).toMatchObject({ code: 0, stderr: 'nothing is held\n' });

  // An adopted job is a job like any other.
  await cluster.delete('pods', (await cluster.get('jobs', 'unknown')).status.pods[0].name);
  await cluster.jobReaches('unknown', { phase: 'Running', attempt: 2 });
});

it('knows a spare that took a rank after the backup, and serves no claim from a restored pool until asked', async () => {
  const { cluster } = await startFleet(['a', 'b']);
  const capacity = { bufferMin: 1, bufferMax: 1, poolMin: 1, poolMax: 1 };
  const pool = { ...job('warm'), kind: 'Pool', spec: { template: { command: ['sleep', '600'] }, capacity } };
  await cluster.apply(recorded(cluster, 'train', { chips: 8, spares: 1, recovery: { mode: 'force' } }), pool);
  const { pods } = await cluster.jobReaches('train', { phase: 'Running' });
  await until('the spare', async () => (await cluster.list('pods')).some(({ status }) => status.phase === 'Waiting'));
  await backUp(cluster);
  await cluster.api('POST', `hosts/${pods[0].host}/faults`, { chip: 0, code: '80E01801' });
  await until('the spare to run', () => starts(cluster, 'train').length === 2);

  await loseAndRestore(cluster);
  await cluster.jobReaches('train', { reason: /pods that the database did not know/ });
  await cluster.apply({ ...job('mine'), kind: 'Claim', spec: { pool: 'warm', replicas: 1 } });
  expect((await cluster.get('claims', 'mine')).status).toMatchObject({
    pods: [],
    reason: expect.stringMatching(/held/),
  });
  await succeeds(cluster, 'adopt', '--all');
  await cluster.jobReaches('train', { phase: 'Running', attempt: 2 });
  await until('the claim', async () => (await cluster.get('claims', 'mine')).status.pods.length === 1);
  expect(starts(cluster, 'train').map(isRunning)).toEqual([false, true]);
});

it('lets no new job preempt a held one until that is adopted', async () => {
  const { cluster } = await startFleet(['a', 'b']);
  const recovery = { restart: 'pod', widen: false, mode: 'force' };
  await cluster.apply(recorded(cluster, 'train', { replicas: 2, chips: 8, recovery }));
  const { pods } = await cluster.jobReaches('train', { phase: 'Running' });
  await backUp(cluster);
  await cluster.delete('pods', pods[1].name);
  await until('the replacement', () => starts(cluster, 'train').length === 3);
  await loseAndRestore(cluster);
  await cluster.jobReaches('train', { reason: /pods that the database did not know/ });

  await cluster.apply(job('urgent', { chips: 8, priority: 10 }));
  const phases = async () => (await cluster.list('pods', '?job=train')).map(({ status }) => status.phase);
  expect((await cluster.get('jobs', 'urgent')).status.pods).toEqual([]);
  expect((await phases()).filter((phase) => phase === 'Running')).toHaveLength(2);
  expect(await succeeds(cluster, 'adopt', '--all')).toContain('adopted 1 pod');
  await cluster.jobReaches('urgent', { phase: 'Running' });
});

it('refuses a damaged or newer backup and a folder in use, and changes nothing', async () => {
  const { cluster } = await startFleet();
  await backUp(cluster);
  const [good, bad] = [`${cluster.dir}/backup`, `${cluster.dir}/bad`];
  expect(statSync(good).mode & 0o077).toBe(0);
  const refusal = async (file: string, ...flags: string[]) => {
    const { code, stderr } = await cluster.muster(['restore', file, '--data-dir', cluster.dataDir, ...flags]);
    expect(code).toBe(1);
    return stderr;
  };
  expect(await refusal(good, '--force')).toContain('another coordinator is already using');
  await cluster.apply(job('later'));
  await cluster.kill(cluster.coordinator);
  expect(await refusal(good)).toContain('pass --force');

  writeFileSync(bad, '');
  expect(await refusal(bad, '--force')).toContain('not a backup');
  copyFileSync(good, bad);
  truncateSync(bad, statSync(good).size / 2);
  expect(await refusal(bad, '--force')).toMatch(/malformed|damaged/);
  copyFileSync(good, bad);
  new Sqlite(bad).exec('PRAGMA user_version = 999').close();
  const newer = readFileSync(bad);
  expect(await refusal(bad, '--force')).toContain('from a newer Muster');
  expect(readFileSync(bad).equals(newer)).toBe(true);

  await cluster.startCoordinator();
  expect(await cluster.list('jobs')).toHaveLength(1);
  await cluster.kill(cluster.coordinator);
  const output = await succeeds(cluster, 'restore', good, '--data-dir', cluster.dataDir, '--force');
  expect(existsSync(`${/is now in (.*)/.exec(output)?.[1]}/muster.db`)).toBe(true);
  await cluster.startCoordinator();
  expect(await cluster.list('jobs')).toEqual([]);
});
