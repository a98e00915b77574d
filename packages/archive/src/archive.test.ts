import { execFileSync } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { Header } from 'tar';
import { expect, it, onTestFinished } from 'vitest';
import { checkArchive, listFolder, pack, unpack } from './index.ts';

const mtime = new Date('2020-01-01');

function folderOf(files: Record<string, string | Uint8Array> = {}) {
  const folder = fs.mkdtempSync(join(tmpdir(), 'muster-archive-'));
  onTestFinished(() => fs.rmSync(folder, { recursive: true, maxRetries: 3 }));
  for (const [path, content] of Object.entries(files)) {
    fs.mkdirSync(dirname(join(folder, path)), { recursive: true });
    fs.writeFileSync(join(folder, path), content);
  }
  return folder;
}

const filesIn = (folder: string) => listFolder(folder).paths.filter((path) => fs.statSync(join(folder, path)).isFile());

async function packed(folder: string) {
  const file = join(folderOf(), 'archive');
  return { file, hash: await pack(listFolder(folder), file) };
}

function archiveOf(bytes: Buffer) {
  return {
    file: join(folderOf({ archive: bytes }), 'archive'),
    hash: createHash('sha256').update(bytes).digest('hex'),
  };
}

function tarOf(...entries: object[]) {
  const headers = entries.map((entry) => {
    const block = Buffer.alloc(512);
    new Header({ type: 'File', size: 0, mode: 0o644, ...entry }).encode(block);
    return block;
  });
  return gzipSync(Buffer.concat([...headers, Buffer.alloc(1024)]));
}

const link = (path: string, linkpath: string) => ({ type: 'SymbolicLink', path, linkpath });

const TREE = {
  '.gitignore': '\uFEFF*.ckpt\r\n/data/\r\nbuild/\r\n!keep.ckpt\r\nLOG\r\n',
  'lib/.gitignore': '!build/\n/local.py\n!big.ckpt\n',
  ...Object.fromEntries(
    `train.py a.ckpt keep.ckpt log data/x build/x lib/data/x lib/build/x lib/build/b.ckpt lib/local.py lib/deep/local.py
     lib/big.ckpt lib/other.ckpt ... [a]/build`
      .split(/\s+/)
      .map((path) => [path, '']),
  ),
};

it('takes the files that git would, with or without a repository, and from a folder within one', () => {
  const folder = folderOf(TREE);
  const withoutGit = filesIn(folder);
  const git = (cwd: string, ...args: string[]) =>
    execFileSync('git', ['-c', 'core.excludesFile=', ...args], { cwd, encoding: 'utf8' });
  const gitFiles = (cwd: string) => git(cwd, 'ls-files', '-o', '--exclude-standard').trim().split('\n').sort();
  git(folder, 'init', '-q');
  expect(withoutGit.toSorted()).toEqual(gitFiles(folder));
  expect(withoutGit).toContain('lib/build/x');
  expect(filesIn(folder)).toEqual(withoutGit);
  expect(filesIn(join(folder, 'lib')).sort()).toEqual(gitFiles(join(folder, 'lib')));
  // Naming an ignored folder asks for it.
  expect(filesIn(join(folder, 'data'))).toEqual(['x']);
});

it('lets .musterignore overrule .gitignore', () => {
  const folder = folderOf({ '.gitignore': '*.so', '.musterignore': '!*.so\ndocs\n.*', 'a.so': '', 'docs/x': '' });
  expect(filesIn(folder)).toEqual(['a.so']);
});

const KEY = '-----BEGIN OPENSSH PRIVATE KEY-----\nb3BlbnNzaC1rZXk\n-----END OPENSSH PRIVATE KEY-----\n';
const HEX = 'ab'.repeat(32);

it('leaves out likely secrets, by name and by content, and not what only looks like one', () => {
  const secrets = {
    '.config/env.sh': `export MUSTER_TOKEN=${'a'.repeat(64)}\n`,
    '.docker/config.json': '{}',
    '.env': 'A=1',
    '.ssh/config': '',
    'app/.env.production': '',
    'app/chain.pem': `-----BEGIN CERTIFICATE-----\nAA\n-----END CERTIFICATE-----\n${KEY}`,
    'app/deploy': `\uFEFF${KEY}`,
    'app/gcp.json': JSON.stringify({ type: 'service_account', private_key: KEY }),
  };
  const others = {
    '.env.example': '',
    '.gitignore': '!.env',
    'ca.pem': '-----BEGIN CERTIFICATE-----\n',
    'config.json': '{}',
    'keys.py': `HEADER = '''\n${KEY}'''`,
    'lib/.env/bin/python': '',
    'lib/credential.json': '{"client_id":"a"}',
    'lib/pods/a.yaml': '',
    'model.sha256': HEX,
  };
  const folder = folderOf({ ...secrets, ...others, shared: `${HEX}\n` });
  expect(listFolder(folder).leftOut).toEqual({ own: ['shared'], likely: Object.keys(secrets) });
  expect(filesIn(folder)).toEqual(Object.keys(others));
});

it.each([
  ['!.env', ['.env', 'data/.env']],
  ['!.ssh/id', ['.ssh/id']],
  ['!.ssh/', ['.ssh/id', '.ssh/other']],
  ['!data/', []],
])('sends the likely secrets that .musterignore brings back with %s', (rule, sent) => {
  const files = { '.env': '', 'data/.env': '', '.ssh/id': KEY, '.ssh/other': KEY };
  const folder = folderOf({ ...files, '.musterignore': `.*ignore\n${rule}` });
  expect(filesIn(folder)).toEqual(sent);
});

