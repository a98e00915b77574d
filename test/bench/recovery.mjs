import { percentiles, withCluster } from './measure.mjs';
import { withCrowd } from './recovery/crowd.mjs';
import { measureDcmiRecoveries } from './recovery/dcmi.mjs';
import { withFloor } from './recovery/floor.mjs';
import { measureIdleAgents } from './recovery/idle-agents.mjs';
import { addRealHosts, measureCold, measureWithSpares } from './recovery/jobs.mjs';

const ROUNDS = 200;
const CROWD = 10_000;
const TARGET_FLOORS = 3;
const TARGET_P99_MS = 50;
const TARGET_COLD_MS = 50;
const TARGET_DCMI_MS = 100;
const TARGET_RSS_MIB = 80;
const TARGET_CPU_PERCENT = 0.5;

export const NOTES = `A round starts just before the simulated probe's fault file is renamed into place, so earlier than the agent can see
it; a probe that polls adds its interval. It ends when the last replacement reads the clock: a preloaded bash once it has
read its assignment, and any other pod with \`date\`, which includes starting sh and date. All hosts run here.
A floor is two loopback WebSocket hops, one synchronous=FULL commit, and the wake of a waiting bash or the spawn of
that same sh and date. Its rounds take turns with Muster's. The rows among fake hosts, which have a process of their
own and need as many open files, are judged by the floor without them.
A DCMI round starts just before the stand-in library is told to deliver its event, and its job has one pod.
The stand-in tools are shell scripts, and say nothing of what the real ones cost.`;

export async function run(report) {
  await withCluster({}, async (cluster) => {
    await addRealHosts(cluster, 3);
    await withFloor(cluster, async (floor) => {
      await reportCold(cluster, floor, report);
      const { floorMs, rows } = await measureSpares(cluster, floor, '');
      const target = { p50Ms: TARGET_FLOORS * floorMs.p50, p99Ms: TARGET_P99_MS };
      report({ what: 'floor, with a wake', result: floorMs.text });
      for (const row of rows) report(judged(row, target));

      const crowded = await withCrowd(cluster, CROWD, () => measureSpares(cluster, floor, `, ${CROWD} hosts`));
      report({ what: `floor, with a wake, beside ${CROWD} hosts`, result: crowded.floorMs.text });
      for (const row of crowded.rows) report(judged(row, { p50Ms: 2 * target.p50Ms, p99Ms: 2 * target.p99Ms }));
    });
  });

  const eight = await withCluster({}, async (cluster) => {
    await addRealHosts(cluster, 9);
    return measureCold(cluster, { rounds: ROUNDS, replicas: 8 });
  });
  report({ what: 'eight ranks, cold, default settings', result: percentiles(eight).text });

  const dcmi = percentiles(await measureDcmiRecoveries(ROUNDS));
  report({
    what: 'DCMI event to replacement process running',
    result: dcmi.text,
    target: { text: `p99 <= ${TARGET_DCMI_MS} ms`, met: dcmi.p99 <= TARGET_DCMI_MS },
  });

  for (const { probe, seconds, rssMiB, cpuPercent, childrenCpuPercent } of await measureIdleAgents()) {
    const ofCore = (percent) => `${percent.toFixed(2)}% of a core over ${seconds} s`;
    report({
      what: `idle agent, ${probe}: RSS`,
      result: `${rssMiB.toFixed(1)} MiB at most`,
      target: { text: `< ${TARGET_RSS_MIB} MiB`, met: rssMiB < TARGET_RSS_MIB },
    });
    report({
      what: `idle agent, ${probe}: CPU`,
      result: ofCore(cpuPercent),
      target: { text: `< ${TARGET_CPU_PERCENT}%`, met: cpuPercent < TARGET_CPU_PERCENT },
    });
    report({ what: `idle agent, ${probe}: children's CPU`, result: ofCore(childrenCpuPercent) });
  }
}

async function measureSpares(cluster, floor, suffix) {
  const floorMs = [];
  const besideEachRound = async () => floorMs.push(await floor.wake());
  const preloaded = await measureWithSpares(cluster, { rounds: ROUNDS, preload: true, besideEachRound });
  const plain = await measureWithSpares(cluster, { rounds: ROUNDS, preload: false, besideEachRound });
  const rows = [
    { what: `one pod, force, preloaded spare${suffix}`, samplesMs: preloaded },
    { what: `one pod, force, spare${suffix}`, samplesMs: plain },
  ];
  return { floorMs: percentiles(floorMs), rows };
}

async function reportCold(cluster, floor, report) {
  const floorMs = [];
  const besideEachRound = async () => floorMs.push(await floor.spawn());
  const { p50, text } = percentiles(
    await measureCold(cluster, { rounds: ROUNDS, replicas: 1, recovery: { mode: 'force' }, besideEachRound }),
  );
  report({ what: 'floor, with a spawn', result: percentiles(floorMs).text });
  const target = { text: `p50 <= ${TARGET_COLD_MS} ms`, met: p50 <= TARGET_COLD_MS };
  report({ what: 'one pod, force, cold', result: text, target });
}

function judged({ what, samplesMs }, { p50Ms, p99Ms }) {
  const { p50, p99, text } = percentiles(samplesMs);
  const target = { text: `p50 <= ${p50Ms.toFixed(1)} ms, p99 <= ${p99Ms} ms`, met: p50 <= p50Ms && p99 <= p99Ms };
  return { what, result: text, target };
}
