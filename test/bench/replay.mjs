import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadSimulator } from '../support/load-source.mjs';
import { firstFit } from './replay/first-fit.mjs';

const CHIPS_PER_HOST = 8;
/** The first has the targets. On it so few gangs wait that their p95 says little, so tighter fleets follow. */
const FLEETS = [
  ['itp_cluster04.csv', 128],
  ['itp_cluster04.csv', 96],
  ['itp_cluster03.csv', 32],
];

export const NOTES = `Waits are from submission to placement, and a gang is a job of 16 or more chips. Greedy first-fit starts every waiting
job that fits, oldest first, on the first hosts with room. Neither side knows how long a job runs. The traces are of GPUs.`;

export async function run(report) {
  if (!process.env.MUSTER_TEST_DATA) {
    return report({ what: 'Skipped', result: 'set MUSTER_TEST_DATA; see docs/performance.md' });
  }
  const { readFaults, readJobs, readSettings, replay, scenarioOf } = await loadSimulator();
  const read = (file) => readFileSync(join(process.env.MUSTER_TEST_DATA, 'traces', file));
  function timed(traces) {
    const start = performance.now();
    const scenario = scenarioOf({ chipsPerHost: CHIPS_PER_HOST, gangHosts: 16, fillPercent: 90, ...traces });
    const [result] = replay(scenario, [{ name: 'Muster', settings: readSettings() }]).runs;
    return { ...result, seconds: (performance.now() - start) / 1000 };
  }

  for (const [index, [file, hosts]] of FLEETS.entries()) {
    const jobs = readJobs(file, read(file), CHIPS_PER_HOST);
    const { waits, utilisationPercent, jobsNeverStarted, seconds } = timed({ jobs, hosts });
    if (jobsNeverStarted > 0) throw new Error(`${jobsNeverStarted} jobs never started`);
    const ours = { all: waits[0], gangs: waits.find(({ size }) => size === '16 or more chips') };
    const greedy = firstFit(jobs, hosts, CHIPS_PER_HOST);
    const row = (what, result, target) => report({ what: `  ${what}`, result, target: index === 0 && target });
    const wait = (what, group, field, text, share) => {
      const [a, b] = [ours[group][field], greedy[group][field]];
      row(what, `${Math.round(a)} s, greedy ${Math.round(b)} s`, text && { text, met: a <= b * share });
    };
    report({ what: `${file} on ${hosts} hosts`, result: `${jobs.length} jobs in ${seconds.toFixed(1)} s` });
    wait('Worst wait', 'all', 'worstSeconds', '≤ greedy', 1);
    wait('Gangs, p95', 'gangs', 'p95Seconds', '≤ half of greedy', 0.5);
    wait('Gangs, p99', 'gangs', 'p99Seconds');
    wait('Gangs, mean', 'gangs', 'meanSeconds');
    wait('All jobs, mean', 'all', 'meanSeconds');
    row('Utilisation', `${utilisationPercent.toFixed(2)}%, greedy ${greedy.utilisationPercent.toFixed(2)}%`, {
      text: 'within 2 points',
      met: utilisationPercent >= greedy.utilisationPercent - 2,
    });
  }

  const faults = readFaults('fault_trace.json', read('fault_trace.json').toString());
  const { seconds, days, interruptions } = timed({ faults, hosts: 400 });
  report({
    what: 'fault_trace.json on 400 hosts',
    result: `${seconds.toFixed(1)} s for ${Math.floor(days)} days, ${interruptions} interruptions`,
    target: { text: '< 60 s', met: seconds < 60 },
  });
}
