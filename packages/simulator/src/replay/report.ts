import { count, DAY_MS, groupBy, MusterError, sum } from '@muster/model';
import type { ByUse, Timeline } from './ledger.ts';
import { type JobOutcome, runScenario } from './run.ts';
import type { ReplayJob, Scenario } from './scenario.ts';
import type { ReplaySettings } from './settings.ts';
import { adviseSpares, type SpareAdvice } from './spare-advice.ts';

/** By the most chips that a job in each has. */
const SIZES = { 'up to 1 chip': 1, '2 to 7 chips': 7, '8 to 15 chips': 15, '16 or more chips': Infinity };

export interface Waits {
  readonly size: string;
  readonly jobs: number;
  readonly meanSeconds: number;
  readonly p50Seconds: number;
  readonly p95Seconds: number;
  readonly p99Seconds: number;
  readonly worstSeconds: number;
}

export interface RunReport {
  readonly name: string;
  readonly settings: ReplaySettings['written'];
  readonly days: number;
  /** Useful work, as a share of all the chips' time. */
  readonly utilisationPercent: number;
  readonly interruptions: number;
  readonly jobsFailed: number;
  readonly jobsNeverStarted: number;
  /** From submission to first placement. The first is of all sizes. */
  readonly waits: readonly Waits[];
  readonly chipHours: ByUse;
  readonly timeline: Timeline;
}

export interface ReplayReport {
  readonly hosts: number;
  readonly chips: number;
  readonly jobs: number;
  readonly notes: readonly string[];
  readonly runs: readonly RunReport[];
  readonly spares: SpareAdvice | null;
}

interface Variant {
  readonly name: string;
  readonly settings: ReplaySettings;
}

export function replay(given: Scenario, variants: readonly [Variant, ...Variant[]]): ReplayReport {
  // One that waited for ever would make every free chip look fragmented.
  const jobs = given.jobs.filter(fitsIn(given));
  const tooLarge = given.jobs.length - jobs.length;
  if (jobs.length === 0)
    throw new MusterError('invalid', tooLarge > 0 ? 'no job fits on these hosts' : 'there is no job to replay');
  const scenario = { ...given, jobs };
  const runs = variants.map((variant) => runReport(scenario, variant));
  const endMs = Math.max(...runs.map(({ days }) => days)) * DAY_MS;
  const late = given.faults.outages.filter(({ startMs }) => startMs > endMs + 1).length;
  return {
    hosts: given.hosts.length,
    chips: sum(given.hosts.map(({ chips }) => chips)),
    jobs: jobs.length,
    notes: [
      ...given.notes,
      ...(tooLarge > 0 ? [`Left out: ${count(tooLarge, 'job')} that would not fit even on the empty fleet.`] : []),
      ...(late > 0 ? [`The last job ends before ${late} of the faults, which count only towards the spares.`] : []),
    ],
    runs,
    spares: adviseSpares(scenario, variants[0].settings.restartMs),
  };
}

function fitsIn({ hosts }: Scenario): (job: ReplayJob) => boolean {
  const rooms = new Map<string, number>();
  return ({ replicas, chips, chipModels = [] }) => {
    const models = chipModels.map((model) => model.toLowerCase());
    const key = [chips, ...models].join();
    const suits = ({ model }: { model: string }): boolean =>
      models.length === 0 || models.includes(model.toLowerCase());
    const room = rooms.get(key) ?? sum(hosts.filter(suits).map((host) => Math.floor(host.chips / chips)));
    rooms.set(key, room);
    return replicas <= room;
  };
}

function runReport(scenario: Scenario, { name, settings }: Variant): RunReport {
  const { ledger, outcomes } = runScenario(scenario, settings);
  const chipHours = ledger.chipHours();
  const total = sum(Object.values(chipHours));
  const sizeOf = ({ job }: JobOutcome): string | undefined =>
    Object.entries(SIZES).find(([, most]) => job.replicas * job.chips <= most)?.[0];
  const bySize = groupBy(outcomes, sizeOf);
  const waits = Object.keys(SIZES).map((size) => waitsOf(size, bySize.get(size) ?? []));
  return {
    name,
    settings: settings.written,
    days: ledger.untilMs / DAY_MS,
    utilisationPercent: total > 0 ? (100 * chipHours.useful) / total : 0,
    interruptions: sum(outcomes.map(({ interruptions }) => interruptions)),
    jobsFailed: outcomes.filter(({ failed }) => failed).length,
    jobsNeverStarted: outcomes.filter(({ waitMs }) => waitMs === undefined).length,
    waits: [waitsOf('all jobs', outcomes), ...waits].filter(({ jobs }) => jobs > 0),
    chipHours,
    timeline: ledger.timeline(),
  };
}

function waitsOf(size: string, outcomes: readonly JobOutcome[]): Waits {
  const seconds = outcomes.flatMap(({ waitMs }) => (waitMs === undefined ? [] : waitMs / 1000)).sort((a, b) => a - b);
  const at = (percent: number): number => seconds[Math.ceil((seconds.length * percent) / 100) - 1] ?? 0;
  return {
    size,
    jobs: seconds.length,
    meanSeconds: sum(seconds) / seconds.length,
    p50Seconds: at(50),
    p95Seconds: at(95),
    p99Seconds: at(99),
    worstSeconds: at(100),
  };
}
