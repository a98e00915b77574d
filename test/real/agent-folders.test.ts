// What happens to an agent's data folder and machine: copied, moved, wiped or renamed.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { AGENT, type Cluster, isAlive, until } from '../support/cluster.mjs';
import { startFleet } from '../support/fixture.ts';

/** An agent with a hostname and mounts of its own, which `prepare` may change. */
function startApart(cluster: Cluster, dataDir: string, prepare: string) {
  const joining = ['--coordinator', cluster.url, '--join-token-file', join(cluster.dataDir, 'join.token')];
  const agent = [process.execPath, AGENT, 'run', ...joining, '--data-dir', dataDir, '--simulate', '910b:8'];
  const child = spawn('unshare', ['--uts', '--mount', 'sh', '-ec', `${prepare}; exec "$@"`, 'sh', ...agent]);
  const output = { text: '' };
  child.stderr.on('data', (data) => (output.text += data));
  onTestFinished(() => cluster.kill(child));
  return { child, output };
}

async function told(cluster: Cluster, type: string, words: string): Promise<void> {
  await until(`status to say "${words}"`, async () => (await cluster.muster(['status'])).stdout.includes(words));
  expect(await cluster.list('events')).toContainEqual(expect.objectContaining({ type }));
}

const wipe = (path: string): void => rmSync(path, { recursive: true, maxRetries: 5 });

it('keeps its name when the hostname changes, and says so', async () => {
  const { cluster } = await startFleet();
  const dataDir = join(cluster.dir, 'agent');
  const first = startApart(cluster, dataDir, 'hostname before');
  await cluster.reaches('hosts', 'before', { schedulable: true });
  await cluster.kill(first.child);
  startApart(cluster, dataDir, 'hostname after');
  await told(cluster, 'HostnameChanged', 'hostname is after');
  expect(await cluster.list('hosts')).toMatchObject([{ metadata: { name: 'before' }, status: { schedulable: true } }]);
});

it('refuses copies of a folder, on this machine or another, while its agent runs or is down', async () => {
  const { cluster, ledger } = await startFleet(['a']);
  const [pod] = await ledger.run('train', { chips: 8 });
  const [original, copy, image] = [join(cluster.dir, 'a'), join(cluster.dir, 'copy'), join(cluster.dir, 'image')];
  for (const folder of [copy, image]) cpSync(original, folder, { recursive: true });

  const onThisMachine = startApart(cluster, copy, 'true');
  expect(await once(onThisMachine.child, 'close')).toEqual([1, null]);
  expect(onThisMachine.output.text).toContain(`is a copy of ${original}`);
  await told(cluster, 'CopyRefused', "has this host's credential");

  // Another machine has another boot, and cannot see the original.
  const { output } = startApart(
    cluster,
    image,
    `cat /proc/sys/kernel/random/uuid >${image}.boot; mount --bind ${image}.boot /proc/sys/kernel/random/boot_id
    mount -t tmpfs none ${original}; mount -t tmpfs none /sys/class/net`,
  );
  await until('the refusal', () => output.text.includes('same credential is connected'));
  expect(cluster.log('a')).not.toContain('retrying');
  await cluster.kill(cluster.agents.get('a').process);
  await until('the refusal', () => output.text.includes('may yet return'));
  await cluster.addHost('a');
  await cluster.jobReaches('train', { phase: 'Running', attempt: 1 });
  expect(ledger.alive()).toEqual([pod]);
});

it('goes on from a folder that was moved while its agent was stopped', async () => {
  const { cluster, ledger } = await startFleet(['a']);
  await ledger.run('train', { chips: 8, script: cluster.gate('finish') });
  await cluster.kill(cluster.agents.get('a').process);
  await cluster.reaches('hosts', 'a', { connected: false });
  renameSync(join(cluster.dir, 'a'), join(cluster.dir, 'moved'));
  await cluster.addHost('a', { dataDir: join(cluster.dir, 'moved') });
  cluster.open('finish');
  await cluster.jobReaches('train', { phase: 'Succeeded', attempt: 1 });
  expect(ledger.starts()).toHaveLength(1);
});

it.for([
  ['a/pods', 'restarted'],
  ['a', 'running'],
])('follows its pods to their end when %s is deleted and the agent is %s', async ([path, agent]) => {
  const { cluster, ledger } = await startFleet(['a']);
  await ledger.run('finishes', { chips: 4, script: cluster.gate('finish') });
  const [stopped] = await ledger.run('stopped', { chips: 4 });
  await cluster.apply(ledger.job('waits', { chips: 8 }));
  if (agent === 'restarted') await cluster.kill(cluster.agents.get('a').process);
  wipe(join(cluster.dir, path));
  if (agent === 'restarted') cluster.startAgent('a');
  await told(cluster, 'PodFoldersLost', "lost its pods' folders");

  await until('the credential', () => cluster.read('a/credential.json'));
  await cluster.kill(cluster.agents.get('a').process);
  await cluster.reaches('hosts', 'a', { connected: false });
  await cluster.addHost('a');
  cluster.open('finish');
  await cluster.jobReaches('finishes', { phase: 'Succeeded', attempt: 1, retriesLeft: 3 });
  await cluster.delete('jobs', 'stopped');
  await ledger.running('waits', 1);
  expect([isAlive(stopped.pid), ledger.starts().length]).toEqual([false, 3]);
});

it.for(['a', 'elsewhere'])('ends the pods of a wiped host that is deleted, and joins again from %s', async (folder) => {
  const { cluster, ledger } = await startFleet(['a']);
  const [old] = await ledger.run('train', { chips: 8 });
  await cluster.kill(cluster.agents.get('a').process);
  wipe(join(cluster.dir, 'a'));
  await cluster.delete('hosts', 'a');
  await cluster.addHost('a', { dataDir: join(cluster.dir, folder) });
  await until('the next attempt', () => ledger.starts().length === 2);
  expect([isAlive(old.pid), ledger.overlaps('train')]).toEqual([false, []]);
  await cluster.jobReaches('train', { phase: 'Running', retriesLeft: 3 });
});
