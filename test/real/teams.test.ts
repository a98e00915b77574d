// What one team can learn of another, or send by mistake, through real programs.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { expect, it, onTestFinished } from 'vitest';
import { WebSocket } from 'ws';
import { type Cluster, job, until } from '../support/cluster.mjs';
import { startFleet } from '../support/fixture.ts';
import { openSocket } from '../support/sockets.mjs';
import { folderOf, setSecret } from '../support/uploads.ts';

const within = (namespace: string, manifest) => ({ ...manifest, metadata: { ...manifest.metadata, namespace } });
const resource = (kind: string, name: string, spec: object) => ({ ...job(name), kind, spec });

async function operatorOf(cluster: Cluster, name: string, ...flags: string[]) {
  const { stdout } = await cluster.muster(['token', 'create', name, '--role', 'operator', ...flags]);
  const token = stdout.trim();
  const call = (method: string, path: string, body?: object) => cluster.request(method, path, { token, body });
  return {
    token,
    call,
    apply: async (manifest: object, query = '') =>
      (await call('POST', `/api/v1/apply${query}`, [manifest])).body.items[0],
  };
}

it("uploads none of Muster's keys, under any name, and likely secrets only when asked", async () => {
  const { cluster } = await startFleet(['a']);
  const key = '-----BEGIN OPENSSH PRIVATE KEY-----\nAAAA\n-----END OPENSSH PRIVATE KEY-----\n';
  const rules = '!state/\n!state/**\n!node/\n!weights.bin\n!settings.json\n!notes.txt\n!wanted.env';
  const files = { 'train.py': '', '.env': 'A=1', 'wanted.env': '', deploy: key, '.musterignore': rules };
  const folder = folderOf(cluster, { ...files, 'notes.txt': `${cluster.token}\n` });
  fs.cpSync(cluster.dataDir, join(folder, 'state'), { recursive: true });
  fs.mkdirSync(join(folder, 'node/pods'), { recursive: true });
  fs.copyFileSync(join(cluster.dir, 'a/credential.json'), join(folder, 'node/credential.json'));
  await cluster.muster(['backup', join(folder, 'weights.bin')]);
  await cluster.muster(['login', cluster.url, '--token-file', join(cluster.dataDir, 'admin.token')]);
  fs.copyFileSync(join(cluster.dir, 'muster/contexts.json'), join(folder, 'settings.json'));

  const { stdout, stderr } = await cluster.muster(['run', '--upload', folder, '--', 'find', '.', '-mindepth', '1']);
  expect(stdout.trim().split('\n').sort()).toEqual(['./.musterignore', './train.py', './wanted.env']);
  expect(stderr).toContain('never sent: node/, notes.txt, settings.json, state/, weights.bin\n');
  expect(stderr).toContain('likely secrets: .env, deploy;');
  expect((await cluster.muster(['upload', cluster.dataDir])).stderr).toContain("one of Muster's own data folders");
});

