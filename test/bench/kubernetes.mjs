// Muster beside the bare API server and kube-scheduler, on one real control plane.
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { KubernetesBed } from '../beds/kubernetes.mjs';
import { job, until } from '../support/cluster.mjs';
import { startFakeAgents } from '../support/fake-agents.mjs';
import { cpuMs, percentiles, withCluster } from './measure.mjs';

const NODES = 500;
const PODS = 2000;
const AT_ONCE = 32;
const FAULT_ROUNDS = 50;
const IDLE_MS = 10_000;
const PATH = '/api/v1/namespaces/default/pods';
const TEMPLATE = { image: 'example.invalid/train:1', chips: 1 };

export const NOTES = `A real etcd, kube-apiserver and kube-scheduler (at 5,000 QPS); ${NODES} nodes of 8 chips with no kubelet, and fake
agents. Every time runs from the first request until one watch has seen the last pod with a node. The very pods that Muster made
are then posted ${AT_ONCE} at a time with no coordinator running: pinned as they were, without their pins, and with \`nodeName\`,
which skips the scheduler.`;

async function inParallel(items, use) {
  const waiting = items.values();
  const work = async () => {
    for (const item of waiting) await use(item);
  };
  await Promise.all(Array.from({ length: AT_ONCE }, work));
}

/** Runs `act`, and gives the time until `isDone` says so of a pod that a watch delivers. */
async function timeUntilSeen(bed, isDone, act, selector = '') {
  let { resourceVersion } = (await bed.api('GET', `${PATH}?limit=1`)).metadata;
  const open = () =>
    bed.open('GET', `${PATH}?watch=true&timeoutSeconds=120&resourceVersion=${resourceVersion}${selector}`);
  let stream = await open();
  const startedAt = performance.now();
  const acting = act();
  // The server closes watches under load.
  for (; performance.now() - startedAt < 120_000; stream = await open()) {
    for await (const line of createInterface({ input: stream })) {
      const { type, object } = JSON.parse(line);
      if (type === 'ERROR') throw new Error(object.message);
      ({ resourceVersion } = object.metadata);
      if (!isDone(object)) continue;
      const tookMs = performance.now() - startedAt;
      stream.on('error', () => {}).destroy();
      await acting;
      return tookMs;
    }
  }
  throw new Error('the pods were not seen within two minutes');
}

function timeUntilBound(bed, act) {
  const bound = new Set();
  return timeUntilSeen(bed, ({ metadata, spec }) => spec.nodeName && bound.add(metadata.name).size === PODS, act);
}

/** Empties the namespace, and gives its pods as they could be posted again. */
async function takePods(bed) {
  const pods = await bed.list(PATH);
  await inParallel(pods, ({ metadata }) => bed.api('DELETE', `${PATH}/${metadata.name}`, { gracePeriodSeconds: 0 }));
  return pods.map(({ metadata: { name, labels, annotations }, spec }) => ({
    metadata: { name, labels, annotations },
    spec: { ...spec, nodeName: undefined },
  }));
}

const withoutPin = ({ metadata, spec }) => ({ metadata, spec: { ...spec, affinity: undefined } });

function onItsNode({ metadata, spec }) {
  const [term] = spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms;
  return { metadata, spec: { ...spec, affinity: undefined, nodeName: term.matchFields[0].values[0] } };
}

async function timeCreation(bed, pods) {
  const tookMs = await timeUntilBound(bed, () => inParallel(pods, (pod) => bed.api('POST', PATH, pod)));
  await takePods(bed);
  return tookMs;
}

function timeMuster(bed, jobs, afterwards = async () => ({})) {
  return withCluster(
    { serveArgs: ['--kubeconfig', bed.kubeconfig, '--lost-after', '10m', '--suspect-after', '1m'] },
    async (cluster) => {
      const agents = await startFakeAgents(cluster, { count: NODES, onKubernetes: true });
      await untilQuiet(bed);
      const cpuBefore = cpuMs(cluster.coordinator.pid).own;
      const tookMs = await timeUntilBound(bed, () => cluster.apply(...jobs));
      const result = { tookMs, cpuMs: cpuMs(cluster.coordinator.pid).own - cpuBefore };
      return { ...result, ...(await afterwards(cluster, agents)) };
    },
  );
}

