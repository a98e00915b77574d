// Muster's jobs and other people's on one cluster with the real Volcano. MUSTER_MIX_MINUTES and MUSTER_MIX_SEED vary it.
import { setTimeout as sleep } from 'node:timers/promises';
import { installChart } from '../beds/chart.mjs';
import { KubernetesBed } from '../beds/kubernetes.mjs';
import { SimulatedKubelets } from '../beds/simulated-kubelets.mjs';
import { addQueue, startVolcano, VOLCANO } from '../beds/volcano.mjs';
import { loadSource } from '../support/load-source.mjs';
import { forgiveRepeatedFaults, withCluster } from './measure.mjs';
import { Referee } from './volcano/referee.mjs';
import { CAPABILITIES, CHIP, CHIPS, outcomeOf, submit } from './volcano/work.mjs';

const MINUTES = Number(process.env.MUSTER_MIX_MINUTES ?? 10);
const SEED = Number(process.env.MUSTER_MIX_SEED ?? 1);
const NODES = Array.from({ length: 8 }, (_, index) => `node-${index}`);
const TICK_MS = 250;
const SUBMIT_EVERY_MS = 3000;
/** Keeps the cluster full, with a backlog that does not grow. */
const MOST_WAITING = 4;
const STRIKE_EVERY_MS = 20_000;
const CLOSED_FOR_MS = 15_000;
const FINISH_WITHIN_MS = 240_000;
const LONGEST_WAIT_MS = 10_000;

export const NOTES = `${MINUTES} minutes, seed ${SEED}, on ${NODES.length} nodes of ${CHIPS} simulated GPUs with simulated kubelets. Volcano, with its default configuration and
webhooks, the control plane, the coordinator and the agents are real. Every ${SUBMIT_EVERY_MS / 1000} s, unless ${MOST_WAITING} gangs wait, comes a job, an instance set or a protected
vcjob with the default maxRetry, in one of three queues; each pod takes a whole node. Every ${STRIKE_EVERY_MS / 1000} s a busy node gets a chip fault that
only its agent sees, a "muster drain" or a "kubectl drain", for ${CLOSED_FOR_MS / 1000} s. No vcjob is struck more than twice, and quarantine is off.`;

export async function run(report) {
  if (!VOLCANO) throw new Error('set MUSTER_TEST_VOLCANO to a folder with a built Volcano');
  const bed = await KubernetesBed.start();
  const kubelets = new SimulatedKubelets(bed);
  try {
    const [token] = await Promise.all([installChart(bed), startVolcano(bed)]);
    await bed.kubectl('create priorityclass urgent --value 100');
    for (const [name, chips] of Object.entries(CAPABILITIES))
      if (name !== 'default') await addQueue(bed, name, { capability: { [CHIP]: String(chips) } });
    const serveArgs = ['--kubeconfig', bed.writeKubeconfig('muster.kubeconfig', { token })];
    await withCluster({ serveArgs }, async (cluster) => {
      await forgiveRepeatedFaults(cluster);
      for (const name of NODES) {
        await bed.addNode(name, { resources: { [CHIP]: String(CHIPS) } });
        kubelets.nodes.add(name);
        // Under the default root, the agent would take any kubelet on this machine for its node's.
        const args = ['--simulate', `h100:${CHIPS}`, '--kubernetes-node', name, '--host-root', cluster.dir];
        await cluster.addHost(name, { args });
      }
      const random = (await loadSource('packages/simulator/src/random.ts')).seededRandom(SEED);
      const pick = (choices) => choices[Math.floor(random() * choices.length)];
      const referee = new Referee();
      await referee.watch(bed);
      const strikes = await mix({ bed, cluster, kubelets, referee, pick });
      summarize(report, referee, strikes);
    });
  } finally {
    await kubelets.stop();
    await bed.stop();
  }
}

async function mix(world) {
  const { referee } = world;
  const endsAt = Date.now() + MINUTES * 60_000;
  const unfinished = () => [...referee.gangs.values()].filter(({ outcome }) => !outcome);
  async function repeat(everyMs, act) {
    for (let round = 0; Date.now() < endsAt; round++) await Promise.all([act(round), sleep(everyMs)]);
  }
  async function follow() {
    for (let last = Date.now(); Date.now() < endsAt + (unfinished().length > 0 ? FINISH_WITHIN_MS : SUBMIT_EVERY_MS);) {
      await sleep(TICK_MS);
      if (referee.failure) throw referee.failure;
      const elapsedMs = Date.now() - last;
      last += elapsedMs;
      referee.noteStruck();
      for (const gang of unfinished()) await advance(world, gang, elapsedMs);
    }
  }
  const strikes = [];
  await Promise.all([
    follow(),
    repeat(SUBMIT_EVERY_MS, async (round) => {
      if (unfinished().filter((gang) => !referee.isWhole(gang)).length >= MOST_WAITING) return;
      for (const gang of await submit(world, round)) referee.gangs.set(gang.name, { ...gang, waits: [], strikes: 0 });
    }),
    repeat(STRIKE_EVERY_MS, async () => strikes.push(...(await strike(world)))),
  ]);
  for (const gang of unfinished()) console.log(`  ${gang.name} is unfinished: ${await reasonOf(world, gang)}`);
  return strikes;
}

