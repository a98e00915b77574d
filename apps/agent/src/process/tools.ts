import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { isAbsolute, join } from 'node:path';
import { MusterError } from '@muster/model';

/** The host's programs that pods are run with, whatever PATH a pod has. */
export interface Tools {
  /** The PATH of the wrapper. */
  path: string;
  sh: string;
  env: string;
  bash: string | null;
  hasSetpriv: boolean;
}

export function findTools(agentPath = ''): Tools {
  const folders = ['/usr/bin', '/bin', ...agentPath.split(':').filter(isAbsolute)];
  const find = (name: string): string | null => folders.map((folder) => join(folder, name)).find(existsSync) ?? null;
  return {
    path: folders.join(':'),
    sh: '/bin/sh',
    env: find('env') ?? 'env',
    bash: find('bash'),
    hasSetpriv: find('setpriv') !== null,
  };
}

/** Refuses a host on which every pod would fail, lose its log or leave processes behind. */
export function checkTools({ sh, path }: Tools): void {
  const needs = {
    'GNU coreutils 8.30 or later': 'env -S "-C / true" && split --filter=true </dev/null && mkfifo --version',
    'setsid from util-linux': 'command -v setsid',
    "Linux's /proc, grep and no hard limit on file locks":
      '{ ulimit -S -w 1000000000 || ulimit -S -x 1000000000; } && grep -q 1000000000 /proc/self/limits',
  };
  for (const [need, script] of Object.entries(needs)) {
    const { status } = spawnSync(sh, ['-c', script], { env: { PATH: path }, stdio: 'ignore' });
    if (status !== 0) throw new MusterError('unavailable', `this host cannot run pods: that needs ${need}`);
  }
}
