import { type CordonResult, count, type Labels, MusterError, type Target } from '@muster/model';
import { parseDuration, parseSelector, timeoutOption, wholeNumberFrom } from '../arguments.ts';
import type { CliCommand, Session } from '../cli-command.ts';
import { type DataFormat, print } from '../output.ts';
import { label } from '../views/index.ts';
import { waitFor } from '../wait-for.ts';

interface Options {
  selector?: Labels;
  chip?: number;
  reason?: string;
  ttl?: number;
  maxUnavailable?: number;
  dryRun?: boolean;
  wait?: boolean;
  timeout?: number;
  output?: DataFormat;
}

export function addCordon(program: CliCommand): void {
  withTerms(targeted(program, 'cordon', 'keep new work off hosts or chips')).action(
    (hosts: string[], options: Options, command: CliCommand) => cordon(hosts, options, command, false),
  );

  withTerms(targeted(program, 'drain', 'cordon hosts or chips, and move their work'))
    .option(
      '--max-unavailable <hosts>',
      'drain this many at once; the next starts when one is uncordoned or expires',
      wholeNumberFrom(1),
    )
    .option('--wait', 'return once the hosts that have their turn are empty')
    .addOption(timeoutOption())
    .action((hosts: string[], options: Options, command: CliCommand) => cordon(hosts, options, command, true));

  targeted(program, 'uncordon', 'end cordons and drains').connectedAction(uncordon);
}

async function uncordon({ client, show }: Session, hosts: string[], options: Options): Promise<void> {
  const result = await client.call('uncordon', { query: { dryRun: options.dryRun }, body: targetOf(hosts, options) });
  const lines = result.hosts.map((name) => hostLine(name, 'uncordoned', options));
  await show(result, lines, 'nothing was cordoned');
}

export function targeted(program: CliCommand, name: string, description: string): CliCommand {
  return program
    .command(name)
    .description(description)
    .argument('[host...]')
    .option('-l, --selector <name=value,...>', 'every host with these labels', parseSelector)
    .option('--chip <id>', 'only this chip of each host', wholeNumberFrom(0))
    .option('--dry-run', 'change nothing, and show what would happen')
    .outputOption();
}

function withTerms(command: CliCommand): CliCommand {
  return command.option('--reason <text>', 'why').option('--ttl <duration>', 'end it after this long', parseDuration);
}

function targetOf(hosts: string[], { selector = {}, chip }: Options): Target {
  return { hosts, selector, chip };
}

async function cordon(hosts: string[], options: Options, command: CliCommand, drain: boolean): Promise<void> {
  const { reason, ttl, maxUnavailable, dryRun, wait, timeout = Infinity, chip, output } = options;
  if (wait && chip !== undefined) throw new MusterError('invalid', '--wait is for whole hosts');
  const { client, show } = command.connect();
  const body = { ...targetOf(hosts, options), reason, ttlSeconds: ttl && ttl / 1000, drain, maxUnavailable };
  const result = await client.call('cordon', { query: { dryRun }, body });
  await show(result, resultLines(result, options));
  if (!wait || dryRun) return;

  const deadline = Date.now() + timeout;
  for (const { name } of result.hosts.filter(({ state }) => state === 'Draining')) {
    await waitFor(client, { kind: 'Host', name }, { goal: 'Drained', timeoutMs: Math.max(deadline - Date.now(), 1) });
    if (!output) await print([hostLine(name, 'drained', options)]);
  }
}

function resultLines({ hosts, affected }: CordonResult, options: Options): string[] {
  // After several hosts, "there" would read as the last of them.
  const where = hosts.length > 1 ? 'on these hosts' : 'there';
  return [
    ...hosts.map(({ name, state }) => hostLine(name, state.toLowerCase(), options)),
    ...affected.map(
      ({ pods, effect, ...reference }) => `  ${label(reference)}, with ${count(pods, 'pod')} ${where}, ${effect}`,
    ),
  ];
}

export function hostLine(name: string, outcome: string, { chip, dryRun }: Options): string {
  return `${label({ kind: 'Host', name })}${chip === undefined ? '' : ` chip ${chip}`} ${outcome}${dryRun ? ' (dry run)' : ''}`;
}
