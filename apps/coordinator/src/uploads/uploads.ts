import { constants, mkdirSync, readdirSync, rmSync, statSync, utimesSync } from 'node:fs';
import { type FileHandle, open, rename } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { templateIn, templatesInUse } from '@muster/api';
import { type FleetView, timeOf } from '@muster/fleet';
import {
  archiveNameOf,
  type Clock,
  formatBytes,
  limits,
  type Manifest,
  messageOf,
  MusterError,
  refuseItems,
  type Upload,
  type UploadList,
  type UploadName,
} from '@muster/model';
import { Room, type UploadQuotas } from './room.ts';

export const UPLOADS_FOLDER = 'uploads';

/** The file names of the archives that pods may still need. */
export function archivesInUse(fleet: FleetView): Set<string> {
  return new Set(
    templatesInUse(fleet).flatMap(({ namespace, template: { upload } }) =>
      upload === undefined ? [] : archiveNameOf({ namespace, hash: upload }),
    ),
  );
}

/** The archives in the data folder. A file's time is when it was last wanted. */
export class Uploads {
  readonly #folder: string;
  readonly #clock: Clock;
  readonly #room: Room;
  /** The last change queued for each file. Two clients may send the same folder at once. */
  readonly #changes = new Map<string, Promise<unknown>>();

  constructor(dataDir: string, clock: Clock, quotas: UploadQuotas = {}) {
    this.#folder = join(dataDir, UPLOADS_FOLDER);
    this.#clock = clock;
    mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
    this.#room = new Room(this.#folder, quotas);
  }

