// Real containers, through a real kubelet, containerd and runc.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { IMAGE, startKubelet } from '../beds/kubelet.mjs';
import { KubernetesBed } from '../beds/kubernetes.mjs';
import { Cluster, job, until } from '../support/cluster.mjs';
import { CORE } from '../support/kubernetes-fixture.ts';
import { runtimeContract } from '../support/runtime-contract.ts';

// The bed has no controller manager to publish its CA, and no registry.
const podTemplate = { spec: { automountServiceAccountToken: false, containers: [{ imagePullPolicy: 'Never' }] } };
const template = { image: IMAGE, podTemplate };
let bed: KubernetesBed;
let cluster: Cluster;

beforeAll(async () => {
  bed = await KubernetesBed.start({ controllerManager: false });
  await startKubelet(bed, 'real');
  cluster = await Cluster.start({ serveArgs: ['--kubeconfig', bed.kubeconfig, '--lost-after', '10m'] });
  await cluster.addHost('real', { args: ['--simulate', '910b:8', '--kubernetes-node', 'real'] });
});
afterAll(async () => {
  await cluster?.stop();
  await bed?.stop();
});

runtimeContract(() => ({ cluster, host: 'real', template }));

test('after a forced deletion, the chips stay held for as long as the container lives', async () => {
  await cluster.apply(job('forced', { ...template, chips: 8, recovery: { mode: 'force' } }));
  const { pods } = await cluster.jobReaches('forced', { phase: 'Running' }, 90_000);
  // A frozen kubelet would never confirm the end of an earlier test's pod.
  await until('earlier pods to go', async () => (await bed.list(`${CORE}/pods`)).length === 1, 90_000);
  await bed.box.sh('kill -STOP $(<kubelet.pid)');
  try {
    await bed.api('DELETE', `${CORE}/pods/${pods[0].name}`, { gracePeriodSeconds: 0 });
    await cluster.reaches('pods', pods[0].name, { phase: 'Abandoned' });
    await cluster.jobReaches('forced', { phase: 'Recovering', reason: /short of free chips/ });
    expect(await bed.list(`${CORE}/pods`)).toEqual([]);
  } finally {
    await bed.box.sh('kill -CONT $(<kubelet.pid)');
  }
  expect(await cluster.jobReaches('forced', { phase: 'Running' }, 90_000)).toMatchObject({ retriesLeft: 3 });
});

test("an image's own entrypoint runs, a missing image is named, and a growing log is read once", async () => {
  const counting = 'for n in 1 2 3 4 5 6 7 8; do echo $n; sleep 0.3; done';
  await cluster.apply(
    job('own', { ...template, command: [], recovery: { mode: 'force' } }),
    job('missing', { ...template, image: 'localhost/missing:1' }),
    job('count', { ...template, script: counting }),
  );
  const { stdout } = await cluster.muster(['logs', 'count', '--follow']);
  expect(stdout.match(/\d+$/gm)?.join('')).toBe('12345678');
  await cluster.jobReaches('own', { phase: 'Running' }, 90_000);
  await cluster.jobReaches('missing', { reason: /ErrImageNeverPull.*localhost\/missing:1/ });
});

test('a process starts for each chip, and an incident names the one that failed', async () => {
  const perChip = { ...template, chips: 2, processes: 'perChip' };
  await cluster.apply(
    job('each', { ...perChip, replicas: 2, setup: 'true', script: 'echo "$RANK/$WORLD_SIZE $LOCAL_RANK"' }),
    job('one', { ...perChip, script: '[ $RANK = 0 ] && exec sleep 600; exit 3', recovery: { retries: 0 } }),
  );
  const { pods } = await cluster.jobReaches('each', { phase: 'Succeeded' }, 90_000);
  const lines = (await cluster.podLog(pods[1].name)).trim().split('\n');
  expect(lines.sort()).toEqual(['[rank 2] 2/4 0', '[rank 3] 3/4 1']);
  await cluster.jobReaches('one', { phase: 'Failed' }, 90_000);
  const { status } = await cluster.get('incidents', 'one-1');
  expect(status.faults).toMatchObject([{ exitCode: 3, processRank: 1 }]);
});
