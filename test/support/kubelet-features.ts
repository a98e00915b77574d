// Uploads, secrets, exec, progress and last output under a real kubelet. Runs beside `runtimeContract`, which cleans up.
import { createHash, randomBytes, randomUUID } from 'node:crypto';
import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import type { KubernetesBed } from '../beds/kubernetes.mjs';
import { type Cluster, job, until } from './cluster.mjs';
import { CORE } from './kubernetes-fixture.ts';
import { folderOf, setSecret, upload } from './uploads.ts';

const PATIENCE_MS = 90_000;
const sh = (script: string) => ['sh', '-c', script];

export function kubeletFeatures(setting: () => { bed: KubernetesBed; cluster: Cluster; host: string; image: string }) {
  const reaches = (name: string, fields: object) => setting().cluster.jobReaches(name, fields, PATIENCE_MS);
  const logs = (pod: string, text: string) =>
    until(`${pod} to print ${text}`, async () => (await setting().cluster.podLog(pod)).includes(text), PATIENCE_MS);
  const exec = (pod: string, command: string[], options?: object, ...flags: string[]) =>
    setting().cluster.muster(['exec', ...flags, pod, '--', ...command], options);

  /** Passes Pod Security's `restricted` level, but for the host's network, as the bed has no other. */
  function restricted(container: object = {}) {
    const securityContext = { runAsNonRoot: true, runAsUser: 1234, runAsGroup: 99 };
    const limited = { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ['ALL'] } };
    const spec = {
      automountServiceAccountToken: false,
      securityContext: { ...securityContext, seccompProfile: { type: 'RuntimeDefault' } },
      containers: [{ imagePullPolicy: 'Never', securityContext: limited, ...container }],
    };
    return { image: setting().image, podTemplate: { spec } };
  }

  test('a restricted pod gets its upload and secrets, takes commands, and keeps its last output', async () => {
    const { bed, cluster, host } = setting();
    const value = `hub-${randomUUID()}`;
    await setSecret(cluster, 'hub', value);
    const train = `#!/bin/sh
      trap 'echo "saved with $TOKEN"; exit 0' TERM
      echo "$(stat -c '%u:%g %a' . data/a.txt | xargs) $(cat data/a.txt) $TOKEN"; echo mine >data/b.txt
      sleep 600 & wait`;
    const folder = folderOf(cluster, { 'train.sh': train, 'data/a.txt': 'first' });
    chmodSync(join(folder, 'train.sh'), 0o755);
    chmodSync(join(folder, 'data/a.txt'), 0o640);
    const inputs = { upload: (await cluster.muster(['upload', folder])).stdout.trim(), secretEnv: { TOKEN: 'hub' } };
    await cluster.apply(
      job('train', { ...restricted(), ...inputs, chips: 1, command: ['./train.sh'], setup: 'export B=2' }),
    );
    const [{ name: pod, chips }] = (await reaches('train', { phase: 'Running' })).pods;
    const stars = '*'.repeat(value.length);
    const firstLine = `1234:99 755 1234:99 640 first ${stars}\n`;
    await logs(pod, firstLine);

    const { spec } = await bed.api('GET', `${CORE}/pods/${pod}`);
    const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
    await bed.api('POST', '/api/v1/namespaces', { metadata: { name: 'strict', labels } });
    await bed.api('POST', '/api/v1/namespaces/strict/serviceaccounts', { metadata: { name: 'default' } });
    const copy = { metadata: { name: 'copy' }, spec: { ...spec, hostNetwork: false } };
    await bed.api('POST', '/api/v1/namespaces/strict/pods?dryRun=All', copy);

    const script = 'echo "$TOKEN $B $(id -u) $(cat data/b.txt) $1"; cat; echo oh >&2; exit 7';
    expect(await exec(pod, [...sh(script), 'sh', '$(B) &'], { input: 'typed\n' })).toEqual({
      code: 7,
      stdout: `${value} 2 1234 mine $(B) &\ntyped\n`,
      stderr: 'oh\n',
    });
    const input = randomBytes(3 << 20).toString('base64');
    const { token } = await cluster.api('POST', 'tokens', { name: 'plain', role: 'operator', namespaces: ['default'] });
    const [echoed, unread, killed, missing, overdue, refused] = await Promise.all([
      exec(pod, ['cat'], { input }),
      exec(pod, ['head', '-c1'], { input: input.repeat(8) }),
      exec(pod, sh('kill -9 $$')),
      exec(pod, ['no-such-program']),
      exec(pod, sh('echo begun; sleep 778 & wait'), {}, '--timeout', '2s'),
      exec(pod, ['true'], { env: { MUSTER_TOKEN: token } }),
    ]);
    const sum = (text: string) => createHash('sha256').update(text).digest('hex');
    expect([echoed.code, sum(echoed.stdout), missing.code, overdue.code]).toEqual([0, sum(input), 127, 124]);
    expect([unread, killed]).toEqual([
      { code: 0, stdout: input[0], stderr: '' },
      { code: 137, stdout: '', stderr: '' },
    ]);
    expect(refused.stderr).toContain('needs root among its users');
    expect(await bed.box.sh('pgrep -xf "sleep 778" || true')).toBe('');

    // The pod keeps the old value, which only the agent's own files now have.
    await setSecret(cluster, 'hub', 'another-value');
    const sleepers = () => bed.box.sh('pgrep -ax sleep | grep -o "77[0-9]$" || true');
    expect((await exec(pod, sh('sleep 776 &'))).code).toBe(0);
    const orphan = cluster.spawnMuster(['exec', pod, '--', ...sh('sleep 779 & echo begun; wait')]);
    await until('the command to begin', () => orphan.output.stdout);
    // The agent has heard of the command by the time it answers this.
    await cluster.podLog(pod);
    await cluster.kill(cluster.coordinator);
    await expect.poll(sleepers, { timeout: PATIENCE_MS }).toBe('776');
    await cluster.kill(cluster.agents.get(host).process);
    await cluster.startCoordinator();
    await cluster.addHost(host);
    await cluster.api('POST', `hosts/${host}/faults`, { chip: chips[0], code: '80E01801' });
    await reaches('train', { attempt: 2 });
    await until('the first pod to go', async () => (await bed.request('GET', `${CORE}/pods/${pod}`)).status === 404);
    const whole = `${firstLine}saved with ${stars}\n`;
    expect(await cluster.muster(['logs', 'train', '--attempt', '1'])).toEqual({ code: 0, stdout: whole, stderr: '' });
    expect((await cluster.get('incidents', 'train-1')).status.faults).toMatchObject([{ logTail: whole }]);

    const shown = await Promise.all(['pods', 'configmaps', 'events'].map((kind) => bed.list(`${CORE}/${kind}`)));
    expect(JSON.stringify(shown) + cluster.log('coordinator') + cluster.log(host)).not.toMatch(/hub-|another-value/);
    expect(await bed.box.sh(`grep -rl ${value} ${cluster.agents.get(host).dataDir} || true`)).toBe('');
  });

  test("a hang is found, a crash's lines are masked, and an image's own entrypoint gets its inputs", async () => {
    const { bed, cluster } = setting();
    const value = `key-${randomUUID()}`;
    await setSecret(cluster, 'key', value);
    const inputs = { upload: await upload(cluster, { 'a.txt': 'here' }), secretEnv: { KEY: 'key' } };
    const once = { ...restricted(), recovery: { retries: 0, mode: 'force' } };
    const working = 'while :; do echo >>"$MUSTER_PROGRESS_FILE"; sleep 0.2; done';
    // Without a PATH that has one, a command finds no shell.
    const noShell = { ...restricted({ env: [{ name: 'PATH', value: '/nowhere' }] }), command: [] };
    await cluster.apply(
      job('hangs', { ...once, progress: { timeoutSeconds: 1 }, script: 'touch "$MUSTER_PROGRESS_FILE"; sleep 600' }),
      job('works', { ...once, progress: { timeoutSeconds: 3, startSeconds: 3, file: 'beat' }, script: working }),
      job('crashes', { ...once, secretEnv: inputs.secretEnv, script: 'echo "bad $KEY"; exit 3' }),
      job('own', { ...once, ...inputs, secretEnv: { KEY: 'key', NNODES: 'key' }, command: [] }),
      job('bare', { ...once, ...noShell, secretEnv: inputs.secretEnv }),
    );

    await reaches('crashes', { phase: 'Failed' });
    const logTail = `bad ${'*'.repeat(value.length)}\n`;
    expect((await cluster.get('incidents', 'crashes-1')).status.faults).toMatchObject([{ exitCode: 3, logTail }]);
    expect(JSON.stringify(await bed.list(`${CORE}/pods`))).not.toContain(value);
    await reaches('hangs', { phase: 'Failed' });
    expect((await cluster.get('incidents', 'hangs-1')).status.faults).toMatchObject([{ reason: 'Hung' }]);

    const [own] = (await reaches('own', { phase: 'Running' })).pods;
    expect((await exec(own.name, sh('cat a.txt; echo " $KEY $PET_NNODES"'))).stdout).toBe(`here ${value} ${value}\n`);
    const [bare] = (await reaches('bare', { phase: 'Running' })).pods;
    expect(await exec(bare.name, ['/bin/cat'], { input: 'typed' })).toEqual({ code: 0, stdout: 'typed', stderr: '' });
    expect((await exec(bare.name, ['nothing'])).code).toBe(127);
    expect(await reaches('works', {})).toMatchObject({ phase: 'Running', attempt: 1, incidents: 0 });
  });

  test("a pool's pod gets its inputs, and an evicted pod keeps its last output", async () => {
    const { bed, cluster } = setting();
    await setSecret(cluster, 'key', 'some-value');
    const inputs = { upload: await upload(cluster, { 'a.txt': 'here\n' }), secretEnv: { KEY: 'key' } };
    const script = `trap 'echo saved; exit 0' TERM; cat a.txt; echo "$KEY"; sleep 600 & wait`;
    const template = { ...restricted(), ...inputs, chips: 1, command: sh(script) };
    const capacity = { bufferMin: 1, bufferMax: 1, poolMin: 0, poolMax: 1 };
    await cluster.apply(
      { apiVersion: 'muster.dev/v1', kind: 'Pool', metadata: { name: 'warm' }, spec: { template, capacity } },
      job('serve', template),
    );
    const [{ name: evicted }] = (await reaches('serve', { phase: 'Running' })).pods;
    await cluster.reaches('pools', 'warm', { available: 1 }, PATIENCE_MS);
    for (const { metadata } of await cluster.list('pods')) await logs(metadata.name, 'here\n**********\n');

    const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name: evicted } };
    await bed.api('POST', `${CORE}/pods/${evicted}/eviction`, eviction);
    await reaches('serve', { attempt: 2 });
    const logTail = 'here\n**********\nsaved\n';
    expect((await cluster.get('incidents', 'serve-1')).status.faults).toMatchObject([{ logTail }]);
    expect(await cluster.podLog(evicted)).toBe(logTail);
  });
}
