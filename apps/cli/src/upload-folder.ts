import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Listing } from '@muster/archive';
import { count, formatBytes, messageOf, MusterError } from '@muster/model';
import type { Connection } from './connect.ts';
import { note } from './output.ts';
import { Reconnector } from './reconnector.ts';

const CLEAR_LINE = '\r\x1b[K';
const PATHS_NAMED = 20;

/** Sends the folder unless the coordinator has it, and returns its hash. */
export async function uploadFolder(connection: Connection, folder: string, signal: AbortSignal): Promise<string> {
  const { client, namespace } = connection;
  const { listFolder, pack } = await import('@muster/archive');
  const progress = new Progress();
  const scratch = await mkdtemp(join(tmpdir(), 'muster-upload-'));
  try {
    const listing = await Promise.resolve(folder).then(listFolder).catch(withHint);
    noteLeftOut(listing);
    if (listing.files === 0) throw new MusterError('invalid', 'it is empty, or all of its files are ignored');
    // Below, the coordinator is waited for. A wrong address or token should fail at once.
    await client.call('whoAmI', { signal });
    const file = join(scratch, 'archive');
    const onPacked = (readBytes: number): void => progress.show('packing', readBytes, listing.sizeBytes);
    const hash = await pack(listing, file, { onProgress: onPacked, signal }).catch(withHint);
    let sentBytes = 0;
    const onProgress = (bytes: number, totalBytes: number): void =>
      progress.show('uploading', (sentBytes = bytes), totalBytes);
    const send = (): Promise<void> =>
      client.upload({ namespace, hash, file, onProgress, signal }).finally(() => progress.clear());
    await new Reconnector(signal).retry(send);
    const what = `${folder} (${count(listing.files, 'file')}, ${formatBytes(listing.sizeBytes)})`;
    note(sentBytes > 0 ? `uploaded ${what}` : `the coordinator already has ${what}`);
    return hash;
  } catch (cause) {
    const code = cause instanceof MusterError ? cause.code : 'invalid';
    const reason = signal.aborted ? 'interrupted' : messageOf(cause);
    throw new MusterError(code, `cannot upload ${folder}: ${reason}`, { cause });
  } finally {
    progress.clear();
    await rm(scratch, { recursive: true });
  }
}

function noteLeftOut({ leftOut: { own, likely } }: Listing): void {
  const named = (paths: string[]): string =>
    paths.slice(0, PATHS_NAMED).join(', ') +
    (paths.length > PATHS_NAMED ? ` and ${paths.length - PATHS_NAMED} more` : '');
  if (own.length > 0) note(`left out Muster's own data and keys, which are never sent: ${named(own)}`);
  if (likely.length === 0) return;
  note(`left out likely secrets: ${named(likely)}; use muster secret set, or send one with !NAME in .musterignore`);
}

function withHint(error: unknown): never {
  if (!(error instanceof MusterError)) throw error;
  throw new MusterError(error.code, `${error.message}; name what to leave out in .gitignore or .musterignore`);
}

/** One line that a terminal redraws. A log gets a line now and then. */
class Progress {
  readonly #isTerminal = process.stderr.isTTY;
  #shownAtMs = performance.now();
  #isDrawn = false;

  show(what: string, bytes: number, totalBytes: number): void {
    if (performance.now() - this.#shownAtMs < (this.#isTerminal ? 100 : 5000)) return;
    this.#shownAtMs = performance.now();
    const line = `${what} ${formatBytes(Math.min(bytes, totalBytes))} of ${formatBytes(totalBytes)}`;
    process.stderr.write(this.#isTerminal ? CLEAR_LINE + line : `${line}\n`);
    this.#isDrawn = this.#isTerminal;
  }

  clear(): void {
    if (this.#isDrawn) process.stderr.write(CLEAR_LINE);
    this.#isDrawn = false;
  }
}
