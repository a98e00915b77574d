import { existsSync, mkdirSync, mkdtempSync, readdirSync, statSync, utimesSync } from 'node:fs';
import { mkdir, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { archiveNameOf, HOUR_MS, type Logger, messageOf, type UploadName } from '@muster/model';
import type { PodUser } from '../process/pod-user.ts';
import type { FetchArchive } from './fetch.ts';

const KEEP_UNUSED_MS = HOUR_MS;
/** Puts unpacked files apart from any that the pod writes, even where times are whole seconds. */
const STAMP_AGE_SECONDS = 2;

/** A private copy of an upload, until it is moved to where a pod runs. */
export interface Unpacked {
  folder: string;
  /** The time of every file in it. */
  stampSeconds: number;
  /** Removes whatever was not moved. */
  discard(): Promise<void>;
}

/** The uploads that this host has fetched. A file's time is when it was last wanted. */
export class Archives {
  readonly #folder: string;
  readonly #fetch: FetchArchive;
  readonly #logger: Logger;
  readonly #fetches = new Map<string, Promise<void>>();

  constructor({ dataDir, fetch, logger }: { dataDir: string; fetch: FetchArchive; logger: Logger }) {
    this.#folder = join(dataDir, 'uploads');
    this.#fetch = fetch;
    this.#logger = logger;
    mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
    // What an earlier agent left unfinished.
    for (const name of readdirSync(this.#folder)) if (name.startsWith('_')) void this.#remove(join(this.#folder, name));
  }

  /** Fetches the upload unless it is here, and gives its file. */
  async fetch(name: UploadName): Promise<string> {
    const file = join(this.#folder, archiveNameOf(name));
    if (!existsSync(file)) await this.#fetchOnce(name, file);
    return file;
  }

  /** `under` must be on the file system where the pod runs, and out of its reach. */
  async unpack(
    name: UploadName,
    owner: Pick<PodUser, 'uid' | 'gid'> | null,
    signal: AbortSignal,
    under = this.#folder,
  ): Promise<Unpacked> {
    const file = await this.fetch(name);
    const { requireHash, unpack } = await import('@muster/archive');
    signal.throwIfAborted();
    touch(file);
    const scratch = this.#newScratch(under);
    const folder = join(scratch, 'work');
    const stampSeconds = Math.floor(Date.now() / 1000) - STAMP_AGE_SECONDS;
    try {
      await mkdir(folder, { mode: 0o700 });
      await unpack(file, folder, { owner, mtime: new Date(stampSeconds * 1000), signal });
      return { folder, stampSeconds, discard: () => this.#remove(scratch) };
    } catch (error) {
      await this.#remove(scratch);
      // A copy that has been damaged here is fetched again.
      if (!signal.aborted) await requireHash(file, name.hash).catch(() => rm(file, { force: true }));
      throw error;
    }
  }

  /** Removes those that no pod has wanted for an hour. */
  collect(inUse: UploadName[]): void {
    const wanted = new Set(inUse.map(archiveNameOf));
    for (const name of readdirSync(this.#folder).filter((each) => !each.startsWith('_'))) {
      const file = join(this.#folder, name);
      if (wanted.has(name)) touch(file);
      else if (statSync(file).mtimeMs < Date.now() - KEEP_UNUSED_MS) void this.#remove(file);
    }
  }

  #fetchOnce(name: UploadName, file: string): Promise<void> {
    const fetching = this.#fetches.get(file) ?? this.#download(name, file).finally(() => this.#fetches.delete(file));
    this.#fetches.set(file, fetching);
    return fetching;
  }

  async #download(name: UploadName, file: string): Promise<void> {
    const scratch = this.#newScratch();
    const partial = join(scratch, 'archive');
    try {
      const [{ requireHash }] = await Promise.all([import('@muster/archive'), this.#fetch(name, partial)]);
      await requireHash(partial, name.hash);
      await rename(partial, file);
      this.#logger.info(name, 'fetched an upload');
    } finally {
      void this.#remove(scratch);
    }
  }

  /** No archive's name starts like this. */
  #newScratch(under = this.#folder): string {
    return mkdtempSync(join(under, '_'));
  }

  #remove(path: string): Promise<void> {
    return rm(path, { recursive: true, force: true, maxRetries: 3 }).catch((error: unknown) =>
      this.#logger.warn({ reason: messageOf(error) }, 'cannot remove an upload'),
    );
  }
}

function touch(file: string): void {
  const now = new Date();
  utimesSync(file, now, now);
}
