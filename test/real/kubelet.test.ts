// Real containers, through a real kubelet, containerd and runc.
import { AGENT_LEVEL, MIB } from '@muster/model';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import leaseScript from '../../apps/agent/src/lease/lease.sh';
import watchdogScript from '../../apps/agent/src/lease/node-watchdog.sh';
import { IMAGE, startKubelet } from '../beds/kubelet.mjs';
import { KubernetesBed } from '../beds/kubernetes.mjs';
import { SimulatedKubelets } from '../beds/simulated-kubelets.mjs';
import { Cluster, job, until } from '../support/cluster.mjs';
import { FakeAgent, startFakeAgents } from '../support/fake-agents.mjs';
import { kubeletChips } from '../support/kubelet-chips.ts';
import { kubeletEnds } from '../support/kubelet-ends.ts';
import { kubeletFeatures } from '../support/kubelet-features.ts';
import { CORE } from '../support/kubernetes-fixture.ts';
import { runtimeContract } from '../support/runtime-contract.ts';

// The bed has no controller manager to publish its CA, and no registry.
const podTemplate = { spec: { automountServiceAccountToken: false, containers: [{ imagePullPolicy: 'Never' }] } };
const template = { image: IMAGE, podTemplate };
let bed: KubernetesBed;
let cluster: Cluster;

const startAgent = () => cluster.addHost('real', { args: ['--simulate', '910b:8', '--kubernetes-node', 'real'] });

beforeAll(async () => {
  bed = await KubernetesBed.start({ controllerManager: false });
  await startKubelet(bed, 'real');
  cluster = await Cluster.start({ serveArgs: ['--kubeconfig', bed.kubeconfig, '--lost-after', '10m'] });
  await startAgent();
});
afterAll(async () => {
  await cluster?.stop();
  await bed?.stop();
});

runtimeContract(() => ({ cluster, host: 'real', template }));
kubeletFeatures(() => ({ bed, cluster, host: 'real', image: IMAGE }));
kubeletEnds(() => ({ bed, cluster, host: 'real', template }));

test('after a forced deletion, the chips stay held for as long as the container lives', async () => {
  await cluster.apply(job('forced', { ...template, chips: 8, recovery: { mode: 'force', onDisconnect: 'keep' } }));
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

describe('one copy of a rank', () => {
  const states = async () => (await bed.box.sh('ps -o state= -p "$(pgrep -d, -xf "sleep 777")" || true')).trim();
  const reaches = (wanted: string) => until(`the program to be "${wanted}"`, async () => (await states()) === wanted);

  async function start() {
    await cluster.apply(job('single', { ...template, script: 'exec sleep 777', recovery: { mode: 'force' } }));
    return cluster.jobReaches('single', { phase: 'Running' }, 90_000);
  }

  test('a container is frozen while its agent is dead, and thawed by the next', async () => {
    await start();
    await cluster.kill(cluster.agents.get('real').process);
    await reaches('T');
    await startAgent();
    await reaches('S');
    expect((await cluster.get('jobs', 'single')).status).toMatchObject({ attempt: 1 });
  });

  test('the agent kills a container that its kubelet does not', async () => {
    const { pods } = await start();
    await bed.box.sh('kill -STOP $(<kubelet.pid)');
    try {
      await cluster.delete('pods', pods[0].name);
      await cluster.jobReaches('single', { attempt: 2 });
      expect(await states()).toBe('');
    } finally {
      await bed.box.sh('kill -CONT $(<kubelet.pid)');
    }
    expect(await cluster.jobReaches('single', { phase: 'Running' }, 90_000)).toMatchObject({ retriesLeft: 3 });
  });

  test("the watchdog outlives the agent's own container", async () => {
    await start();
    const variables = {
      SCRIPT: leaseScript + watchdogScript,
      LEASE_FILE: 'lease',
      MOUNTS: '/run/muster/lease/real/',
      LEAVE: 'yes',
    };
    const agent = `cd /tmp; read -r now _ </proc/uptime; echo $((\${now%.*} * 1000 + 8000)) >lease
      AGENT_PID=$$$$ setsid sh -c 'eval "$SCRIPT"' >/dev/null 2>&1 & sleep 1`;
    const env = Object.entries(variables).map(([name, value]) => ({ name, value: value.replaceAll('$', '$$$$') }));
    const container = { name: 'agent', image: IMAGE, imagePullPolicy: 'Never', command: ['sh', '-c', agent], env };
    const spec = {
      nodeName: 'real',
      hostPID: true,
      hostNetwork: true,
      restartPolicy: 'Never',
      automountServiceAccountToken: false,
    };
    const containers = [{ ...container, securityContext: { privileged: true } }];
    await bed.api('POST', `${CORE}/pods`, { metadata: { name: 'agent' }, spec: { ...spec, containers } });
    await until(
      'the container to end',
      async () => (await bed.api('GET', `${CORE}/pods/agent`)).status.phase === 'Succeeded',
    );
    await expect.poll(states, { timeout: 30_000 }).toBe('T');
  });
});

kubeletChips(() => ({ bed, cluster, host: 'real', template }));

test('a rank table that is too large for a ConfigMap reaches its pod whole, before the program starts', async () => {
  const [chips, others] = [256, 24];
  const resources = { 'huawei.com/npu': String(chips) };
  class OfLayers extends FakeAgent {
    constructor(options) {
      super({ ...options, agentLevel: AGENT_LEVEL });
      const networkLayers = [
        { layer: 3, addresses: [{ type: 'IPV4', address: options.address, ports: ['d2h'], plane: 'CLUSTER' }] },
      ];
      for (const chip of this.chips) Object.assign(chip, { model: '950', networkLayers });
    }
  }
  await cluster.stop();
  cluster = await Cluster.start({ serveArgs: ['--kubeconfig', bed.kubeconfig] });
  const kubelets = new SimulatedKubelets(bed);
  onTestFinished(() => kubelets.stop());
  await bed.api('DELETE', `${CORE}/pods`, { gracePeriodSeconds: 0 });
  await bed.api('PATCH', '/api/v1/nodes/real/status', { status: { capacity: resources, allocatable: resources } });
  for (let at = 0; at < others; at++)
    await bed.addNode(`fake-${at}`, { resources }).then(() => kubelets.nodes.add(`fake-${at}`));
  await cluster.addHost('real', { args: ['--simulate', `950:${chips}`, '--kubernetes-node', 'real'] });
  await startFakeAgents(cluster, { count: others, chips, onKubernetes: true, Agent: OfLayers });

  const script = 'cat "$MUSTER_RANK_TABLE"; echo; exec sleep 600';
  await cluster.apply(
    job('large', { ...template, replicas: others + 1, chips, script, recovery: { onDisconnect: 'keep' } }),
  );
  const { pods } = await cluster.jobReaches('large', { phase: 'Running', attempt: 1 }, 90_000);
  const { name } = pods.find(({ host }) => host === 'real');
  const table = await until('the whole table', async () => JSON.parse(await cluster.podLog(name)));
  expect(JSON.stringify(table).length).toBeGreaterThan(MIB);
  expect(table.status).toBe('completed');
  expect(table.rank_list).toHaveLength(chips * (others + 1));
});
