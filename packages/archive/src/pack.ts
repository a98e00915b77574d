import { createHash } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { createGzip } from 'node:zlib';
import { codeOf, MIB, MusterError } from '@muster/model';
import { WriteEntry } from 'tar';
import type { Listing } from './list.ts';

const END_OF_ARCHIVE = Buffer.alloc(1024);

/** Writes a .tar.gz and returns its SHA-256, which depends on names, contents and modes, and not on times or owners. */
export async function pack(
  { folder, paths }: Listing,
  file: string,
  { onProgress, signal }: { onProgress?: (readBytes: number) => void; signal?: AbortSignal } = {},
): Promise<string> {
  const hash = createHash('sha256');
  let readBytes = 0;
  await pipeline(
    async function* () {
      for (const path of paths) {
        for await (const chunk of entryOf(folder, path)) {
          onProgress?.((readBytes += chunk.length));
          yield chunk;
        }
      }
      yield END_OF_ARCHIVE;
    },
    createGzip(),
    async function* (chunks: AsyncIterable<Buffer>) {
      for await (const chunk of chunks) {
        hash.update(chunk);
        yield chunk;
      }
    },
    createWriteStream(file, { mode: 0o600 }),
    { signal },
  );
  return hash.digest('hex');
}

/** Entries that share no cache of links store a hard link as the file that it is. */
async function* entryOf(folder: string, path: string): AsyncIterable<Buffer> {
  // Without `preservePaths`, a file named a:b would be taken for a path on a Windows drive.
  const options = { portable: true, noMtime: true, strict: true, preservePaths: true, maxReadSize: MIB };
  try {
    yield* new WriteEntry(path, { cwd: folder, ...options });
  } catch (cause) {
    if (codeOf(cause) !== 'EOF') throw cause;
    throw new MusterError('invalid', `${path} changed while it was being read`, { cause });
  }
}
