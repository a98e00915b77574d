// The fleet's status on one screen: once, or live.
import { setTimeout as sleep } from 'node:timers/promises';
import { count, type HostReadings, type Job, messageOf, MusterError, sum } from '@muster/model';
import { plain } from '@muster/service';
import { parseDuration } from '../arguments.ts';
import type { CliCommand } from '../cli-command.ts';
import type { Connection } from '../connect.ts';
import { print, table, write } from '../output.ts';
import { statusLines } from '../views/status.ts';
import { section } from '../views/view.ts';

const LISTED = 5;
const [ENTER_SCREEN, LEAVE_SCREEN] = ['\x1b[?1049h\x1b[?25l', '\x1b[?25h\x1b[?1049l'];
const [HOME, CLEAR_LINE, CLEAR_REST] = ['\x1b[H', '\x1b[K', '\x1b[J'];
const LISTED_LIVE = 3;
const PHASES_FIRST = ['Recovering', 'Running', 'Pending'];

export function addStatus(program: CliCommand): void {
  program
    .command('status')
    .description('show what broke and what Muster did, on one screen; exits 1 if something needs a person')
    .outputOption()
    .connectedAction(async ({ client, givenNamespace: namespace, show }) => {
      const status = await client.call('getStatus', { query: { namespace } });
      await show(status, statusLines(status, LISTED));
      if (status.needingPerson > 0)
        throw new MusterError('conflict', `${count(status.needingPerson, 'problem')} for a person`);
    });

  program
    .command('dashboard')
    .description('print a link that signs a browser in as this token, once, within 10 minutes')
    .connectedAction(async ({ client }) => print([await client.signInLink()]));
}

export function addTop(program: CliCommand): void {
  program
    .command('top')
    .description('show the status and the largest jobs with their load, live; q quits')
    .option('--interval <duration>', 'how often to redraw (default: 2s)', parseDuration)
    .connectedAction(async (connection, { interval = 2000 }: { interval?: number }) => {
      const first = await screenOf(connection);
      return process.stdout.isTTY && process.stdin.isTTY ? runLive(connection, first, interval) : print(first);
    });
}

async function runLive(connection: Connection, first: string[], intervalMs: number): Promise<void> {
  const quit = new AbortController();
  const { signal } = quit;
  const { stdin, stdout } = process;
  let [lines, banner] = [first, ''];
  const draw = (): Promise<void> => {
    const title = `muster top, ${new Date().toLocaleTimeString()}, q quits${banner}`;
    const shown = [title, ...lines].slice(0, stdout.rows || undefined);
    const rows = shown.map((line) => plain(line).slice(0, stdout.columns - 1) + CLEAR_LINE);
    return write(HOME + rows.join('\n') + CLEAR_REST);
  };
  stdin.setRawMode(true).on('data', (keys) => (keys.includes('q') || keys.includes('\x03')) && quit.abort());
  process.once('SIGTERM', () => quit.abort());
  try {
    await write(ENTER_SCREEN);
    for (;;) {
      await draw();
      await sleep(intervalMs, undefined, { signal });
      try {
        [lines, banner] = [await screenOf(connection, signal), ''];
      } catch (error) {
        if (!(error instanceof MusterError) || error.code !== 'unavailable') throw error;
        banner = `; STALE: ${messageOf(error)}`;
      }
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    stdin.setRawMode(false).pause();
    await write(LEAVE_SCREEN);
  }
}

async function screenOf({ client, givenNamespace: namespace }: Connection, signal?: AbortSignal): Promise<string[]> {
  const [status, jobs, readings] = await Promise.all([
    client.call('getStatus', { query: { namespace }, signal }),
    client.list('Job', { namespace, signal }),
    client.call('listReadings', { signal }),
  ]);
  const byHost = new Map(readings.items.map((host) => [host.name, host]));
  const chipsOf = ({ spec }: Job): number => spec.replicas * spec.template.chips;
  const rankOf = ({ status: { phase } }: Job): number => PHASES_FIRST.indexOf(phase);
  const rows = jobs
    .filter((job) => rankOf(job) >= 0)
    .sort((a, b) => rankOf(a) - rankOf(b) || chipsOf(b) - chipsOf(a))
    .map((job) => {
      const { namespace, name } = job.metadata;
      const { phase, attempt, reason } = job.status;
      return [`${namespace}/${name}`, phase, chipsOf(job), ...measuresOf(job, byHost), attempt, reason];
    });
  const heading = ['NAME', 'PHASE', 'CHIPS', 'LOAD', 'HOTTEST', 'ATTEMPT', 'REASON'];
  return [...statusLines(status, LISTED_LIVE), ...section('Jobs', rows.length > 0 ? table([heading, ...rows]) : [])];
}

function measuresOf({ status }: Job, byHost: Map<string, HostReadings>): [load: string, hottest: string] {
  const points = status.pods.flatMap(({ host, chips }) =>
    (byHost.get(host)?.chips ?? []).flatMap(({ id, points: series }) => (chips.includes(id) ? series.slice(-1) : [])),
  );
  const temperatures = points.flatMap(([, temperature]) => temperature ?? []);
  const loads = points.flatMap(([, , , load]) => load ?? []);
  return [
    loads.length > 0 ? `${Math.round(sum(loads) / loads.length)}%` : '-',
    temperatures.length > 0 ? `${temperatures.reduce((a, b) => Math.max(a, b))} C` : '-',
  ];
}
