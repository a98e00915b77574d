import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Fleet } from '@muster/fleet';
import { MIB, systemClock } from '@muster/model';
import { expect, it, onTestFinished } from 'vitest';
import { Room } from './room.ts';
import { Uploads } from './uploads.ts';

function scratch() {
  const folder = mkdtempSync(join(tmpdir(), 'muster-uploads-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

const named = (namespace: string, digit: number) => ({ namespace, hash: String(digit).repeat(64) });
const QUOTAS = { uploadQuota: 5 * MIB, namespaceUploadQuota: 3 * MIB };

it('keeps to both quotas while many arrive at once, and after a restart', async () => {
  const folder = scratch();
  const uploads = new Uploads(folder, systemClock, QUOTAS);
  const send = (namespace: string) =>
    Promise.allSettled([1, 2, 3, 4].map((digit) => uploads.write(named(namespace, digit), 0, Buffer.alloc(MIB))));
  const refusals = async (namespace: string) =>
    (await send(namespace)).flatMap((result) => (result.status === 'rejected' ? [result.reason.message] : []));
  expect(await refusals('a')).toEqual([expect.stringContaining('namespace a would exceed its quota of 3 MiB')]);
  expect(await refusals('b')).toEqual(Array(2).fill(expect.stringContaining('all namespaces')));
  expect(readdirSync(join(folder, 'uploads'))).toHaveLength(5);

  const restarted = new Uploads(folder, systemClock, QUOTAS);
  await expect(restarted.write(named('c', 1), 0, Buffer.alloc(1))).rejects.toThrow('all namespaces');
  expect(() => restarted.delete(new Fleet(), named('c', 2))).toThrow('namespace c has no upload');
  restarted.delete(new Fleet(), named('a', 2));
  await restarted.write(named('c', 1), 0, Buffer.alloc(1));
  expect(restarted.list(new Fleet(), 'c')).toMatchObject({ items: [{ sizeBytes: 1 }], usedBytes: MIB });
});

it('charges nothing for a repeated part, and frees an upload that cannot be finished', async () => {
  const uploads = new Uploads(scratch(), systemClock, QUOTAS);
  for (const offset of [0, 1, 1, 2, 2]) await uploads.write(named('a', 1), offset * MIB, Buffer.alloc(MIB));
  await expect(uploads.write(named('a', 1), 3 * MIB, Buffer.alloc(1))).rejects.toThrow('quota');
  expect(uploads.list(new Fleet(), 'a')).toMatchObject({ items: [], usedBytes: 0 });
});

it("leaves the database's reserve free, counting parts that have yet to reach the disk", async () => {
  const room = new Room(scratch(), {}, () => ({ totalBytes: 400 * MIB, freeBytes: 105 * MIB }));
  void room.grow('a.1', 4 * MIB, () => new Promise(() => {}));
  await expect(room.grow('b.1', 4 * MIB, async () => {})).rejects.toThrow('keeps the last 100 MiB');
  await room.grow('b.1', MIB, async () => {});
});
