import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { openWithin } from './within.ts';

function container() {
  const host = fs.mkdtempSync(join(tmpdir(), 'muster-within-'));
  onTestFinished(() => fs.rmSync(host, { recursive: true }));
  const root = join(host, 'root');
  fs.mkdirSync(join(root, 'run/job'), { recursive: true });
  fs.writeFileSync(join(root, 'run/job/beat'), 'ours');
  fs.writeFileSync(join(host, 'secret'), "the host's");
  const statOf = async (path: string) => {
    const handle = await openWithin(root, path);
    return handle.stat().finally(() => handle.close());
  };
  return { host, root, statOf };
}

it('follows links as the container would', async () => {
  const { root, statOf } = container();
  fs.symlinkSync('/run', join(root, 'absolute'));
  fs.symlinkSync('../../../run/job/beat', join(root, 'run/above'));
  for (const path of ['/absolute/job/beat', '/run/above', '/../run/./job/beat'])
    expect((await statOf(path)).size).toBe(4);
});

it("reaches nothing of the host's, waits for no pipe, and leaves no descriptor open", async () => {
  const { host, root, statOf } = container();
  fs.symlinkSync(join(host, 'secret'), join(root, 'absolute'));
  fs.symlinkSync('..', join(root, 'up'));
  fs.symlinkSync('loop', join(root, 'loop'));
  execFileSync('mkfifo', [join(root, 'pipe')]);
  const before = fs.readdirSync('/proc/self/fd').length;
  for (const path of ['/absolute', '/up/secret', '/../secret']) await expect(statOf(path)).rejects.toThrow('ENOENT');
  await expect(statOf('/loop')).rejects.toThrow('too many links');
  expect((await statOf('/pipe')).isFIFO()).toBe(true);
  expect(fs.readdirSync('/proc/self/fd')).toHaveLength(before);
});