it("stops another namespace's work only up to the token's limit, and shows a token nothing of it", async () => {
  const { cluster } = await startFleet(['a']);
  // A pod that runs as its namespace's user must reach its folder.
  fs.chmodSync(cluster.dir, 0o711);
  const ada = await operatorOf(cluster, 'ada', '--namespaces', 'vision');
  const lead = await operatorOf(cluster, 'lead', '--namespaces', 'vision', '--max-priority', '11');
  const watch = await openSocket(cluster, 'watch', ada.token);
  await cluster.apply(
    ...['speech', 'vision'].map((name) => resource('Quota', name, { chips: 0 })),
    within('speech', job('hidden', { chips: 8, priority: 10 })),
  );
  const hidden = async () => (await cluster.api('GET', 'namespaces/speech/jobs/hidden')).status;
  await until('it to run', async () => (await hidden()).phase === 'Running');

  const mine = (priority: number) => within('vision', job('mine', { chips: 1, priority }));
  const refused = await ada.apply(mine(999_999));
  expect(refused).toMatchObject({ resource: { status: { attempt: 0 } }, warnings: [expect.stringContaining('as 0')] });
  const seen = [refused, await ada.call('GET', '/api/v1/namespaces/vision/jobs/mine/why')];
  expect((await hidden()).incidents).toBe(0);
  seen.push(await lead.apply(mine(999), '?dryRun=true'));
  expect((await lead.apply(mine(999))).resource.status.victims).toEqual(['a job of another namespace']);
  await watch.received(({ items }) => items.some(({ kind, status }) => kind === 'Job' && status.phase === 'Running'));
  expect(JSON.stringify(await cluster.list('events'))).toContain('vision/mine preempts speech/hidden');
  await cluster.api('DELETE', 'quotas/speech');
  await cluster.api('DELETE', 'quotas/vision');
  await watch.received(({ deleted }) => deleted?.some(({ kind }) => kind === 'Quota'));
  await cluster.apply(...['speech', 'vision'].map((name) => resource('Quota', name, { chips: 0 })));

  for (const path of ['jobs', 'pods', 'hosts', 'events', 'quotas', 'quotas/vision', 'status', 'usage', 'incidents'])
    seen.push(await ada.call('GET', `/api/v1/${path}`));
  expect(seen.filter(({ status = 200 }) => status !== 200)).toEqual([]);
  expect(JSON.stringify([seen, watch.messages])).not.toMatch(/speech|hidden/);
  expect((await ada.call('GET', '/api/v1/quotas/speech')).status).toBe(404);
  const counts = ({ body }) =>
    body.match(/^muster_(incidents_total{cause="Preempted"}|queue_jobs) \d+$/gm).map((line) => line.at(-1));
  expect(counts(await ada.call('GET', '/metrics'))).toEqual(['0', '0']);
  await until('the victim to queue', async () => counts(await cluster.request('GET', '/metrics')).join() === '1,1');
});

it('shows a token only the slices that have served its namespaces', async () => {
  const { cluster } = await startFleet();
  const tokens = await Promise.all(['vision', 'speech'].map((name) => operatorOf(cluster, name, '--namespaces', name)));
  const watches = await Promise.all(tokens.map(({ token }) => openSocket(cluster, 'watch?kind=Slice', token)));
  cluster.startAgent('a', { args: ['--simulate', '910b:8', '--label', 'muster.dev/provider=manual'] });
  await cluster.reaches('hosts', 'a', { state: 'Ready' });
  await cluster.apply(
    resource('ScaleGroup', 'lent', {
      provider: 'manual',
      maxSlices: 1,
      template: { acceleratorVariant: 'one', numVms: 1, manual: { chipsPerHost: 8 } },
    }),
    within('speech', job('hidden', { slice: 'one' })),
  );
  await watches[1].received(({ items }) => items[0]?.status.state === 'READY');
  const [{ metadata }] = await cluster.list('slices');
  const views = tokens.map(async ({ call }, at) => {
    const answers = await Promise.all(
      ['slices', `slices/${metadata.name}`, 'events?kind=Slice'].map((path) => call('GET', `/api/v1/${path}`)),
    );
    return [...answers, watches[at].messages].map(
      (answer) => answer.status !== 404 && JSON.stringify(answer).includes(metadata.name),
    );
  });
  expect(await Promise.all(views)).toEqual([Array(4).fill(false), Array(4).fill(true)]);
});

it('ends a session that signs out, with its sockets and across a restart, and no other', async () => {
  const { cluster } = await startFleet();
  const call = (method: string, path: string, headers = {}, body?: string) =>
    fetch(`${cluster.url}/api/v1/${path}`, { method, headers: { origin: cluster.url, ...headers }, body });
  const signIn = async () => {
    const { headers } = await call('POST', 'session', {}, JSON.stringify({ token: cluster.token }));
    return { cookie: headers.get('set-cookie').split(';')[0] };
  };
  const [leaving, staying] = [await signIn(), await signIn()];
  const socket = new WebSocket(`${cluster.url}/api/v1/watch`, { headers: { ...leaving, origin: cluster.url } });
  await once(socket, 'message');
  await Promise.all([once(socket, 'close'), call('DELETE', 'session', leaving)]);
  const statuses = () =>
    Promise.all([leaving, staying].map(async (each) => (await call('GET', 'whoami', each)).status));
  expect(await statuses()).toEqual([401, 200]);
  await cluster.kill(cluster.coordinator);
  await cluster.startCoordinator();
  expect(await statuses()).toEqual([401, 200]);
});

