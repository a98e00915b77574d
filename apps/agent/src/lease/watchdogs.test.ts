import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { orderOf, TestHost, until } from '../process/test-host.ts';
import { LeaseFile, leasePathsIn } from './lease-file.ts';

const quiet = { info() {}, warn() {}, error() {} };

test("a pod whose watchdog dies is ended, as its host's fault", async () => {
  const host = new TestHost();
  new LeaseFile(leasePathsIn(host.dataDir).freeze, quiet).renew(() => 60_000);
  const id = host.start('exec sleep 600', { identity: { ...orderOf('true').identity, freezes: true } });
  await host.reaches(id, 'running');
  await until(() => host.folder(id).readFacts().watchdogPid);
  process.kill(host.folder(id).readFacts().watchdogPid, 'SIGKILL');
  expect(await host.exit(id)).toMatchObject({ cause: 'vanished', logTail: expect.stringContaining('watchdog') });
});

test('a host fails its check for as long as the lease cannot be written', async () => {
  const folder = join(new TestHost().dataDir, 'gone');
  const lease = new LeaseFile(join(folder, 'lease'), quiet);
  expect(await lease.run()).toEqual([]);
  lease.renew(() => 8000);
  expect(await lease.run()).toMatchObject([{ severity: 'Failed' }]);
  mkdirSync(folder);
  expect([await lease.run(), lease.leftMs() > 0]).toEqual([[], true]);
  rmSync(folder, { recursive: true });
});
