import { execFile } from 'node:child_process';
import { statfsSync } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { promisify } from 'node:util';
import { DAY_MS, type Logger, messageOf, quietly } from '@muster/model';
import { type Room, shortfallOf } from '@muster/probes';
import type { Prepare } from '@muster/supervisor';
import type { PodFolder } from './pod-folder.ts';

/** While the disk has room, a folder is kept for a day, and for as long as it is among the latest few. */
const KEPT_MS = DAY_MS;
const LATEST_KEPT = 200;
/** A starting agent reads them all. */
const MOST_KEPT = 5000;
/** Keeps the arguments of `rm` within the system's limit. */
const FOLDERS_PER_REMOVAL = 500;
/** Pods are forgotten in the middle of a recovery, which should not share the host with a removal that can wait. */
const LOOK_EVERY_MS = 1000;
/** About what a folder has besides its log's segments. */
const INODES_PER_FOLDER = 8;
const NO_ROOM: Room = { bytes: 0, inodes: 0 };

interface Kept {
  folder: PodFolder;
  /** Not known for one that an earlier agent forgot. */
  owner: string | undefined;
  sinceMs: number;
  /** What its working folder and the rest of it take. Measured once the disk lacks room. */
  work?: Room;
  rest?: Room;
}

export interface ForgottenPodsOptions {
  logger: Logger;
  toolPath: string;
  /** What the disk lacks just now. */
  readShortfall: () => Room;
  /** Room was made on a disk that lacked it. */
  onReclaimed?: (() => void) | undefined;
}

export function readShortfall(path: string): Room {
  const { bsize = 0, blocks = 0, bavail = 0, files = 0, ffree = 0 } = quietly(() => statfsSync(path)) ?? {};
  return shortfallOf({ bytes: bavail * bsize, inodes: ffree }, { bytes: blocks * bsize, inodes: files });
}

/** Keeps the folders of forgotten pods, for their logs and files, until they are old or their room is needed. */
export class ForgottenPods {
  readonly #options: ForgottenPodsOptions;
  /** By path, oldest first. */
  readonly #kept = new Map<string, Kept>();
  readonly #timer = setInterval(() => void this.tidy(), LOOK_EVERY_MS).unref();
  #tidying: Promise<void> | undefined;
  #hasJustReclaimed = false;

  constructor(options: ForgottenPodsOptions) {
    this.#options = options;
  }

  add(folder: PodFolder, { owner, sinceMs = Date.now() }: { owner?: string | undefined; sinceMs?: number }): void {
    this.#kept.set(folder.path, { folder, owner, sinceMs });
  }

  /** For a folder that an earlier agent left unfinished, whose pod now starts in it. */
  reuse(folder: PodFolder): void {
    this.#kept.delete(folder.path);
  }

