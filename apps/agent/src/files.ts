import { chmodSync, chownSync, closeSync, fsyncSync, openSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { quietly } from '@muster/model';

/** Null when the file is missing or cannot be read. */
export function readText(path: string): string | null {
  return quietly(() => readFileSync(path, 'utf8')) ?? null;
}

/** Who may read a file besides the agent: one user, by uid, or everyone. */
export type Reader = number | 'everyone' | undefined;

export function writeFileFor(reader: Reader, path: string, contents: string, { durable = false } = {}): void {
  writeFileSync(path, contents, { mode: 0o600, flush: durable });
  if (reader === 'everyone') chmodSync(path, 0o644);
  else if (reader !== undefined) chownSync(path, reader, -1);
}

/** A reader sees the old contents or the new, never part of either. Only a `durable` write waits for the disk. */
export function replaceFile(
  path: string,
  contents: string,
  options: { durable?: boolean; reader?: Reader } = {},
): void {
  const partial = `${path}.partial`;
  writeFileFor(options.reader, partial, contents, options);
  renameSync(partial, path);
}

/** Makes the names in a folder outlast a power cut. */
export function syncFolder(path: string): void {
  const folder = openSync(path, 'r');
  try {
    fsyncSync(folder);
  } finally {
    closeSync(folder);
  }
}
