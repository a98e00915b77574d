// One coordinator and thousands of agents: at rest, under submissions, and across a restart.
import { countSuspicions, withCluster } from './measure.mjs';
import { FloorServer, MusterServer } from './scale/servers.mjs';
import { atRest, giveChipsAddresses, jobsPerSecond, JOBS_PER_APPLY, restart, startGang } from './scale/steps.mjs';

const SIZES = (process.env.MUSTER_BENCH_HOSTS ?? '1000,10000').split(',').map(Number);
const PODS_PER_HOST = 5;
const USES_TLS = process.env.MUSTER_BENCH_TLS === '1';

export const NOTES = `Agents are fakes with eight chips each, in one process, on the real agent's connection logic and real
WebSockets; they receive a gang's peers but do not unpack them. Jobs are applied ${JOBS_PER_APPLY} at a time. The floor is a bare server that the same agents talk to: it commits
as many rows, orders as many pods, and reads the coordinator's database when it restarts. Both processes need a file
descriptor for each host. MUSTER_BENCH_HOSTS names other sizes, and MUSTER_BENCH_TLS=1 has both servers speak TLS.`;

async function measure(server, hosts, inspect = async () => ({})) {
  await server.start();
  let agents = [];
  try {
    agents = await server.connect(hosts);
    const empty = await atRest(server);
    const gangMs = await startGang(server, agents, hosts / 2);
    await giveChipsAddresses(agents);
    const tableMs = await startGang(server, agents, hosts / 2);
    const jobRate = await jobsPerSecond(server, agents, hosts * PODS_PER_HOST);
    const full = await atRest(server);
    const redials = agents.reduce((sum, { welcomes }) => sum + welcomes - 1, 0);
    const { servingMs, backMs, disturbed } = await restart(server, agents);
    const found = await inspect();
    return { empty, gangMs, tableMs, jobRate, full, redials, servingMs, backMs, disturbed: disturbed(), ...found };
  } finally {
    for (const agent of agents) agent.disconnect();
    await server.kill();
  }
}

function measureBoth(hosts) {
  return withCluster({ serveArgs: USES_TLS ? ['--tls'] : [] }, async (cluster) => {
    const server = new MusterServer(cluster);
    await server.kill();
    const muster = await measure(server, hosts, async () => ({
      running: (await server.status()).jobs.Running,
      lost: (await cluster.list('events', '?type=Lost&limit=1000')).length,
      suspected: countSuspicions(cluster),
      incidents: (await cluster.list('incidents')).length,
    }));
    return { muster, floor: await measure(new FloorServer(cluster), hosts) };
  });
}

const percent = (value) => `${value.toFixed(1)}%`;
const mebibytes = (value) => `${value.toFixed(0)} MiB`;
const milliseconds = (value) => `${value.toFixed(value < 100 ? 1 : 0)} ms`;

/** Those with `growsWithWork` are totals, and so may grow as the fleet does. */
const FIGURES = [
  ...['empty', 'full'].flatMap((fleet) => [
    { what: `${fleet}: CPU`, of: (run) => run[fleet].cpuPercent, show: percent, most: 35, growsWithWork: true },
    { what: `${fleet}: memory`, of: (run) => run[fleet].rssMiB, show: mebibytes, most: 512, growsWithWork: true },
    { what: `${fleet}: loop delay p99`, of: (run) => run[fleet].p99Ms, show: milliseconds, most: 20 },
  ]),
  { what: 'peak memory', of: (run) => run.full.peakMiB, show: mebibytes, growsWithWork: true },
  { what: 'a gang of half the hosts', of: (run) => run.gangMs, show: milliseconds, most: 1000, growsWithWork: true },
  { what: 'the same with a rank table', of: (run) => run.tableMs, show: milliseconds, most: 1000, growsWithWork: true },
  { what: 'one-pod jobs a second', of: (run) => run.jobRate, show: (rate) => rate.toFixed(0), least: 2000 },
  { what: 'restart: serving', of: (run) => run.servingMs, show: milliseconds, most: 3000, growsWithWork: true },
  { what: 'restart: all back', of: (run) => run.backMs, show: milliseconds, most: 20_000, growsWithWork: true },
];

function reportSize(report, hosts, { muster, floor }) {
  for (const { what, of, show, most, least } of FIGURES) {
    const target =
      (most && { text: `≤ ${show(most)}`, met: of(muster) <= most }) ??
      (least && { text: `≥ ${show(least)}`, met: of(muster) >= least });
    report({ what: `${hosts} hosts, ${what}`, result: `${show(of(muster))} (floor ${show(of(floor))})`, target });
  }
  const { lost, suspected, redials, disturbed, incidents, running } = muster;
  report({
    what: `${hosts} hosts, wrongly lost`,
    result: `${lost}; ${suspected} suspected, ${redials} redials`,
    target: { text: '0', met: lost === 0 },
  });
  report({
    what: `${hosts} hosts, pods disturbed`,
    result: `${disturbed}; ${incidents} incidents, ${running} jobs running`,
    target: { text: '0', met: disturbed + incidents === 0 && running === hosts * PODS_PER_HOST },
  });
}

function reportGrowth(report, small, large, factor) {
  const growth = [
    ...FIGURES.filter(({ growsWithWork }) => growsWithWork).map(({ what, of }) => [what, of(large) / of(small)]),
    ['time for the one-pod jobs', (factor * small.jobRate) / large.jobRate],
  ];
  for (const [what, times] of growth) {
    const target = { text: `≤ ${factor} times`, met: times <= factor };
    report({ what: `growth, ${what}`, result: `${times.toFixed(1)} times`, target });
  }
}

export async function run(report) {
  // Real agents would each check the certificate on a machine of their own. These reach only this run's servers.
  if (USES_TLS) process.env.NODE_TLS_REJECT_UNAUTHORIZED = '0';
  const runs = [];
  for (const hosts of SIZES) {
    runs.push(await measureBoth(hosts));
    reportSize(report, hosts, runs.at(-1));
  }
  delete process.env.NODE_TLS_REJECT_UNAUTHORIZED;
  if (runs.length > 1) reportGrowth(report, runs[0].muster, runs.at(-1).muster, SIZES.at(-1) / SIZES[0]);
}
