import { createReadStream } from 'node:fs';
import { dirname } from 'node:path';
import { messageOf, MusterError } from '@muster/model';
import { readText, UnreadableError } from '../read-text.ts';
import { readInventory } from './ansible.ts';
import { type ListedHost, Listing } from './listed-host.ts';
import { readLine, readPlain } from './plain.ts';
import { isSlurmConfig, readSlurmConfig } from './slurm.ts';

/**
 * The hosts of the command line and then those of the file, each once. Nothing is returned unless all are sound.
 * `tell` is given what was read in a way that the user may not expect.
 */
export async function readHostList(
  words: string[],
  file: string | undefined,
  tell?: (note: string) => void,
): Promise<ListedHost[]> {
  const listing = new Listing();
  for (const word of words) readLine(word, listing);
  try {
    if (file !== undefined) await readFile(file, listing);
  } catch (cause) {
    const line = cause instanceof UnreadableError ? cause.line : listing.line;
    throw new MusterError('invalid', `${file}${line === undefined ? '' : `:${line}`}: ${messageOf(cause)}`, { cause });
  }
  for (const note of listing.notes.values()) tell?.(note);
  const { hosts } = listing;
  if (hosts.length > 0) return hosts;
  throw new MusterError('invalid', file === undefined ? 'name some hosts, or a file with -f' : `${file} lists no host`);
}

async function readFile(file: string, listing: Listing): Promise<void> {
  const text = await readText(file === '-' ? process.stdin : createReadStream(file));
  if (isSlurmConfig(text)) return readSlurmConfig(text, listing);
  const inventory = readInventory(text, listing);
  if (inventory) await inventory.list(file === '-' ? undefined : dirname(file));
  else readPlain(text, listing);
}
