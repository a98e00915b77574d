import { randomUUID } from 'node:crypto';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { type Cluster, job, until } from '../support/cluster.mjs';
import { onHost, startFleet } from '../support/fixture.ts';
import { openSocket } from '../support/sockets.mjs';
import { setSecret } from '../support/uploads.ts';

const secretEnv = { TOKEN: 'hub' };

function read(file: string) {
  try {
    return fs.readFileSync(file, 'latin1');
  } catch {
    return '';
  }
}

function filesWith(text: string, folder: string) {
  const files = fs.readdirSync(folder, { recursive: true, encoding: 'utf8' }).map((path) => join(folder, path));
  return files.filter((file) => fs.lstatSync(file, { throwIfNoEntry: false })?.isFile() && read(file).includes(text));
}

async function printedBy(cluster: Cluster, name: string, fields: object) {
  const { pods } = await cluster.jobReaches(name, fields);
  return until('output', () => cluster.podLog(pods[0].name));
}

it('gives a secret to the pods that name it, and shows it nowhere else', async () => {
  const { cluster } = await startFleet(['a', 'b']);
  const watch = await openSocket(cluster, 'watch', cluster.token);
  const value = randomUUID();
  const set = await cluster.muster(['secret', 'set', 'hub'], { input: `\uFEFF${value}\r\n` });
  expect(set).toEqual({ code: 0, stdout: 'secret/hub set\n', stderr: '' });
  const script = 'echo "[$TOKEN]" | tr 0-9a-f g-v; sleep 600';
  await cluster.apply(job('train', { script, secretEnv, setup: 'test -n "$TOKEN"', ...onHost('a') }));
  const disguised = value.replace(/\w/g, (digit) => String.fromCharCode(103 + Number.parseInt(digit, 16)));
  expect(await printedBy(cluster, 'train', { phase: 'Running' })).toBe(`[${disguised}]\n`);

  const paths = ['events', 'audit', 'jobs', 'pods', 'namespaces/default/secrets'];
  const answers = await Promise.all(paths.map((path) => cluster.api('GET', path)));
  expect(answers[1].items).toContainEqual(expect.objectContaining({ kind: 'Secret', name: 'hub', type: 'Created' }));
  await watch.received((message) => JSON.stringify(message).includes('"Running"'));
  expect(JSON.stringify([answers, watch.messages])).not.toContain(value);
  const pids = fs.readdirSync('/proc').filter((name) => /^\d+$/.test(name));
  expect(pids.filter((pid) => read(`/proc/${pid}/cmdline`).includes(value))).toEqual([]);
  // The cluster's folder holds the database, both agents' folders and every log.
  const holders = filesWith(value, cluster.dir);
  expect(holders.length).toBeGreaterThan(0);
  for (const file of holders) {
    expect(file).toContain(join(cluster.dir, 'a/pods'));
    expect(fs.statSync(file).mode & 0o077).toBe(0);
  }

  expect((await cluster.muster(['secret', 'list'])).stdout).toMatch(/^hub .* job\/train$/m);
  expect((await cluster.muster(['secret', 'delete', 'hub'])).stderr).toBe('error: secret hub is used by job/train\n');
  await cluster.delete('jobs', 'train');
  await until('the host to forget it', () => filesWith(value, cluster.dir).length === 0);
  expect((await cluster.muster(['secret', 'delete', 'hub'])).code).toBe(0);
  await expect(cluster.apply(job('late', { secretEnv }))).rejects.toThrow('namespace default has no secret hub');
});

it('gives a spare the value as of when it takes a rank', async () => {
  const { cluster } = await startFleet(['a', 'b']);
  await setSecret(cluster, 'hub', 'old');
  await cluster.apply(
    job('train', {
      script: 'echo "$(echo "$TOKEN" | tr a-z A-Z; echo "$TOKEN")"; exec sleep 600',
      secretEnv,
      chips: 8,
      spares: 1,
    }),
  );
  expect(await printedBy(cluster, 'train', { phase: 'Running' })).toBe('OLD\nold\n');
  await until('a spare', async () => (await cluster.get('jobs', 'train')).status.spares[0].phase === 'Waiting');
  await setSecret(cluster, 'hub', `new 'line'\n$two`);
  cluster.setChips((await cluster.get('jobs', 'train')).status.pods[0].host, { 0: 'Critical' });
  expect(await printedBy(cluster, 'train', { phase: 'Running', attempt: 2 })).toBe(
    `NEW 'LINE'\n$TWO\n**********\n****\n`,
  );
});

it('keeps the key in backups, and says so when it is lost', async () => {
  const { cluster } = await startFleet(['a']);
  await setSecret(cluster, 'hub', 'value');
  await cluster.muster(['backup', join(cluster.dir, 'backup')]);
  await cluster.kill(cluster.coordinator);
  fs.rmSync(join(cluster.dataDir, 'secrets.key'));
  await cluster.startCoordinator();
  expect((await cluster.muster(['secret', 'list'])).stdout).toContain('hub (cannot be decrypted');
  await cluster.apply(job('lost', { secretEnv, recovery: { restart: 'never' } }));
  expect(await printedBy(cluster, 'lost', { phase: 'Failed' })).toContain('secret hub cannot be decrypted');

  await cluster.kill(cluster.coordinator);
  await cluster.muster(['restore', join(cluster.dir, 'backup'), '--data-dir', cluster.dataDir, '--force']);
  await cluster.startCoordinator();
  await cluster.apply(job('found', { script: 'echo $TOKEN | tr a-z A-Z', secretEnv }));
  expect(await printedBy(cluster, 'found', { phase: 'Succeeded' })).toBe('VALUE\n');
});

it("refuses bad values without repeating them, and another namespace's secret", async () => {
  const { cluster } = await startFleet();
  const set = async (input: string, name = 'hub') => (await cluster.muster(['secret', 'set', name], { input })).stderr;
  expect(await set('\n')).toBe('error: the value must not be empty\n');
  expect(await set('x'.repeat(20_000))).toBe('error: the value is larger than the limit of 16 KiB\n');
  expect(await set('x', 'hub=hunter2')).toMatch(/^error: a secret's name(?!.*hunter2)/);
  await cluster.api('PUT', 'namespaces/team/secrets/hub', { value: 'x' });
  await expect(cluster.apply(job('peek', { secretEnv }))).rejects.toThrow('namespace default has no secret hub');
});

it("lets a secret replace a framework's variable", async () => {
  const { cluster } = await startFleet(['a']);
  await cluster.muster(['secret', 'set', 'hub'], { input: 'own' });
  const script = 'echo $MASTER_ADDR $GLOO_SOCKET_IFNAME';
  await cluster.apply(job('train', { script, secretEnv: { MASTER_ADDR: 'hub', GLOO_SOCKET_IFNAME: 'hub' } }));
  expect(await printedBy(cluster, 'train', { phase: 'Succeeded' })).toBe('own own\n');
});
