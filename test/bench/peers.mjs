// Muster beside Nomad and Slurm. MUSTER_BENCH_SYSTEMS and MUSTER_BENCH_MEASURES each narrow the run to names joined by commas.
import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { Containment, outputOf, resultOf } from '../beds/containment.mjs';
import { NOMAD } from '../beds/nomad.mjs';
import { SLURM_USR } from '../beds/slurm.mjs';
import { MUSTER } from '../support/cluster.mjs';
import { percentiles } from './measure.mjs';
import { LOAD } from './peers/workload.mjs';

const DRIVER = fileURLToPath(new URL('peers/driver.mjs', import.meta.url));
const LONGEST_MEASURE_SECONDS = 150;

/** What each needs to have been installed. */
const SYSTEMS = { muster: MUSTER, nomad: NOMAD, slurm: SLURM_USR };
/** `takes` are a system's name and perhaps a variant. `speedup` is the target, over the fastest peer. */
const MEASURES = {
  signal: { title: 'Bad-host signal to replacement running', takes: ['muster', 'nomad', 'slurm'], speedup: 20 },
  submit: { title: 'Submit over the API to two ranks running', takes: ['muster', 'nomad'], speedup: 5 },
  cli: { title: 'Start of a command to two ranks running', takes: ['muster', 'nomad', 'slurm'] },
  dead: { title: 'Dead host to replacement running', takes: ['muster', 'nomad', 'nomad matched'], speedup: 1 },
  alarms: {
    title: `False alarms in ${LOAD.seconds} s of ${LOAD.loopsPerCore} busy loops a core`,
    takes: ['muster', 'nomad', 'nomad matched'],
  },
};

export const NOTES = `Each system has three hosts, all on this machine, and runs alone in namespaces with only a loopback network. A round
starts just before the request, the spawn of the command or the kill, and ends when the last new process's first
command, \`date\`, reads the clock. A moved job has one process, and the old one is stopped with SIGKILL. Targets compare
medians, and judge Muster without a spare, as its peers have none. A dead host's processes are all killed at once.`;

export async function run(report) {
  if (process.getuid() !== 0) return report({ what: 'skipped', result: 'its namespaces need root' });
  const systems = new Set(chosen('MUSTER_BENCH_SYSTEMS', Object.keys(SYSTEMS)));
  for (const system of systems) {
    if (existsSync(SYSTEMS[system])) continue;
    report({ what: `${system}: skipped`, result: `not installed; run test/beds/install.sh ${system}` });
    systems.delete(system);
  }

  for (const measure of chosen('MUSTER_BENCH_MEASURES', Object.keys(MEASURES))) {
    const { title, takes, speedup } = MEASURES[measure];
    const wanted = takes.map((each) => each.split(' '));
    const judged = [];
    console.log(title);
    for (const [system, ...variant] of wanted.filter(([name]) => systems.has(name))) {
      for (const result of await take([system, measure, ...variant])) {
        const what = `${system}: ${result.how}`;
        report({ what, result: describe(result) });
        if (result.isJudged) judged.push({ system, what, p50: percentiles(result.samplesMs).p50 });
      }
    }
    if (speedup && wanted.every(([name]) => systems.has(name))) report(verdictOn(judged, speedup));
  }
}

function verdictOn(judged, speedup) {
  const ours = judged.find(({ system }) => system === 'muster');
  const [fastest] = judged.filter((each) => each !== ours).toSorted((a, b) => a.p50 - b.p50);
  const times = fastest.p50 / ours.p50;
  const target = { text: `>= ${speedup}`, met: times >= speedup };
  return { what: `beside ${fastest.what}`, result: `${times.toFixed(1)} times as fast`, target };
}

function chosen(variable, all) {
  const names = process.env[variable]?.split(',') ?? all;
  const unknown = names.find((name) => !all.includes(name));
  if (unknown !== undefined) throw new Error(`${variable} has "${unknown}", which is not among ${all.join(', ')}`);
  return all.filter((name) => names.includes(name));
}

/** In a containment of its own, which takes every process and cgroup with it however this process ends. */
async function take(names) {
  const box = await Containment.start();
  try {
    const env = { ...process.env, TMPDIR: box.dir };
    const args = ['--verbose', LONGEST_MEASURE_SECONDS, process.execPath, DRIVER, ...names];
    const output = outputOf(names.join(' '), await resultOf(box.spawn('timeout', args, { env })));
    return output.split('\n').map((line) => JSON.parse(line));
  } finally {
    await box.stop();
  }
}

function describe({ samplesMs, declaredDead, suspected }) {
  const parts = [
    samplesMs && percentiles(samplesMs).text,
    declaredDead !== undefined && `${declaredDead} declared dead`,
    suspected !== undefined && `${suspected} suspected`,
  ];
  return parts.filter(Boolean).join('; ');
}
