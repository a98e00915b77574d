import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DAY_MS, KIB } from '@muster/model';
import { expect, onTestFinished, test, vi } from 'vitest';
import { ForgottenPods } from './forgotten-pods.ts';
import { PodFolder } from './pod-folder.ts';

const [WORK_KIB, LOG_KIB] = [1000, 100];

/** A disk that lacks so many KiB until the folders' files have gone. */
function start(lackingKib: number) {
  const dir = mkdtempSync(join(tmpdir(), 'muster-forgotten-'));
  const folders: PodFolder[] = [];
  const left = (): string[] =>
    folders.map(({ workPath, logPath }) => (existsSync(workPath) ? 'all' : existsSync(logPath) ? 'log' : 'nothing'));
  const sizes: number[] = [];
  const disk = { lackingKib };
  const freedBy = (state: string, at: number): number =>
    (state === 'all' ? 0 : sizes[at]!) + (state === 'nothing' ? LOG_KIB : 0);
  const onReclaimed = vi.fn<() => void>();
  const forgotten = new ForgottenPods({
    logger: { info() {}, warn() {}, error() {} },
    toolPath: '/usr/bin:/bin',
    readShortfall: () => ({
      bytes: KIB * left().reduce((sum, each, at) => sum - freedBy(each, at), disk.lackingKib),
      inodes: 0,
    }),
    onReclaimed,
  });
  onTestFinished(() => {
    forgotten.close();
    rmSync(dir, { recursive: true });
  });
  let made = 0;
  const folderOf = (): PodFolder => new PodFolder(join(dir, String(made++)));
  function add(details: { owner?: string; sinceMs?: number } = {}, workKib = WORK_KIB): string {
    const folder = folderOf();
    for (const path of [folder.workPath, folder.logPath]) mkdirSync(path, { recursive: true });
    writeFileSync(join(folder.logPath, '100.0'), Buffer.alloc(LOG_KIB * KIB));
    const result = join(folder.workPath, 'result');
    writeFileSync(result, randomBytes(workKib * KIB));
    sizes.push(workKib);
    folders.push(folder);
    forgotten.add(folder, details);
    return result;
  }
  const addEmpty = (count: number, details: { owner?: string; sinceMs?: number }): void => {
    for (let each = 0; each < count; each++) forgotten.add(folderOf(), details);
  };
  return { forgotten, add, addEmpty, left, onReclaimed, disk };
}

test.for<[number, string[]]>([
  [0, ['all', 'all', 'all']],
  [500, ['log', 'all', 'all']],
  [3000, ['log', 'log', 'log']],
  [3150, ['nothing', 'nothing', 'log']],
  [9000, ['all', 'all', 'all']],
])('a disk that lacks %i KiB is left with %j', async ([lacking, expected]) => {
  const { forgotten, add, left, onReclaimed } = start(lacking);
  for (const _ of expected) add();
  await forgotten.tidy();
  expect(left()).toEqual(expected);
  expect(onReclaimed).toHaveBeenCalledTimes(expected.includes('log') ? 1 : 0);
});

test('small results are spared, be they older or newer than the folder that gives the room', async () => {
  const { forgotten, add, left } = start(500);
  for (const kib of [4, WORK_KIB, 4]) add({}, kib);
  await forgotten.tidy();
  expect(left()).toEqual(['all', 'log', 'all']);
});

test('a folder that has been emptied since it was measured is spared', async () => {
  const { forgotten, add, left, disk } = start(9000);
  const result = add();
  await forgotten.tidy();
  rmSync(result);
  disk.lackingKib = 500;
  await forgotten.tidy();
  expect(left()).toEqual(['all']);
});

test('a start waits for the room of a pod that is forgotten just after its order', async () => {
  const { forgotten, add, left } = start(500);
  const prepared = new Promise((resolve) => forgotten.before(undefined)?.(resolve));
  add();
  expect([await prepared, left()]).toEqual([null, ['log']]);
  expect(forgotten.before(undefined)).toBeUndefined();
});

test("a large job pushes out its own folders, and nobody else's", async () => {
  const { forgotten, add, addEmpty, left } = start(0);
  add({ owner: 'small' });
  add({ owner: 'large' });
  addEmpty(1000, { owner: 'large' });
  await forgotten.tidy();
  expect(left()).toEqual(['all', 'all']);
  addEmpty(4100, { owner: 'large' });
  await forgotten.tidy();
  expect(left()).toEqual(['all', 'nothing']);
});

test('a folder goes after a day, unless it is among the latest 200', async () => {
  const { forgotten, add, addEmpty, left } = start(0);
  const sinceMs = Date.now() - 2 * DAY_MS;
  add({ sinceMs });
  add({ sinceMs });
  addEmpty(199, {});
  await forgotten.tidy();
  expect(left()).toEqual(['nothing', 'all']);
});
