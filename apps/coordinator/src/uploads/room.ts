import { readdirSync, statfsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { formatBytes, MIB, MusterError } from '@muster/model';

/** An upload counts as this much at least, which bounds their number. */
const LEAST_BYTES = MIB;
/** What uploads leave free for the database: a quarter of the disk, within these bounds. */
const RESERVE_BYTES = { least: 16 * MIB, most: 4096 * MIB };

/** In bytes. */
export interface UploadQuotas {
  uploadQuota?: number | undefined;
  namespaceUploadQuota?: number | undefined;
}

export interface Disk {
  totalBytes: number;
  freeBytes: number;
}

export function diskOf(folder: string): Disk {
  const { blocks, bavail, bsize } = statfsSync(folder);
  return { totalBytes: blocks * bsize, freeBytes: bavail * bsize };
}

/** Counts what the files of the uploads' folder take, from before each part is written. */
export class Room {
  readonly quotaBytes: { inAll: number; ofNamespace: number };
  readonly #disk: () => Disk;
  /** By the archive's name, whether it is whole or not. */
  readonly #sizes = new Map<string, number>();
  readonly #usedByNamespace = new Map<string, number>();
  #usedBytes = 0;
  /** Granted, but perhaps not yet on the disk. */
  #arrivingBytes = 0;

  constructor(folder: string, quotas: UploadQuotas, disk = () => diskOf(folder)) {
    const { uploadQuota = 50 * 1024 * MIB, namespaceUploadQuota = 10 * 1024 * MIB } = quotas;
    this.quotaBytes = { inAll: uploadQuota, ofNamespace: namespaceUploadQuota };
    this.#disk = disk;
    for (const file of readdirSync(folder))
      this.note(file.replace(/\.partial$/, ''), statSync(join(folder, file)).size);
  }

  usedBy(namespace: string): number {
    return this.#usedByNamespace.get(namespace) ?? 0;
  }

  /** Runs `write`, which makes the archive this large, if there is room. */
  async grow(archive: string, sizeBytes: number, write: () => Promise<unknown>): Promise<void> {
    const before = this.#sizes.get(archive);
    const addedBytes = Math.max(sizeBytes - (before ?? 0), 0);
    const after = (before ?? 0) + addedBytes;
    this.#require(namespaceOf(archive), countedOf(after) - countedOf(before), addedBytes);
    this.note(archive, after);
    this.#arrivingBytes += addedBytes;
    await write().finally(() => (this.#arrivingBytes -= addedBytes));
  }

  /** Without a size, it is gone. */
  note(archive: string, sizeBytes?: number): void {
    const namespace = namespaceOf(archive);
    const addedBytes = countedOf(sizeBytes) - countedOf(this.#sizes.get(archive));
    this.#usedBytes += addedBytes;
    this.#usedByNamespace.set(namespace, this.usedBy(namespace) + addedBytes);
    if (this.usedBy(namespace) === 0) this.#usedByNamespace.delete(namespace);
    if (sizeBytes === undefined) this.#sizes.delete(archive);
    else this.#sizes.set(archive, sizeBytes);
  }

  #require(namespace: string, countedBytes: number, addedBytes: number): void {
    const refuse = (why: string): never => {
      throw new MusterError('tooLarge', `${why}; "muster uploads" lists and deletes them`);
    };
    const { inAll, ofNamespace } = this.quotaBytes;
    if (countedBytes > 0 && this.usedBy(namespace) + countedBytes > ofNamespace)
      refuse(`namespace ${namespace} would exceed its quota of ${formatBytes(ofNamespace)} for uploads`);
    if (countedBytes > 0 && this.#usedBytes + countedBytes > inAll)
      refuse(`the uploads of all namespaces would exceed their quota of ${formatBytes(inAll)}`);
    const { totalBytes, freeBytes } = this.#disk();
    const reserveBytes = Math.min(Math.max(totalBytes / 4, RESERVE_BYTES.least), RESERVE_BYTES.most);
    if (addedBytes > 0 && freeBytes - this.#arrivingBytes - addedBytes < reserveBytes)
      refuse(`the coordinator keeps the last ${formatBytes(reserveBytes)} of its disk for its database`);
  }
}

function countedOf(sizeBytes: number | undefined): number {
  return sizeBytes === undefined ? 0 : Math.max(sizeBytes, LEAST_BYTES);
}

function namespaceOf(archive: string): string {
  return archive.slice(0, archive.indexOf('.'));
}
