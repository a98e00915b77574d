// Paths in another root than the agent's: a container's, or the host's from inside one.
import { type FileHandle, constants, open, readlink } from 'node:fs/promises';

/** Gives a descriptor without opening the file, so that no pipe blocks and no device is touched. */
const O_PATH = 0o10000000;
const MOST_LINKS = 40;
/** Each folder on the way takes a descriptor. */
const MOST_DEPTH = 64;

/** Names what the handle has open, wherever that is moved. */
export function pathOfHandle({ fd }: FileHandle): string {
  return `/proc/self/fd/${fd}`;
}

/**
 * Finds `path` as a process whose root is `root` would. The kernel follows no link on the way, so none leads outside,
 * whoever changes it meanwhile. The handle serves for `stat` and `pathOfHandle`.
 */
export async function openWithin(root: string, path: string): Promise<FileHandle> {
  const trail = [await open(root, O_PATH | constants.O_DIRECTORY)];
  const backTo = (depth: number): Promise<unknown> => Promise.all(trail.splice(depth).map((each) => each.close()));
  const names = path.split('/');
  try {
    for (let links = 0, here = trail.at(-1); here; here = trail.at(-1)) {
      const name = names.shift();
      if (name === undefined) return trail.pop() ?? here;
      if (name === '..') await backTo(Math.max(trail.length - 1, 1));
      if (name === '..' || name === '.' || name === '') continue;
      const entry = `${pathOfHandle(here)}/${name}`;
      const next = await open(entry, O_PATH | constants.O_NOFOLLOW);
      trail.push(next);
      if (trail.length > MOST_DEPTH) break;
      if (!(await next.stat()).isSymbolicLink()) continue;
      if (++links > MOST_LINKS) break;
      const target = await readlink(entry);
      await backTo(target.startsWith('/') ? 1 : trail.length - 1);
      names.unshift(...target.split('/').filter((each) => each !== '' && each !== '.'));
      if (names.length > MOST_DEPTH) break;
    }
    throw new Error(`${path} is behind too many links or folders`);
  } finally {
    await backTo(0);
  }
}
