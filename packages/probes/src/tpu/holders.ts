import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { codeOf } from '@muster/model';
import { namesIn, targetOf, textOf } from '../files.ts';

export interface Holder {
  pid: number;
  name: string;
  /** The file that it has open, and the link in /proc that says so. */
  path: string;
  link: string;
}

export interface Holders {
  holders: Holder[];
  /** False when some process kept its files from us, as other users' do from all but root. */
  complete: boolean;
}

/** Who has any of `paths` open. It reads only links in /proc, so it opens nothing and cannot block on a driver. */
export async function findHolders(root: string, paths: Set<string>): Promise<Holders> {
  const proc = join(root, 'proc');
  const names = namesIn(proc);
  const found: Holders = { holders: [], complete: names.length > 0 };
  for (const pid of names.filter((name) => /^\d+$/.test(name))) {
    let descriptors: string[] = [];
    try {
      descriptors = readdirSync(`${proc}/${pid}/fd`);
    } catch (error) {
      if (codeOf(error) !== 'ENOENT' && codeOf(error) !== 'ESRCH') found.complete = false;
    }
    for (const descriptor of descriptors) {
      const link = `${proc}/${pid}/fd/${descriptor}`;
      const path = targetOf(link);
      if (path === null || !paths.has(path)) continue;
      found.holders.push({ pid: Number(pid), name: (textOf(`${proc}/${pid}/comm`) ?? '').slice(0, 64), path, link });
    }
    // Heartbeats go out between processes.
    if (descriptors.length > 0) await setImmediate();
  }
  return found;
}

export function stillHolds({ link, path }: Holder): boolean {
  return targetOf(link) === path;
}
