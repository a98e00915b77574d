import { accessSync, constants } from 'node:fs';
import { join } from 'node:path';
import { readText } from '../files.ts';

const CONTROLLERS = ['cpu', 'memory'] as const;
export type Controller = (typeof CONTROLLERS)[number];
/** In these systemd finds a unit's processes and counts them, so a pod has to leave the agent's unit there too. */
const BOOKKEEPING = ['name=systemd', 'pids', 'devices', 'blkio'];

/** The folder of a cgroup in one hierarchy. Version 2 has a single hierarchy, and version 1 has many. */
export interface Hierarchy {
  folder: string;
  version: 1 | 2;
  controllers: Controller[];
}

/** Where `cgroup`, a path as in /proc/PID/cgroup, exists and may be changed. `mounts` is as in /proc/mounts. */
export function findHierarchies(cgroup: string, mounts = readText('/proc/self/mounts') ?? ''): Hierarchy[] {
  const found = new Map<string, Hierarchy>();
  for (const line of mounts.split('\n')) {
    const [, point = '', type, optionsText = ''] = line.split(' ');
    const folder = join(point, cgroup);
    if ((type !== 'cgroup' && type !== 'cgroup2') || !isWritable(folder)) continue;
    const version = type === 'cgroup' ? 1 : 2;
    const offered = (version === 1 ? optionsText : (readText(join(folder, 'cgroup.controllers')) ?? '')).split(/[,\s]/);
    const controllers = CONTROLLERS.filter((name) => offered.includes(name));
    const matters = version === 2 || controllers.length > 0 || BOOKKEEPING.some((name) => offered.includes(name));
    if (matters) found.set(folder, { folder, version, controllers });
  }
  return [...found.values()];
}

export function unenforcedIn(hierarchies: Hierarchy[]): Controller[] {
  return CONTROLLERS.filter((name) => !hierarchies.some(({ controllers }) => controllers.includes(name)));
}

function isWritable(folder: string): boolean {
  try {
    accessSync(folder, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}
