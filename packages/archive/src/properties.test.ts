import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { messageOf, MusterError } from '@muster/model';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { anyText, anyWord, forAll, forSome, scratchFolder, valueOrRefusal } from '../../../test/support/properties.mjs';
import { Contents } from './contents.ts';
import { checkArchive, listFolder, pack, unpack } from './index.ts';

const mtime = new Date(0);
const name = fc
  .tuple(anyWord, fc.constantFrom('', 'long'.repeat(26)))
  .map(([text, tail]) =>
    `${text.replaceAll(/[/\uFFFD]/g, '').slice(0, 30)}${tail}`.toWellFormed().replaceAll('\uFFFD', ''),
  );
const tree = fc.dictionary(
  fc
    .tuple(fc.array(name, { maxLength: 2 }), name)
    .map(([folders, file]) => join(...folders.map((each) => `${each}d`), `${file}f`)),
  fc.string(),
  { minKeys: 1, maxKeys: 6, noNullPrototype: true },
);

function write(parent: string, files: Record<string, string>) {
  const folder = fs.mkdtempSync(join(parent, 'tree-'));
  for (const [path, content] of Object.entries(files)) {
    fs.mkdirSync(dirname(join(folder, path)), { recursive: true });
    fs.writeFileSync(join(folder, path), content);
  }
  return folder;
}

const filesIn = (folder: string) =>
  listFolder(folder).paths.filter((path) => fs.lstatSync(join(folder, path)).isFile());
const contentsOf = (folder: string) =>
  Object.fromEntries(filesIn(folder).map((path) => [path, fs.readFileSync(join(folder, path), 'utf8')]));

it('unpacks any files as they were, packed by us or by tar', async () => {
  const scratch = scratchFolder();
  const archive = join(scratch, 'archive');
  await forSome(0.3, tree, fc.constantFrom('ours', 'gnu', 'pax'), async (files, format) => {
    const [folder, out] = [write(scratch, files), write(scratch, {})];
    if (format === 'ours') await pack(listFolder(folder), archive);
    else execFileSync('tar', ['-czf', archive, `--format=${format}`, '-C', folder, '.']);
    const unpacked = await unpack(archive, out, { mtime }).then(() => contentsOf(out), messageOf);
    const hasLineBreak = Object.keys(files).some((path) => path.includes('\n'));
    // A long path with a line break may be refused, but never shortened.
    fc.pre(!hasLineBreak || typeof unpacked !== 'string');
    expect(unpacked).toEqual(files);
  });
});

it('takes or refuses an archive with damaged headers, and writes nothing outside its folder', async () => {
  const scratch = scratchFolder();
  const archive = join(scratch, 'archive');
  const folder = write(scratch, { a: 'one', [`b/${'é'.repeat(80)}`]: 'two' });
  fs.symlinkSync('../a', join(folder, 'b/link'));
  await pack(listFolder(folder), archive);
  const sound = gunzipSync(fs.readFileSync(archive));
  // The starts of a header's name, mode, size, time, type and link.
  const edit = fc.tuple(
    fc.nat(sound.length / 512 - 1),
    fc.constantFrom(0, 100, 124, 136, 156, 157),
    fc.oneof(anyText, fc.stringMatching(/^[0-7A-Zgx]$/)),
  );
  await forAll(fc.array(edit, { minLength: 1, maxLength: 3 }), async (edits) => {
    const bytes = Buffer.from(sound);
    for (const [block, at, text] of edits) {
      const header = bytes.subarray(block * 512, (block + 1) * 512);
      header.write(text, at);
      header.write(
        `${header
          .fill(' ', 148, 156)
          .reduce((sum, byte) => sum + byte, 0)
          .toString(8)
          .padStart(6, '0')}\0`,
        148,
      );
    }
    const packed = gzipSync(bytes);
    fs.writeFileSync(archive, packed);
    const isTaken = await checkArchive(archive, createHash('sha256').update(packed).digest('hex')).then(
      () => true,
      (error) => valueOrRefusal(error instanceof MusterError ? MusterError : Error, () => Promise.reject(error)),
    );
    const parent = write(scratch, {});
    fs.mkdirSync(join(parent, 'in'));
    if (isTaken) await unpack(archive, join(parent, 'in'), { mtime });
    expect(fs.readdirSync(parent)).toEqual(['in']);
  });
});

it('admits no links by which a path could leave the folder', () => {
  const scratch = fs.realpathSync(scratchFolder());
  const path = fc
    .array(fc.constantFrom('a', 'b', '..', '.'), { minLength: 1, maxLength: 3 })
    .map((names) => names.join('/'));
  forAll(fc.array(fc.tuple(path, path), { size: 'medium' }), (links) => {
    const folder = join(write(scratch, {}), 'in');
    const admitted: string[] = [];
    const admits = (all: string[][]) =>
      valueOrRefusal(MusterError, () => {
        const contents = new Contents();
        return all.map(([at = '', linkpath]) => contents.add({ path: at, type: 'SymbolicLink', size: 0, linkpath }));
      });
    for (const [at, target] of links.reduce(
      (kept, link) => (admits([...kept, link]) ? [...kept, link] : kept),
      [] as string[][],
    )) {
      fs.mkdirSync(dirname(join(folder, at)), { recursive: true });
      fs.symlinkSync(target, join(folder, at));
      admitted.push(join(folder, at));
    }
    const ends = admitted.filter((link) => fs.existsSync(link)).map((link) => `${fs.realpathSync.native(link)}/`);
    expect(ends.filter((end) => !end.startsWith(`${folder}/`))).toEqual([]);
  });
});

it('leaves out the files that git does, under any rules', () => {
  const paths = ['a', 'b.log', 'd/a', 'd/b.log', 'd/e/a', 'd/e/d', 'e/b.log', 'e/d/a'];
  const folder = write(scratchFolder(), Object.fromEntries(paths.map((path) => [path, ''])));
  const git = (...args: string[]) =>
    execFileSync('git', ['-c', 'core.excludesFile=', ...args], { cwd: folder, encoding: 'utf8' });
  git('init', '-q');
  const parts = fc.array(fc.constantFrom('a', 'd', 'e', '*', '**', '*.log', '?', '[a-d]'), {
    minLength: 1,
    maxLength: 3,
  });
  const rule = fc
    .tuple(fc.constantFrom('', '', '!', '/', '!/', '#'), parts, fc.constantFrom('', '/', ' '))
    .map(([start, names, end]) => start + names.join('/') + end);
  const rules = fc
    .tuple(fc.array(rule, { maxLength: 4 }), fc.constantFrom('\n', '\r\n'))
    .map(([lines, newline]) => lines.join(newline));
  forSome(0.5, rules, rules, (outer, inner) => {
    fs.writeFileSync(join(folder, '.gitignore'), outer);
    fs.writeFileSync(join(folder, 'd/.gitignore'), inner);
    expect(filesIn(folder).sort()).toEqual(
      git('ls-files', '-o', '--exclude-standard').split('\n').filter(Boolean).sort(),
    );
  });
});
