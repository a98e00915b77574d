// A report in words and rows, for the terminal and the page alike.
import { count, formatDuration } from '@muster/model';
import { type Use, USES } from './ledger.ts';
import type { ReplayReport, RunReport, Waits } from './report.ts';
import { ASSUMED } from './settings.ts';
import { COVERAGE } from './spare-advice.ts';

export const whole = (amount: number): string => (Math.round(amount) || 0).toLocaleString('en-US');

export function waitText(seconds: number): string {
  if (seconds < 0.05) return '0';
  return seconds < 7200 ? formatDuration(seconds * 1000) : `${(seconds / 3600).toFixed(1)} h`;
}

export function headline({ jobs, hosts, chips }: ReplayReport): string {
  return `${count(jobs, 'job')} on ${count(hosts, 'host')} with ${count(chips, 'chip')}`;
}

/** The waits of each size that any run has, with undefined for a run in which no such job started. */
export function waitsBySize(runs: readonly RunReport[]): [string, (Waits | undefined)[]][] {
  const sizes = new Set(runs.flatMap(({ waits }) => waits.map(({ size }) => size)));
  return [...sizes].map((size) => [size, runs.map(({ waits }) => waits.find((each) => each.size === size))]);
}

/** Each row is a label, then a cell for each run. */
export function sectionsOf({ runs }: ReplayReport): { title: string; rows: string[][] }[] {
  const row = (label: string, cell: (run: RunReport) => string): string[] => [label, ...runs.map(cell)];
  const ifAny = (label: string, amount: (run: RunReport) => number): string[][] =>
    runs.some((run) => amount(run) > 0) ? [row(label, (run) => whole(amount(run)))] : [];
  const settingRows = (assumed: boolean): string[][] =>
    Object.keys(runs[0]?.settings ?? {})
      .filter((name) => Object.hasOwn(ASSUMED, name) === assumed)
      .map((name) => row(name, ({ settings }) => settings[name] ?? ''));
  const spread = (waits: Waits | undefined): string =>
    waits ? [waits.meanSeconds, waits.p95Seconds, waits.worstSeconds].map(waitText).join(' / ') : 'none started';
  return [
    {
      title: 'Outcome',
      rows: [
        row('Utilisation', ({ utilisationPercent }) => `${utilisationPercent.toFixed(2)}%`),
        row('Days', ({ days }) => days.toFixed(1)),
        row('Interruptions', ({ interruptions }) => whole(interruptions)),
        ...ifAny('Jobs that failed', ({ jobsFailed }) => jobsFailed),
        ...ifAny('Jobs that never started', ({ jobsNeverStarted }) => jobsNeverStarted),
      ],
    },
    {
      title: 'Waits: mean / p95 / worst',
      rows: waitsBySize(runs).map(([size, waits]) => [
        `${size} (${Math.max(...waits.map((each) => each?.jobs ?? 0))})`,
        ...waits.map(spread),
      ]),
    },
    {
      title: 'Chip-hours',
      rows: Object.entries(USES).map(([use, label]) => row(label, ({ chipHours }) => whole(chipHours[use as Use]))),
    },
    { title: 'Settings', rows: settingRows(false) },
    { title: 'Assumed costs', rows: settingRows(true) },
  ];
}

export function adviceOf({ spares }: ReplayReport): string[] {
  if (!spares) return ['No faults were seen, so there is nothing to recommend spares from.'];
  const { faults, days, meanHostsDown, mostHostsDown, spareHosts, gang } = spares;
  const share = `${COVERAGE * 100}%`;
  return [
    `${count(faults, 'fault')} in ${days.toFixed(1)} days kept ${meanHostsDown.toFixed(1)} hosts down on average, and ${mostHostsDown} at worst.`,
    `Keep ${count(spareHosts, 'spare host')} to stand in for all that are down ${share} of the time.`,
    ...(gang
      ? [`Give a gang of ${gang.replicas} pods "spares: ${gang.spares}" for ${share} of its faults to find one warm.`]
      : []),
  ];
}
