// SQLite drops the rest of its log at the first damaged frame, and says nothing. This file shows what is missing.
import { closeSync, constants, openSync, readFileSync, writeSync } from 'node:fs';
import { crc32 } from 'node:zlib';
import { quietly } from '@muster/model';

export const REVISION_FILE = 'last-revision';

/**
 * Written after each commit and never synced, so a crash leaves it behind the database, or unreadable, but never ahead.
 */
export class RevisionFile {
  readonly #descriptor: number | undefined;

  /** A full disk must not stop the coordinator from starting. */
  constructor(file: string) {
    this.#descriptor = quietly(() => openSync(file, constants.O_WRONLY | constants.O_CREAT, 0o600));
  }

  note(revision: number): void {
    const descriptor = this.#descriptor;
    if (descriptor !== undefined) quietly(() => writeSync(descriptor, lineOf(revision), 0));
  }

  close(): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
  }
}

/** 0 when it is missing or unreadable. */
export function readRevisionFile(file: string): number {
  const line = quietly(() => readFileSync(file, 'latin1')) ?? '';
  const revision = Number.parseInt(line, 10);
  return line === lineOf(revision) ? revision : 0;
}

/** Always as long, so that each write covers the last. */
function lineOf(revision: number): string {
  const number = String(revision).padStart(16, '0');
  return `${number} ${crc32(number).toString(16).padStart(8, '0')}\n`;
}
