// `npm run simulate`: see docs/simulation.md.
import { Command, InvalidArgumentError, Option } from 'commander';
import { loadSimulator } from '../support/load-source.mjs';

const PROGRESS_EVERY_FAULTS = 20_000;
/** A seed that fails adds no faults, so a batch in which all do would never end. */
const MOST_FAILURES_IN_A_ROW = 50;

function wholeNumber(text) {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError('It must be a whole number below a billion.');
  return Number(text);
}

const program = new Command('npm run simulate --')
  .option('--faults <count>', 'run seeds until this many faults have taken effect', wholeNumber, 10_000)
  .option('--from <seed>', 'the first seed', wholeNumber, 1)
  .addOption(
    new Option('--seed <seed>', 'replay one seed, printing every event')
      .argParser(wholeNumber)
      .conflicts(['faults', 'from']),
  )
  .option('--realm <name>', 'use only this kind of world; by default the seed picks one')
  .parse();
const options = program.opts();
const simulator = await loadSimulator();
const realm = simulator.REALMS.find(({ name }) => name === options.realm);
if (options.realm !== undefined && !realm) {
  program.error(`error: --realm must be one of ${simulator.REALMS.map(({ name }) => name).join(', ')}`);
}

async function replay(seed) {
  try {
    await simulator.simulate({ seed, realm: realm ?? simulator.realmOf(seed), trace: console.log });
    console.log(`seed ${seed} kept every promise`);
  } catch (error) {
    console.log(error.message);
    process.exitCode = 1;
  }
}

async function runBatch({ faults, from }) {
  const batch = new simulator.Batch();
  let seed = from;
  let interrupted = false;
  let failuresInARow = 0;
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => (interrupted = true));
  const summary = () => {
    const { user, system } = process.cpuUsage();
    const cpu = `${Math.round((user + system) / 1e6)} s of CPU`;
    return `seeds ${from} to ${seed - 1}: ${batch.faults} faults, ${batch.failures.length} seeds failed, ${cpu}`;
  };

  for (let reportAt = PROGRESS_EVERY_FAULTS; batch.faults < faults && !interrupted;) {
    const failure = await batch.run(seed, realm);
    seed++;
    if (failure) console.log(failure);
    failuresInARow = failure ? failuresInARow + 1 : 0;
    interrupted ||= failuresInARow === MOST_FAILURES_IN_A_ROW;
    if (batch.faults < reportAt) continue;
    console.log(summary());
    reportAt += PROGRESS_EVERY_FAULTS;
  }
  console.log(`\n${batch.describe()}\n\n${summary()}`);
  if (batch.failures.length > 0) console.log(`failed: ${batch.failures.join(' ')}`);
  if (interrupted) console.log(`go on with --from ${seed} --faults ${Math.max(faults - batch.faults, 0)}`);
  if (interrupted || batch.failures.length > 0) process.exitCode = 1;
}

await (options.seed === undefined ? runBatch(options) : replay(options.seed));
