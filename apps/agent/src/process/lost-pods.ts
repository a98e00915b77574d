// A pod's helpers hold its records open, so those can be read through /proc even after its folder has been deleted.
import { readFileSync, readlinkSync, statSync } from 'node:fs';
import { quietly } from '@muster/model';
import { type HeldRecords, parseRecord } from './pod-folder.ts';
import { readProcessTable } from './process-table.ts';
import { podMarkOfHelper } from './process-tree.ts';

/** As wrapper.sh opens them. */
const DESCRIPTORS = { wrapper: 5, record: 6, assignment: 7 };

/** Those of every pod on the machine that still has a helper. */
export function findHeldRecords(): HeldRecords[] {
  const table = readProcessTable();
  const found = new Map<number, HeldRecords>();
  for (const { pid } of table.processes) {
    const mark = podMarkOfHelper(table.markOf(pid));
    if (mark === null || found.has(mark)) continue;
    const held = readHeldRecords(pid);
    if (held !== null) found.set(mark, held);
  }
  return [...found.values()];
}

/** Null unless this process has them, from an agent of this one's user. Any pod can give itself a helper's mark. */
export function readHeldRecords(pid: number): HeldRecords | null {
  const namespaceOf = (each: number): string | undefined => quietly(() => readlinkSync(`/proc/${each}/ns/pid`));
  // Root in a container could write such a file.
  if (namespaceOf(pid) !== namespaceOf(process.pid)) return null;
  const read = (name: keyof typeof DESCRIPTORS): string | undefined =>
    quietly(() => {
      const path = `/proc/${pid}/fd/${DESCRIPTORS[name]}`;
      const file = statSync(path);
      const isOurs = file.isFile() && file.uid === process.getuid?.() && (file.mode & 0o022) === 0;
      return isOurs ? readFileSync(path, 'utf8') : undefined;
    });
  const record = parseRecord(read('record'));
  const wrapper = record && read('wrapper');
  return record?.path !== undefined && wrapper ? { record, wrapper, assignment: read('assignment') } : null;
}
