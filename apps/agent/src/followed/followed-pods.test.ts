import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { brotliCompressSync } from 'node:zlib';
import { listFolder, pack } from '@muster/archive';
import { MIB, type PodBrief, type PodNews, systemClock } from '@muster/model';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { Archives } from '../uploads/archives.ts';
import { FollowedPods } from './followed-pods.ts';
import { openWithin } from './within.ts';

const OWNER = { uid: process.getuid!(), gid: process.getgid!() };
const container = vi.hoisted(() => ({ file: null as object | null | undefined }));
vi.mock('./container-process.ts', () => ({
  processIn: () => '7',
  ownerOf: () => OWNER,
  progressLooker: () => async () => container.file,
}));

const POD: PodBrief = {
  id: '0123456789abcdef',
  uid: '11111111-2222-3333-4444-555555555555',
  namespace: 'default',
  name: 'train-0',
  container: 'main',
  ended: false,
  masked: false,
  withholdsTail: false,
};
const CONTAINER_ID = 'c'.repeat(64);
const line = (text: string, tag = 'F') => `2027-01-01T00:00:00.000000001Z stdout ${tag} ${text}\n`;

function node(logLimitBytes = 8 * MIB) {
  const dir = fs.mkdtempSync(join(tmpdir(), 'muster-followed-'));
  const volume = join(dir, 'pod/volumes/kubernetes.io~empty-dir/muster-pod');
  for (const folder of [volume, join(dir, 'logs'), join(dir, 'code')]) fs.mkdirSync(folder, { recursive: true });
  const logger = { info() {}, warn() {}, error() {} };
  const fetch = vi.fn((_name, file) => fs.promises.copyFile(join(dir, 'archive'), file));
  const state = { isFrozen: false };
  const news: PodNews[] = [];
  let pods: FollowedPods | undefined;
  const start = () => {
    pods?.stop();
    pods = new FollowedPods({
      dataDir: join(dir, 'data'),
      clock: systemClock,
      logger,
      archives: new Archives({ dataDir: join(dir, 'data'), fetch, logger }),
      folders: { logsOf: () => openWithin(dir, 'logs'), volumesOf: () => openWithin(dir, 'pod') },
      logLimitBytes,
      isGone: () => false,
      isFrozen: () => state.isFrozen,
    });
    pods.start((each) => news.push(each));
    return pods;
  };
  onTestFinished(() => {
    pods?.stop();
    fs.rmSync(dir, { recursive: true, maxRetries: 3 });
  });
  const print = (...lines: string[]) => fs.appendFileSync(join(dir, 'logs/0.log'), lines.join(''));
  const read = async (offset = 0) => {
    const chunk = await pods!.readLog(POD.id, offset);
    return chunk && Buffer.from(chunk.base64, 'base64').toString();
  };
  return { dir, volume, fetch, news, state, start, print, read };
}

describe('the log', () => {
  it('is kept to its last byte, though the kubelet has removed it', async () => {
    const { dir, start, print, read } = node();
    const pods = start();
    print(line('step ', 'P'), line('1'), line(''), line('two  words'), '2027-01-01T');
    await pods.follow(POD);
    expect(await read()).toBe('step 1\n\ntwo  words\n');
    print('00:00:01Z stderr F saving\n', line('saved', 'P'));
    fs.rmSync(join(dir, 'logs'), { recursive: true });
    const whole = 'step 1\n\ntwo  words\nsaving\nsaved';
    expect(await pods.follow({ ...POD, ended: true })).toEqual({ logTail: whole });
    start();
    expect(await read()).toBe(whole);
  });

  it('goes on where it was, across rotations and a restart of the agent', async () => {
    const { dir, start, print, read } = node();
    const rotate = (stamp: string) => fs.renameSync(join(dir, 'logs/0.log'), join(dir, `logs/0.log.${stamp}`));
    print(line('1'));
    const pods = start();
    await pods.follow(POD);
    await read();
    pods.stop();
    print(line('2'));
    rotate('20270101-000000');
    print(line('3'));
    rotate('20270101-000010');
    print(line('4'));
    expect(await start().finish(POD.id)).toBe('1\n2\n3\n4\n');
  });

  it('keeps only its end past the limit, whatever the length of a line', async () => {
    const { start, print, read } = node(64 * 1024);
    print(line('x'.repeat(3 * MIB)), line('last'));
    const pods = start();
    await pods.follow({ ...POD, ended: true });
    const { offset } = (await pods.readLog(POD.id, 0))!;
    expect(offset).toBeGreaterThan(3 * MIB - 64 * 1024);
    expect(await read(3 * MIB - 2)).toBe('xx\nlast\n');
  });

  it('hides every value that the pod may have, and then forgets them', async () => {
    const { dir, start, print, read } = node();
    const pod = { ...POD, masked: true };
    await start().follow(pod, ['old-value']);
    await start().follow(pod, ['new-value']);
    const pods = start();
    print(line('old-value new-', 'P'));
    expect(await read()).toBe('********* ');
    print(line('value'));
    expect(await pods.follow({ ...pod, ended: true })).toEqual({ logTail: '********* *********\n' });
    const files = fs.readdirSync(join(dir, 'data'), { recursive: true, withFileTypes: true });
    const texts = files
      .filter((each) => each.isFile())
      .map((each) => fs.readFileSync(join(each.parentPath, each.name)));
    expect(texts.join()).not.toContain('-value');
  });

  it('is not given when the values are unknown, nor its tail for a pod with Secrets of its own', async () => {
    const { start, print, read } = node();
    print(line('a-value'));
    const pods = start();
    await pods.follow({ ...POD, masked: true });
    expect(await read()).toBeNull();
    const other = { ...POD, id: 'fedcba9876543210', withholdsTail: true, ended: true };
    expect(await pods.follow(other)).toEqual({});
  });
});