  fileOf(name: UploadName): string {
    return join(this.#folder, archiveNameOf(name));
  }

  /** Asking keeps it from being collected before the job that is about to name it arrives. */
  status(name: UploadName): Upload {
    const file = this.fileOf(name);
    const sizeBytes = sizeOf(file);
    if (sizeBytes === undefined) return { complete: false, sizeBytes: sizeOf(partialOf(file)) ?? 0 };
    this.#touch(file);
    return { complete: true, sizeBytes };
  }

  /** Safe to repeat. */
  write(name: UploadName, offset: number, bytes: Buffer): Promise<Upload> {
    return this.#change(name, async (partial, { sizeBytes }) => {
      if (offset + bytes.length > limits.archiveBytes) {
        throw new MusterError('tooLarge', `the upload is larger than the limit of ${formatBytes(limits.uploadBytes)}`);
      }
      if (offset > sizeBytes) throw new MusterError('conflict', `the next part of this upload starts at ${sizeBytes}`);
      await this.#room.grow(archiveNameOf(name), offset + bytes.length, () =>
        using(open(partial, constants.O_WRONLY | constants.O_CREAT, 0o600), (handle) =>
          handle.write(bytes, 0, bytes.length, offset),
        ),
      );
    });
  }

  complete(name: UploadName): Promise<Upload> {
    return this.#change(name, async (partial, { sizeBytes }) => {
      if (sizeBytes === 0) throw new MusterError('notFound', 'no part of this upload has arrived');
      const { checkArchive } = await import('@muster/archive');
      try {
        await checkArchive(partial, name.hash);
      } catch (cause) {
        this.#remove(partial);
        const code = cause instanceof MusterError ? cause.code : 'invalid';
        throw new MusterError(code, `the archive is refused: ${messageOf(cause)}`, { cause });
      }
      await using(open(partial), (handle) => handle.sync());
      await rename(partial, this.fileOf(name));
      await using(open(this.#folder), (handle) => handle.sync());
    });
  }

  /** Latest first. */
  list(fleet: FleetView, namespace: string): UploadList {
    const users = usersOf(fleet, namespace);
    const items = readdirSync(this.#folder).flatMap((file) => {
      const [owner, hash = ''] = file.split('.');
      const stat = owner === namespace && statSync(join(this.#folder, file), { throwIfNoEntry: false });
      if (!stat) return [];
      const complete = file === archiveNameOf({ namespace, hash });
      return { hash, complete, sizeBytes: stat.size, wantedAt: timeOf(stat.mtimeMs), usedBy: users(hash) };
    });
    items.sort((a, b) => b.wantedAt.localeCompare(a.wantedAt));
    return { items, usedBytes: this.#room.usedBy(namespace), quotaBytes: this.#room.quotaBytes.ofNamespace };
  }

  delete(fleet: FleetView, name: UploadName): Upload {
    const { namespace, hash } = name;
    const status = this.status(name);
    const file = status.complete ? this.fileOf(name) : partialOf(this.fileOf(name));
    if (sizeOf(file) === undefined) throw new MusterError('notFound', `namespace ${namespace} has no upload ${hash}`);
    const users = status.complete ? usersOf(fleet, namespace)(hash) : [];
    if (users.length > 0) throw new MusterError('conflict', `upload ${hash} is used by ${users.join(', ')}`);
    if (this.#changes.has(partialOf(this.fileOf(name))))
      throw new MusterError('conflict', `upload ${hash} is still arriving`);
    this.#remove(file);
    return status;
  }

  /** Throws unless every upload that the manifests name is here. */
  requireFor(manifests: Manifest[]): void {
    const problems = manifests.map((manifest) => {
      const { namespace = '', template } = templateIn(manifest) ?? {};
      if (template?.upload === undefined || this.status({ namespace, hash: template.upload }).complete) return [];
      const message = `namespace ${namespace} has no such upload; send it with "muster upload FOLDER"`;
      return [{ path: ['spec', 'template', 'upload'], message }];
    });
    refuseItems('conflict', problems);
  }

  /** Removes the archives, and the parts of unfinished ones, that nothing has wanted since that date. */
  collect(fleet: FleetView, wantedBefore: number): void {
    const names = readdirSync(this.#folder);
    if (names.length === 0) return;
    const inUse = archivesInUse(fleet);
    for (const name of names) {
      const file = join(this.#folder, name);
      if (this.#changes.has(file)) continue;
      const { mtimeMs } = statSync(file);
      if (inUse.has(name) || mtimeMs > this.#clock.now()) this.#touch(file);
      else if (mtimeMs < wantedBefore) this.#remove(file);
    }
  }

  #change(name: UploadName, change: (partial: string, status: Upload) => Promise<void>): Promise<Upload> {
    const partial = partialOf(this.fileOf(name));
    const run = async (): Promise<Upload> => {
      try {
        const status = this.status(name);
        if (!status.complete) await change(partial, status);
        return this.status(name);
      } catch (cause) {
        if (cause instanceof MusterError && cause.code !== 'tooLarge') throw cause;
        // What cannot be finished would only take others' room.
        this.#remove(partial);
        if (cause instanceof MusterError) throw cause;
        throw new MusterError('internal', `the coordinator cannot store the upload: ${messageOf(cause)}`, { cause });
      } finally {
        if (this.#changes.get(partial) === queued) this.#changes.delete(partial);
      }
    };
    const queued: Promise<Upload> = (this.#changes.get(partial) ?? Promise.resolve()).then(run, run);
    this.#changes.set(partial, queued);
    return queued;
  }

  #remove(file: string): void {
    rmSync(file, { force: true });
    const whole = file.replace(/\.partial$/, '');
    this.#room.note(basename(whole), sizeOf(whole));
  }

  #touch(file: string): void {
    const now = new Date(this.#clock.now());
    utimesSync(file, now, now);
  }
}

function usersOf(fleet: FleetView, namespace: string): (hash: string) => string[] {
  const uses = templatesInUse(fleet).filter((use) => use.namespace === namespace && use.template.upload !== undefined);
  return (hash) => uses.filter(({ template }) => template.upload === hash).map(({ user }) => user);
}

function partialOf(file: string): string {
  return `${file}.partial`;
}

function sizeOf(file: string): number | undefined {
  return statSync(file, { throwIfNoEntry: false })?.size;
}

async function using(opening: Promise<FileHandle>, use: (handle: FileHandle) => Promise<unknown>): Promise<void> {
  const handle = await opening;
  await use(handle).finally(() => handle.close());
}
