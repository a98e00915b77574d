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

interface Kept {
  folder: PodFolder;
  /** Not known for one that an earlier agent forgot. */
  owner: string | undefined;
  sinceMs: number;
  /** What it still takes, once its working folder has been removed. */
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
    for (let most = 1; this.#isShort(); most = Math.min(most * 2, FOLDERS_PER_REMOVAL)) {
      const all = [...this.#kept.values()];
      const withWork = all.filter(({ rest }) => rest === undefined).slice(0, most);
      const whole = withWork.length > 0 ? [] : fewestThatMend(all, this.#options.readShortfall());
      if (withWork.length + whole.length === 0) break;
      await this.#remove(withWork.map(({ folder }) => folder.workPath));
      for (const kept of withWork) kept.rest = await measureLog(kept.folder);
      await this.#drop(whole);
      removed += withWork.length + whole.length;
    }
    return removed;
  }

  #isShort(): boolean {
    const { bytes, inodes } = this.#options.readShortfall();
    return bytes > 0 || inodes > 0;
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

/** The oldest, as many as give the disk room. None if all of them would not, as it is then something else that fills it. */
function fewestThatMend(all: Kept[], shortfall: Room): Kept[] {
  let { bytes, inodes } = shortfall;
  const last = all.findIndex(({ rest }) => {
    bytes -= rest?.bytes ?? 0;
    inodes -= rest?.inodes ?? 0;
    return bytes <= 0 && inodes <= 0;
  });
  return all.slice(0, Math.min(last + 1, FOLDERS_PER_REMOVAL));
}

async function measureLog({ logPath }: PodFolder): Promise<Room> {
  const names = await readdir(logPath).catch(() => []);
  const segments = await Promise.all(names.map((name) => stat(`${logPath}/${name}`).catch(() => null)));
  const bytes = segments.reduce((sum, segment) => sum + (segment?.size ?? 0), 0);
  return { bytes, inodes: names.length + INODES_PER_FOLDER };
}