it('gives the same hash for the same contents, whatever their times and order', async () => {
  const [one, other] = [folderOf({ a: '1', 'b/c': '2' }), folderOf({ 'b/c': '2', a: '1' })];
  for (const path of ['a', 'b']) fs.utimesSync(join(other, path), 5, 5);
  const { hash } = await packed(one);
  expect((await packed(other)).hash).toBe(hash);
  fs.chmodSync(join(other, 'a'), 0o755);
  expect((await packed(other)).hash).not.toBe(hash);
});

it('brings back files, modes, links, empty folders and odd names', async () => {
  const long = `${'深'.repeat(60)}/${'x'.repeat(200)}`;
  const files = {
    'run.sh': 'echo',
    big: randomBytes(3 << 20),
    [long]: 'long',
    '@a b\n\\c': 'odd',
    'lib/v1': '1',
    'a:b': '',
    '\\a': '',
    '\uFFFD': '',
  };
  const folder = folderOf(files);
  fs.chmodSync(join(folder, 'run.sh'), 0o4755);
  fs.mkdirSync(join(folder, 'empty'));
  fs.symlinkSync('v1', join(folder, 'lib/a'));
  fs.symlinkSync('../lib/a', join(folder, 'lib/b'));
  fs.linkSync(join(folder, 'run.sh'), join(folder, 'twin'));
  const { file, hash } = await packed(folder);
  await checkArchive(file, hash);

  const out = folderOf();
  await unpack(file, out, { mtime });
  expect(listFolder(out).paths).toEqual(listFolder(folder).paths);
  for (const [path, content] of Object.entries({ ...files, 'lib/b': '1', twin: 'echo' })) {
    expect(fs.readFileSync(join(out, path)).equals(Buffer.from(content)), path).toBe(true);
  }
  expect(fs.statSync(join(out, 'run.sh'))).toMatchObject({ mode: 0o100755, mtime });
});

it.each([
  ['the path ../out leaves', tarOf({ path: '../out' })],
  ['the path /out leaves', tarOf({ path: '/out' })],
  ['the link a leads to /etc', tarOf(link('a', '/etc'))],
  ['the link a/b leads to ../..,', tarOf(link('a/b', '../..'))],
  ['the link c leads to a/b/..', tarOf(link('a/b', '..'), link('c', 'a/b/..'))],
  ['a appears both as a SymbolicLink and as a Directory', tarOf(link('a', '.'), link('a/b', '..'))],
  ['a appears both as a Directory and as a SymbolicLink', tarOf(link('a/b', '..'), link('a', '.'))],
  ['a is a Link', tarOf({ type: 'Link', path: 'a', linkpath: '../out' })],
  ['a is a FIFO', tarOf({ type: 'FIFO', path: 'a' })],
  ['a is a SparseFile', tarOf({ type: 'SparseFile', path: 'a' })],
  ['with a, the files pass the limit of 1 GiB', tarOf({ path: 'a', size: 2 ** 30 + 1 })],
  ['Truncated', tarOf({ path: 'a', size: 5000 })],
  ['incorrect header check', Buffer.from('not an archive')],
  ['it is compressed twice', gzipSync(tarOf({ path: 'a' }))],
  ['it goes on past the end', Buffer.concat([tarOf({ path: 'a' }), gzipSync(Buffer.alloc(2 ** 25))])],
  ['TAR_', gzipSync('x'.repeat(2000))],
])('refuses an archive: %s', async (message, bytes) => {
  const { file, hash } = archiveOf(bytes);
  await expect(checkArchive(file, hash)).rejects.toThrow(message);
  const parent = folderOf();
  fs.mkdirSync(join(parent, 'in'));
  await expect(unpack(file, join(parent, 'in'), { mtime })).rejects.toThrow(message);
  expect(fs.readdirSync(parent)).toEqual(['in']);
});

it.each(['0.0', '0.1', '1.0'])('refuses a sparse file in the pax format, version %s', async (version) => {
  const folder = folderOf({ holes: 'start' });
  fs.truncateSync(join(folder, 'holes'), 2 ** 24);
  const tar = (...flags: string[]) => archiveOf(execFileSync('tar', ['-czC', folder, '--format=pax', ...flags, '.']));
  const [plain, sparse] = [tar(), tar(`--sparse-version=${version}`)];
  await checkArchive(plain.file, plain.hash);
  await expect(checkArchive(sparse.file, sparse.hash)).rejects.toThrow('it holds a sparse file');
  await expect(unpack(sparse.file, folderOf(), { mtime })).rejects.toThrow('it holds a sparse file');
});

it('refuses an archive with another hash', async () => {
  await expect(checkArchive(archiveOf(tarOf({ path: 'a' })).file, '0'.repeat(64))).rejects.toThrow('its SHA-256 is');
});

it('refuses a folder past the limit, or with a link out of it, without reading it', () => {
  const folder = folderOf({ weights: '' });
  fs.truncateSync(join(folder, 'weights'), 2 ** 40);
  expect(() => listFolder(folder)).toThrow('with weights, the files pass the limit of 1 GiB');
  fs.symlinkSync('../data', join(folder, 'data'));
  expect(() => listFolder(folder)).toThrow('the link data leads to ../data');
});

it('names a file that is still being written, and one whose name is not UTF-8', async () => {
  const folder = folderOf({ 'train.log': Buffer.alloc((8 << 20) + 1) });
  const onProgress = () => fs.appendFileSync(join(folder, 'train.log'), 'more');
  await expect(pack(listFolder(folder), join(folderOf(), 'archive'), { onProgress })).rejects.toThrow(
    'train.log changed while it was being read',
  );
  fs.writeFileSync(Buffer.from(`${folder}/café`, 'latin1'), '');
  expect(() => listFolder(folder)).toThrow('the name of caf\uFFFD is not UTF-8');
});
