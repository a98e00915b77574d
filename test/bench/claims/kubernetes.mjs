// Claims made as OpenSandbox's BatchSandboxes, on a real API server. kube-scheduler binds the pool's pods beforehand,
// so neither a claim nor its floor waits for it.
import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { ApiProxy } from '../../beds/api-proxy.mjs';
import { installOpenSandbox, OPENSANDBOX_CRDS, SANDBOXES } from '../../beds/chart.mjs';
import { BIN, KubernetesBed } from '../../beds/kubernetes.mjs';
import { SimulatedKubelets } from '../../beds/simulated-kubelets.mjs';
import { until } from '../../support/cluster.mjs';
import { batchSandbox, listed, objectReaches, sandboxPool } from '../../support/custom-resources.mjs';
import { startFakeAgents } from '../../support/fake-agents.mjs';
import { percentiles, withCluster } from '../measure.mjs';

const PODS = 100;
const BATCH_ROUNDS = 30;
const SINGLE_ROUNDS = 5;
const PATCHES_PER_ROUND = 5;
const TARGET_PATCHES = 10;
const TARGET_WRITES = 3;
const BATCHES = `${SANDBOXES}/batchsandboxes`;
const POOL = `${SANDBOXES}/pools/warm`;
const BARE = '/api/v1/namespaces/default/configmaps';

export async function measureKubernetes(report) {
  if (!OPENSANDBOX_CRDS || !existsSync(BIN) || process.getuid() !== 0) {
    return report({ what: 'Kubernetes', result: 'skipped: needs root, MUSTER_TEST_DATA and test/beds/install.sh' });
  }
  const bed = await KubernetesBed.start({ controllerManager: false });
  const proxy = await ApiProxy.start(bed);
  try {
    await installOpenSandbox(bed);
    await bed.api('POST', BARE, { metadata: { name: 'bare' } });
    await bed.addNode('fake-0');
    const kubeconfig = bed.writeKubeconfig('proxy.kubeconfig', { port: proxy.port });
    await withCluster({ serveArgs: ['--kubeconfig', kubeconfig, '--opensandbox'] }, async (cluster) => {
      await startFakeAgents(cluster, { count: 1, chips: 8, onKubernetes: true });
      const kubelets = new SimulatedKubelets(bed);
      kubelets.nodes.add('fake-0');
      await bed.api('POST', `${SANDBOXES}/pools`, sandboxPool('warm', PODS, { recycleStrategy: { type: 'Noop' } }));
      await objectReaches(bed, POOL, { available: PODS }).finally(() => kubelets.stop());
      await measure(report, bed, proxy);
    });
  } finally {
    proxy.close();
    await bed.stop();
  }
}

async function measure(report, bed, proxy) {
  const patchesMs = [];
  async function rounds(count, claims) {
    const results = [];
    while (results.length < count) {
      for (let index = 0; index < PATCHES_PER_ROUND; index++) {
        const startedAt = performance.now();
        await bed.api('PATCH', `${BARE}/bare`, { metadata: { annotations: { round: String(patchesMs.length) } } });
        patchesMs.push(performance.now() - startedAt);
      }
      results.push(await claimEveryPod(bed, proxy, claims));
    }
    const writes = results.reduce((sum, each) => sum + each.writes, 0) / count / claims;
    return { ...percentiles(results.map(({ tookMs }) => tookMs)), writes };
  }
  const batch = await rounds(BATCH_ROUNDS, 1);
  const singles = await rounds(SINGLE_ROUNDS, PODS);
  const patch = percentiles(patchesMs);
  const inPatches = batch.p50 / patch.p50;
  report({ what: 'Kubernetes floor: a bare PATCH', result: patch.text });
  report({
    what: `Kubernetes: one BatchSandbox of ${PODS}`,
    result: `${batch.text}; ${inPatches.toFixed(1)} PATCHes`,
    target: { text: `<= ${TARGET_PATCHES} PATCHes`, met: inPatches <= TARGET_PATCHES },
  });
  report({ what: `Kubernetes: ${PODS} BatchSandboxes of one`, result: singles.text });
  report({
    what: 'Kubernetes: writes for a claim',
    result: `${batch.writes.toFixed(2)} alone, ${singles.writes.toFixed(2)} among ${PODS}`,
    target: { text: `<= ${TARGET_WRITES}`, met: Math.max(batch.writes, singles.writes) <= TARGET_WRITES },
  });
}

/** From the first create until a watch has seen every claim with its pods, endpoints and status. */
async function claimEveryPod(bed, proxy, claims) {
  const { resourceVersion } = (await bed.api('GET', BATCHES)).metadata;
  const stream = await bed.open('GET', `${BATCHES}?watch=true&timeoutSeconds=60&resourceVersion=${resourceVersion}`);
  const granted = new Map();
  proxy.writes.length = 0;
  const startedAt = performance.now();
  const creating = Array.from({ length: claims }, (_, index) =>
    bed.api('POST', BATCHES, batchSandbox(`box-${index}`, PODS / claims)),
  );
  for await (const line of createInterface({ input: stream })) {
    const { object } = JSON.parse(line);
    if (object.status?.ready === PODS / claims) granted.set(object.metadata.name, listed(object, 'alloc-status'));
    if (granted.size === claims) break;
  }
  const tookMs = performance.now() - startedAt;
  stream.on('error', () => {}).destroy();
  await Promise.all(creating);
  assert.equal(new Set([...granted.values()].flat()).size, PODS, 'a pod was granted twice, or not at all');
  await objectReaches(bed, POOL, { allocated: PODS });
  const writes = proxy.writes.length;

  await bed.api('DELETE', BATCHES);
  await until('the claims to go', async () => (await bed.list(BATCHES)).length === 0);
  await objectReaches(bed, POOL, { available: PODS });
  return { tookMs, writes };
}
