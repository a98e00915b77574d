import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { listFolder, pack } from '@muster/archive';
import { expect, it, onTestFinished, vi } from 'vitest';
import { orderOf, until } from '../process/test-host.ts';
import { findTools } from '../process/tools.ts';
import { Archives } from './archives.ts';
import { PodUploads } from './pod-uploads.ts';

async function host() {
  const dataDir = fs.mkdtempSync(join(tmpdir(), 'muster-archives-'));
  onTestFinished(() => fs.rmSync(dataDir, { recursive: true, maxRetries: 3 }));
  fs.mkdirSync(join(dataDir, 'code'));
  fs.writeFileSync(join(dataDir, 'code/train.py'), '');
  const hash = await pack(listFolder(join(dataDir, 'code')), join(dataDir, 'archive'));
  const fetch = vi.fn((_name, file) => fs.promises.copyFile(join(dataDir, 'archive'), file));
  const logger = { info() {}, warn() {}, error() {} };
  const archives = new Archives({ dataDir, fetch, logger });
  const folder = join(dataDir, 'uploads');
  return { hash, fetch, archives, folder, uploads: new PodUploads({ archives, logger, tools: findTools() }) };
}

it('fetches once for each namespace, and collects what has gone unused for an hour', async () => {
  const { hash, fetch, archives, folder } = await host();
  const unpack = (namespace: string) => archives.unpack({ namespace, hash }, null, new AbortController().signal);
  for (const copy of await Promise.all(['idle', 'idle', 'recent', 'running'].map(unpack))) await copy.discard();
  expect(fetch).toHaveBeenCalledTimes(3);

  for (const namespace of ['idle', 'running']) fs.utimesSync(join(folder, `${namespace}.${hash}.tar.gz`), 1, 1);
  archives.collect([{ namespace: 'running', hash }]);
  await until(() => fs.readdirSync(folder).length === 2);
  expect(fs.readdirSync(folder).map((name) => name.split('.')[0])).toEqual(['recent', 'running']);
});

it('leaves no copy behind for a pod that is stopped before it starts', async () => {
  const { hash, uploads, folder } = await host();
  const prepare = (done) => uploads.preparationOf(orderOf('true', { upload: hash }), null)!(done);
  const [early, late] = [vi.fn(), vi.fn()];
  prepare(early)();
  const abandonLate = prepare(late);
  await until(() => late.mock.calls.length > 0);
  abandonLate();
  await until(() => fs.readdirSync(folder).length === 1);
  expect([early.mock.calls, late.mock.calls]).toEqual([[], [[null]]]);
});
