import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createReadStream } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import { formatBytes, limits, MIB, MusterError } from '@muster/model';
import { Parser, type ReadEntry, Unpack } from 'tar';
import { Contents } from './contents.ts';

const CHUNK_BYTES = 256 * 1024;
const GZIP_FIRST_BYTE = 0x1f;
const PLAIN_NAME_BYTES = 100;
/** tar pads an archive to 10 KiB, unless it is told otherwise. */
const PADDING_BYTES = 16 * MIB;

const STRICT_TAR = { strict: true, brotli: false, zstd: false } as const;

type Reading = typeof STRICT_TAR & { filter: (path: string, entry: unknown) => boolean };

export interface UnpackOptions {
  /** Left out, the files stay this process's. */
  owner?: { uid: number; gid: number } | null;
  /** Given to every file. */
  mtime: Date;
  signal?: AbortSignal;
}

/** Throws unless the file has this SHA-256 and `unpack` would accept it. */
export async function checkArchive(file: string, hash: string): Promise<void> {
  await requireHash(file, hash);
  await read(file, (reading) => new Parser({ ...reading, onReadEntry: (entry) => entry.resume() }));
}

export async function requireHash(file: string, hash: string): Promise<void> {
  const digest = createHash('sha256');
  await pipeline(createReadStream(file), digest);
  const actual = digest.digest('hex');
  if (actual !== hash) throw new MusterError('invalid', `its SHA-256 is ${actual}, not ${hash}`);
}

/** `folder` must be empty, and out of others' reach until this ends. A failure leaves part of the files in it. */
export function unpack(file: string, folder: string, { owner, mtime, signal }: UnpackOptions): Promise<void> {
  const onReadEntry = (entry: ReadEntry): void => {
    entry.mtime = entry.atime = mtime;
    // No set-user-ID, and nothing that its owner cannot read or remove.
    entry.mode = ((entry.mode ?? 0) & 0o755) | (entry.type === 'Directory' ? 0o700 : 0o600);
  };
  const ownership = { preserveOwner: false, ...(owner && { uid: owner.uid, gid: owner.gid }) };
  // `Contents` has the say on paths. The library's own rule would also refuse a link to another link.
  const paths = { cwd: folder, preservePaths: true };
  return read(file, (reading) => new Unpack({ ...reading, ...ownership, ...paths, onReadEntry }), signal);
}

async function read(file: string, parserFor: (reading: Reading) => Parser, signal?: AbortSignal): Promise<void> {
  const contents = new Contents();
  const failure = new AbortController();
  const waiting = { signal: signal ? AbortSignal.any([signal, failure.signal]) : failure.signal };
  let latest: ReadEntry | undefined;
  const admit = (entry: unknown): boolean => {
    try {
      contents.add((latest = entry as ReadEntry));
    } catch (error) {
      failure.abort(error);
    }
    return !failure.signal.aborted;
  };
  const parser = parserFor({ ...STRICT_TAR, filter: (_path, entry) => admit(entry) });
  // The library would silently leave out a type that it does not know, such as a sparse file.
  parser.on('ignoredEntry', admit);
  parser.on('meta', (records: string) => {
    const problem = misreadIn(records);
    if (problem) failure.abort(new MusterError('invalid', problem));
  });
  parser.on('error', (error: unknown) => failure.abort(error));
  let hasEnded = false;
  parser.on('eof', () => (hasEnded = true));

  async function feed(chunks: AsyncIterable<Buffer>): Promise<void> {
    let sizeBytes = 0;
    let paddingBytes = 0;
    for await (const chunk of chunks) {
      if (sizeBytes === 0 && chunk[0] === GZIP_FIRST_BYTE)
        return failure.abort(new MusterError('invalid', 'it is compressed twice'));
      // Headers and padding are no part of any file, so they are bounded here.
      if ((sizeBytes += chunk.length) > limits.archiveBytes) {
        return failure.abort(
          new MusterError('tooLarge', `it expands past the limit of ${formatBytes(limits.uploadBytes)}`),
        );
      }
      // The library would keep all that follows the end, and copy it again for each chunk.
      if (hasEnded && (paddingBytes += chunk.length) > PADDING_BYTES)
        return failure.abort(new MusterError('invalid', 'it goes on past the end of its last file'));
      if (!hasEnded && !parser.write(chunk)) await once(parser, 'drain', waiting);
    }
    const closed = once(parser, 'close', waiting);
    parser.end();
    await closed;
  }

  try {
    // Not left to the library, which would inflate on the main thread.
    await pipeline(createReadStream(file), createGunzip({ chunkSize: CHUNK_BYTES }), feed, waiting);
  } catch (error) {
    // Closes the file that was being written.
    if (latest && latest.blockRemain > 0) latest.end();
    throw failure.signal.reason ?? error;
  }
  failure.signal.throwIfAborted();
}

/** What the library would silently get wrong in a pax header, whose records are `LENGTH KEY=VALUE` and a line break. */
function misreadIn(records: string): string | undefined {
  // It looks like a plain file, whose bytes are a map of its holes and the data between.
  if (/^\d+ GNU\.sparse\./m.test(records)) return 'it holds a sparse file; make it without --sparse';
  // The library drops a record with a second line break, and takes what fitted in the plain header.
  for (const [line, length, start = ''] of records.matchAll(/(?<=^|\n)(\d+) (?:link)?path=([^\n]*)/g)) {
    const restBytes = Number(length) - Buffer.byteLength(line) - 1;
    if (restBytes > 0 && Buffer.byteLength(start) + restBytes >= PLAIN_NAME_BYTES)
      return `the long path that starts "${start.slice(0, 80)}" has a line break in it`;
  }
  return undefined;
}
