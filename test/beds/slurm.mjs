// A real Slurm controller and its nodes. Use it from inside a containment.
import { execFile } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { until } from '../support/cluster.mjs';
import { CACHE } from './containment.mjs';
import { assertContained, startDaemon } from './inside.mjs';

export const SLURM_USR = join(CACHE, 'slurm/usr');
const FIRST_NODE_PORT = 7001;

/** Runs a command, such as sbatch, and gives its trimmed output. */
export async function command(file, ...args) {
  return (await promisify(execFile)(file, args, { timeout: 20_000 })).stdout.trim();
}

/** Afterwards Slurm's commands work, in this process's children. `settings` are more lines for slurm.conf. */
export async function startSlurm({ hosts, settings = [] }) {
  assertContained();
  await command('mount', '-t', 'overlay', 'overlay', '-o', `ro,lowerdir=${SLURM_USR}:/usr`, '/usr');
  // With 127.0.0.1 alone, getaddrinfo finds no address to listen on.
  await command('ip', 'address', 'add', '127.0.0.2/8', 'dev', 'lo');
  for (const folder of ['/run/munge', 'state']) mkdirSync(folder);
  process.env.SLURM_CONF = resolve('slurm.conf');
  writeFileSync('slurm.conf', `${[...baseSettings(hosts), ...settings].join('\n')}\n`);

  const key = resolve('munge.key');
  await command('/usr/sbin/mungekey', '--create', '--keyfile', key);
  startDaemon('munge', ['/usr/sbin/munged', '-F', '-f', '--key-file', key, '--seed-file', resolve('seed')]);
  await until('munge', () => command('munge', '-n'));
  startDaemon('controller', ['/usr/sbin/slurmctld-wlm', '-D']);
  for (const host of hosts) startDaemon(host, ['/usr/sbin/slurmd-wlm', '-D', '-N', host]);
  await until('idle nodes', async () => (await command('sinfo', '-h', '-o', '%t %D')) === `idle ${hosts.length}`);
}

function baseSettings(hosts) {
  return [
    'ClusterName=bed',
    'SlurmctldHost=localhost(127.0.0.1)',
    'SlurmUser=root',
    `StateSaveLocation=${resolve('state')}`,
    `SlurmdSpoolDir=${resolve('spool-%n')}`,
    `SlurmdPidFile=${resolve('%n.pid')}`,
    `SlurmctldPidFile=${resolve('controller.pid')}`,
    'ProctrackType=proctrack/linuxproc',
    'TaskPlugin=task/none',
    'MailProg=/bin/true',
    'SelectType=select/cons_tres',
    'SelectTypeParameters=CR_CPU',
    'ReturnToService=1',
    'SlurmdParameters=config_overrides',
    ...hosts.map(
      (host, at) => `NodeName=${host} NodeHostname=localhost NodeAddr=127.0.0.1 Port=${FIRST_NODE_PORT + at} CPUs=128`,
    ),
    'PartitionName=all Nodes=ALL Default=YES',
  ];
}
