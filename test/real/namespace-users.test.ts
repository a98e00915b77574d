// Whom pods run as under a root agent, on a host whose accounts may be changed.
import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { SystemdHost } from '../beds/systemd-host.mjs';
import { AGENT, Cluster, job, until } from '../support/cluster.mjs';
import { onHost } from '../support/fixture.ts';
import { upload } from '../support/uploads.ts';

const RUN_AGENT = '/mnt/node /mnt/muster-agent.cjs';
/** Fixed for good: files on shared storage belong to it. */
const UID_OF_VISION = '2031278340';

let host: SystemdHost;
let cluster: Cluster;
let flags: string;
const tokens = {};

beforeAll(async () => {
  [host, cluster] = await Promise.all([SystemdHost.start(), Cluster.start()]);
  await host.box.expose(new URL(cluster.url).port);
  copyFileSync(process.execPath, join(host.sharedDir, 'node'));
  copyFileSync(AGENT, join(host.sharedDir, 'muster-agent.cjs'));
  copyFileSync(join(cluster.dataDir, 'join.token'), join(host.sharedDir, 'join.token'));
  await host.sh('mkdir -p /srv/root/dev; install -m 660 -g video /dev/null /srv/root/dev/davinci0');
  flags = `--coordinator ${cluster.url} --join-token-file /mnt/join.token --simulate 910b:8 --host-root /srv/root`;
  for (const name of ['default', 'vision', 'speech'])
    tokens[name] = (await cluster.api('POST', 'tokens', { name, role: 'operator', namespaces: [name] })).token;
});
afterAll(() => Promise.all([host?.stop(), cluster?.stop()]));

async function apply(token: string, namespace: string, manifest) {
  const body = [{ ...manifest, metadata: { ...manifest.metadata, namespace } }];
  expect(await cluster.request('POST', '/api/v1/apply', { token, body })).toMatchObject({ status: 200 });
}

/** Gives a way to run a script in the pod that its owner, a job or a pool, starts. */
async function shellIn(namespace: string, owner: string) {
  const { metadata } = await until(`a pod of ${owner}`, async () =>
    (await cluster.list(`namespaces/${namespace}/pods`)).find(
      ({ spec, status }) => spec.owner.name === owner && status.phase === 'Running',
    ),
  );
  return async (script: string, token = tokens[namespace]) => {
    const path = `/api/v1/namespaces/${namespace}/pods/${metadata.name}/exec`;
    const { body } = await cluster.request('POST', path, { token, body: { command: ['sh', '-c', script] } });
    return body.message ?? (body.stdout + body.stderr).trim();
  };
}

async function start(token: string, namespace: string, name: string, template: object) {
  await apply(token, namespace, job(name, { script: 'echo $$ >pid; exec sleep 600', ...template }));
  return shellIn(namespace, name);
}

test("an agent started by hand runs only an admin's pods as root, and lets no operator into them", async () => {
  await host.sh(`systemd-run --quiet ${RUN_AGENT} run ${flags} --name manual --data-dir /srv/manual`);
  const here = onHost('manual');
  const admins = await start(cluster.token, 'vision', 'admins', here);
  expect(await admins('id -u', cluster.token)).toBe('0');
  expect(await admins('id -u')).toContain('runs as user root, whom this token may not act as');

  const vision = await start(tokens.vision, 'vision', 'mine', here);
  expect(await vision('stat -c %u pid; echo >/srv/root/dev/davinci0; touch ~/mine')).toBe(UID_OF_VISION);
  const usual = await start(tokens.default, 'default', 'usual', here);
  expect(await usual('echo $USER; stat -c %u pid')).toMatch(/^muster-pod\n[1-9]\d+$/);

  const capacity = { bufferMin: 1, bufferMax: 1, poolMin: 0, poolMax: 1 };
  const template = { command: ['sleep', '600'], ...here };
  await apply(tokens.vision, 'vision', { ...job('warm'), kind: 'Pool', spec: { template, capacity } });
  expect(await (await shellIn('vision', 'warm'))('id -u')).toBe(UID_OF_VISION);
});

test("the installed agent gives each namespace an account that can open the chips, and nothing of another's", async () => {
  await host.sh(`${RUN_AGENT} install ${flags}; usermod -aG audio muster-pod`);
  const here = onHost('bed');
  await cluster.api('PUT', 'namespaces/vision/secrets/hub', { value: 'hunter2' });
  const hash = await upload(cluster, { 'train.py': 'code' }, '-n', 'vision');
  const vision = await start(tokens.vision, 'vision', 'train', { ...here, upload: hash, secretEnv: { TOKEN: 'hub' } });
  const speech = await start(cluster.token, 'speech', 'train', here);
  const usual = await start(tokens.default, 'default', 'train', here);

  expect(await usual('id -un')).toBe('muster-pod');
  expect(await speech('id -un; id -Gn')).toBe('muster-ns-speech\nmuster-ns-speech audio video');
  expect(await vision('echo >/srv/root/dev/davinci0; touch ~/mine; stat -c %u pid train.py')).toBe(
    `${UID_OF_VISION}\n${UID_OF_VISION}`,
  );
  const paths = await vision('echo /proc/$(cat pid)/environ $PWD/train.py $HOME/mine');
  expect(await vision(`cat ${paths}`)).toMatch(/TOKEN=hunter2.*code$/s);
  for (const other of [speech, usual])
    expect((await other(`cat ${paths}`)).match(/Permission denied/g)).toHaveLength(3);
});
