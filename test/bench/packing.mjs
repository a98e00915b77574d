import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { percentiles } from './measure.mjs';
import { arrivals, capacityOf, demandOf, DERIVED_MIXES, shuffled } from './packing/mixes.mjs';
import { bestFit, fgd } from './packing/peers.mjs';
import { loadSimulator } from '../support/load-source.mjs';

const SEEDS = Number(process.env.MUSTER_BENCH_SEEDS ?? 10);
const PUBLISHED = {
  default: { BestFit: 92.86, FGD: 95.23, target: 95.7 },
  cpu050: { BestFit: 93.56, FGD: 95.0, target: 95.6 },
  cpu250: { BestFit: 91.21, FGD: 93.2, target: 93.5 },
};
const PEERS_WITHIN = 0.35;

export const NOTES = `Percent of chips allocated when 100% of the fleet's capacity has arrived, as the mean of ${SEEDS} seeds.
FGD is told the mix in advance; Muster learns it from the pods so far. A placement is the allocator's decision and the
update of the fleet's indexes, without a commit, timed from 89% to 91% full. The trace is of GPUs and has no topology.`;

export async function run(report) {
  if (!process.env.MUSTER_TEST_DATA) {
    return report({ what: 'Skipped', result: 'set MUSTER_TEST_DATA; see docs/performance.md' });
  }
  const simulator = await loadSimulator();
  const { PackingRun, readHosts, readPods, seededRandom } = simulator;
  const read = (reader, file) => reader(file, readFileSync(join(process.env.MUSTER_TEST_DATA, 'traces', file)));
  const hosts = read(readHosts, 'openb_node_list_gpu_node.csv');
  const listOf = (name) => read(readPods, `openb_pod_list_${name}.csv`);

  function muster(fleet) {
    const packing = new PackingRun(fleet);
    return (pod) => packing.offer(pod).host !== null;
  }
  function mean(policy, pods) {
    let total = 0;
    for (let seed = 42; seed < 42 + SEEDS; seed++) {
      const random = seededRandom(seed);
      const order = arrivals(pods, hosts, random);
      total += allocatedWhenFull(policy(shuffled(hosts, random), pods), order, capacityOf(hosts));
    }
    return total / SEEDS;
  }

  for (const [name, published] of Object.entries(PUBLISHED)) {
    const pods = listOf(name);
    for (const [peer, policy] of Object.entries({ BestFit: bestFit, FGD: fgd })) {
      const result = mean(policy, pods);
      const met = Math.abs(result - published[peer]) <= PEERS_WITHIN;
      const text = `${published[peer].toFixed(2)} ± ${PEERS_WITHIN}`;
      report({ what: `${name}: ${peer}`, result: result.toFixed(2), target: { text, met } });
    }
    const result = mean(muster, pods);
    const target = { text: `≥ ${published.target}`, met: result >= published.target };
    report({ what: `${name}: Muster`, result: result.toFixed(2), target });
  }

  for (const [name, derive] of Object.entries(DERIVED_MIXES)) {
    const pods = derive(listOf('default'), hosts, seededRandom(1));
    const [ours, theirs] = [mean(muster, pods), mean(fgd, pods)];
    const result = `${ours.toFixed(2)}, FGD ${theirs.toFixed(2)}`;
    report({ what: `${name}: Muster`, result, target: { text: '≥ FGD', met: ours >= theirs } });
  }

  const small = timePlacements(simulator, hosts, listOf('default'), 1);
  report({ ...small, target: { text: 'p50 ≤ 0.2 ms', met: small.p50 <= 0.2 } });
  const large = timePlacements(simulator, hosts, listOf('default'), 10);
  report({ ...large, target: { text: 'p50 ≤ twice that', met: large.p50 <= 2 * small.p50 } });
}

/** The mean over the pods after which the demand so far rounds to 100%. Later ones cannot change it. */
function allocatedWhenFull(place, pods, capacity) {
  const notes = [];
  let [arrived, allocated] = [0, 0];
  for (const pod of pods) {
    arrived += demandOf(pod);
    if (place(pod)) allocated += demandOf(pod);
    const percent = Math.round((arrived / capacity) * 100);
    if (percent > 100) break;
    if (percent === 100) notes.push((allocated / capacity) * 100);
  }
  return notes.reduce((sum, note) => sum + note) / notes.length;
}

function timePlacements({ PackingRun, seededRandom }, someHosts, pods, copies) {
  const hosts = Array.from({ length: copies }, (_, copy) =>
    someHosts.map((host) => ({ ...host, name: `${host.name}-${copy}` })),
  ).flat();
  const capacity = capacityOf(hosts);
  const samplesMs = [];
  // A small fleet passes through the timed stretch quickly, so it is filled as many times as the large one is larger.
  for (let round = 0; round < 10 / copies; round++) {
    const packing = new PackingRun(hosts);
    let allocated = 0;
    for (const pod of arrivals(pods, hosts, seededRandom(42 + round))) {
      const job = packing.submit(pod);
      const start = performance.now();
      const { host } = packing.place(job);
      if (allocated >= 0.89 * capacity) samplesMs.push(performance.now() - start);
      if (host !== null) allocated += demandOf(pod);
      if (allocated > 0.91 * capacity) break;
    }
  }
  const { p50, p99 } = percentiles(samplesMs);
  const result = `p50 ${p50.toFixed(3)} ms, p99 ${p99.toFixed(2)} ms, ${samplesMs.length} pods`;
  return { what: `One placement, ${hosts.length} hosts`, result, p50 };
}
