import { readFileSync, writeFileSync } from 'node:fs';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { type FleetEvent, limits, MusterError } from '@muster/model';
import { orInvalid } from '@muster/service';
import type { Scenario } from '@muster/simulator';
import { Option } from 'commander';
import { collect, wholeNumberFrom } from '../arguments.ts';
import type { CliCommand } from '../cli-command.ts';
import { print, printData, table } from '../output.ts';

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

export function addReplay(simulate: CliCommand): void {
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

export function addExport(simulate: CliCommand): void {
  simulate
    .command('export')
    .description("print the fleet's hosts, jobs and faults as the coordinator recorded them, for replay --history")
    .connectedAction(async ({ client }) => {
      const { HISTORY_EVENTS, historyFrom } = await import('@muster/simulator');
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
  if (html !== undefined) orInvalid(`cannot write ${html}`, () => writeFileSync(html, pageOf(report)));
}

async function readScenario({ history, jobs, faults, hosts, fill, ...sizes }: ReplayOptions): Promise<Scenario> {
  const { readFaults, readHistory, readJobs, scenarioOf } = await import('@muster/simulator');
  const textOf = (file: string): string => legacyHookDecode(readTrace(file));
  if (history !== undefined) return readHistory(history, textOf(history));
  if (jobs === undefined && faults === undefined)
    throw new MusterError('invalid', 'give --jobs, --faults or both, or --history');
  if (hosts === undefined) throw new MusterError('invalid', 'give the size of the fleet with --hosts');
  return scenarioOf({
    ...sizes,
    hosts,
    fillPercent: fill,
    jobs: jobs === undefined ? undefined : readJobs(jobs, readTrace(jobs), sizes.chipsPerHost),
    faults: faults === undefined ? undefined : readFaults(faults, textOf(faults)),
  });
}

export function readTrace(file: string): Buffer {
  return orInvalid(`cannot read ${file}`, () => readFileSync(file));
}