/** By the API server's own count. Its renewal of its lease is not among these. */
async function countWrites(bed) {
  const isWrite =
    /^apiserver_request_total\{.*resource="(pods|nodes|events|configmaps|services|podgroups)".*verb="(POST|PUT|PATCH|DELETE)"/;
  const lines = (await bed.api('GET', '/metrics')).split('\n').filter((line) => isWrite.test(line));
  return lines.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}

async function writesDuring(bed, ms) {
  const before = await countWrites(bed);
  await sleep(ms);
  return (await countWrites(bed)) - before;
}

function untilQuiet(bed) {
  return until('the writes to stop', async () => (await writesDuring(bed, 500)) === 0, 120_000);
}

async function timeFaults(bed, cluster, agents) {
  const byHost = new Map((await cluster.list('pods')).map((pod) => [pod.status.host, pod]));
  const samplesMs = [];
  for (const { metadata, status } of [...byHost.values()].slice(0, FAULT_ROUNDS)) {
    const agent = agents.find(({ name }) => name === status.host);
    const breakChip = () => agent.setChip(status.chips[0], 'Critical');
    const selector = `&fieldSelector=metadata.name=${metadata.name}`;
    samplesMs.push(await timeUntilSeen(bed, (pod) => pod.metadata.deletionTimestamp, breakChip, selector));
    // Left broken, they would add up to an open breaker.
    agent.setChip(status.chips[0], 'OK');
    await sleep(100);
  }
  return percentiles(samplesMs);
}

export async function run(report) {
  const bed = await KubernetesBed.start({ controllerManager: false });
  try {
    await inParallel(
      Array.from({ length: NODES }, (_, at) => `fake-${at}`),
      (name) => bed.addNode(name),
    );
    const seconds = (ms) => `${(ms / 1000).toFixed(2)} s`;
    const compare = async (what, muster) => {
      const pods = (await takePods(bed)).slice(0, PODS);
      const bareMs = await timeCreation(bed, pods);
      report({ what: `${what}: the same pods, posted bare`, result: seconds(bareMs) });
      report({
        what: `${what}: submit to bound`,
        result: `${seconds(muster.tookMs)}, ${(muster.tookMs / bareMs).toFixed(2)} x bare, ${seconds(muster.cpuMs)} of CPU`,
        target: { text: '1.5 x bare', met: muster.tookMs <= 1.5 * bareMs },
      });
      return pods;
    };

    await compare(`one job of ${PODS}`, await timeMuster(bed, [job('gang', { ...TEMPLATE, replicas: PODS })]));
    const singles = Array.from({ length: PODS }, (_, at) => job(`single-${at}`, TEMPLATE));
    const muster = await timeMuster(bed, singles, async (cluster, agents) => ({
      idleWrites: await untilQuiet(bed).then(() => writesDuring(bed, IDLE_MS)),
      faults: await timeFaults(bed, cluster, agents),
    }));
    const pods = await compare(`${PODS} jobs of one`, muster);

    const [unpinnedMs, unscheduledMs] = [
      await timeCreation(bed, pods.map(withoutPin)),
      await timeCreation(bed, pods.map(onItsNode)),
    ];
    const beside = (ms) => `${seconds(ms)}; Muster took ${(muster.tookMs / ms).toFixed(2)} x that`;
    report({ what: 'the same pods, placed by kube-scheduler alone', result: beside(unpinnedMs) });
    report({ what: 'the same pods with nodeName, and no scheduler', result: beside(unscheduledMs) });

    const { faults, idleWrites } = muster;
    report({
      what: 'chip fault to delete accepted',
      result: faults.text,
      target: { text: 'p50 50 ms', met: faults.p50 <= 50 },
    });
    report({
      what: `writes in ${IDLE_MS / 1000} s at rest`,
      result: String(idleWrites),
      target: { text: '0', met: idleWrites === 0 },
    });
  } finally {
    await bed.stop();
  }
}