async function advance(world, gang, elapsedMs) {
  const { referee, kubelets, cluster } = world;
  if (gang.workMs <= 0 || gang.kind === 'vcjob') gang.outcome = await outcomeOf(world, gang);
  const isWhole = referee.isWhole(gang);
  if (!isWhole && !gang.hasExited && !gang.isDeleted && referee.fits(gang, NODES)) {
    if (!gang.wait) gang.waits.push((gang.wait = { ms: 0, name: gang.name }));
    gang.wait.ms += elapsedMs;
    if (gang.wait.ms > LONGEST_WAIT_MS) gang.wait.reason ??= await reasonOf(world, gang);
  } else gang.wait = undefined;
  if (!isWhole || (gang.workMs -= elapsedMs) > 0 || gang.isDeleted) return;

  if (gang.set) {
    const instances = [...referee.gangs.values()].filter(({ set }) => set === gang.set);
    for (const instance of instances) Object.assign(instance, { isDeleted: true, workMs: 0 });
    return cluster.delete('instancesets', gang.set);
  }
  gang.hasExited = true;
  await Promise.allSettled(referee.runningPodsOf(gang).map((pod) => kubelets.exit(pod, 0)));
}

async function reasonOf({ bed, cluster }, { kind, name }) {
  if (kind !== 'vcjob') return (await cluster.get('jobs', name).catch(() => undefined))?.status.reason;
  return bed.kubectl(
    `get events --no-headers -o custom-columns=:involvedObject.name,:message | grep ^${name}- | tail -3`,
  );
}

async function strike({ bed, cluster, referee, pick }) {
  const mayBeStruck = (gang) => gang.kind !== 'vcjob' || gang.strikes < 2;
  const node = pick(
    NODES.filter((each) => referee.gangsOn(each).length > 0 && referee.gangsOn(each).every(mayBeStruck)),
  );
  if (!node) return [];
  for (const gang of referee.gangsOn(node)) gang.strikes++;
  const ways = {
    'chip fault': [() => cluster.setChips(node, { 3: 'Critical' }), () => cluster.setChips(node, {})],
    'muster drain': [() => cluster.muster(['drain', node]), () => cluster.muster(['uncordon', node])],
    'kubectl drain': [
      () => bed.kubectl(`drain ${node} --force --ignore-daemonsets --timeout=60s`),
      () => bed.kubectl(`uncordon ${node}`),
    ],
  };
  const way = pick(['chip fault', ...Object.keys(ways)]);
  const [close, open] = ways[way];
  referee.closed.add(node);
  referee.noteStruck();
  await Promise.all([close(), sleep(CLOSED_FOR_MS)]);
  await open();
  await cluster.reaches('hosts', node, { schedulable: true, health: 'Healthy' }, 120_000);
  referee.closed.delete(node);
  return [way];
}

function tally(words) {
  return [...new Set(words)].map((word) => `${words.filter((each) => each === word).length} ${word}`).join(', ');
}

function summarize(report, { gangs, deletions }, strikes) {
  const all = [...gangs.values()];
  const unsuccessful = all.filter(({ outcome }) => outcome !== 'Succeeded');
  const waits = all.flatMap((gang) => gang.waits).sort((a, b) => b.ms - a.ms);
  const long = waits.filter(({ ms }) => ms > LONGEST_WAIT_MS);
  const causeless = deletions.filter(({ cause }) => !cause);
  for (const { name, outcome } of unsuccessful) console.log(`  ${name}: ${outcome ?? 'unfinished'}`);
  for (const { name, ms, reason } of long) console.log(`  ${name} waited ${ms} ms: ${reason}`);
  for (const { pod } of causeless) console.log(`  ${pod} was deleted without a cause`);

  report({ what: 'gangs', result: tally(all.map(({ kind }) => kind)) });
  report({ what: 'faults and drains', result: tally(strikes) });
  report({
    what: 'gangs that finished',
    result: `${all.length - unsuccessful.length} of ${all.length}`,
    target: { text: 'all', met: unsuccessful.length === 0 },
  });
  report({
    what: 'longest wait beside idle healthy chips',
    result: `${((waits[0]?.ms ?? 0) / 1000).toFixed(1)} s, of ${waits.length} waits`,
    target: { text: `${LONGEST_WAIT_MS / 1000} s`, met: long.length === 0 },
  });
  report({
    what: 'running pods deleted, by cause',
    result: tally(deletions.map(({ cause }) => `for ${cause || 'nothing'}`)),
    target: { text: 'none for nothing', met: causeless.length === 0 },
  });
}