  /** Puts the making of room before the rest of what a start needs, so that a retry is not failed by the last try's files. */
  before(prepare: Prepare | undefined): Prepare | undefined {
    if (!this.#isShort()) return prepare;
    return (done) => {
      let isAbandoned = false;
      let abandon = (): void => void (isAbandoned = true);
      void this.tidy().then(() => {
        if (isAbandoned) return;
        if (prepare) abandon = prepare(done);
        else done(null);
      });
      return () => abandon();
    };
  }

  /** Never rejects. It begins once its caller has returned, and so sees the pods that the same orders have forgotten. */
  tidy(): Promise<void> {
    return (this.#tidying ??= Promise.resolve()
      .then(() => this.#tidy())
      .finally(() => (this.#tidying = undefined)));
  }

  close(): void {
    clearInterval(this.#timer);
  }

  async #tidy(): Promise<void> {
    const folders = await this.#reclaim();
    if (folders > 0) this.#options.logger.warn({ folders }, 'removed files of finished pods, as the disk lacked room');
    // Said twice, as a check that was under way the first time may have seen the disk still full.
    if (folders > 0 || this.#hasJustReclaimed) this.#options.onReclaimed?.();
    this.#hasJustReclaimed = folders > 0;
    if (!this.#isShort()) await this.#drop(this.#surplus().slice(0, FOLDERS_PER_REMOVAL));
  }

  /** Returns how many removals that took. */
  async #reclaim(): Promise<number> {
    let removed = 0;
    const measured = new Set<Kept>();
    while (this.#isShort()) {
      const all = [...this.#kept.values()];
      const unmeasured = all.filter(({ work }) => work === undefined);
      const { work, whole } = whatMends(all, this.#options.readShortfall());
      // Someone may have emptied a folder since it was measured.
      const inDoubt = unmeasured.length > 0 ? unmeasured : work.filter((kept) => !measured.has(kept));
      if (inDoubt.length > 0) {
        const some = inDoubt.slice(0, FOLDERS_PER_REMOVAL);
        await this.#measure(some);
        for (const kept of some) measured.add(kept);
        continue;
      }
      if (work.length + whole.length === 0) break;
      await this.#remove(work.map(({ folder }) => folder.workPath));
      for (const kept of work) kept.work = NO_ROOM;
      await this.#drop(whole);
      removed += work.length + whole.length;
    }
    return removed;
  }

  async #measure(some: Kept[]): Promise<void> {
    const paths = some.map(({ folder }) => folder.workPath);
    const [bytes, inodes] = await Promise.all([this.#usage('--block-size=1', paths), this.#usage('--inodes', paths)]);
    for (const kept of some) {
      const { workPath } = kept.folder;
      kept.work = { bytes: bytes.get(workPath) ?? 0, inodes: inodes.get(workPath) ?? 0 };
      kept.rest = await measureLog(kept.folder);
    }
  }

  /** By path. `du` fails if one is missing, and still gives the others. */
  #usage(unit: string, paths: string[]): Promise<Map<string, number>> {
    const args = ['--summarize', '--one-file-system', '--null', unit, '--', ...paths];
    return new Promise((resolve) => {
      execFile('du', args, { env: { PATH: this.#options.toolPath }, maxBuffer: Infinity }, (_error, output) => {
        const rows = [...output.matchAll(/(\d+)\t([^\0]*)/g)];
        resolve(new Map(rows.map(([, amount, path = '']) => [path, Number(amount)])));
      });
    });
  }

  #isShort(): boolean {
    return isLacking(this.#options.readShortfall());
  }

  #surplus(): Kept[] {
    if (this.#kept.size <= LATEST_KEPT) return [];
    const all = [...this.#kept.values()];
    const old = all.slice(0, -LATEST_KEPT).filter(({ sinceMs }) => Date.now() - sinceMs > KEPT_MS);
    if (old.length > 0 || all.length <= MOST_KEPT) return old;
    // Whoever has most gives way, so that no job or pool pushes out the logs of others.
    const later = new Map<string | undefined, number>();
    const ranked = all.toReversed().map((kept) => {
      const newer = later.get(kept.owner) ?? 0;
      if (kept.owner !== undefined) later.set(kept.owner, newer + 1);
      return { kept, newer };
    });
    return ranked
      .toSorted((a, b) => a.newer - b.newer)
      .slice(MOST_KEPT)
      .map(({ kept }) => kept);
  }

  #drop(kept: Kept[]): Promise<void> {
    for (const { folder } of kept) this.#kept.delete(folder.path);
    return this.#remove(kept.map(({ folder }) => folder.path));
  }

  /** In a process of its own: a working folder may hold millions of files, or a mount. */
  async #remove(paths: string[]): Promise<void> {
    if (paths.length === 0) return;
    const run = (tool: string, ...args: string[]): Promise<unknown> =>
      promisify(execFile)(tool, args, { env: { PATH: this.#options.toolPath } });
    const remove = (): Promise<unknown> => run('rm', '-rf', '--one-file-system', '--', ...paths);
    // Package caches, for one, make their folders read-only.
    const unlock = ['-xdev', '-type', 'd', '!', '-perm', '-u+rwx', '-exec', 'chmod', 'u+rwx', '{}', ';'];
    await remove()
      .catch(() => run('find', ...paths, ...unlock).then(remove, remove))
      .catch((error: unknown) =>
        this.#options.logger.warn({ reason: messageOf(error).slice(-500) }, 'cannot remove the folders of old pods'),
      );
  }
}

/** What to remove next: working folders, or else whole ones. None if all would not do, as something else then fills the disk. */
function whatMends(all: Kept[], shortfall: Room): { work: Kept[]; whole: Kept[] } {
  const withWork = all.filter(({ work = NO_ROOM }) => work.bytes + work.inodes > 0);
  const enough = fewestThatMend(withWork, 'work', shortfall);
  if (enough.length > 0) return { work: enough.slice(0, FOLDERS_PER_REMOVAL), whole: [] };
  const beyondWork = withWork.reduce((left, { work }) => less(left, work), shortfall);
  const whole = fewestThatMend(all, 'rest', beyondWork).slice(0, FOLDERS_PER_REMOVAL);
  if (whole.length === 0 || withWork.length === 0) return { work: [], whole };
  return { work: withWork.slice(0, FOLDERS_PER_REMOVAL), whole: [] };
}

/** The oldest, as many as give the disk room, but for the small ones that it can then do without. */
function fewestThatMend(all: Kept[], part: 'work' | 'rest', shortfall: Room): Kept[] {
  if (!isLacking(shortfall)) return [];
  let left = shortfall;
  const oldest = all.slice(0, all.findIndex((kept) => !isLacking((left = less(left, kept[part])))) + 1);
  const unit = shortfall.bytes > 0 ? 'bytes' : 'inodes';
  const smallestFirst = oldest.toReversed().toSorted((a, b) => (a[part]?.[unit] ?? 0) - (b[part]?.[unit] ?? 0));
  return smallestFirst.filter(({ [part]: { bytes, inodes } = NO_ROOM }) => {
    const without = { bytes: left.bytes + bytes, inodes: left.inodes + inodes };
    if (!isLacking(without)) left = without;
    return isLacking(without);
  });
}

function less({ bytes, inodes }: Room, freed = NO_ROOM): Room {
  return { bytes: bytes - freed.bytes, inodes: inodes - freed.inodes };
}

function isLacking({ bytes, inodes }: Room): boolean {
  return bytes > 0 || inodes > 0;
}

async function measureLog({ logPath }: PodFolder): Promise<Room> {
  const names = await readdir(logPath).catch(() => []);
  const segments = await Promise.all(names.map((name) => stat(`${logPath}/${name}`).catch(() => null)));
  const bytes = segments.reduce((sum, segment) => sum + (segment?.size ?? 0), 0);
  return { bytes, inodes: names.length + INODES_PER_FOLDER };
}