describe('an upload', () => {
  async function waiting() {
    const host = node();
    fs.writeFileSync(join(host.dir, 'code/train.py'), 'code');
    const upload = await pack(listFolder(join(host.dir, 'code')), join(host.dir, 'archive'));
    return { ...host, pod: { ...POD, upload, waitingId: CONTAINER_ID } };
  }

  it('is tried until it arrives, with the failure named meanwhile, and arrives once', async () => {
    const { dir, volume, fetch, news, start, pod } = await waiting();
    fetch.mockRejectedValueOnce(new Error('the disk is full'));
    await start().follow(pod);
    await expect
      .poll(() => news.map(({ undelivered }) => undelivered))
      .toContainEqual(expect.stringMatching(/is full/));
    await expect.poll(() => fs.readdirSync(volume), { timeout: 20_000 }).toEqual(['work']);
    await expect.poll(() => news.at(-1)?.undelivered).toBeUndefined();
    expect(fs.readdirSync(join(dir, 'pod'))).toEqual(['volumes']);

    fs.writeFileSync(join(volume, 'work/train.py'), 'changed');
    news.length = 0;
    await start().follow(pod);
    await expect.poll(() => news).toHaveLength(2);
    expect([news[1].undelivered, fs.readFileSync(join(volume, 'work/train.py'), 'utf8')]).toEqual([
      undefined,
      'changed',
    ]);
  });

  it('is not led elsewhere by a link that the pod has made', async () => {
    const { dir, volume, news, start, pod } = await waiting();
    fs.mkdirSync(join(dir, 'elsewhere'));
    fs.symlinkSync(join(dir, 'elsewhere'), join(volume, 'work'));
    await start().follow(pod);
    await expect.poll(() => news.at(-1)?.undelivered, { timeout: 20_000 }).toContain('ENOTDIR');
    expect(fs.readdirSync(join(dir, 'elsewhere'))).toEqual([]);
  });

  it("is fetched ahead for a spare's placeholder", async () => {
    const { fetch, start, pod } = await waiting();
    const pods = start();
    await pods.follow({ ...pod, container: undefined, waitingId: undefined });
    expect([fetch.mock.calls.length, pods.uploads]).toEqual([1, [{ namespace: 'default', hash: pod.upload }]]);
  });
});

describe('progress', () => {
  const pod = { ...POD, runningId: CONTAINER_ID, progress: { file: '/beat', timeoutSeconds: 5, startSeconds: 5 } };

  async function stalls({ isFrozen = false, file = null as null | 'unseen', brief = pod as PodBrief }) {
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance', 'Date'] });
    onTestFinished(() => void vi.useRealTimers());
    const { news, state, start } = node();
    container.file = file === 'unseen' ? undefined : file;
    const pods = start();
    await pods.follow(pod);
    state.isFrozen = isFrozen;
    await pods.follow(brief);
    await vi.advanceTimersByTimeAsync(20_000);
    return news.some(({ stalledMs }) => stalledMs !== undefined);
  }

  it('is overdue for a running pod', async () => expect(await stalls({})).toBe(true));
  it.each([
    ['is frozen', { isFrozen: true }],
    ['was told to stop', { brief: { ...pod, runningId: undefined } }],
    ['cannot be seen into', { file: 'unseen' as const }],
  ])('is not for one that %s', async (_, how) => expect(await stalls(how)).toBe(false));
});

it("writes a gang's large file once its volume is there, and replaces it without following a link", async () => {
  const { dir, volume, news, start } = node();
  const folder = join(volume, '../muster-ranks');
  const table = join(folder, 'hccl.json');
  const pods = start();
  const tell = (text: string) =>
    pods.follow({ ...POD, files: [{ volume: 'muster-ranks', packed: brotliCompressSync(text).toString('base64') }] });
  await tell('first');
  await expect.poll(() => news.at(-1)?.undelivered).toMatch(/cannot get its peers or its rank table/);
  fs.mkdirSync(folder);
  await expect.poll(() => news.at(-1)?.undelivered, { timeout: 10_000 }).toBeUndefined();
  expect(fs.readFileSync(table, 'utf8')).toBe('first');

  fs.rmSync(table);
  fs.writeFileSync(join(dir, 'of the host'), 'untouched');
  fs.symlinkSync(join(dir, 'of the host'), table);
  await tell('second');
  await expect.poll(() => fs.readFileSync(table, 'utf8')).toBe('second');
  expect(fs.readFileSync(join(dir, 'of the host'), 'utf8')).toBe('untouched');
});
