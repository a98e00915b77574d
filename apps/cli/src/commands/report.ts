import { DAY_MS, type Usage } from '@muster/model';
import { Option } from 'commander';
import { parseDuration } from '../arguments.ts';
import type { CliCommand } from '../cli-command.ts';
import { print, table } from '../output.ts';
import { section } from '../views/view.ts';

const USES = ['running', 'starting', 'lost', 'waiting', 'claimed', 'standby'] as const;

export function addReport(program: CliCommand): void {
  program
    .command('report')
    .description('show chip-hours and goodput by namespace, and what the lost ones were lost to')
    .addOption(
      new Option('--since <duration>', 'how far back to look').argParser(parseDuration).default(7 * DAY_MS, '7d'),
    )
    .outputOption('csv')
    .connectedAction(async ({ client, givenNamespace, show }, options: { since: number; output?: string }) => {
      const usage = await client.call('getUsage', {
        query: { namespace: givenNamespace, period: `${options.since}ms` },
      });
      if (options.output === 'csv') return print(csvLines(usage));
      const isEmpty = usage.capacity + usage.namespaces.length === 0;
      return show(usage, isEmpty ? [] : textLines(usage), 'no chip time was recorded');
    });
}

function textLines({ since, until, namespaces, capacity, unavailableByCause }: Usage): string[] {
  const hours = (amount: number): string => amount.toFixed(2);
  const rows = namespaces.map((each) => [
    each.namespace,
    ...USES.map((use) => hours(each[use])),
    each.goodput === null ? '-' : `${(each.goodput * 100).toFixed(1)}%`,
  ]);
  const losses = namespaces.flatMap(({ namespace, lostByCause }) =>
    Object.entries(lostByCause).map(([cause, amount]) => [namespace, cause, hours(amount)]),
  );
  return [
    `Chip-hours from ${since} to ${until}, of ${hours(capacity)} in the fleet`,
    '',
    ...table([['NAMESPACE', ...USES.map((use) => use.toUpperCase()), 'GOODPUT'], ...rows]),
    ...section('Lost to', table(losses)),
    ...section(
      'Chips out of use',
      table(Object.entries(unavailableByCause).map(([cause, amount]) => [cause, hours(amount)])),
    ),
  ];
}

/** The only text is namespaces and causes, whose few characters need no quotes and start no formula. */
function csvLines({ namespaces }: Usage): string[] {
  const causes = [...new Set(namespaces.flatMap(({ lostByCause }) => Object.keys(lostByCause)))].sort();
  const number = (amount: number | null): string => amount?.toFixed(6) ?? '';
  return [
    ['namespace', ...USES, 'goodput', ...causes.map((cause) => `lost_${cause}`)],
    ...namespaces.map((each) => [
      each.namespace,
      ...[...USES.map((use) => each[use]), each.goodput, ...causes.map((cause) => each.lostByCause[cause] ?? 0)].map(
        number,
      ),
    ]),
  ].map((cells) => cells.join(','));
}
