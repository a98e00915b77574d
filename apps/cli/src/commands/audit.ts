import type { FleetEvent } from '@muster/model';
import type { Command } from 'commander';
import { outputOption, wholeNumberFrom } from '../arguments.ts';
import { connect } from '../connect.ts';
import { type DataFormat, note, print, printData } from '../output.ts';
import { type Columns, subjectPath, tableOf } from '../views/view.ts';

interface AuditOptions {
  actor?: string;
  limit: number;
  output?: DataFormat;
}

const COLUMNS: Columns<FleetEvent> = {
  TIME: ({ at }) => at,
  TOKEN: ({ actor = '' }) => actor,
  SUBJECT: subjectPath,
  CHANGE: ({ message }) => message,
};

export function addAudit(program: Command): void {
  program
    .command('audit')
    .description('show who changed what, in every namespace unless one is given')
    .argument('[name]', 'only changes to what has this name')
    .option('--actor <token>', 'only changes made with this token')
    .option('--limit <count>', 'how many of the newest to show', wholeNumberFrom(1), 100)
    .addOption(outputOption('json', 'yaml'))
    .action(async (name: string | undefined, { actor, limit, output }: AuditOptions, command: Command) => {
      const { client, givenNamespace: namespace } = connect(command);
      const query = { namespace, name, actor, limit };
      const items = (await client.call('listAudit', { query })).items.toReversed();
      if (output) return printData({ items }, output);
      return items.length === 0 ? note('no changes') : print(tableOf(COLUMNS, items));
    });
}
