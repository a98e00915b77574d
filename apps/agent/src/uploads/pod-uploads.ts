import { execFile } from 'node:child_process';
import { mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { type Logger, messageOf, type PodOrder, type UploadName } from '@muster/model';
import type { Prepare } from '@muster/supervisor';
import { attempt } from '../attempt.ts';
import { readText } from '../files.ts';
import type { PodFolder } from '../process/pod-folder.ts';
import type { PodUser } from '../process/pod-user.ts';
import type { Tools } from '../process/tools.ts';
import type { Archives, Unpacked } from './archives.ts';

const STAMP_FILE = 'upload-stamp';
const COLLECT_EVERY_MS = 600_000;
/** Pods are forgotten in the middle of a recovery, which comes first. */
const REMOVAL_DELAY_MS = 1000;

export interface PodUploadsOptions {
  archives: Archives;
  /** Those of the pods that a kubelet runs. */
  alsoInUse?: () => UploadName[];
  tools: Tools;
  logger: Logger;
}

/** Gives each pod a copy of its upload as its working folder. */
export class PodUploads {
  readonly #options: PodUploadsOptions;
  readonly #ready = new Map<string, Unpacked>();

  constructor(options: PodUploadsOptions) {
    this.#options = options;
  }

  /** From now on, collects the archives that none of these pods has wanted for a while. */
  keepFor(orders: () => PodOrder[]): void {
    const { archives, logger, alsoInUse } = this.#options;
    const collect = (): void =>
      archives.collect([...orders().flatMap((order) => uploadOf(order) ?? []), ...(alsoInUse?.() ?? [])]);
    setInterval(() => attempt(logger, 'collect unused uploads', collect), COLLECT_EVERY_MS).unref();
  }

  preparationOf(order: PodOrder, owner: PodUser | null): Prepare | undefined {
    const name = uploadOf(order);
    if (name === undefined) return undefined;
    const { id } = order.identity;
    return (done) => {
      const abandoned = new AbortController();
      const { signal } = abandoned;
      const prepare = async (): Promise<null> => {
        const unpacked = await this.#options.archives.unpack(name, owner, signal);
        if (signal.aborted) void unpacked.discard();
        else this.#ready.set(id, unpacked);
        return null;
      };
      void prepare()
        .catch((error: unknown) => `cannot get upload ${name.hash.slice(0, 12)}: ${messageOf(error)}`)
        .then((trouble) => signal.aborted || done(trouble));
      return () => {
        abandoned.abort();
        void this.#take(id)?.discard();
      };
    };
  }

  /** Does nothing for a pod without an upload. */
  moveInto(folder: PodFolder, { upload, identity }: PodOrder): void {
    if (upload === undefined) return;
    const unpacked = this.#take(identity.id);
    if (unpacked === undefined) throw new Error('its upload was not unpacked');
    try {
      mkdirSync(folder.path, { recursive: true, mode: 0o700 });
      // An earlier agent may have left the folder unfinished.
      rmSync(folder.workPath, { recursive: true, force: true });
      renameSync(unpacked.folder, folder.workPath);
      writeFileSync(join(folder.path, STAMP_FILE), String(unpacked.stampSeconds), { mode: 0o600 });
    } finally {
      void unpacked.discard();
    }
  }

  /** The folders of ended pods are kept, and their copies would fill the disk. What a pod wrote or changed stays. */
  removeUnchanged(folder: PodFolder): void {
    const stamp = Number(readText(join(folder.path, STAMP_FILE)));
    if (!stamp) return;
    const { tools, logger } = this.#options;
    const untouched = ['-type', 'f', '-newermt', `@${stamp - 1}`, '!', '-newermt', `@${stamp}`];
    setTimeout(() => {
      execFile('find', [folder.workPath, '-xdev', ...untouched, '-delete'], { env: { PATH: tools.path } }, (error) => {
        if (error) logger.warn({ reason: error.message.slice(-500) }, 'cannot remove the upload of an ended pod');
      });
    }, REMOVAL_DELAY_MS).unref();
  }

  #take(id: string): Unpacked | undefined {
    const unpacked = this.#ready.get(id);
    this.#ready.delete(id);
    return unpacked;
  }
}

function uploadOf({ identity: { namespace }, upload }: PodOrder): UploadName | undefined {
  return upload === undefined ? undefined : { namespace, hash: upload };
}
