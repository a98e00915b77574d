import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { FolderStore, readBackup } from './index.ts';

const [DATABASE, LOG, REVISION] = ['muster.db', 'muster.db-wal', 'last-revision'];
const commit = (store, revision) =>
  store.commit(revision, [{ table: 'jobs', id: `j${revision}`, after: { id: `j${revision}`, note: 'é original' } }]);
const open = (folder, wasUsed = true) => new FolderStore(folder, { wasUsed });

function scratch() {
  const folder = fs.mkdtempSync(join(tmpdir(), 'muster-store-'));
  onTestFinished(() => fs.rmSync(folder, { recursive: true }));
  return folder;
}

/** A folder as `kill -9` leaves it: five commits in the database, and five more in the log. */
function killed() {
  const [live, folder] = [scratch(), scratch()];
  const first = open(live, false);
  for (let revision = 1; revision <= 5; revision++) commit(first, revision);
  first.close();
  const second = open(live);
  for (let revision = 6; revision <= 10; revision++) commit(second, revision);
  fs.cpSync(live, folder, { recursive: true });
  second.close();
  return folder;
}

function flip(file, where) {
  const bytes = fs.readFileSync(file);
  bytes[where(bytes)] ^= 1;
  fs.writeFileSync(file, bytes);
}

const contentsOf = (folder) =>
  [DATABASE, LOG, REVISION].map(
    (name) => fs.existsSync(join(folder, name)) && fs.readFileSync(join(folder, name), 'hex'),
  );

it.each([
  [
    'a flipped bit in the log',
    /ends at revision \d, but 10 was committed/,
    (at) => flip(at(LOG), (b) => b.length >> 1),
  ],
  ["a flipped bit in the log's last frame", /ends at revision 9/, (at) => flip(at(LOG), (b) => b.length - 1)],
  ["a flipped bit in the log's header", /ends at revision 5/, (at) => flip(at(LOG), () => 17)],
  ['an empty database', /it is empty/, (at) => fs.truncateSync(at(DATABASE), 0)],
  ['half a database', /malformed|damaged/, (at) => fs.truncateSync(at(DATABASE), 16 * 4096)],
  ['no database', /it is missing/, (at) => fs.rmSync(at(DATABASE))],
  ['half a log', /ends at revision/, (at) => fs.truncateSync(at(LOG), fs.statSync(at(LOG)).size >> 1)],
])('refuses %s every time, with the way out, and changes nothing', (_, cause, damage) => {
  const folder = killed();
  damage((name) => join(folder, name));
  const before = contentsOf(folder);
  expect(() => open(folder)).toThrow(cause);
  expect(() => open(folder)).toThrow('muster restore BACKUP');
  expect(contentsOf(folder)).toEqual(before);
});

it('refuses a deleted log, and a folder that has lost all three files', () => {
  const folder = killed();
  fs.rmSync(join(folder, LOG));
  expect(() => open(folder)).toThrow('ends at revision 5');
  for (const name of fs.readdirSync(folder)) fs.rmSync(join(folder, name));
  expect(() => open(folder)).toThrow('it is missing');
});

it('refuses a flipped bit that leaves a record well formed, in a backup too', () => {
  const folder = killed();
  open(folder).close();
  flip(join(folder, DATABASE), (bytes) => bytes.lastIndexOf('original'));
  expect(() => open(folder)).toThrow('a record in table jobs does not match its checksum');
  expect(() => readBackup(join(folder, DATABASE))).toThrow('does not match its checksum');
});

it.each([
  ['as it was', () => {}],
  ['missing', (file) => fs.rmSync(file)],
  ['empty', (file) => fs.truncateSync(file)],
  ['torn', (file) => flip(file, () => 0)],
])('starts after a crash that left a torn commit, and the revision file %s', (_, damage) => {
  const folder = killed();
  damage(join(folder, REVISION));
  fs.appendFileSync(join(folder, LOG), Buffer.alloc(5000, 7));
  expect(open(folder).load().revision).toBe(10);
});

it.each([
  ['deleted', (at) => fs.rmSync(at(DATABASE))],
  ['deleted', (at) => fs.rmSync(at(LOG))],
  ['replaced', (at) => fs.renameSync(at(REVISION), at(DATABASE))],
  ['cut short', (at) => fs.truncateSync(at(DATABASE), 4096)],
])('acknowledges nothing once a file is %s under it', (what, damage) => {
  const folder = killed();
  const store = open(folder);
  commit(store, 11);
  damage((name) => join(folder, name));
  expect(() => commit(store, 12)).toThrow(what);
});
