// npm run bench -- [NAME...]
import { statfsSync } from 'node:fs';
import * as os from 'node:os';

/** Each module exports `run`, which takes a function for reporting a row, and `NOTES`. */
const BENCHMARKS = new Map([
  ['recovery', { about: 'from a chip fault to the replacement process; an idle agent', module: './recovery.mjs' }],
  ['scale', { about: '1,000 and 10,000 hosts: at rest, submissions, a restart', module: './scale.mjs' }],
  ['reports', { about: "what one pod's report costs in a gang of 2 and of 5,000", module: './reports.mjs' }],
  ['claims', { about: 'the latency and throughput of claims on a warm pool', module: './claims.mjs' }],
  ['spares', { about: 'from a chip fault to the next PyTorch step, with and without a spare', module: './spares.mjs' }],
  ['kubernetes', { about: 'binding 2,000 pods, and from a chip fault to a deletion', module: './kubernetes.mjs' }],
  ['watch', { about: 'from a fault to the dashboard; its first view; what watchers cost', module: './watch.mjs' }],
  ['startup', { about: "how soon the coordinator's single binary listens", module: './startup.mjs' }],
  [
    'packing',
    { about: 'how full a fleet gets, beside BestFit and FGD; the time of a placement', module: './packing.mjs' },
  ],
  ['replay', { about: 'waits beside greedy first-fit; the time to replay a year of faults', module: './replay.mjs' }],
  ['peers', { about: 'moving and starting a job, beside Nomad and Slurm', module: './peers.mjs' }],
  ['soak', { about: 'what grows in 30 minutes of faults; runs only when named', module: './soak.mjs', isLong: true }],
  [
    'volcano',
    {
      about: 'ten minutes of mixed work beside the real Volcano; runs only when named',
      module: './volcano.mjs',
      isLong: true,
    },
  ],
  ['floods', { about: "an ordinary client's latency during each kind of flood", module: './floods.mjs' }],
]);

const TMPFS = 0x01021994;

function describeMachine() {
  const memoryGiB = Math.round(os.totalmem() / 2 ** 30);
  const hardware = `${os.availableParallelism()} x ${os.cpus()[0]?.model}, ${memoryGiB} GiB`;
  const storage =
    statfsSync(os.tmpdir()).type === TMPFS ? 'in memory, so COMMITS ARE NOT DURABLE: set TMPDIR' : 'on disk';
  return `${hardware}; ${os.type()} ${os.release()}; Node ${process.version}\nData in ${os.tmpdir()}, ${storage}`;
}

function report({ what, result, target }) {
  const verdict = target ? `target ${target.text}: ${target.met ? 'met' : 'MISSED'}` : 'no target';
  console.log(`  ${what.padEnd(44)} ${result.padEnd(44)} ${verdict}`);
}

const load = () => `load ${os.loadavg()[0].toFixed(2)}`;

const names = process.argv.slice(2);
const unknown = names.filter((name) => !BENCHMARKS.has(name));
if (unknown.length > 0) {
  console.error(`There is no benchmark named ${unknown.join(' or ')}. There are:`);
  for (const [name, { about }] of BENCHMARKS) console.error(`  ${name.padEnd(12)} ${about}`);
  process.exit(1);
}

// Node would read those certificates at every start, which costs as much as the rest of its start.
delete process.env.NODE_EXTRA_CA_CERTS;

console.log(describeMachine());
const usual = [...BENCHMARKS.keys()].filter((name) => !BENCHMARKS.get(name).isLong);
for (const name of names.length > 0 ? names : usual) {
  const { run, NOTES } = await import(BENCHMARKS.get(name).module);
  console.log(`\n${name} (${load()} before)`);
  await run(report);
  console.log(`  (${load()} after)\n\n${NOTES}`);
}
