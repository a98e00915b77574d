import { afterAll, beforeAll, expect, it } from 'vitest';
import { IMAGE, PodmanBed } from '../beds/podman.mjs';
import { job } from '../support/cluster.mjs';
import { setSecret, upload } from '../support/uploads.ts';

let bed: PodmanBed;
beforeAll(async () => {
  bed = await PodmanBed.start();
  await bed.cluster.addHost('a', { args: ['--pod-user', 'nobody'] });
});
afterAll(() => bed?.stop());

it('runs a container in its upload, with its secret', async () => {
  const { cluster } = bed;
  await setSecret(cluster, 'hub', 'hunter2');
  const hash = await upload(cluster, { 'lib/train.sh': 'touch lib/new && echo "$TOKEN"' });
  await cluster.apply(
    job('train', { image: IMAGE, script: 'sh lib/train.sh', upload: hash, secretEnv: { TOKEN: 'hub' } }),
  );
  const { pods } = await cluster.jobReaches('train', { phase: 'Succeeded' });
  expect(await cluster.podLog(pods[0].name)).toBe('*******\n');
});

it("runs another namespace's container as that namespace's user, and traces no more than its setup", async () => {
  const { cluster } = bed;
  const manifest = job('theirs', { image: IMAGE, setup: 'set -x; : mine', script: 'touch new && id -un' });
  await cluster.apply({ ...manifest, metadata: { name: 'theirs', namespace: 'vision' } });
  const { stdout } = await cluster.muster(['logs', '-f', 'theirs', '-n', 'vision']);
  expect(stdout).toBe('+ : mine\nmuster-ns-vision\n');
});