it("posts a check's words without their control codes", async () => {
  const posts = [];
  const receiver = createServer(async (request, response) => {
    posts.push(await json(request));
    response.end();
  }).listen(0, '127.0.0.1');
  await once(receiver, 'listening');
  onTestFinished(() => receiver.close().closeAllConnections());
  const { cluster } = await startFleet();
  const folder = folderOf(cluster, {
    secret: 'a secret of some length',
    'checks/nfs': `#!/bin/sh\n[ -e ${cluster.dir}/broken ] || exit 0\nprintf '\\033[31mstale\\007 \\342\\200\\256handle\\302\\205'; exit 100`,
  });
  fs.chmodSync(join(folder, 'checks/nfs'), 0o755);
  await cluster.kill(cluster.coordinator);
  const url = `http://127.0.0.1:${receiver.address().port}`;
  await cluster.startCoordinator(['--webhook-url', url, '--webhook-secret-file', join(folder, 'secret')]);
  await cluster.addHost('a', {
    args: ['--simulate', '910b:8', '--check-dir', join(folder, 'checks'), '--check-interval', '200ms'],
  });
  await cluster.apply(job('train', { chips: 8 }));
  await cluster.jobReaches('train', { phase: 'Running' });
  await cluster.addHost('b');
  cluster.open('broken');
  const { text, data } = await until('a post', () => posts[0]);
  for (const words of [text, data.status.faults[0].message]) {
    expect(words).toContain('stale handle');
    expect(words).not.toMatch(/[\p{Cc}\p{Bidi_Control}]|\[31m/u);
  }
});

it("masks a pod's secrets in all that is shown or kept, after a change and a restart of its agent too", async () => {
  const { cluster } = await startFleet(['a']);
  const parts = [randomUUID(), randomUUID(), randomUUID()];
  await setSecret(cluster, 'hub', parts[0]);
  await setSecret(cluster, 'key', `${parts[1]}\n${parts[2]}`);
  const script = `printf 'split %.9s' "$TOKEN"; ${cluster.gate('go')}; echo "\${TOKEN#?????????}"; echo "$KEY"; exit 3`;
  const template = { script, setup: 'set -x; : "$TOKEN"', secretEnv: { TOKEN: 'hub', KEY: 'key' } };
  await cluster.apply(job('train', { ...template, recovery: { retries: 0 } }));
  const { pods } = await cluster.jobReaches('train', { phase: 'Running' });
  const follower = cluster.spawnMuster(['logs', '-f', 'train']);
  const stars = '*'.repeat(36);
  await until('the first half', async () => (await cluster.podLog(pods[0].name)) === `++ : ${stars}\nsplit `);
  await setSecret(cluster, 'hub', 'another');
  await cluster.kill(cluster.agents.get('a').process);
  await cluster.reaches('hosts', 'a', { connected: false });
  await cluster.addHost('a');
  cluster.open('go');

  const log = `++ : ${stars}\nsplit ${stars}\n${stars}\n${stars}\n`;
  expect((await follower.result).stdout).toBe(log);
  await cluster.jobReaches('train', { phase: 'Failed' });
  for (const name of ['hub', 'key']) await cluster.delete('secrets', name);
  expect(JSON.stringify(await cluster.list('incidents'))).toContain(`"logTail":${JSON.stringify(log)}`);
  await cluster.muster(['backup', join(cluster.dir, 'backup')]);
  const holders = () =>
    fs.readdirSync(cluster.dir, { recursive: true, encoding: 'utf8' }).filter((path) => {
      const file = join(cluster.dir, path);
      return fs.lstatSync(file).isFile() && parts.some((part) => fs.readFileSync(file, 'latin1').includes(part));
    });
  await expect.poll(holders, { timeout: 20_000 }).toEqual([]);
  expect(await cluster.podLog(pods[0].name)).toBe(log);
});
