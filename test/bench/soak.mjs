// Half an hour of faults and churn, to find what grows. MUSTER_SOAK_MINUTES sets another length.
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../support/cluster.mjs';
import { startProxy } from '../support/proxy.mjs';
import { cpuMs, withCluster } from './measure.mjs';
import { Churn, manifest } from './soak/churn.mjs';
import { Fakes, startFaults } from './soak/faults.mjs';
import { gaugesOf, GROWTH_ALLOWED, judge, thirdsOf, withWeighing } from './soak/gauges.mjs';
import { lastingWork, startClients, startWork } from './soak/work.mjs';

const MINUTES = Number(process.env.MUSTER_SOAK_MINUTES ?? 30);
const SAMPLES = 90;
const SAMPLES_PER_LINE = 3;
const FAKE_HOSTS = 300;
const KEEP_SECONDS = 60;

export const NOTES = `${MINUTES} minutes with 3 real agents and ${FAKE_HOSTS} fake ones. Chips fail and mend; hosts fall silent, reboot, drain and
are replaced; agents are killed; jobs, claims, pools, instance sets, secrets, tokens and hosts come and go under ever
new names, as do watchers and API clients. The coordinator and the sampled agent are never restarted. A figure levels
off if the median of its last third is at most ${GROWTH_ALLOWED * 100}%, or 4 open files, above that of its middle third. The live heap is
what a full collection leaves, buffers included. So that a steady state comes within the run, history, the audit log,
probation and the quarantine window are all SHORTENED to ${KEEP_SECONDS} s; by default they last from an hour to a year.`;

export async function run(report) {
  if (!(MINUTES > 0)) throw new Error('MUSTER_SOAK_MINUTES must be a number above 0');
  const serveArgs = ['--keep-history', `${KEEP_SECONDS}s`, '--keep-audit', `${KEEP_SECONDS}s`];
  await withWeighing(() =>
    withCluster({ serveArgs }, async (cluster) => {
      const link = await startProxy(cluster.url);
      await soak(cluster, link, report).finally(() => link.close());
    }),
  );
}

async function soak(cluster, link, report) {
  await cluster.addHost('sampled', { url: link.url });
  for (const name of ['killed-a', 'killed-b']) await cluster.addHost(name);
  const fakes = await Fakes.start(cluster, FAKE_HOSTS);
  const policy = { probation: { seconds: KEEP_SECONDS }, quarantine: { windowSeconds: KEEP_SECONDS } };
  await cluster.apply(manifest('HealthPolicy', 'default', policy), ...lastingWork());

  const churn = new Churn();
  startWork(churn, cluster, fakes);
  startClients(churn, cluster);
  startFaults(churn, cluster, fakes, link);
  const gauges = gaugesOf(cluster, cluster.agents.get('sampled'));
  const samples = await sample(cluster, gauges).finally(() => churn.stop());

  gauges.forEach((gauge, at) =>
    report(
      judge(
        gauge,
        samples.map(({ figures }) => figures[at]),
      ),
    ),
  );
  // A fleet that has seized up would level off too.
  const [first, middle, last] = thirdsOf(samples).map((third) => third.reduce((sum, each) => sum + each.incidents, 0));
  report({
    what: 'incidents, by thirds',
    result: `${first}, ${middle}, ${last}`,
    target: { text: 'the load holds', met: last > 0.8 * Math.max(first, middle) },
  });
  const cpuPercent = cpuMs(cluster.coordinator.pid).own / (MINUTES * 600);
  report({ what: 'episodes', result: `${churn.completed}; the coordinator took ${cpuPercent.toFixed(0)}% of a core` });
  const logged = ['coordinator', ...cluster.agents.keys()].flatMap(
    (name) => cluster.log(name).match(/.*"level":50.*/g) ?? [],
  );
  reportNone(report, 'failed episodes and logged errors', [...churn.failures, ...logged]);
  reportNone(report, 'records left once all work is deleted', await leftovers(cluster));
}

/** Prints the series as it goes. */
async function sample(cluster, gauges) {
  const headings = ['minute', ...gauges.map(({ what }) => what)];
  const print = (cells) => console.log(`  ${cells.map((cell, at) => cell.padStart(headings[at].length)).join('  ')}`);
  print(headings);
  const startedAt = performance.now();
  const samples = [];
  for (let incidentsBefore = 0; samples.length < SAMPLES;) {
    const minute = ((samples.length + 1) * MINUTES) / SAMPLES;
    await sleep(Math.max(0, startedAt + minute * 60_000 - performance.now()));
    const figures = await Promise.all(gauges.map(({ read }) => read()));
    const { body: metrics } = await cluster.request('GET', '/metrics');
    const incidents = [...metrics.matchAll(/^muster_incidents_total\S* (\d+)/gm)].reduce(
      (sum, [, n]) => sum + Number(n),
      0,
    );
    samples.push({ figures, incidents: incidents - incidentsBefore });
    incidentsBefore = incidents;
    if (samples.length % SAMPLES_PER_LINE === 0) print([minute, ...figures].map((figure) => figure.toFixed(1)));
  }
  return samples;
}

async function leftovers(cluster) {
  for (const plural of ['jobs', 'pools']) {
    for (const { metadata } of await cluster.list(plural))
      await cluster.request('DELETE', `/api/v1/namespaces/default/${plural}/${metadata.name}`);
  }
  const list = async () => {
    const lists = ['jobs', 'pools', 'claims', 'instancesets', 'pods', 'incidents'].map((plural) =>
      cluster.list(plural),
    );
    return (await Promise.all(lists)).flat().map((resource) => JSON.stringify(resource));
  };
  // The pods of a deleted host wait out the history, and then the next sweep.
  const isEmpty = async () => (await sleep(1000).then(list)).length === 0;
  await until('the fleet to empty', isEmpty, 3 * KEEP_SECONDS * 1000).catch(() => {});
  return list();
}

function reportNone(report, what, lines) {
  report({ what, result: String(lines.length), target: { text: 'none', met: lines.length === 0 } });
  for (const line of lines.slice(0, 10)) console.log(`    ${line.slice(0, 600)}`);
}
