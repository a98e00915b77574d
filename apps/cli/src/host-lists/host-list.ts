import { createReadStream, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { messageOf, MusterError, quietly } from '@muster/model';
import { readText, UnreadableError } from '../read-text.ts';
import { readInventory } from './ansible.ts';
import { Inventory } from './inventory.ts';
import { Limit } from './limit.ts';
import { type ListedHost, Listing } from './listed-host.ts';
import { hostsOfLine } from './plain.ts';
import { isSinfo, isSlurmConfig, readSinfo, readSlurmConfig } from './slurm.ts';

/**
 * The hosts of the command line and then those of the file, each once. Nothing is returned unless all are sound.
 * `tell` is given what was read in a way that the user may not expect. `limit` narrows the file.
 */
export async function readHostList(
  words: string[],
  file: string | undefined,
  { tell, limit }: { tell?: (note: string) => void; limit?: string | undefined } = {},
): Promise<ListedHost[]> {
  if (limit !== undefined && file === undefined)
    throw new MusterError('invalid', '--limit narrows a file; name one with -f');
  const listing = new Listing(limit === undefined ? undefined : new Limit(limit));
  for (const host of words.flatMap((word) => hostsOfLine(word, listing))) listing.add(host);
  try {
    if (file !== undefined) await readFile(file, listing);
    listing.limit?.requireKnown();
  } catch (cause) {
    const line = cause instanceof UnreadableError ? cause.line : listing.line;
    throw new MusterError('invalid', `${file}${line === undefined ? '' : `:${line}`}: ${messageOf(cause)}`, { cause });
  }
  for (const note of listing.notes.values()) tell?.(note);
  const { hosts } = listing;
  if (hosts.length > 0) return hosts;
  if (limit !== undefined) throw new MusterError('invalid', `--limit leaves no host of ${file}`);
  throw new MusterError('invalid', file === undefined ? 'name some hosts, or a file with -f' : `${file} lists no host`);
}

async function readFile(file: string, listing: Listing): Promise<void> {
  if (file !== '-' && quietly(() => statSync(file).isDirectory()))
    throw new MusterError(
      'invalid',
      'it is a folder; name a file in it, or run: ansible-inventory -i FOLDER --list | muster host add -f -',
    );
  const text = await readText(file === '-' ? process.stdin : createReadStream(file));
  if (isSlurmConfig(text)) return readSlurmConfig(text, listing);
  if (isSinfo(text)) return readSinfo(text, listing);
  const inventory = new Inventory(listing, file === '-' ? undefined : dirname(file));
  if (readInventory(text, inventory, listing)) return inventory.list();
  for (const line of listing.linesOf(text))
    for (const host of hostsOfLine(line, listing)) await inventory.listPlain(host);
}
