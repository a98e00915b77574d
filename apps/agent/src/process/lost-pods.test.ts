import { cpSync, existsSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { readText } from '../files.ts';
import { LeaseFile, leasePathsIn } from '../lease/lease-file.ts';
import { readMark, readProcessTable } from './process-table.ts';
import { orderOf, TestHost, until } from './test-host.ts';

const losePods = (host: TestHost): void => rmSync(join(host.dataDir, 'pods'), { recursive: true });

async function startGated(host: TestHost, code: number, changes = {}): Promise<string> {
  const id = host.start(`echo up; until [ -e ${host.dataDir}/go ]; do sleep 0.02; done; exit ${code}`, changes);
  if ('deferred' in changes) host.assign(id, {});
  await host.reaches(id, 'running');
  await host.printed(id, 'up');
  return id;
}

const go = (host: TestHost): void => cpSync('/etc/passwd', join(host.dataDir, 'go'));

describe.each(['/bin/sh', '/bin/bash'])('with %s as the wrapper', (sh) => {
  test('a restarted agent finds pods that have no folder, as they were assigned, and learns their exits', async () => {
    const host = new TestHost({ sh });
    const [plain, assigned] = [await startGated(host, 0), await startGated(host, 7, { deferred: true })];
    host.runner.close();
    losePods(host);
    host.restartAgent();
    expect(host.statuses.get(plain)).toEqual({ state: 'running', exit: null, folderLost: true });
    expect(host.adopted.find(({ order }) => order.identity.id === assigned)?.order.identity.rank).toBe(3);
    go(host);
    expect([(await host.exit(plain))?.code, (await host.exit(assigned))?.code]).toEqual([0, 7]);
  });

  test.for(['runs', 'is down'])('an exit that follows the loss at once is known, if the agent %s', async (agent) => {
    const host = new TestHost({ sh });
    const id = await startGated(host, 0);
    if (agent === 'is down') host.runner.close();
    losePods(host);
    go(host);
    await until(() => host.countProcesses(id) === 0);
    if (agent === 'is down') host.restartAgent();
    expect(await host.exit(id)).toMatchObject({ cause: 'exited', code: 0 });
    expect(host.statuses.get(id)?.folderLost).toBe(true);
  });
});

test('a running agent puts the folder back, and starts the next pod', async () => {
  const host = new TestHost();
  const id = await startGated(host, 0);
  losePods(host);
  expect(await host.exit(host.start('true'))).toMatchObject({ code: 0 });
  await until(() => existsSync(host.folder(id).workPath));
  await until(() => host.statuses.get(id)?.folderLost);
  expect(host.statuses.get(id)).toEqual({ state: 'running', exit: null, folderLost: true });
});

test('a pod that waits for its assignment is stranded by the loss, and can be stopped', async () => {
  const host = new TestHost();
  const id = host.start('true', { deferred: true });
  await host.reaches(id, 'waiting');
  host.runner.close();
  renameSync(join(host.dataDir, 'pods'), join(host.dataDir, 'set aside'));
  host.restartAgent();
  expect(host.statuses.get(id)).toMatchObject({ stranded: true });
  host.runner.stop(id, 'SIGKILL');
  await host.exit(id);
  await until(() => host.countProcesses(id) === 0);
});

test.for(['deleted', 'renamed'])('a frozen pod whose folder is %s thaws with the next lease', async (what) => {
  const host = new TestHost();
  const renew = (dataDir: string, ms: number): void =>
    new LeaseFile(leasePathsIn(dataDir).freeze, console).renew(() => ms);
  renew(host.dataDir, 1000);
  const id = await startGated(host, 0, { identity: { ...orderOf('true').identity, freezes: true } });
  const isStopped = (pid: number): boolean =>
    readMark(pid) === host.folder(id).marks.pod && /\) T /.test(readText(`/proc/${pid}/stat`) ?? '');
  await until(() => readProcessTable().processes.some(({ pid }) => isStopped(pid)));
  host.runner.close();
  go(host);
  const dataDir = what === 'renamed' ? `${host.dataDir}.moved` : host.dataDir;
  if (what === 'renamed') renameSync(host.dataDir, dataDir);
  else {
    losePods(host);
    host.restartAgent();
    await until(() => host.folder(id).readFacts().frozen);
  }
  renew(dataDir, 60_000);
  await until(() => !existsSync(join(dataDir, 'pods', id, 'frozen'))).finally(() => renameSync(dataDir, host.dataDir));
  host.restartAgent();
  expect(await host.exit(id)).toMatchObject({ code: 0 });
});

test("another host's pods are left alone", async () => {
  const [host, other] = [new TestHost(), new TestHost()];
  await startGated(other, 0);
  other.runner.close();
  losePods(other);
  host.restartAgent();
  expect(host.adopted).toEqual([]);
});
