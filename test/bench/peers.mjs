// Muster beside Nomad and Slurm. BENCH_SYSTEMS and BENCH_MEASURES each narrow the run to names joined by commas.
import { fileURLToPath } from 'node:url';
import { Containment, outputOf, resultOf } from '../beds/containment.mjs';
import { percentiles } from './measure.mjs';
import { LOAD } from './peers/workload.mjs';

const DRIVER = fileURLToPath(new URL('peers/driver.mjs', import.meta.url));
const LONGEST_MEASURE_SECONDS = 150;

const SYSTEMS = ['muster'];
const MEASURES = {
  signal: { title: 'Bad-host signal to replacement running', speedup: 20 },
  submit: { title: 'Submit over the API to two ranks running', speedup: 5 },
  cli: { title: 'Start of a command to two ranks running' },
  dead: { title: 'Dead host to replacement running', speedup: 1 },
  alarms: { title: `False alarms in ${LOAD.seconds} s of ${LOAD.loopsPerCore} busy loops a core` },
};

export const NOTES = `Each system has three hosts, all on this machine, and runs alone in namespaces with only a loopback network. A round
starts just before the request, the spawn of the command or the kill, and ends when the last new process's first
command, \`date\`, reads the clock. A moved job has one process, and the old one is stopped with SIGKILL. Targets compare
medians, and judge Muster without a spare, as its peers have none. A dead host's processes are all killed at once.`;

export async function run(report) {
  const systems = chosen('BENCH_SYSTEMS', SYSTEMS);
  for (const measure of chosen('BENCH_MEASURES', Object.keys(MEASURES))) {
    console.log(MEASURES[measure].title);
    for (const system of systems) {
      for (const result of await take(system, measure))
        report({ what: `${system}: ${result.how}`, result: describe(result) });
    }
  }
}

function chosen(variable, all) {
  const names = process.env[variable]?.split(',') ?? all;
  const unknown = names.find((name) => !all.includes(name));
  if (unknown !== undefined) throw new Error(`${variable} has "${unknown}", which is not among ${all.join(', ')}`);
  return all.filter((name) => names.includes(name));
}

/** In a containment of its own, which takes every process and cgroup with it however this process ends. */
async function take(system, measure) {
  const box = await Containment.start();
  try {
    // Node would read those certificates at every start, which costs as much as the rest of its start.
    const env = { ...process.env, TMPDIR: box.dir, NODE_EXTRA_CA_CERTS: undefined };
    const args = ['--verbose', LONGEST_MEASURE_SECONDS, process.execPath, DRIVER, system, measure];
    const output = outputOf(`${measure} of ${system}`, await resultOf(box.spawn('timeout', args, { env })));
    return output.split('\n').map((line) => JSON.parse(line));
  } finally {
    await box.stop();
  }
}

function describe({ samplesMs, declaredDead }) {
  const parts = [
    samplesMs && percentiles(samplesMs).text,
    declaredDead !== undefined && `${declaredDead} declared dead`,
  ];
  return parts.filter(Boolean).join('; ');
}
