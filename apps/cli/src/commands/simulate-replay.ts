import { writeFile } from 'node:fs/promises';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { type FleetEvent, limits, messageOf, MusterError } from '@muster/model';
import type { Scenario } from '@muster/simulator';
import { type Command, Option } from 'commander';
import { collect, wholeNumberFrom } from '../arguments.ts';
import { connect } from '../connect.ts';
import { print, printData, table } from '../output.ts';
import { readTrace } from './simulate-pack.ts';

const MOST_HOSTS = 50_000;
const EVENTS_PER_PAGE = 1000;

interface ReplayOptions {
  jobs?: string;
  faults?: string;
  history?: string;
  hosts?: number;
  chipsPerHost: number;
  faultHosts?: number;
  gangHosts: number;
  fill: number;
  set?: string[];
  compare?: string[];
  html?: string;
  json?: boolean;
}

export function addReplay(simulate: Command): void {
  const ofTraces = ['jobs', 'faults', 'hosts', 'chipsPerHost', 'faultHosts', 'gangHosts', 'fill'];
  const madeUp = (flags: string, about: string, most: number, usual: number): Option =>
    new Option(flags, `without --jobs: ${about}`).argParser(wholeNumberFrom(1, most)).default(usual).conflicts('jobs');
  simulate
    .command('replay')
    .description('run jobs and faults through the real engine on a virtual clock, and compare settings')
    .option('--jobs <file>', 'CSV with submission_time and duration in seconds, num_gpu and perhaps priority')
    .option('--faults <file>', 'JSON list of events with node_id, event_time in days and event_type')
    .addOption(new Option('--history <file>', 'from "muster simulate export", instead of traces').conflicts(ofTraces))
    .option('--hosts <count>', 'the size of the fleet', wholeNumberFrom(1, MOST_HOSTS))
    .option('--chips-per-host <count>', 'how many each has', wholeNumberFrom(1, limits.chipsPerHost), 8)
    .option(
      '--fault-hosts <count>',
      'the size of the fleet that the faults are from, if not --hosts',
      wholeNumberFrom(1, MOST_HOSTS),
    )
    .addOption(madeUp('--gang-hosts <count>', 'the size of the gangs that run throughout', limits.replicas, 16))
    .addOption(madeUp('--fill <percent>', 'how much of the fleet they take', 100, 90))
    .option('--set <settings>', 'for every run, such as restart-time=10m,checkpoint-every=1h', collect)
    .option('--compare <settings>', 'one more run beside the first, such as spares=1,restart=pod; repeatable', collect)
    .option('--html <file>', 'also write a page with charts')
    .option('--json', 'print data instead of text')
    .addHelpText(
      'after',
      `
Settings: spares, preload (on, off), restart (job, pod), preemption (on, off), reserve-after
Assumed costs: detect-time, restart-time, takeover-time, checkpoint-every`,
    )
    .action(runReplay);
}

export function addExport(simulate: Command): void {
  simulate
    .command('export')
    .description("print the fleet's hosts, jobs and faults as the coordinator recorded them, for replay --history")
    .action(async (_options: object, command: Command) => {
      const { HISTORY_EVENTS, historyFrom } = await import('@muster/simulator');
      const { client } = connect(command);
      const query = { type: HISTORY_EVENTS.join(), details: true, limit: EVENTS_PER_PAGE };
      const events: FleetEvent[] = [];
      for (let isMore = true; isMore;) {
        const { items } = await client.call('listEvents', { query: { ...query, before: events.at(-1)?.number } });
        events.push(...items);
        isMore = items.length === EVENTS_PER_PAGE;
      }
      await printData(historyFrom(events.reverse(), await client.list('Host'), Date.now()), 'json');
    });
}

async function runReplay(options: ReplayOptions): Promise<void> {
  // Loaded here, so that the other commands start without the engine.
  const { adviceOf, headline, pageOf, readSettings, replay, sectionsOf } = await import('@muster/simulator');
  const { set = [], compare = [], html } = options;
  const baseline = { name: 'baseline', settings: readSettings(...set) };
  const others = compare.map((name) => ({ name, settings: readSettings(...set, name) }));
  const report = replay(await readScenario(options), [baseline, ...others]);

  const rows = sectionsOf(report).flatMap((section) => [
    [],
    [section.title, ...report.runs.map(({ name }) => name)],
    ...section.rows.map(([label, ...cells]) => [`  ${label}`, ...cells]),
  ]);
  if (options.json) await printData(report, 'json');
  else await print([headline(report), ...report.notes, ...table(rows), '', ...adviceOf(report)]);
  if (html === undefined) return;
  await writeFile(html, pageOf(report)).catch((cause: unknown) => {
    throw new MusterError('invalid', `cannot write ${html}: ${messageOf(cause)}`, { cause });
  });
}

async function readScenario({ history, jobs, faults, hosts, fill, ...sizes }: ReplayOptions): Promise<Scenario> {
  const { readFaults, readHistory, readJobs, scenarioOf } = await import('@muster/simulator');
  const textOf = async (file: string): Promise<string> => legacyHookDecode(await readTrace(file));
  if (history !== undefined) return readHistory(history, await textOf(history));
  if (jobs === undefined && faults === undefined)
    throw new MusterError('invalid', 'give --jobs, --faults or both, or --history');
  if (hosts === undefined) throw new MusterError('invalid', 'give the size of the fleet with --hosts');
  return scenarioOf({
    ...sizes,
    hosts,
    fillPercent: fill,
    jobs: jobs === undefined ? undefined : readJobs(jobs, await readTrace(jobs), sizes.chipsPerHost),
    faults: faults === undefined ? undefined : readFaults(faults, await textOf(faults)),
  });
}
