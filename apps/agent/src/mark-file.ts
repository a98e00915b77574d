import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { MARK_CHARACTERS, quietly } from '@muster/model';
import type { MarkStore } from '@muster/supervisor';
import { readText } from './files.ts';

/** Written over in place, since some file systems flush a file that is emptied or renamed over another. */
export function markFile(dataDir: string): MarkStore {
  const file = join(dataDir, 'last-revision');
  return {
    read: () => /^[ -~]+/.exec(readText(file)?.slice(0, MARK_CHARACTERS) ?? '')?.[0].trim() || null,
    write: (mark) =>
      quietly(() =>
        writeFileSync(file, mark.padEnd(MARK_CHARACTERS), { flag: existsSync(file) ? 'r+' : 'w', mode: 0o600 }),
      ),
  };
}
