import * as fs from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { type Cluster, job, replaceFile, ROOT, until } from '../support/cluster.mjs';
import { startFleet } from '../support/fixture.ts';
import { folderOf, upload } from '../support/uploads.ts';

const HOUR_MS = 3_600_000;

async function succeeds(cluster: Cluster, ...words: string[]) {
  const { code, stdout, stderr } = await cluster.muster(words);
  expect(code, stderr).toBe(0);
  return stdout;
}

const makeToken = async (cluster: Cluster, name: string, fields = {}): Promise<string> =>
  (await cluster.api('POST', 'tokens', { name, role: 'admin', ...fields })).token;
const answerTo = async (cluster: Cluster, token: string) =>
  (await cluster.request('GET', '/api/v1/whoami', { token })).status;
const problemsOf = async (cluster: Cluster) => JSON.stringify((await cluster.api('GET', 'status')).problems);
const readAdminToken = (cluster: Cluster) => (cluster.token = cluster.read('coordinator/admin.token').trim());

it('refuses a damaged log, goes on from what is left, and acknowledges nothing once its files are deleted', async () => {
  const { cluster } = await startFleet();
  const { dataDir } = cluster;
  await cluster.apply(job('early'));
  const revoked = await makeToken(cluster, 'ada');
  const log = join(dataDir, 'muster.db-wal');
  const { size } = fs.statSync(log);
  await cluster.api('DELETE', 'tokens/ada');
  await cluster.kill(cluster.coordinator);
  const bytes = fs.readFileSync(log);
  bytes[size + 100] ^= 1;
  fs.writeFileSync(log, bytes);

  await expect(cluster.startCoordinator()).rejects.toThrow(/ends at revision \d+, but \d+ was committed/);
  expect(fs.readFileSync(log).equals(bytes)).toBe(true);
  await succeeds(cluster, 'restore', join(dataDir, 'muster.db'), '--data-dir', dataDir, '--force');
  await cluster.startCoordinator();
  await cluster.jobReaches('early', { reason: /held after a restore/ });
  expect(await answerTo(cluster, revoked)).toBe(401);

  for (const file of fs.readdirSync(dataDir)) if (file.startsWith('muster.db')) fs.rmSync(join(dataDir, file));
  await until('/readyz to fail', async () => (await cluster.request('GET', '/readyz')).status === 503);
  await expect(cluster.apply(job('late'))).rejects.toThrow(/503.*muster.db was deleted/);
  await succeeds(cluster, 'backup', join(cluster.dir, 'rescue'));
  await cluster.kill(cluster.coordinator);
  await expect(cluster.startCoordinator()).rejects.toThrow('it is missing');
  await succeeds(cluster, 'restore', join(cluster.dir, 'rescue'), '--data-dir', dataDir);
  await cluster.startCoordinator();
  expect(await cluster.list('jobs')).toHaveLength(1);
});

it('learns from a restarted agent that its whole folder was put back, though its revision has caught up', async () => {
  const { cluster } = await startFleet(['a']);
  const { dataDir, dir, token: oldAdmin } = cluster;
  const revoked = await makeToken(cluster, 'ada');
  await succeeds(cluster, 'cordon', 'a');
  await cluster.apply(job('once', { script: `echo ran >> ${dir}/runs` }));
  await cluster.kill(cluster.coordinator);
  fs.cpSync(dataDir, join(dir, 'snapshot'), { recursive: true });
  await cluster.startCoordinator();
  await succeeds(cluster, 'uncordon', 'a');
  await cluster.jobReaches('once', { phase: 'Succeeded' });
  expect(await problemsOf(cluster)).not.toContain('restore');
  await cluster.api('DELETE', 'tokens/ada');
  await cluster.api('DELETE', 'tokens/admin.token');
  readAdminToken(cluster);
  const { revision } = await cluster.api('GET', 'status');
  await until('the agent to hear of it', () => Number.parseInt(cluster.read('a/last-revision')) >= revision);

  await cluster.kill(cluster.agents.get('a').process);
  await cluster.kill(cluster.coordinator);
  fs.rmSync(dataDir, { recursive: true });
  fs.renameSync(join(dir, 'snapshot'), dataDir);
  await cluster.startCoordinator();
  await succeeds(cluster, 'uncordon', 'a');
  for (let at = 0; at < revision; at++) await makeToken(cluster, `filler-${at}`);
  cluster.startAgent('a');
  await until('the admin token to be replaced', () => readAdminToken(cluster) !== oldAdmin);
  await cluster.jobReaches('once', { reason: /held after a restore/ });
  expect([await answerTo(cluster, revoked), await answerTo(cluster, oldAdmin)]).toEqual([401, 401]);
  expect(await succeeds(cluster, 'events')).toContain('RolledBack');
  expect(cluster.read('runs')).toBe('ran\n');
});

