import { randomUUID } from 'node:crypto';
import type { HostCondition } from '@muster/model';
import { excerpt } from '../excerpt.ts';
import type { HostCheck } from '../probe.ts';
import { errorOutputOf, runTool } from '../tool.ts';
import { isLow, shortfallOf } from './room.ts';

const NO_ROOM = ['No space left on device', 'Disk quota exceeded'];

/** In a process of its own, because a dead network mount blocks whoever touches it. */
const SCRIPT = `stat -f -c '%S %b %a %c %d' -- "$1" || exit
file="$1/.muster-write-test-$2"
dd if=/dev/zero of="$file" bs=512 count=1 conv=excl,fsync status=none 2>&1
rm -f -- "$file"
exit 0`;

/** Checks that a folder has room and takes a synced write. */
export function diskCheck(folder: string): HostCheck {
  const name = `disk ${folder}`;
  return {
    name,
    async run(signal) {
      // The folder may be shared with other hosts and users.
      const args = ['-c', SCRIPT, 'sh', folder, randomUUID()];
      const result = await runTool('/bin/sh', args, { PATH: process.env.PATH, LC_ALL: 'C' }, signal, 'the disk check');
      if (result.failure) throw new Error(errorOutputOf(result));
      const trouble = troubleIn(result.stdout);
      return trouble === null ? [] : [{ name, ...trouble }];
    },
  };
}

function troubleIn(output: string): Omit<HostCondition, 'name'> | null {
  const match = /^(\d+) (\d+) (\d+) (\d+) (\d+)\n(.*)$/s.exec(output);
  if (match === null) throw new Error(`stat printed ${excerpt(output)}`);
  const [blockBytes = 0, blocks = 0, freeBlocks = 0, inodes = 0, freeInodes = 0] = match.slice(1, 6).map(Number);
  const writeError = match[6]?.trim().split(': ').at(-1);
  // Pods may run as users who can write where the agent cannot.
  const isRefusal = writeError === 'Permission denied';
  // A program that fills every disk it is given would otherwise restart for free for ever.
  const full = { severity: 'Degraded', blameless: true } as const;
  if (writeError && !isRefusal) {
    const message = `a write failed: ${writeError}`;
    return NO_ROOM.includes(writeError) ? { ...full, message } : { severity: 'Degraded', message };
  }

  const short = shortfallOf(
    { bytes: freeBlocks * blockBytes, inodes: freeInodes },
    { bytes: blocks * blockBytes, inodes },
  );
  if (short.bytes > 0) return { ...full, message: 'under 10% and under 5 GiB is free' };
  if (short.inodes > 0) return { ...full, message: 'under 10% and under 50,000 of the inodes are free' };
  if (isLow(freeBlocks, blocks)) return { severity: 'Note', message: 'under 10% is free' };
  if (isLow(freeInodes, inodes)) return { severity: 'Note', message: 'under 10% of the inodes are free' };
  return isRefusal ? { severity: 'Note', message: 'the agent may not write here, so it checks only for room' } : null;
}
