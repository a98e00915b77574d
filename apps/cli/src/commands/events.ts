import type { Kind } from '@muster/model';
import type { Command } from 'commander';
import { kindArgument, outputOption, wholeNumberFrom } from '../arguments.ts';
import { connect } from '../connect.ts';
import { type DataFormat, note, print, printData } from '../output.ts';
import { eventTable } from '../views/event.ts';

interface EventsOptions {
  type?: string;
  warnings?: boolean;
  limit: number;
  output?: DataFormat;
}

export function addEvents(program: Command): void {
  program
    .command('events')
    .description('show what Muster has seen and decided, in every namespace unless one is given')
    .addArgument(kindArgument('[kind]'))
    .argument('[name]')
    .option('--type <types>', 'only these, joined by commas')
    .option('--warnings', 'only warnings')
    .option('--limit <count>', 'how many of the newest to show', wholeNumberFrom(1), 100)
    .addOption(outputOption('json', 'yaml'))
    .action(async (kind: Kind | undefined, name: string | undefined, options: EventsOptions, command: Command) => {
      const { type, warnings, limit, output } = options;
      const { client, givenNamespace: namespace } = connect(command);
      const query = { kind, namespace, name, type, warnings, limit };
      const items = (await client.call('listEvents', { query })).items.toReversed();
      if (output) return printData({ items }, output);
      return items.length === 0 ? note('no events') : print(eventTable(items));
    });
}