it('revives no credential in an empty folder, and drops those that a replaced database shows revoked', async () => {
  const { cluster } = await startFleet(['kept', 'gone']);
  const { dataDir, dir, token: oldAdmin } = cluster;
  const [kept, revoked] = [await makeToken(cluster, 'kept'), await makeToken(cluster, 'revoked')];
  await succeeds(cluster, 'backup', join(dir, 'backup'));
  const { dataDir: goneDir, process: agent } = cluster.agents.get('gone');
  await cluster.kill(agent);
  await cluster.delete('hosts', 'gone');
  await cluster.api('DELETE', 'tokens/revoked');
  await cluster.kill(cluster.coordinator);
  fs.renameSync(dataDir, join(dir, 'lost'));

  await succeeds(cluster, 'restore', join(dir, 'backup'), '--data-dir', dataDir);
  await cluster.startCoordinator();
  const withOldToken = ['--coordinator', cluster.url, '--join-token-file', join(dir, 'lost/join.token')];
  cluster.startAgent('gone', { isEnrolled: true, args: [...withOldToken, '--name', 'gone', '--simulate', '910b:8'] });
  // The other has the new join token, so it needs nobody's word.
  await cluster.reaches('hosts', 'kept', { schedulable: true });
  await cluster.reaches('hosts', 'gone', { state: 'Ready', schedulable: false });
  await succeeds(cluster, 'adopt', '--all');
  for (const token of [kept, revoked, oldAdmin]) expect(await answerTo(cluster, token)).toBe(401);
  expect((await cluster.muster(['status'])).stdout).toMatch(/4 tokens from before a restore[^]*1 host from before/);
  await succeeds(cluster, 'confirm', 'token', 'kept');
  expect([await answerTo(cluster, kept), await answerTo(cluster, revoked)]).toEqual([200, 401]);
  expect((await cluster.get('hosts', 'gone')).status.schedulable).toBe(false);
  await succeeds(cluster, 'confirm', 'hosts', '--all');
  await cluster.reaches('hosts', 'gone', { schedulable: true });

  await cluster.kill(cluster.agents.get('gone').process);
  await cluster.kill(cluster.coordinator);
  fs.rmSync(dataDir, { recursive: true });
  fs.renameSync(join(dir, 'lost'), dataDir);
  await succeeds(cluster, 'restore', join(dir, 'backup'), '--data-dir', dataDir, '--force');
  await cluster.startCoordinator();
  await cluster.reaches('hosts', 'kept', { schedulable: true });
  expect(await succeeds(cluster, 'events')).not.toContain('RolledBack');
  await succeeds(cluster, 'confirm', 'tokens', '--all');
  expect([await answerTo(cluster, kept), await answerTo(cluster, revoked)]).toEqual([200, 401]);
  const { credential } = JSON.parse(fs.readFileSync(join(goneDir, 'credential.json'), 'utf8'));
  const path = `/api/v1/agent/uploads/default/${'0'.repeat(64)}`;
  expect((await cluster.request('GET', path, { token: credential })).status).toBe(401);
});

it.each([-8 * HOUR_MS, 400 * 24 * HOUR_MS])('follows a clock that starts %d ms off', async (errorMs) => {
  const { cluster } = await startFleet([], ['--keep-history', '1s']);
  const file = join(cluster.dir, 'clock');
  const expired = await makeToken(cluster, 'expired', { ttlSeconds: 0.001 });
  const lasting = await makeToken(cluster, 'lasting', { ttlSeconds: 3600 });
  await cluster.kill(cluster.coordinator);
  replaceFile(file, String(errorMs));
  const NODE_OPTIONS = `--require ${join(ROOT, 'test/support/wrong-clock.cjs')}`;
  await cluster.startCoordinator([], { NODE_OPTIONS, MUSTER_TEST_CLOCK: file });
  const expireTime = new Date(Date.now() + HOUR_MS).toISOString();
  await cluster.apply({ ...job('mine'), kind: 'Claim', spec: { pool: 'warm', replicas: 1, expireTime } });
  expect(await answerTo(cluster, expired)).toBe(401);
  expect(await problemsOf(cluster)).toMatch(/its clock is (8 h behind|400 d ahead)/);
  if (errorMs > 0) await until('a sweep', async () => (await cluster.list('tokens')).length === 3);

  replaceFile(file, '0');
  await until('the correction', async () => (await problemsOf(cluster)).includes('was set after it started'));
  expect([await answerTo(cluster, expired), await answerTo(cluster, lasting)]).toEqual([401, 200]);
  expect(await cluster.list('claims')).toHaveLength(1);
  await makeToken(cluster, 'later');
  const audit = await cluster.list('audit');
  expect(audit.map(({ name }) => name)).toEqual(['later', 'mine', 'lasting', 'expired']);
  expect(Math.abs(Date.parse(audit[0].at) - Date.now())).toBeLessThan(HOUR_MS);
});

it("keeps uploads to a quota, and lists and deletes a namespace's own", async () => {
  const { cluster } = await startFleet([], ['--namespace-upload-quota', '2Mi']);
  const [used, unused] = [await upload(cluster, { note: 'used' }), await upload(cluster, { note: 'unused' })];
  await cluster.apply(job('waits', { upload: used }));
  const third = ['upload', folderOf(cluster, { note: 'third' })];
  expect((await cluster.muster(third)).stderr).toContain('namespace default would exceed its quota of 2 MiB');

  const token = await makeToken(cluster, 'other', { role: 'operator', namespaces: ['other'] });
  const statusOf = async (method: string, path: string) =>
    (await cluster.request(method, `/api/v1/namespaces/${path}`, { token })).status;
  expect(await statusOf('GET', 'default/uploads')).toBe(403);
  expect(await statusOf('DELETE', `default/uploads/${unused}`)).toBe(403);
  expect(await statusOf('DELETE', `other/uploads/${unused}`)).toBe(404);
  expect(await succeeds(cluster, 'uploads', '--namespace', 'other')).not.toContain(used);

  expect(await succeeds(cluster, 'uploads')).toMatch(new RegExp(`${used}.*job/waits`));
  expect((await cluster.muster(['uploads', 'delete', used])).stderr).toContain('is used by job/waits');
  expect(await succeeds(cluster, 'uploads', 'delete', '--unused')).toBe(`upload/${unused} deleted\n`);
  await succeeds(cluster, ...third);
  const { stderr } = await cluster.muster(['serve', '--data-dir', cluster.dataDir, '--keep-audit', '12m']);
  expect(stderr).toContain('could be months or minutes');
});
